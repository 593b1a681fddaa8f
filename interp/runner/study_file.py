"""Reading and checking a study file."""

import json
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from interp.core.clips import ClipSet
from interp.core.errors import InterpError, listing, require_at_least, require_choice
from interp.core.model import Model
from interp.core.options import require_known_keys
from interp.core.regimes import prompt_text
from interp.core.sites import POOLINGS
from interp.media.dialects import Reading
from interp.media.text import read_text
from interp.methods.gate.gate import Gate
from interp.methods.gate.gating import gated
from interp.methods.registry import STUDIES
from interp.models.loading import load

FORMAT_VERSION = 1
T = TypeVar("T")


@dataclass(frozen=True)
class ModelEntry:
    """The arguments of `interp.load`, any `layers` that replace the file's, and any saved `gate`.

    With `scenes`, the model gets only the first so many scenes of each dataset. `_options` holds, for each
    study, the keys that the model's own table sets.
    """

    name: str
    adapter: str | None = None
    frames: int | None = None
    fps: float | None = None
    resolution: int | None = None
    device: str | None = None
    dtype: str | None = None
    batch_size: int = 8
    revision: str | None = None
    blocks: str | None = None
    system_prompt: bool = False
    reasoning: str | None = None
    layers: tuple[int, ...] = ()
    gate: str | None = None
    scenes: int | None = None
    _options: dict[str, dict[str, Any]] = field(default_factory=dict, hash=False)

    def its_clips(self, clips: ClipSet) -> ClipSet:
        if self.scenes is None:
            return clips
        require_at_least(f"scenes of {self.name}", self.scenes, 1)
        places = clips.table.groupby("dataset")["scene"].transform(lambda scenes: scenes.factorize()[0])
        return clips[(places < self.scenes).to_numpy(bool)]

    def load(self, cache: Path | None) -> Model:
        names = "adapter frames fps resolution device dtype batch_size revision blocks system_prompt reasoning".split()
        model = load(self.name, **{name: getattr(self, name) for name in names}, cache=cache)
        return gated(model, Gate.load(self.gate)) if self.gate else model


@dataclass(frozen=True)
class Simulation:
    """The `[simulate]` table: the arguments of `generate_pairs`."""

    pairs: int | None = None
    preset: str | None = None
    decoys: bool = False
    seed: int = 0
    size: int = 256
    renderer: str = "auto"


@dataclass(frozen=True)
class Axes:
    """The keys at the top of the file."""

    version: int = FORMAT_VERSION
    input: str | None = None
    layers: tuple[int, ...] = ()
    poolings: tuple[str, ...] = ()
    regimes: tuple[str, ...] = ()
    seeds: tuple[int, ...] = ()

    def check(self) -> None:
        """Raise for a value that is wrong for any model, even where no job uses its axis."""
        require_at_least("one of the layers", min(self.layers, default=0), 0)
        require_at_least("one of the seeds", min(self.seeds, default=0), 0)
        for pooling in self.poolings:
            require_choice("pooling", pooling, POOLINGS)
        for regime in self.regimes:
            prompt_text(regime, "")


@dataclass(frozen=True)
class StudyFile:
    """A checked study file. `options` holds, for each study that it names, the keys that its table sets."""

    axes: Axes
    manifest: Path | None
    reading: Reading
    simulate: Simulation | None
    models: list[ModelEntry]
    options: dict[str, dict[str, Any]]


