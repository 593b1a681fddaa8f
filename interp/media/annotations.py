"""Published layouts: split lists, Kinetics, UCF101, Something-Something and VLMEvalKit."""

import re
from dataclasses import replace
from pathlib import Path

from interp.core.errors import InterpError, listing, quoted
from interp.core.limits import require_within
from interp.media.columns import looked_up
from interp.media.dialects import Dialect
from interp.media.embedded import FOLDER
from interp.media.rows import Row, columns_of
from interp.media.text import line_count, numbered_lines, read_text
from interp.media.video_paths import MEDIA_NAME, MEDIA_SUFFIX

_SPLIT_LINE = re.compile(
    rf'"?(?P<video>{MEDIA_NAME.pattern})"?(?:(?P<gap> *[,;|\t]|\s)\s*(?P<label>.*))?', re.IGNORECASE
)
_NUMBER = r"-?\d[\d.:]*"
_SEVERAL_FIELDS = re.compile(rf"{_NUMBER}[\s,;|]|.*(\t|[,;|]\S|(?:{MEDIA_SUFFIX})\b)", re.IGNORECASE)
_LAST_FIELD = re.compile(rf".*\s({_NUMBER}|train(ing)?|test(ing)?|val(id|idation)?|dev)|.*\s\s.*", re.IGNORECASE)
_UCF101_NAME = re.compile(r"(?:(?P<folder>\w+)[/\\])?(?P<group>v_(?P<label>[A-Za-z]+)_g\d\d)_c\d\d\.\w+")
_NUMBERED_NAME = re.compile(r'(\d+)[\s,;]+"?(.+?)"?')


def is_split_list(text: str) -> bool:
    """Tell whether a text opens with the name of a video or an image, where a header would be."""
    return bool(_SPLIT_LINE.fullmatch(re.split("[\r\n]", text.lstrip()[:1000])[0].strip()))


def split_list_rows(path: Path, text: str) -> list[Row]:
    """Read lines of `path label`. The path may hold spaces, and the label may be missing."""
    require_within(path, "rows in a table", line_count(text) - 1, "split it")
    lines = [(number, line, _video_and_label(line)) for number, line in numbered_lines(text)]
    # Between spaces, a further column shows only in that every line ends with a number or a split.
    has_more = all(
        cells and '"' not in line and cells["gap"] == " " and _LAST_FIELD.fullmatch(cells["label"])
        for _, line, cells in lines
    )
    rows = []
    for number, line, cells in lines:
        place = f"{path}, line {number}"
        if cells is None or has_more:
            problem = (
                f"{quoted(line)} is not just a file and a label; name each column with --header, or quote the label"
            )
            rows.append(Row(place, {}, problem))
        else:
            rows.append(Row(place, _ucf101(cells["video"]) or {"video": cells["video"], "label": cells["label"]}))
    return rows


def _video_and_label(line: str) -> dict[str, str] | None:
    """A label that holds a separator must be in quotes, or it may be two columns."""
    found = _SPLIT_LINE.fullmatch(line.strip().rstrip(",;|\t "))
    if not found:
        return None
    cells = found.groupdict("")
    label, separator = cells["label"], cells["gap"].strip()
    if re.fullmatch(r'"([^"]|"")*"', label):
        return cells | {"label": label[1:-1].replace('""', '"')}
    is_several = (
        (separator and separator in label) or label.startswith('"') or "\t" in line.strip().replace("\t", "", 1)
    )
    return None if is_several or _SEVERAL_FIELDS.match(label) else cells


def _ucf101(video: str) -> dict[str, str] | None:
    """UCF101's test lists have no labels, but its names do. The clips of one group are cut from one recording."""
    name = _UCF101_NAME.fullmatch(video)
    return name and {"video": video, "label": name["folder"] or name["label"], "scene": name["group"]}


def in_our_columns(rows: list[Row], dialect: Dialect) -> list[Row]:
    """Fill in what Kinetics and Something-Something mean. What the user has mapped stands."""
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
)


def with_hints(rows: list[Row], dialect: Dialect) -> list[Row]:
    """In VLMEvalKit's tables, which have an `index`, a `hint` is a part of the question."""

    def hinted(row: Row) -> Row:
        hint, question = row.cells.get("hint", ""), row.cells.get("question", "")
        if "index" not in row.cells or not question or hint in question:
            return row
        return replace(row, cells=row.cells | {"question": f"{hint}\n{question}"})

    return rows if "question" in dialect.columns else list(map(hinted, rows))


def with_shared_pictures(rows: list[Row]) -> list[Row]:
    """VLMEvalKit writes a picture once. Other rows that show it give the `index` of the row that holds it."""
    for column in ("image", "video"):
        held = {
            (row.file, row.cells["index"]): row.cells[column]
            for row in rows
            if row.cells.get("index") and Path(row.cells.get(column, "")).parent.name == FOLDER
        }
        for row in rows:
            if picture := held.get((row.file, row.cells.get(column, ""))):
                row.cells[column] = picture
    return rows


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
