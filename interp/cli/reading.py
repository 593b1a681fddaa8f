"""The manifest of a command that runs a model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from interp.cli.options import Loading, share
from interp.media.dialects import Reading

# Version 1 of run.json has these under their flags' names, as lists of NAME=VALUE.
_KEPT_AS_TYPED = {"columns": "column", "conditions": "condition", "where": "where"}


@dataclass(frozen=True)
class Input(Reading):
    """The options of `Reading`, as flags."""

    def read(self, path: Path, loading: Loading, command: str, shard: str | None = None) -> tuple[Any, dict[str, Any]]:
        """The checked clips, and the settings for run.json. With a `shard`, only its clips are checked."""
        from interp.compute.checking import checked, usable_clips
        from interp.core.frames import DEFAULT_FRAMES
        from interp.media.scenes import clips_to_check

        to_decode = clips_to_check(share(shard), self.skip_bad)
        frames = DEFAULT_FRAMES if loading.frames is None else loading.frames
        result = checked(path, self, frames, loading.cache, to_decode, loading.fps, for_model=True)
        given = {name: value for name, value in asdict(self).items() if value}
        settings: dict[str, Any] = {"command": command, "input": str(path)} | given
        settings |= {flag: _as_typed(settings.pop(name)) for name, flag in _KEPT_AS_TYPED.items() if name in given}
        return usable_clips(result, self.skip_bad), settings | result._record


def _as_typed(assignments: Mapping[str, str | Sequence[str]]) -> list[str]:
    listed = {name: [values] if isinstance(values, str) else values for name, values in assignments.items()}
    return [f"{name}={value}" for name, values in listed.items() for value in values]
