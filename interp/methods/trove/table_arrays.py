"""Reading the table that TRoVe's authors use, with a row for each clip, into the arrays of an audit."""

import io
import json
import warnings
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Float, Int, Shaped

from interp.core.classes import require_class_names
from interp.core.errors import InterpError, InterpWarning, listing
from interp.core.names import composed
from interp.media.arrays import as_text
from interp.media.text import read_text

_NEEDED = ("label", "sequence_probs", "image_embs", "image_probs")
_SUM_TOLERANCE = 0.05  # Enough for half precision, and for a few classes rounded to two decimals.
_LEAST_IN_HALF_PRECISION = 2.0**-24
_CLIPS_A_CLASS_TO_DOUBT_THE_ORDER = 5
_CONVERSION = "pandas.read_pickle({old!r}).map(lambda cell: numpy.asarray(cell).tolist()).to_parquet({new!r})"
_PICKLES = (".pkl", ".pickle", ".pkl.gz")


def table_arrays(table: pd.DataFrame, classes: Collection[str | int] | None) -> dict[str, Shaped[np.ndarray, "..."]]:
    """Make the arrays that an `.npz` file would hold, and `id` if the table names its files. Rows count from 0."""
    table = table.reset_index([name for name in table.index.names if name and name not in table])
    if missing := [name for name in _NEEDED if name not in table]:
        raise InterpError(
            f"the table lacks {listing(missing)}; a model's outputs need {listing(_NEEDED)}, and a manifest of clips "
            "needs a model to look at them (add --model)"
        )
    if table.columns.has_duplicates:
        raise InterpError(f"more than one column is named {table.columns[table.columns.duplicated()][0]!r}; rename one")
    if table.empty:
        raise InterpError("the table has no rows; it needs one for each clip")

    of_clips, rows = _stacked(table, "sequence_probs")
    if (rows != 1).any():
        row = (rows != 1).argmax()
        raise InterpError(f"'sequence_probs' holds {rows[row]} vectors in row {row}; it must hold one for the clip")
    of_frames, frames = _stacked(table, "image_probs")
    embeddings, embedded = _stacked(table, "image_embs")
    if (frames != embedded).any():
        row = (frames != embedded).argmax()
        raise InterpError(
            f"row {row} has {embedded[row]} frames in 'image_embs' and {frames[row]} in 'image_probs'; "
            "both must be [frame, ...], for the same frames"
        )
    if of_frames.shape[1] != of_clips.shape[1]:
        raise InterpError(
            f"'sequence_probs' has {of_clips.shape[1]} classes and 'image_probs' {of_frames.shape[1]}; they must agree"
        )
    frame_clip = np.repeat(np.arange(len(table)), frames)
    _require_probabilities("sequence_probs", of_clips, np.arange(len(table)))
    _require_probabilities("image_probs", of_frames, frame_clip)

    names, labels = _names_and_labels(table["label"], classes, of_clips.shape[1])
    _warn_of_zeros(of_clips, labels)
    _warn_of_another_order(of_clips, labels)
    return {
        "class_names": np.array(names),
        "labels": labels,
        "sequence_logits": _logits(of_clips),
        "frame_embeddings": embeddings,
        "frame_logits": _logits(of_frames),
        "frame_sequence": frame_clip,
        **_ids_and_scenes(table),
    }


def _stacked(table: pd.DataFrame, column: str) -> tuple[Shaped[np.ndarray, "vector width"], Int[np.ndarray, " clip"]]:
    """Put the vectors of all a column's cells under each other, and count those of each cell."""
    cells = [_matrix(cell, f"{column!r} in row {row}") for row, cell in enumerate(table[column])]
    for row, cell in enumerate(cells):
        if cell.shape[1] != cells[0].shape[1]:
            raise InterpError(
                f"{column!r} has shape {cell.shape} in row {row} and {cells[0].shape} in row 0; the widths must agree"
            )
    return np.concatenate(cells), np.array([len(cell) for cell in cells])


