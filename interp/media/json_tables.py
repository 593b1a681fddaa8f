"""Rows from JSON and JSON Lines, however they are nested."""

import json
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from interp.core.errors import InterpError, InterpWarning, listing, quoted
from interp.core.limits import require_within
from interp.media.lost_videos import may_name_footage
from interp.media.rows import UNNAMED, Row, cell_text, chosen_part, column_names, folded, require_no_part, tells_of_rows
from interp.media.text import line_count, numbered_lines

_SURROGATE = re.compile("[\ud800-\udfff]")
_OPENING = re.compile(r'\s*+(\[\s*+\{|\{\s*+")')
_OBJECT_A_LINE = re.compile(r"\s*+\{[^\r\n]*\}[ \t]*+[\r\n]\s*+\S")
_SPLIT = re.compile(r"(train(ing)?|test(ing)?|val(id|idation)?|dev|eval|examples?|few_?shots?)(_?(set|data|split))?")


def is_json(path: Path, text: str) -> bool:
    return path.suffix.lower() in (".json", ".jsonl", ".ndjson") or bool(_OPENING.match(text))


def json_rows(path: Path, text: str, known: Collection[str], marks: set[str], part: str | None) -> Iterator[Row]:
    """Read one object a line, or one document. Numbers stay as they are written.

    `marks` are the keys of a question and of a response. However deep they lie, the objects that hold them are rows.
    """
    require_within(path, "rows and other objects in JSON", text.count("{"), "split it")
    require_within(path, "values in a table", text.count(",") + text.count("["), "split it")
    is_named_lines = path.suffix.lower() in (".jsonl", ".ndjson") and not re.match(r"\s*+\[", text)
    try:
        if is_named_lines or _OBJECT_A_LINE.match(text) or not text or text.isspace():
            require_no_part(path, part)
            yield from _rows(_lines(path, text, marks), "not a valid JSON object; write one object a line")
        else:
            items = enumerate(_items(path, _DECODER.decode(text), known, marks, part), start=1)
            yield from _rows(((f"{path}, item {n}", item) for n, item in items), "not a JSON object; write each as one")
    except (json.JSONDecodeError, RecursionError, _RepeatedKeyError) as error:
        raise InterpError(f"{path} is not valid JSON ({error}); correct it, or copy it again") from error


class _RepeatedKeyError(Exception):
    """Python would keep a key's last value, and lose the rows under the others."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs) and any(value != found[key] for key, value in pairs):
        key, count = Counter(key for key, _ in pairs).most_common(1)[0]
        raise _RepeatedKeyError(f"an object has the key {quoted(key)} {count} times")
    return found


_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=_object)


def _lines(path: Path, text: str, marks: set[str]) -> Iterator[tuple[str, Any]]:
    require_within(path, "rows in a table", line_count(text) - 1, "split it")
    for number, line in numbered_lines(text):
        record = None
        with suppress(json.JSONDecodeError, RecursionError):
            record = _DECODER.decode(line)
        place = f"{path}, line {number}"
        for row in _unnested(place, [record], marks, {}):
            yield place, row


def _items(path: Path, document: Any, known: Collection[str], marks: set[str], part: str | None) -> Iterable[Any]:
    """Find the rows: a list, a table of columns, whatever holds the `marks`, or an object for each key."""
    if not isinstance(document, dict):
        require_no_part(path, part)
        return _unnested(path, document if isinstance(document, list) else [document], marks, {})
    if part is not None:
        return _items(path, document[chosen_part(path, "keys", document, part)], known, marks, None)
    lists = [key for key, value in document.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    has_columns = any(folded(key) in known and folded(key) != "dataset" for key in document.keys() - lists)
    if (rows := _by_column(path, document, has_columns)) is not None:
        return _unnested(path, rows, marks, {})
    branches = _branches(document, marks)
    if len(parts := {*branches, *lists}) > 1 and any(_SPLIT.fullmatch(folded(key)) for key in parts):
        chosen_part(path, "parts", [key for key in document if key in parts], None)
    if branches:
        # What else a file says at its top, such as its licence, is not about each row.
        about_rows = {
            key: value
            for key, value in document.items()
            if key in branches
            or (key not in lists and folded(key) != "dataset" and folded(key) in known)
            or (isinstance(value, str) and may_name_footage(folded(key), value))
        }
        is_wrapper = not set(branches).isdisjoint(lists)
        return _unnested(path, about_rows, marks, {}, is_item=is_wrapper)
    if has_columns:
        return _unnested(path, [document], marks, {})
    if lists:
        return document[chosen_part(path, "lists", lists, None)]
    if all(isinstance(value, dict) for value in document.values()):
        return ({"key": key} | value for key, value in document.items())
    return [document]


def _by_column(path: Path, document: dict[str, Any], has_columns: bool) -> list[dict[str, Any]] | None:
    """Read what pandas writes: a list or an object of cells for each column, or `columns` and `data`."""
    values = list(document.values())
    if has_columns and all(isinstance(column, dict) for column in values):
        index = list(dict.fromkeys(key for column in values for key in column))
        require_within(path, "values in a table", len(index) * len(values), "split it")
        columns = {name: [column.get(key) for key in index] for name, column in document.items()}
    elif not all(isinstance(column, list) for column in values):
        return None
    elif {"columns", "data"} <= document.keys() <= {"columns", "data", "index"}:
        index, names = document.get("index", []), column_names(str(path), map(cell_text, document["columns"]))
        if not all(isinstance(cells, list) and len(cells) == len(names) for cells in document["data"]):
            raise InterpError(f"{path}: each row of 'data' needs a cell for each of the {len(names)} 'columns'")
        columns = {name: [cells[place] for cells in document["data"]] for place, name in enumerate(names)}
    elif has_columns or not any(isinstance(cell, dict) for column in values for cell in column[:1]):
        index, columns = [], document
    else:
        return None
    if tells_of_rows(list(map(cell_text, index))):
        columns = {f"{UNNAMED}0": index} | columns
    return list(_zipped(path, columns))


def _zipped(place: object, columns: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield a row for each place in the lists. What is no list is the same in every row."""
    lengths = {name: len(cells) for name, cells in columns.items() if isinstance(cells, list)}
    if len(set(lengths.values())) > 1:
        counts = listing(f"{name}: {length}" for name, length in lengths.items())
        raise InterpError(f"{place}: the lists differ in length ({counts}); give each a cell for every row")
    count = max(lengths.values(), default=0)
    require_within(place, "rows in a table", count, "split it")
    require_within(place, "values in a table", count * len(columns), "split it")
    for row in range(count):
        yield {name: cells[row] if name in lengths else cells for name, cells in columns.items()}


