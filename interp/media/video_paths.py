"""Finding the file that a row's `video` names."""

import os
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from interp.core.accepted import accepted_answers
from interp.core.errors import InterpError, listing, quoted
from interp.core.names import composed
from interp.media.images import IMAGE_SUFFIXES
from interp.media.rows import Row

NOT_CLIPS = (".txt", ".md", ".csv", ".json", ".xml", ".srt", ".db", ".ini")
PARQUET_SUFFIXES = (".parquet", ".pq")
_LONGEST_PATH = 1024
_VIDEO_SUFFIXES = (".mp4", ".avi", ".mkv", ".webm", ".mov", ".m4v", ".mpg", ".mpeg", ".flv", ".wmv", ".ogv", ".gif")
MEDIA_SUFFIX = "|".join(map(re.escape, (*_VIDEO_SUFFIXES, *IMAGE_SUFFIXES)))
MEDIA_NAME = re.compile(f".+?(?:{MEDIA_SUFFIX})", re.IGNORECASE)


class VideoFinder:
    """Paths start at `folder`, or with none at the row's table. In a `folder`, a bare name or id is searched for."""

    def __init__(self, folder: str | None) -> None:
        self._folder = Path(folder).expanduser().absolute() if folder else None
        if self._folder and not self._folder.is_dir():
            raise InterpError(f"there is no folder of videos at {self._folder}; check the path")

    def has(self, name: str) -> bool:
        """Whether a video in the `folder` has this name or id."""
        return composed(name) in self._by_name

    def path_of(self, row: Row) -> Path:
        """Look for it as written, then with backslashes turned and accents encoded either way, as macOS needs."""
        written, *others = accepted_answers(row.cells["video"])
        if others:
            raise InterpError(f"{row.place}: video lists {len(others) + 1} files; map one, as in video=images.0")
        if len(written) > _LONGEST_PATH:
            raise InterpError(f"{row.place}: video is {quoted(written)}; write a path, or a picture in base64")
        folders = [self._folder] if self._folder else _starting_folders(row.file)
        spellings = [written, *(normalize(form, written.replace("\\", "/")) for form in ("NFC", "NFD"))]
        paths = [
            Path(each).expanduser() if each.startswith("~/") else folder / each
            for folder in folders
            for each in spellings
        ]
        # These two allow for an impossible name.
        found = [path for path in paths if os.path.isfile(path) or os.path.isdir(path)][:1]  # noqa: PTH112, PTH113
        if not found and self._folder:
            found = self._by_name.get(spellings[1], [])
        if not found:
            advice = "check the name" if self._folder else "paths are relative to the manifest, or to --videos"
            raise InterpError(f"{row.place}: there is no video at {paths[1]}; {advice}")
        if len(found) > 1:
            raise InterpError(
                f"{row.place}: {quoted(written)} may be any of {listing(sorted(map(str, found)))}; say which "
                "with a pattern, as in --column video={label}/{id}.mp4"
            )
        if not os.access(found[0], os.R_OK):
            raise InterpError(f"{row.place}: {found[0]} may not be read; change its permissions")
        return found[0]

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        """The videos under the folder, by name and by path, both also without the suffix."""
        assert self._folder is not None
        walk = os.walk(self._folder)
        paths = [Path(parent, name) for parent, _, files in walk for name in files if MEDIA_NAME.fullmatch(name)]
        # Images count only where there are no videos, or a thumbnail would stand in for a video that is missing.
        videos = [path for path in paths if path.suffix.lower() in _VIDEO_SUFFIXES]
        found = defaultdict(list)
        for path in videos or paths:
            inner = path.relative_to(self._folder).with_suffix("").as_posix()
            for name in {path.name, path.stem, inner}:
                found[composed(name)].append(path)
        return found


def _starting_folders(table: Path | None) -> list[Path]:
    """A table's own folder. A table that is itself a folder of parts has its videos in that folder, or beside it."""
    if table is None:
        return [Path.cwd()]
    folders = [table.absolute().parent]
    while "=" in folders[-1].name:
        folders.append(folders[-1].parent)
    if table.suffix.lower() in PARQUET_SUFFIXES and (len(folders) > 1 or folders[0].suffix in PARQUET_SUFFIXES):
        return [*folders, folders[-1].parent]
    return folders[:1]