def _matrix(cell: Any, place: str) -> Shaped[np.ndarray, "vector width"]:
    """Read an array, nested lists, a tensor, or the array of arrays that Parquet gives."""
    is_plain = isinstance(cell, np.ndarray) and not cell.dtype.hasobject
    try:
        values = np.asarray(cell if is_plain or not hasattr(cell, "tolist") else cell.tolist())
    except (ValueError, TypeError, RuntimeError) as error:
        raise InterpError(f"{place} is not a list of equally long vectors; save it as an array of numbers") from error
    if values.ndim not in (1, 2) or values.size == 0 or values.dtype.kind not in "fiu":
        raise InterpError(
            f"{place} is {values.dtype} {values.shape}; it must be a vector or a matrix of numbers, with none missing"
        )
    if not np.isfinite(values).all():
        raise InterpError(f"{place} holds NaN or infinity; drop or recompute that row")
    return np.atleast_2d(values)


def _require_probabilities(
    column: str, values: Shaped[np.ndarray, "vector label"], rows: Int[np.ndarray, " vector"]
) -> None:
    """Refuse logits, cosines and percentages, whose logarithms would pass for logits."""
    sums = values.sum(axis=1, dtype=np.float64)
    wrong = (values < 0).any(axis=1) | (np.abs(sums - 1) > _SUM_TOLERANCE)
    if wrong.any():
        first = wrong.argmax()
        raise InterpError(
            f"{column!r} in row {rows[first]} runs from {values[first].min():.3g} to {values[first].max():.3g} and "
            f"sums to {sums[first]:.3g}, but probabilities sum to 1; take the softmax of logits, or divide percentages "
            "or a subset of the classes by their sum"
        )


def _logits(probabilities: Shaped[np.ndarray, "vector label"]) -> Float[np.ndarray, "vector label"]:
    """Take logarithms, which are the logits but for a constant in each row that no softmax sees.

    A zero was too small to be stored, so it counts as half the least that was, or that half precision could.
    """
    values = probabilities.astype(np.float64)
    positive = values > 0
    least = values.min(where=positive, initial=_LEAST_IN_HALF_PRECISION)
    return np.log(values, where=positive, out=np.full_like(values, np.log(least) - np.log(2)))


def _names_and_labels(
    column: pd.Series, classes: Collection[str | int] | None, count: int
) -> tuple[list[str], Int[np.ndarray, " clip"]]:
    """Find each label among the classes. The table does not say in which order they are, so that is never guessed."""
    if column.isna().any():
        raise InterpError(f"'label' is empty in row {column.isna().to_numpy().argmax()}; label that clip or drop it")
    values = np.array([cell.tolist() if hasattr(cell, "tolist") else cell for cell in column], dtype=object)
    if values.ndim != 1:
        raise InterpError("'label' holds lists; give each clip one class, by its name or its index")
    numbered = all(isinstance(value, int | float) and float(value).is_integer() for value in values)
    texts = [str(int(value)) for value in values] if numbered else as_text(values)
    if classes is None and not numbered:
        raise InterpError(
            f"'label' holds names such as {texts[0]!r}, and the table does not say which probability is whose; list "
            "the classes in the probabilities' order with --classes or classes="
        )
    names = [str(name) for name in (range(count) if classes is None else classes)]
    if len(names) != count:
        raise InterpError(f"{len(names)} classes are named for {count} probabilities; name one for each, in order")
    spellings = tuple(composed(name.strip()) for name in names)
    require_class_names(spellings)
    texts = [composed(text.strip()) for text in texts]
    if numbered and not all(name.lstrip("-").isdecimal() for name in spellings):
        spellings = tuple(map(str, range(count)))  # The labels are indices.
    labels = pd.Index(spellings).get_indexer(pd.Index(texts))
    if (labels < 0).any():
        row = labels.argmin()
        raise InterpError(
            f"'label' is {texts[row]!r} in row {row}, which is outside the class list ({listing(spellings)}); "
            "correct it or the list"
        )
    return names, labels


def _warn_of_zeros(probabilities: Shaped[np.ndarray, "clip label"], labels: Int[np.ndarray, " clip"]) -> None:
    if zeros := np.count_nonzero(probabilities[np.arange(len(labels)), labels] == 0):
        warnings.warn(
            f"the true class has probability 0 in {zeros} of {len(labels)} clips, so its logit and its rank are lost, "
            "and a fitted temperature is off; save more digits, or set the temperature to 1 if they are calibrated",
            InterpWarning,
            stacklevel=5,
        )