def read_study(path: Path) -> StudyFile:
    """Read and check a study file. Paths in it are relative to it."""
    try:
        content = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InterpError(f"{path} is not valid TOML ({error}); correct it") from error
    if isinstance(content.get("version"), int) and content["version"] != FORMAT_VERSION:
        raise InterpError(f"{path} has study format {content['version']!r}; this interp reads {FORMAT_VERSION}")
    tables = ("models", "reading", "simulate", *STUDIES)
    axes = _checked(Axes, content, str(path), tables)
    axes.check()
    if (axes.input is None) == ("simulate" not in content):
        raise InterpError(f'{path} needs either input = "a manifest" or a [simulate] table, and not both')
    options = _options(content, str(path))
    models = _models(content.get("models"), path, options)
    if not options:
        raise InterpError(f"{path} asks for nothing; add a table, which may be empty: {listing(STUDIES)}")
    simulate = _checked(Simulation, content["simulate"], f"{path}, [simulate]") if "simulate" in content else None
    if simulate and "reading" in content:
        raise InterpError(f"{path}: [reading] applies to an input, not to [simulate]; remove one of them")
    return StudyFile(
        axes=axes,
        manifest=None if axes.input is None else _beside(path, axes.input),
        reading=_reading(content.get("reading", {}), path),
        simulate=simulate,
        models=models,
        options=options,
    )


def _reading(table: object, path: Path) -> Reading:
    reading = _checked(Reading, table, f"{path}, [reading]")
    videos = reading.videos and str(_beside(path, reading.videos))
    label_names = reading.label_names and str(_beside(path, reading.label_names))
    return replace(reading, videos=videos, label_names=label_names)


def _models(entries: object, path: Path, studies: Collection[str]) -> list[ModelEntry]:
    if not isinstance(entries, list) or not entries:
        raise InterpError(f'{path} names no model; add a [[models]] table with name = "..."')
    models = []
    for number, entry in enumerate(entries, start=1):
        place = f"{path}, model {number}"
        table = {"name": entry} if isinstance(entry, str) else entry
        # The key `gate` is a saved gate's path, or else the table of the study with that name.
        names_a_gate = isinstance(table, Mapping) and isinstance(table.get("gate"), str)
        own_tables = tuple(name for name in STUDIES if not (name == "gate" and names_a_gate))
        model = _checked(ModelEntry, table, place, own_tables)
        model = replace(model, _options=_options({name: table[name] for name in own_tables if name in table}, place))
        if stray := [name for name in model._options if name not in studies]:
            raise InterpError(f"{place} has options for {stray[0]}, which the file does not run; add [{stray[0]}]")
        if (path.parent / model.name).is_dir():
            model = replace(model, name=str(path.parent / model.name))
        if model.adapter:
            model = replace(model, adapter=str(_beside(path, model.adapter)))
        if model.gate:
            model = replace(model, gate=str(_beside(path, model.gate)))
        models.append(model)
    return list(dict.fromkeys(models))


def _options(content: Mapping[str, Any], place: str) -> dict[str, dict[str, Any]]:
    options = {}
    for name, study in STUDIES.items():
        if name in content:
            checked = _checked(study.options, content[name], f"{place}, [{name}]")
            options[name] = {key: getattr(checked, key) for key in content[name]}
    return options


def _beside(file: Path, written: str) -> Path:
    """A path that is written in the file, perhaps on Windows."""
    return file.parent / Path(written.replace("\\", "/")).expanduser()


def _checked(kind: type[T], table: object, place: str, other_keys: tuple[str, ...] = ()) -> T:
    """A table of the file as a dataclass. `place` names it in an error."""
    if not isinstance(table, Mapping):
        raise InterpError(f"{place}: expected a table of settings, and found {table!r}")
    names = [each.name for each in fields(kind)]  # type: ignore[arg-type]
    known = [*(name for name in names if not name.startswith("_")), *other_keys]
    require_known_keys(place, table, known)
    own = {key: value for key, value in table.items() if key not in other_keys}
    for key, value in own.items():
        if value == []:
            raise InterpError(f"{place}: {key} is an empty list; fill it in, or leave the key out")
    try:
        # Through JSON, where strict checking takes a list for a tuple, and still not `true` or "3" for a number.
        return TypeAdapter(kind).validate_json(json.dumps(own, default=str), strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:  # The dataclass's own check.
            raise InterpError(f"{place}: {first['ctx']['error']}") from error
        found = "is missing" if first["type"] == "missing" else f"is {first['input']!r}"
        raise InterpError(f"{place}: {first['loc'][0]} {found}; {first['msg'].lower()}") from error
