"""The annotation files of action datasets: split lists, Kinetics, UCF101 and Something-Something."""

import re
from dataclasses import replace
from pathlib import Path

from interp.core.errors import InterpError, listing
from interp.core.limits import require_within
from interp.media.columns import looked_up
from interp.media.dialects import Dialect
from interp.media.rows import Row, columns_of
from interp.media.text import numbered_lines, read_text
from interp.media.video_paths import MEDIA_NAME

_SPLIT_LINE = re.compile(rf'"?(?P<video>{MEDIA_NAME.pattern})"?(?:[\s,;|]+"?(?P<label>.*?)"?)?', re.IGNORECASE)
_SEVERAL_FIELDS = re.compile(r"-?\d+[\s,;|]")
_UCF101_NAME = re.compile(r"(?:(?P<folder>\w+)[/\\])?(?P<group>v_(?P<label>[A-Za-z]+)_g\d\d)_c\d\d\.\w+")
_NUMBERED_NAME = re.compile(r'(\d+)[\s,;]+"?(.+?)"?')


def is_split_list(text: str) -> bool:
    """Tell whether a text opens with the name of a video or an image, where a header would be."""
    return bool(_SPLIT_LINE.fullmatch(re.split("[\r\n]", text.lstrip()[:1000])[0].strip()))


def split_list_rows(path: Path, text: str) -> list[Row]:
    """Read lines of `path label`. The path may hold spaces, and the label may be missing."""
    require_within(path, "rows in a table", text.count("\n") - 1, "split it")
    rows = []
    for number, line in numbered_lines(text):
        place = f"{path}, line {number}"
        found = _SPLIT_LINE.fullmatch(line.strip())
        if not found or _SEVERAL_FIELDS.match(found["label"] or ""):
            problem = f"{line[:80]!r} is not a file and a label; for other columns, name each with --header"
            rows.append(Row(place, {}, problem))
        else:
            rows.append(Row(place, _ucf101(found["video"]) or found.groupdict("")))
    return rows


def _ucf101(video: str) -> dict[str, str] | None:
    """UCF101's test lists have no labels, but its names do. The clips of one group are cut from one recording."""
    name = _UCF101_NAME.fullmatch(video)
    return name and {"video": video, "label": name["folder"] or name["label"], "scene": name["group"]}


def in_our_columns(rows: list[Row], dialect: Dialect) -> list[Row]:
    """Fill in what Kinetics, Something-Something and tables with an `image` mean. What the user has mapped stands."""
    columns = set(columns_of(rows))
    stated = {*dialect.columns, *dialect.constants}
    if "video" in columns and "{" not in dialect.columns.get("video", ""):
        return rows
    for signature, our_cells in _LAYOUTS:
        if signature <= columns:
            return [
                _with_cells(row, our_cells(row.cells), stated) if signature <= set(row.cells) else row for row in rows
            ]
    return rows


def _with_cells(row: Row, cells: dict[str, str], stated: set[str]) -> Row:
    return replace(row, cells=row.cells | {name: cell for name, cell in cells.items() if name not in stated})


def _kinetics(cells: dict[str, str]) -> dict[str, str]:
    """The times say where the clip was cut from its YouTube video, and are part of its file's name."""
    times = [cells[name].removesuffix(".0").zfill(6) for name in ("time_start", "time_end")]
    name = "_".join([cells["youtube_id"], *times])
    return {"id": cells.get("id") or name, "video": name, "scene": cells.get("scene") or cells["youtube_id"]}


def _kinetics_json(cells: dict[str, str]) -> dict[str, str]:
    start, end, label = (looked_up(f"annotations.{key}", cells) for key in ("segment.0", "segment.1", "label"))
    return _kinetics({"youtube_id": cells["key"], "time_start": start, "time_end": end}) | {"label": label}


def _something_something(cells: dict[str, str]) -> dict[str, str]:
    """The class is the template. What the file calls `label` is a caption, which few clips share."""
    label = cells["template"].replace("[", "").replace("]", "")
    return {"video": cells["id"], "label": label, "caption": cells.get("label", "")}


_LAYOUTS = (
    ({"youtube_id", "time_start", "time_end"}, _kinetics),
    ({"key", "annotations", "subset", "url"}, _kinetics_json),
    ({"id", "template", "placeholders"}, _something_something),
    ({"image"}, lambda cells: {"video": cells["image"]}),
)


def with_label_names(rows: list[Row], path: Path) -> list[Row]:
    """Replace each label by its name, from lines of `number name`, or of names alone that count from 0."""
    lines = [line.strip() for _, line in numbered_lines(read_text(path))]
    labels = {row.cells["label"] for row in rows if row.cells.get("label")}
    numbered = [_NUMBERED_NAME.fullmatch(line) for line in lines]
    if len(lines) > 1 and all(numbered[1:]):  # The first line may be a header.
        names = {found[1]: found[2] for found in numbered if found}
    else:
        names = {str(number): line for number, line in enumerate(lines)}
        if "0" not in labels:
            raise InterpError(f"no label is 0, so {path} may count from 0 or from 1; start each line with its number")
    names = {name: name for name in names.values()} | names
    if unnamed := sorted(labels - names.keys()):
        raise InterpError(f"{path} has no name for the labels {listing(unnamed)}; write lines of a number and a name")
    return [replace(row, cells=row.cells | {"label": names.get(row.cells.get("label", ""), "")}) for row in rows]
