"""A manifest: one row a clip, with paths relative to the manifest itself."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from interp.core.arguments import public
from interp.core.clips import COLUMNS, Clip, ClipSet, spelt_alike
from interp.core.errors import InterpError, InterpWarning, first_of, quoted
from interp.core.files import Cache, folder_for_files
from interp.media.annotations import in_our_columns, with_label_names, with_shared_pictures
from interp.media.columns import dialect_from, mapped
from interp.media.dialects import ManifestDialect
from interp.media.flaws import missing_twins
from interp.media.images import IMAGE_SUFFIXES, ImageFrames, ImageStrip, natural_order
from interp.media.lost_videos import with_footage
from interp.media.rows import Row, columns_of
from interp.media.scenes import with_scenes
from interp.media.tables import Table, name_of, parquet_parts, read_condition, read_rows
from interp.media.video import VideoFile
from interp.media.video_paths import NOT_CLIPS, VideoFinder

FORMAT_VERSION = "1"
_OF_THE_VOID = ("void_question", "void_video")
_KNOWN = ("video", *COLUMNS, "start", "end", "manifest_version", *_OF_THE_VOID)


@dataclass(frozen=True)
class BadRow:
    """A row that gives no clip. Its `dataset` and `pair` say which others lose their twin."""

    id: str
    dataset: str
    pair: str
    problem: str
    cells: Mapping[str, str] = field(default_factory=dict)


@public
def read_manifest(
    path: Table,
    *,
    columns: Mapping[str, str] | None = None,
    conditions: Mapping[str, str | Sequence[str]] | None = None,
    encoding: str | None = None,
    cache: Cache = None,
    **reading: Any,
) -> ClipSet:
    """Read a table of clips, or a folder. No video is decoded.

    Args:
        path: A CSV, TSV, JSON, JSON Lines, Parquet or Excel file, a split list, a pattern with `*` for several files,
            a DataFrame or a Hugging Face dataset. Or a folder with a `manifest.csv`, with a subfolder for each class,
            or of partitioned Parquet.
        columns: Your name for each of our columns, or a pattern, as in `{"video": "{id}.mp4", "label": "Class"}`.
        conditions: Your words for `control` and `void`, as in `{"void": ["hidden", "cut"]}`.
        encoding: The file's encoding, such as `cp1251`, where it is not Unicode.
        cache: The cache folder, where pictures and videos that are inside the table become files.
        **reading: `videos`, `choices`, `answer_form`, `constants`, `part`, `header`, `label_names`, `strips` and
            `text_alone`, as in docs/formats.md.

    Returns:
        A clip for each row.
    """
    dialect = dialect_from(ManifestDialect, columns=columns, conditions=conditions, encoding=encoding, **reading)
    clips, bad = scan_manifest(path, dialect, cache)
    if bad:
        raise InterpError(first_of([row.problem for row in bad]))
    for text in missing_twins(clips):
        warnings.warn(text, InterpWarning, stacklevel=3)
    return ClipSet(clips)


def scan_manifest(table: Table, dialect: ManifestDialect, cache: Cache = None) -> tuple[list[Clip], list[BadRow]]:
    """Read a manifest into the clips of its good rows, and the problems of the others."""
    name = name_of(table)
    rows = in_our_columns(_rows(table, dialect, folder_for_files(cache)), dialect)
    if dialect.label_names:
        rows = with_label_names(rows, Path(dialect.label_names).expanduser())
    finder = VideoFinder(dialect.videos)
    rows = with_footage(name, with_shared_pictures(rows), dialect, finder)
    columns = columns_of(rows)
    _require_flat(name, rows[0], columns)
    if "condition" not in columns and set(_OF_THE_VOID) & set(columns):
        rows = [twin for number, row in enumerate(rows, start=1) for twin in _twins(row, number)]
        columns.append("condition")
    elif set(_OF_THE_VOID) & set(dialect.columns):
        raise InterpError(f"{name} has a 'condition' column, so a row is one clip; map no column of a void")
    clips: list[Clip] = []
    bad: list[BadRow] = []
    first_rows: dict[str, Row] = {}
    for number, row in enumerate(rows, start=1):
        clip_id = row.cells.get("id") or f"row-{number}"
        first = first_rows.setdefault(clip_id, row)
        try:
            if first is not row:
                raise InterpError(
                    f"{row.place}: the id {quoted(clip_id)} is also used at {first.place}; give each its own"
                )
            clips.append(_clip(row, clip_id, finder, dialect.strips, has_conditions="condition" in columns))
        except InterpError as error:
            dataset = row.cells.get("dataset") or Clip.dataset
            bad.append(BadRow(clip_id, dataset, pair=row.cells.get("pair", ""), problem=str(error), cells=row.cells))
    return with_scenes(spelt_alike(clips)), bad


def _rows(table: Table, dialect: ManifestDialect, cache: Path) -> list[Row]:
    if isinstance(table, str | Path) and (folder := Path(table).expanduser()).is_dir():
        if (folder / "manifest.csv").exists():
            table = folder / "manifest.csv"
        elif not parquet_parts(folder):
            return mapped(str(folder), _class_folder_rows(folder), dialect)
    return read_rows(table, _KNOWN, dialect, cache)


def _require_flat(name: str, row: Row, columns: list[str]) -> None:
    """Questions that lie inside a cell would leave clips with nothing to ask."""
    nested = [column for column, cell in row.cells.items() if cell.startswith('[{"')]
    if nested and not {"question", "label"} & set(columns):
        raise InterpError(
            f"{name} has no 'question' or 'label', and {quoted(nested[0])} lists objects; in JSON, name the key of "
            "their questions, as in --column question=KEY, and elsewhere give each a row. For videos alone, say "
            "--constant question="
        )


def _twins(row: Row, number: int) -> Iterator[Row]:
    """Yield a row as a control, and then as the void that its `void_` cells make of it, if it has any."""
    shared = {column: cell for column, cell in row.cells.items() if column not in _OF_THE_VOID}
    name = shared.get("id") or f"row-{number}"
    shared["pair"] = shared.get("pair") or name
    yield replace(row, cells=shared | {"id": f"{name}-control", "condition": "control"})
    if own := {column.removeprefix("void_"): row.cells[column] for column in _OF_THE_VOID if row.cells.get(column)}:
        yield replace(row, cells=shared | own | {"id": f"{name}-void", "condition": "void", "answer": ""})


def _class_folder_rows(folder: Path) -> list[Row]:
    """Make a row for each video, image or folder of frames inside a class's folder."""
    rows = []
    for class_folder in filter(Path.is_dir, _visible(folder)):
        for item in _visible(class_folder):
            if item.is_dir() or item.suffix.lower() not in NOT_CLIPS:
                name = f"{class_folder.name}/{item.name}"
                cells = {"id": name, "video": name, "label": class_folder.name}
                rows.append(Row(str(item), cells, file=folder / "manifest.csv"))
    if not rows:
        raise InterpError(
            f"{folder} holds no manifest.csv and no class folders with clips in them; add one or the other"
        )
    return rows


