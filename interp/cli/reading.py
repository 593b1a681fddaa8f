"""The manifest of a command that runs a model."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from interp.cli.options import Loading, share
from interp.media.dialects import Reading


@dataclass(frozen=True)
class Input(Reading):
    """The options of `Reading`, as flags."""

    def read(self, path: Path, loading: Loading, command: str, shard: str | None = None) -> tuple[Any, dict[str, Any]]:
        """The checked clips, and the settings for run.json. With a `shard`, only its clips are checked."""
        from interp.compute.checking import checked, usable_clips
        from interp.compute.shares import clips_to_check
        from interp.core.frames import DEFAULT_FRAMES

        to_decode = clips_to_check(share(shard), self.skip_bad)
        frames = DEFAULT_FRAMES if loading.frames is None else loading.frames
        result = checked(path, self, frames, loading.cache, to_decode, loading.fps)
        given = {name: value for name, value in asdict(self).items() if value}
        settings = {"command": command, "input": str(path)} | given
        return usable_clips(result, self.skip_bad), settings | result._record
