"""A manifest: one row a clip, with paths relative to the manifest itself."""

import math
import warnings
from dataclasses import replace
from pathlib import Path

from interp.core.clips import COLUMNS, CONDITIONS, Clip, ClipSet
from interp.core.errors import InterpError, InterpWarning, listing
from interp.media.images import IMAGE_SUFFIXES, ImageSequence, natural_order
from interp.media.scenes import default_scenes
from interp.media.tables import Row, read_rows
from interp.media.video import VideoFile

FORMAT_VERSION = "1"
_NOT_CLIPS = (".txt", ".md", ".csv", ".json", ".xml", ".srt", ".db", ".ini")
_KNOWN = {*COLUMNS, "video", "start", "end", "manifest_version"}


def read_manifest(path: str | Path) -> ClipSet:
    """Read a CSV, TSV or JSON Lines manifest, or a folder. No video is decoded.

    A folder holds either a `manifest.csv`, or a subfolder of clips for each class.
    """
    path = Path(path).expanduser()
    if path.is_dir():
        path /= "manifest.csv"
        rows = read_rows(path) if path.exists() else _class_folder_rows(path.parent)
    else:
        rows = read_rows(path)
    columns = list(dict.fromkeys(name for row in rows for name in row.cells))
    if "video" not in columns:
        raise InterpError(f"{path} has no 'video' column, only {listing(columns)}; add one (empty for text alone)")
    if "condition" in columns and not {"pair", "scene"} & set(columns):
        warnings.warn(
            f"{path} has no 'pair' or 'scene' column, so twins can fall on both sides of a split, which distorts "
            "probes and intervals; add one",
            InterpWarning,
            stacklevel=2,
        )
    clips = [_clip(row, number, path.absolute().parent) for number, row in enumerate(rows, start=1)]
    places: dict[str, str] = {}
    for row, clip in zip(rows, clips, strict=True):
        if places.setdefault(clip.id, row.place) != row.place:
            raise InterpError(f"{row.place}: the id {clip.id!r} is also used at {places[clip.id]}; give each its own")
    scenes = default_scenes(clips, [bool(row.cells.get("scene")) for row in rows])
    return ClipSet(replace(clip, scene=scene) for clip, scene in zip(clips, scenes, strict=True))


def _class_folder_rows(folder: Path) -> list[Row]:
    """Each video, image or folder of frames inside a class's folder is one clip."""
    rows = []
    for label in _visible(folder):
        for item in _visible(label) if label.is_dir() else []:
            if item.is_dir() or item.suffix.lower() not in _NOT_CLIPS:
                name = f"{label.name}/{item.name}"
                rows.append(Row(str(item), {"id": name, "video": name, "label": label.name}))
    if not rows:
        raise InterpError(
            f"{folder} holds no manifest.csv and no class folders with clips in them; add one or the other"
        )
    return rows


def _visible(folder: Path) -> list[Path]:
    return sorted((path for path in folder.iterdir() if not path.name.startswith((".", "__"))), key=natural_order)


def _clip(row: Row, number: int, folder: Path) -> Clip:
    if row.cells.get("manifest_version", "").removesuffix(".0") not in ("", FORMAT_VERSION):
        raise InterpError(f"{row.place}: manifest_version is {row.cells['manifest_version']}; upgrade interp")
    fields = {"id": f"row-{number}"} | {name: row.cells[name] for name in COLUMNS if row.cells.get(name)}
    fields["condition"] = fields.get("condition", "").lower()
    if "condition" in row.cells and fields["condition"] not in CONDITIONS:
        raise InterpError(f"{row.place}: condition is {row.cells['condition']!r}; write 'control' or 'void'")
    source = _source(row, folder)
    if source is None and "question" not in fields:
        raise InterpError(f"{row.place}: neither a video nor a question; fill one in or delete the row")
    return Clip(source=source, extra={k: v for k, v in row.cells.items() if k not in _KNOWN}, repeat=None, **fields)


def _source(row: Row, folder: Path) -> VideoFile | ImageSequence | None:
    if not row.cells.get("video"):
        return None
    written = row.cells["video"]
    path = Path(written).expanduser() if written.startswith("~/") else folder / written
    if not path.exists():
        raise InterpError(f"{row.place}: there is no video at {path}; paths are relative to the manifest")
    start, end = _seconds(row, "start"), _seconds(row, "end")
    if end is not None and end <= (start or 0):
        raise InterpError(f"{row.place}: end ({end} s) is not after start ({start or 0} s); correct one of them")
    if not path.is_dir() and path.suffix.lower() not in IMAGE_SUFFIXES:
        return VideoFile(path, start, end)
    if start is not None or end is not None:
        raise InterpError(f"{row.place}: images have no times, so start and end do not apply; leave them empty")
    return ImageSequence(path)


def _seconds(row: Row, column: str) -> float | None:
    text = row.cells.get(column, "")
    if not text:
        return None
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise InterpError(f"{row.place}: {column} is {text!r}; write seconds, such as 1.5")
    return value