def _warn_of_another_order(probabilities: Shaped[np.ndarray, "clip label"], labels: Int[np.ndarray, " clip"]) -> None:
    """Warn if another order of the classes would make most clips right, and twice as many as this one does."""
    count = probabilities.shape[1]
    if len(labels) < _CLIPS_A_CLASS_TO_DOUBT_THE_ORDER * len(np.unique(labels)):
        return  # With so few, some order fits by chance.
    confusion = np.zeros((count, count))
    np.add.at(confusion, (labels, probabilities.argmax(axis=1)), 1 / len(labels))
    best = confusion[scipy.optimize.linear_sum_assignment(confusion, maximize=True)].sum()
    if best > max(0.5, 2 * confusion.trace()):
        warnings.warn(
            f"{confusion.trace():.0%} of the clips are right, and {best:.0%} would be with the classes in another "
            "order; check that they are listed in the probabilities' order",
            InterpWarning,
            stacklevel=5,
        )


def _ids_and_scenes(table: pd.DataFrame) -> dict[str, Shaped[np.ndarray, " clip"]]:
    """Without a `scene` column, rows that name the same file are one scene, as in a manifest."""
    found = {}
    if "filepath" in table:
        paths = table["filepath"].to_numpy(dtype=object)
        texts = as_text(np.where(pd.isna(paths), "", paths))
        found["id"] = np.array([text.strip() or f"row {row}" for row, text in enumerate(texts)])
        if len(set(found["id"])) < len(table):
            found["scene"] = found["id"]
    if "scene" in table:
        found["scene"] = table["scene"].to_numpy(dtype=object)
    return found


def _read_json_lines(path: Path) -> pd.DataFrame:
    """With `dtype=False`, a label such as `007` stays text."""
    text = io.StringIO(read_text(path))
    return pd.read_json(text, lines=True, dtype=False, precise_float=True)


_READERS: dict[str, Callable[[Path], pd.DataFrame]] = {
    ".parquet": pd.read_parquet,
    ".pq": pd.read_parquet,
    ".feather": pd.read_feather,
    ".arrow": pd.read_feather,
    ".jsonl": _read_json_lines,
    ".ndjson": _read_json_lines,
}


def is_table(path: Path) -> bool:
    """Say whether the file's name is that of a table. A pickle's is, so that it is refused with advice."""
    return path.suffix.lower() in _READERS or _is_pickle(path)


def _is_pickle(path: Path) -> bool:
    return path.name.lower().endswith(_PICKLES)


def read_table(path: Path) -> pd.DataFrame:
    if _is_pickle(path):
        conversion = _CONVERSION.format(old=str(path), new=str(path.with_suffix(".parquet")))
        raise InterpError(
            f"{path} is a pickle, which can run code when it is read; if you trust it, convert it with {conversion}"
        )
    if not path.is_file():
        raise InterpError(f"there is no file at {path}; check the path")
    try:
        return _READERS[path.suffix.lower()](path)
    except InterpError:
        raise
    except (ValueError, TypeError, OSError, NotImplementedError) as error:
        reason = " ".join(str(error).split())
        raise InterpError(
            f"{path} cannot be read as a table ({reason}); save it again with to_parquet, to_feather or "
            "to_json(orient='records', lines=True)"
        ) from error


def classes_beside(path: Path) -> list[str] | None:
    """Read the class list from where TRoVe's authors keep it: `class_labels` in a JSON file with the table's name."""
    beside = path.with_suffix(".json")
    if not beside.is_file():
        return None
    try:
        content = json.loads(read_text(beside))
    except json.JSONDecodeError as error:
        raise InterpError(f"{beside} is not valid JSON ({error}); correct it, or name the classes yourself") from error
    if not isinstance(content, dict) or "class_labels" not in content:
        return None
    if not isinstance(content["class_labels"], list):
        raise InterpError(f"{beside}: 'class_labels' is not a list; list the classes in the probabilities' order")
    return [str(name) for name in content["class_labels"]]
