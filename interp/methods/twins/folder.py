"""The folder that twins are written to. A file goes only if an earlier run wrote just that, under that name."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path

from interp.core.clips import ClipSet
from interp.core.digests import digest, file_digest
from interp.core.errors import InterpError, listing
from interp.core.files import publish, remove_abandoned, staging_in
from interp.methods.twins.changes import Change
from interp.methods.twins.footage import Footage
from interp.report.sheets import page_path

_RECORD_VERSION = 2
_VIDEO_VERSION = 1
"""Raise it when the same footage and change would give other pixels or times."""
_VIDEOS = "twin_videos"
_RESULTS = ("manifest.csv", "sheet.png", "leaks.csv", "voids.csv")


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
        self._require_ours(path / name for name in _RESULTS)
        remove_abandoned(path / _VIDEOS)

    def video(self, footage: Footage, change: Change | None) -> str:
        """Write one version of the footage, unless it is there already, and return its path in the folder."""
        name = f"{_VIDEOS}/{digest([_VIDEO_VERSION, footage.fingerprint, change and change.key])[:20]}.mp4"
        if not (self.path / name).exists():
            footage.write(self.path / name, change.frames(footage) if change else footage.frames())
        return name

    @contextmanager
    def staging(self, replacing: bool = False) -> Iterator[Path]:
        """Yield an empty folder, whose files are then moved into this one. `replacing` removes all earlier results."""
        with staging_in(self.path) as staging:
            yield staging
            new = list(staging.iterdir())
            self._require_ours(self.path / file.name for file in new)
            # Old and new are both ours, wherever the moves below are interrupted.
            written = {*self._written(), *map(_entry, new)}
            publish(self._record, json.dumps({"version": _RECORD_VERSION, "written": sorted(written)}, indent=1))
            for file in self._results() if replacing else ():
                if _entry(file) in written:
                    file.unlink()
            for file in new:
                file.replace(self.path / file.name)

    def _results(self) -> list[Path]:
        """List the files that have the name of a result, or of a sheet's page that follows on from the first."""
        pages = takewhile(Path.exists, (page_path(self.path / "sheet.png", page) for page in count(1)))
        return [*filter(Path.exists, (self.path / name for name in _RESULTS)), *pages]

    def _written(self) -> set[str]:
        if not self._record.exists():
            return set()
        try:
            record = json.loads(self._record.read_bytes())
            version, written = record["version"], set(record["written"])
        except (ValueError, KeyError, TypeError) as error:
            raise InterpError(f"{self._record} is not interp's record; move it, or write to another folder") from error
        if version not in (1, _RECORD_VERSION):
            raise InterpError(f"{self._record} has format {version}; upgrade interp, or write to another folder")
        if version == _RECORD_VERSION:
            return written
        # Version 1 has no names. Of two equal files, the later is the user's copy.
        first_with = {file_digest(file): file for file in reversed(self._results())}
        return {_entry(file) for content, file in first_with.items() if content in written}

    def _require_ours(self, files: Iterable[Path]) -> None:
        written = self._written()
        if foreign := [file.name for file in files if file.exists() and _entry(file) not in written]:
            raise InterpError(
                f"{self.path} holds {listing(foreign)}, which interp twins did not write or which was edited since; "
                "move it, or write to another folder"
            )


def _entry(file: Path) -> str:
    return f"{file.name} {file_digest(file)}"
