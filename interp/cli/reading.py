"""Options for reading users' tables."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from interp.cli.options import Loading, own_share
from interp.core.errors import InterpError


def _assignments(flag: str, given: list[str] | None, example: str) -> dict[str, list[str]]:
    """The values that a repeated `--flag NAME=VALUE` gives each name."""
    values: dict[str, list[str]] = {}
    for text in given or ():
        name, sign, value = (part.strip() for part in text.partition("="))
        if not (name and sign):
            raise InterpError(f"{flag} is {text!r}; write it like {flag} {example}")
        values.setdefault(name.lower(), []).append(value)
    return values


@dataclass(frozen=True)
class Words:
    """How a user's table names its columns and conditions, and how it is encoded."""

    column: Annotated[list[str] | None, Option(metavar="OURS=YOURS", help="Your name for a column: video=File.")] = None
    condition: Annotated[
        list[str] | None, Option(metavar="OURS=YOURS", help="A word of yours for a condition: void=hidden.")
    ] = None
    encoding: Annotated[str | None, Option(help="The table's encoding, where it is not Unicode: cp1251.")] = None

    def options(self) -> dict[str, Any]:
        columns = {ours: theirs[-1] for ours, theirs in _assignments("--column", self.column, "video=File").items()}
        conditions = _assignments("--condition", self.condition, "void=hidden")
        return {"columns": columns, "conditions": conditions, "encoding": self.encoding}


@dataclass(frozen=True)
class Selection(Words):
    """Which rows of a manifest are used."""

    where: Annotated[list[str] | None, Option(metavar="COLUMN=VALUE", help="Use only these rows. Repeatable.")] = None

    def reading(self) -> Any:
        from interp.compute.checking import Reading

        return Reading(**self.options(), where=_assignments("--where", self.where, "camera=left"))


@dataclass(frozen=True)
class Input(Selection):
    """The manifest of a command that runs a model."""

    skip_bad: Annotated[bool, Option("--skip-bad", help="Leave out an unusable clip's pair, and go on.")] = False

    def read(self, path: Path, loading: Loading, command: str, shard: str | None = None) -> tuple[Any, dict[str, Any]]:
        """The checked clips, and the settings for run.json. With a `shard`, only its clips are checked."""
        from interp.compute.checking import checked, usable_clips
        from interp.core.frames import DEFAULT_FRAMES

        # Skipping changes which clips a share has, so every job must then know of every bad one.
        to_decode = partial(own_share, shard=shard) if shard and not self.skip_bad else lambda clips: clips
        frames = DEFAULT_FRAMES if loading.frames is None else loading.frames
        result = checked(path, self.reading(), frames, loading.cache, to_decode, loading.fps)
        given = {name: value for name, value in asdict(self).items() if value}
        settings = {"command": command, "input": str(path)} | given
        return usable_clips(result, self.skip_bad), settings | result._record