def _holds(value: Any, marks: set[str]) -> bool:
    if isinstance(value, dict):
        return any(folded(key) in marks or _holds(item, marks) for key, item in value.items())
    return isinstance(value, list) and any(_holds(item, marks) for item in value)


def _branches(node: dict[str, Any], marks: set[str]) -> dict[str, Any]:
    """The keys under which there are rows, by the `marks` that this object lacks."""
    lacking = marks.difference(map(folded, node))
    branches = {key: value for key, value in node.items() if lacking and _holds(value, lacking)}
    # Where each key names a row, one that has no question is a row too, and is refused as one.
    names_rows = len(branches) > 1 and all(isinstance(value, dict) for value in node.values())
    return node if names_rows and not lacking.isdisjoint(map(folded, next(iter(branches.values())))) else branches


def _unnested(
    place: object, node: Any, marks: set[str], above: dict[str, Any], depth: int = 1, is_item: bool = False
) -> Iterator[Any]:
    """Yield the rows under a node. Each gets the cells `above` it, and the keys on its way as `key`, `key_2`, ..."""
    if isinstance(node, list):
        require_within(place, "rows in a table", len(node), "split it")
        for item in node:
            yield from _unnested(place, item, marks, above, depth, is_item=True) if isinstance(item, dict) else [item]
    elif branches := _branches(node, marks):
        own = {key: value for key, value in node.items() if key not in branches and value not in (None, [], {})}
        lacking = marks.difference(map(folded, own))
        shared = above | {"parent_id" if folded(key) == "id" else key: value for key, value in own.items()}
        for key in branches:
            if is_item and len(branches) == 1 and re.fullmatch(r"[A-Za-z_ ]+", key):  # A field, such as "questions".
                yield from _unnested(place, node[key], lacking, shared, depth)
            else:
                keyed = above | {"key" if depth == 1 else f"key_{depth}": key} | shared
                yield from _unnested(place, node[key], lacking, keyed, depth + 1)
    elif any(folded(key) in marks and _lists_texts(value) for key, value in node.items()):
        yield from (above | row for row in _zipped(place, node))
    else:
        yield above | node


def _lists_texts(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], str)


def _rows(records: Iterable[tuple[str, Any]], complaint: str) -> Iterator[Row]:
    mended = []
    count = 0
    for place, record in records:
        count += 1
        if not isinstance(record, dict):
            yield Row(place, {}, complaint)
            continue
        keys = list(record)
        cells = [cell_text(value) for value in record.values()]
        if any(map(_SURROGATE.search, keys + cells)):
            keys = [_SURROGATE.sub("\ufffd", key) for key in keys]
            cells = [_SURROGATE.sub("\ufffd", cell) for cell in cells]
            mended.append(place)
        yield Row(place, dict(zip(column_names(place, keys), cells, strict=True)))
    if mended:
        warnings.warn(
            f"{mended[0]}: half of a character (a lone surrogate, as where an emoji was cut in two) is read as "
            f"U+FFFD, in {len(mended)} of {count} rows",
            InterpWarning,
            stacklevel=2,
        )
