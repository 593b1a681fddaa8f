"""Arrays made elsewhere, in an `.npz` file or in memory."""

import math
import warnings
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Shaped
from numpy.lib import format as npy

from interp.core.activations import Activations
from interp.core.arguments import public
from interp.core.clips import COLUMNS, CONDITIONS, Clip, ClipSet
from interp.core.digests import file_digest
from interp.core.duplicates import MERGED_FROM, identical_rows, merged_scenes
from interp.core.errors import InterpError, InterpWarning, listing
from interp.core.identity import ModelIdentity
from interp.core.limits import require_within
from interp.core.sites import Site

FILE_WEIGHTS = "npz:"  # With the file's digest, this stands for the weights of whichever model wrote it.
_FIELDS = ("answer", "label")  # Of a clip's own fields, those that only say what is true of it.


def given_arrays(
    arrays: str | Path | Mapping[str, Any], names: Sequence[str], optional: Sequence[str] = ()
) -> tuple[str, str, dict[str, np.ndarray]]:
    """Take the arrays called `names`, and those of `optional` that are there, from an `.npz` file or a mapping.

    Returns:
        A name for messages, a text that stands for the model's weights, and the arrays by name.
    """
    if not isinstance(arrays, Mapping):
        path = Path(arrays).expanduser()
        found = _read_arrays(path, names, optional)
        return path.name, FILE_WEIGHTS + file_digest(path), found
    if missing := [name for name in names if name not in arrays]:
        raise InterpError(f"the arrays lack {listing(missing)}; give {listing(names)}")
    return "arrays", "unknown", {name: np.asarray(arrays[name]) for name in (*names, *optional) if name in arrays}


def _read_arrays(path: Path, names: Sequence[str], optional: Sequence[str]) -> dict[str, Shaped[np.ndarray, "..."]]:
    """Read the named arrays. Object arrays are refused, because reading them would unpickle."""
    if not path.is_file():
        raise InterpError(f"there is no file at {path}; check the path")
    if not zipfile.is_zipfile(path):
        raise InterpError(f"{path} is not a whole .npz file; write it with numpy.savez")
    arrays = {}
    with np.load(path, allow_pickle=False) as file:
        if missing := [name for name in names if name not in file]:
            raise InterpError(f"{path} lacks {listing(missing)}; it needs {listing(names)}")
        for name in (*names, *(each for each in optional if each in file)):
            try:
                _require_small(path, name, file.zip)
                arrays[name] = file[name]
            except InterpError:
                raise
            except (KeyError, ValueError, zipfile.BadZipFile, zlib.error, EOFError, MemoryError) as error:
                raise InterpError(
                    f"{path}: {name!r} cannot be read ({error}); save numbers, or text made with .astype(str)"
                ) from error
    return arrays


def _header(name: str, archive: zipfile.ZipFile) -> tuple[tuple[int, ...], np.dtype]:
    """An array's shape and type, read before any of it is unpacked."""
    with archive.open(f"{name}.npy") as member:
        version = npy.read_magic(member)
        read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(member)
    return shape, dtype


def _require_small(path: Path, name: str, archive: zipfile.ZipFile) -> None:
    """Check an array's size as its header states it."""
    shape, dtype = _header(name, archive)
    size = math.prod(shape) * dtype.itemsize
    require_within(f"{path}, {name!r}", "bytes in an array", size, "split it, or keep fewer layers")
    if not dtype.hasobject and size > archive.getinfo(f"{name}.npy").file_size:
        raise InterpError(f"{path}: {name!r} is shorter than its shape {shape} says; save it again")


def as_text(array: Shaped[np.ndarray, " item"]) -> list[str]:
    return [value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in array.tolist()]