def _visible(folder: Path) -> list[Path]:
    return sorted((path for path in folder.iterdir() if not path.name.startswith((".", "__"))), key=natural_order)


def _clip(row: Row, clip_id: str, finder: VideoFinder, strips: bool, has_conditions: bool) -> Clip:
    if row.problem:
        raise InterpError(f"{row.place}: {row.problem}")
    if not re.fullmatch(rf"({FORMAT_VERSION}([.,]0+)?)?", row.cells.get("manifest_version", "")):
        raise InterpError(f"{row.place}: manifest_version is {quoted(row.cells['manifest_version'])}; upgrade interp")
    fields = {"id": clip_id} | {column: row.cells[column] for column in COLUMNS if row.cells.get(column)}
    fields["condition"] = read_condition(row) if has_conditions else ""
    video = _video(row, finder, strips)
    if video is None and "question" not in fields:
        raise InterpError(f"{row.place}: neither a video nor a question; fill one in or delete the row")
    extra = {column: cell for column, cell in row.cells.items() if column not in _KNOWN or column in _OF_THE_VOID}
    return Clip(video=video, extra=extra, static_frame=None, **fields)


def _video(row: Row, finder: VideoFinder, strips: bool) -> VideoFile | ImageFrames | None:
    if not row.cells.get("video"):
        return None
    path = finder.path_of(row)
    start = seconds_in(row, "start")
    end = seconds_in(row, "end")
    if end is not None and end <= (start or 0):
        raise InterpError(f"{row.place}: end ({end} s) is not after start ({start or 0} s); correct one of them")
    if not path.is_dir() and path.suffix.lower() not in IMAGE_SUFFIXES:
        return VideoFile(path, start, end)
    if start is not None or end is not None:
        raise InterpError(f"{row.place}: images have no times, so start and end do not apply; leave them empty")
    if strips and not path.is_dir():
        return ImageStrip(path)
    try:
        ImageFrames(path).files()
    except InterpError as error:
        raise InterpError(f"{row.place}: {error}") from error
    return ImageFrames(path)


def seconds_in(row: Row, column: str) -> float | None:
    """Read a time that is written as seconds, or as minutes:seconds with or without hours."""
    text = row.cells.get(column, "")
    if not text:
        return None
    if not re.fullmatch(r"(\d{1,9}:){0,2}(\d{1,9}\.?\d*|\.\d+)([eE][+-]?\d\d?)?", text):
        raise InterpError(
            f"{row.place}: {column} is {quoted(text)}; write seconds, such as 1.5 or 1500, or a time like 1:30"
        )
    return sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":"))))
