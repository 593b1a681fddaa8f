"""Keeping a row that is meant to have a picture or a video from reaching the model as text alone."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path

from interp.core.errors import InterpError, listing, quoted
from interp.media.dialects import ManifestDialect
from interp.media.rows import Row, columns_of, folded
from interp.media.video_paths import MEDIA_NAME, MEDIA_SUFFIX, VideoFinder

_NOT_FOOTAGE = ("question", "void_question", "answer", "label", "condition", "dataset", "pair", "manifest_version")
_FOOTAGE_COLUMN = re.compile(
    r"video|image|youtube|(?<![a-z])"
    r"(vid|yt|img|pic|clip|frame|picture|photo|screenshot|footage|file|path)(s|id|name|path)?(?![a-z])"
)
_FOOTAGE_CELL = re.compile(rf"""(?:{MEDIA_SUFFIX}|\.video)(?:$|["'?#])|youtu\.?be[./]|vimeo\.com""", re.IGNORECASE)
# These point at something outside the table, which may or may not be footage.
_POINTING_COLUMN = re.compile(r"(?<![a-z])(ur[li]|link|media|movie|episode|recording)s?(?![a-z])|(?<!val|.vo|.gr)ids?$")
_POINTING_CELL = re.compile(r"\w+://\S+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\S*")
_NAME_OF_FOOTAGE = re.compile(r"(?i:video|vid|clip|img|image|v_)\S*\d\S*|(?=.*[a-z])(?=.+[A-Z])(?=.*[\d_-])[\w-]{11}")
_ID_OF_TEXT = re.compile(
    r"(original_)?(q|qa|question|query|problem|example|sample|item|row|pair|task|answer|label|class|category|topic|"
    r"subject|type|template|annotator|passage|paragraph|context|doc|document|article)?_?ids?"
)
_SPEAKS_OF_FOOTAGE = re.compile(
    r"<(image|video)[ _\d]*>|\b(this|the) (video|clip|footage|image|picture|photo)\b(?! of| game)", re.IGNORECASE
)
_WINDOW = ("start", "end")
_MOST_NEIGHBOURS = 20_000


def may_name_footage(column: str, cell: str) -> bool:
    return _is_footage(column, [cell]) or _points_outside(column, [cell])


def with_footage(name: str, rows: list[Row], dialect: ManifestDialect, finder: VideoFinder) -> list[Row]:
    """Give each row its video. One that has none is text alone only if nothing suggests that it has lost one."""
    if "video" in map(folded, dialect.constants):
        return rows
    rows = [_with_video(row, "image") for row in rows]
    if dialect.text_alone or all(row.cells.get("video") or row.problem for row in rows):
        return rows
    if any(row.cells.get("video") for row in rows):
        return _with_lost_videos_refused(rows)
    filled = _filled_columns(rows)
    signs = [column for column, cells in filled.items() if _is_footage(column, cells)]
    pointing = [column for column, cells in filled.items() if _points_outside(column, cells)]
    naming = [column for column, cells in filled.items() if dialect.videos and any(map(finder.has, set(cells)))]
    if len(naming) == 1 and set(signs) <= set(naming):
        # Small numbers, such as a row's, may be the names of videos by chance.
        is_chance = all(re.fullmatch(r"\d{1,4}", cell) for cell in filled[naming[0]])
        if naming[0] in signs + pointing or not is_chance:
            return _with_lost_videos_refused([_with_video(row, naming[0]) for row in rows])
    signs = naming + signs + pointing
    _require_text_alone(name, rows, signs or _naming_neighbours(rows, filled), bool(dialect.videos))
    return rows


def _with_video(row: Row, column: str) -> Row:
    if row.cells.get("video") or column not in row.cells:
        return row
    return replace(row, cells=row.cells | {"video": row.cells[column]})


def _require_text_alone(name: str, rows: list[Row], signs: list[str], has_folder: bool) -> None:
    columns = columns_of(rows)
    speaking = [row for row in rows if _SPEAKS_OF_FOOTAGE.search(row.cells.get("question", ""))]
    if signs:
        cause = f", and {quoted(signs[0])} may name footage"
    elif len(speaking) > len(rows) / 5:
        cause = f", and its questions speak of footage, as at {speaking[0].place}"
    elif "video" not in columns and (has_folder or "question" not in columns or {*_WINDOW} <= {*columns}):
        cause = ""
    else:
        return
    lack = "no video in any row" if "video" in columns else f"no 'video' column, only {listing(columns, 20)}"
    text_alone = "say --text-alone" if "question" in columns else "give a 'question' column"
    raise InterpError(
        f"{name} has {lack}{cause}; map yours, as in --column video={signs[0][:60] if signs else 'NAME'}"
        f"{'' if has_folder else ', with --videos FOLDER if it holds bare names'}, or for text alone {text_alone}"
    )


def _with_lost_videos_refused(rows: list[Row]) -> list[Row]:
    """In a table with videos, find the rows whose empty cell does not look like a choice."""
    filmed = [row for row in rows if row.cells.get("video")]
    beside_videos = _filled_columns(filmed)
    signs = [
        column
        for column, cells in _filled_columns([row for row in rows if not row.cells.get("video")]).items()
        if column in _WINDOW
        or _is_footage(column, cells)
        or (column not in beside_videos and _points_outside(column, cells))
    ]
    datasets = {row.cells.get("dataset", "") for row in filmed}
    gaps = sum(bool(above.cells.get("video")) and not row.cells.get("video") for above, row in pairwise(rows))
    heads_groups = bool(rows[0].cells.get("video")) and gaps > max(1, len(filmed) / 2)

    def cause(row: Row) -> str:
        if column := next((column for column in signs if row.cells.get(column)), None):
            return f"{quoted(column)} is {quoted(row.cells[column])}"
        dataset = row.cells.get("dataset", "")
        if dataset and dataset not in datasets:
            return ""
        if heads_groups or dataset not in datasets:
            return "it seems to stand for the video above it, as when cells were merged"
        return "the question speaks of one" if _SPEAKS_OF_FOOTAGE.search(row.cells.get("question", "")) else ""

    return [
        replace(row, problem=f"video is empty, but {why}; fill it in, or if no video is meant, say --text-alone")
        if not (row.cells.get("video") or row.problem) and (why := cause(row))
        else row
        for row in rows
    ]


def _filled_columns(rows: list[Row]) -> dict[str, list[str]]:
    """The cells that are not empty, in each column that could name footage."""
    filled: dict[str, list[str]] = {}
    for row in rows:
        for column, cell in row.cells.items():
            if cell and column not in _NOT_FOOTAGE and column not in row.option_columns:
                filled.setdefault(column, []).append(cell)
    return filled


def _mostly(test: Callable[[str], object], cells: list[str]) -> bool:
    return sum(map(bool, map(test, cells))) >= len(cells) / 2


def _is_footage(column: str, cells: list[str]) -> bool:
    return bool(_FOOTAGE_COLUMN.search(column)) or _mostly(_FOOTAGE_CELL.search, cells)


def _points_outside(column: str, cells: list[str]) -> bool:
    if _mostly(lambda cell: len(cell) < 100 and _NAME_OF_FOOTAGE.fullmatch(cell), cells):
        return True
    if _ID_OF_TEXT.fullmatch(column):
        return False
    is_wrapper = len(set(cells)) == 1 and cells[0].isalpha()  # As in {"data": ...}.
    groups_rows = column == "key" and len(set(cells)) < len(cells) and not is_wrapper
    return groups_rows or bool(_POINTING_COLUMN.search(column)) or _mostly(_POINTING_CELL.fullmatch, cells)


def _naming_neighbours(rows: list[Row], filled: dict[str, list[str]]) -> list[str]:
    """The columns that name the videos or pictures in the table's folder, or one level below it."""
    if not rows[0].file:
        return []
    beside = _entries(rows[0].file.parent)
    below = chain.from_iterable(map(_entries, filter(os.path.isdir, beside)))
    files = islice(chain(beside, below), _MOST_NEIGHBOURS)
    stems = {path.stem for path in files if MEDIA_NAME.fullmatch(path.name)}
    # Either may be a part of the other: a set's videos are often fetched a few at a time.
    return [
        column
        for column, cells in filled.items()
        if len(stems.intersection(cells)) > min(max(len(stems), 2), len(set(cells))) / 2
    ]


def _entries(folder: Path) -> Iterable[Path]:
    return list(islice(folder.glob("*"), _MOST_NEIGHBOURS))