@public
def read_activations(arrays: str | Path | Mapping[str, Any]) -> Activations:
    """Read activations that were recorded elsewhere.

    Scenes that hold the same row at every layer become one, with a warning.

    Args:
        arrays: An `.npz` file or a mapping, which holds `activations [layer, clip, d]`, and `dataset` and `scene`,
            each `[clip]`. `condition`, and any other `[clip]` array, is a column that a probe can predict.

    Returns:
        The activations, as `record` would give them.
    """
    origin, weights, columns = given_arrays(arrays, ("activations", "dataset", "scene"), ("condition",))
    values = columns.pop("activations")
    _require_activations(origin, values, columns)
    clips = _clips(origin, columns, _other_columns(arrays, values.shape[1]))
    model = ModelIdentity(origin, weights, len(values), values.shape[2], str(values.dtype))
    dtype = np.promote_types(values.dtype, np.float32)
    acts = Activations(clips, model, Site(), lambda layer: values[layer].astype(dtype))
    return replace(acts, clips=merged_scenes(clips, identical_rows(values).astype(str)[:, None]))


def _require_activations(
    origin: str, values: Shaped[np.ndarray, "..."], columns: Mapping[str, Shaped[np.ndarray, "..."]]
) -> None:
    if values.ndim != 3 or 0 in values.shape or values.dtype.kind not in "fiu":
        raise InterpError(
            f"{origin}: 'activations' is {values.dtype} {values.shape}; expected numbers [layer, clip, d]"
        )
    for name, column in columns.items():
        if column.shape != values.shape[1:2]:
            raise InterpError(
                f"{origin}: {name!r} has shape {column.shape}, but 'activations' {values.shape} holds "
                f"{values.shape[1]} clips; its axes must be [layer, clip, d]"
            )
    for layer, matrix in enumerate(values):
        bad = np.flatnonzero(~np.isfinite(matrix).all(axis=1))
        if len(bad):
            raise InterpError(f"{origin}: NaN or infinity at layer {layer}, clip {bad[0]}; drop or recompute that clip")


def _other_columns(arrays: str | Path | Mapping[str, Any], clips: int) -> dict[str, list[str]]:
    """Every further array that has one value for each clip, as text. None and NaN are blank."""

    def wanted(name: object) -> bool:
        return isinstance(name, str) and (name in _FIELDS or name not in ("activations", MERGED_FROM, *COLUMNS))

    if isinstance(arrays, Mapping):
        found = {name: np.asarray(each) for name, each in arrays.items() if wanted(name) and _is_column(each, clips)}
    else:
        path = Path(arrays).expanduser()
        types = _column_types(path, clips)
        names = [name for name in types if wanted(name)]
        if pickled := [name for name in names if types[name].hasobject]:
            message = f"{path}: {listing(pickled)} hold Python objects, and are left out; save them with .astype(str)"
            warnings.warn(message, InterpWarning, stacklevel=4)
        found = _read_arrays(path, [name for name in names if name not in pickled], ())
    return {name: as_text(np.where(pd.isna(each), "", each.astype(object))) for name, each in found.items()}


def _is_column(values: Any, clips: int) -> bool:
    if hasattr(values, "shape"):
        return tuple(values.shape) == (clips,)
    return isinstance(values, list | tuple) and len(values) == clips and all(map(pd.api.types.is_scalar, values))


def _column_types(path: Path, clips: int) -> dict[str, np.dtype]:
    """The type of each array in a file that has one plain value for each clip."""
    types = {}
    with zipfile.ZipFile(path) as archive:
        for name in (member.removesuffix(".npy") for member in archive.namelist()):
            with suppress(KeyError, ValueError, zipfile.BadZipFile, zlib.error, EOFError):  # It is no array.
                shape, dtype = _header(name, archive)
                if shape == (clips,) and dtype.kind != "V":
                    types[name] = dtype
    return types


def _clips(origin: str, columns: Mapping[str, Shaped[np.ndarray, " clip"]], others: Mapping[str, list[str]]) -> ClipSet:
    fields = {name: as_text(column) for name, column in columns.items()}
    if "condition" in fields:
        fields["condition"] = [text.strip().lower() for text in fields["condition"]]
        if unknown := sorted(set(fields["condition"]) - set(CONDITIONS)):
            raise InterpError(f"{origin}: 'condition' holds {listing(unknown)}; write 'control' or 'void'")
    fields |= {name: cells for name, cells in others.items() if name in _FIELDS}

    def clip(index: int) -> Clip:
        own: dict[str, Any] = {name: cells[index] for name, cells in fields.items()}
        return Clip(str(index), **own, extra={name: cells[index] for name, cells in others.items() if name not in own})

    return ClipSet(map(clip, range(len(fields["scene"]))))
