"""The folder that twins are written to. No file in it is replaced unless an earlier run wrote it just so."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from interp.core.clips import ClipSet
from interp.core.digests import digest, file_digest
from interp.core.errors import InterpError, listing
from interp.core.files import PARTIAL, publish
from interp.methods.twins.changes import Change
from interp.methods.twins.footage import Footage

_VERSION = 1
"""Of `twins.json`, and of the videos: raise it when the same footage and change would give other pixels or times."""
_VIDEOS = "twin_videos"
_RESULTS = ("manifest.csv", "sheet.png", "sheet-*.png", "leaks.csv", "voids.csv")


class TwinFolder:
    def __init__(self, path: Path, clips: ClipSet) -> None:
        self.path = path
        self._record = path / "twins.json"
        results = {path.resolve(), *(file.resolve() for file in self._results())}
        for clip in clips:
            source = getattr(clip.video, "path", None)
            if source and (path / _VIDEOS).resolve() in source.resolve().parents:
                raise InterpError(f"clip {clip.id!r} is itself a twin in {path}; write to another folder")
            if source and source.resolve() in results:
                raise InterpError(f"writing to {path} would change clip {clip.id!r}; write to another folder")
        self._require_ours()

    def video(self, footage: Footage, change: Change | None) -> str:
        """Write one version of the footage, unless it is there already, and return its path in the folder."""
        name = f"{_VIDEOS}/{digest([_VERSION, footage.fingerprint, change and change.key])[:20]}.mp4"
        if not (self.path / name).exists():
            footage.write(self.path / name, change.frames(footage) if change else footage.frames())
        return name

    @contextmanager
    def staging(self, replacing: bool = False) -> Iterator[Path]:
        """Yield an empty folder, whose files are then moved into this one. `replacing` removes all earlier results."""
        self.path.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(PARTIAL, ".", self.path) as staging:
            yield Path(staging)
            new = list(Path(staging).iterdir())
            # Old and new are both ours, wherever the moves below are interrupted.
            written = sorted({*self._written(), *map(file_digest, new)})
            publish(self._record, json.dumps({"version": _VERSION, "written": written}, indent=1))
            if replacing:
                self._require_ours()
                for file in self._results():
                    file.unlink()
            for file in new:
                file.replace(self.path / file.name)

    def _results(self) -> list[Path]:
        return [file for pattern in _RESULTS for file in self.path.glob(pattern)]

    def _written(self) -> set[str]:
        try:
            return set(json.loads(self._record.read_bytes())["written"]) if self._record.exists() else set()
        except (ValueError, KeyError, TypeError) as error:
            raise InterpError(f"{self._record} is not interp's record; move it, or write to another folder") from error

    def _require_ours(self) -> None:
        written = self._written()
        if foreign := [file.name for file in self._results() if file_digest(file) not in written]:
            raise InterpError(
                f"{self.path} holds {listing(foreign)}, which interp twins did not write or which was edited since; "
                "move it, or write to another folder"
            )
