"""Rows from JSON and JSON Lines."""

import json
import re
import warnings
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from interp.core.errors import InterpError, InterpWarning
from interp.core.limits import require_within
from interp.media.rows import Row, cell_text, chosen_part, column_names, folded, require_no_part
from interp.media.text import numbered_lines

_SURROGATE = re.compile("[\ud800-\udfff]")
_OPENING = re.compile(r'\s*+(\[\s*+\{|\{\s*+")')
_OBJECT_A_LINE = re.compile(r"\s*+\{[^\r\n]*\}[ \t]*+[\r\n]\s*+\S")
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


def is_json(path: Path, text: str) -> bool:
    return path.suffix.lower() in (".json", ".jsonl", ".ndjson") or bool(_OPENING.match(text))


def json_rows(path: Path, text: str, known: Collection[str], part: str | None) -> list[Row]:
    """Read one object a line, or one document. Numbers stay as they are written."""
    is_named_lines = path.suffix.lower() in (".jsonl", ".ndjson") and not text.lstrip().startswith("[")
    if is_named_lines or _OBJECT_A_LINE.match(text) or not text.strip():
        require_no_part(path, part)
        return _rows(_lines(path, text), "not a valid JSON object; write one object a line")
    try:
        document = _DECODER.decode(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InterpError(f"{path} is not valid JSON ({error}); correct it, or copy it again") from error
    items = _items(path, document, known, part)
    require_within(path, "rows in a table", len(items), "split it")
    places = {f"{path}, item {number}": item for number, item in enumerate(items, start=1)}
    return _rows(places, "not a JSON object; write each row as one")


def _lines(path: Path, text: str) -> dict[str, object]:
    require_within(path, "rows in a table", text.count("\n") - 1, "split it")
    records = {}
    for number, line in numbered_lines(text):
        record = None
        with suppress(json.JSONDecodeError, RecursionError):
            record = _DECODER.decode(line)
        records[f"{path}, line {number}"] = record
    return records


def _items(path: Path, document: Any, known: Collection[str], part: str | None) -> list[Any]:
    """Find the rows: a list, a list of objects under a key, an object for each key, or the one object itself."""
    if not isinstance(document, dict):
        require_no_part(path, part)
        return document if isinstance(document, list) else [document]
    if part is not None:
        return _items(path, document[chosen_part(path, "keys", document, part)], known, None)
    lists = [key for key, value in document.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if any(folded(key) in known and folded(key) != "dataset" for key in document.keys() - lists):
        return _by_column(document) or [document]
    if lists:
        return list(document[chosen_part(path, "lists", lists, None)])
    if all(isinstance(value, dict) for value in document.values()):
        return [{"key": key} | value for key, value in document.items()]
    return [document]


def _by_column(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Read what pandas' `to_json` writes by default: for each column, an object with a cell for each row."""
    if not all(isinstance(column, dict) for column in document.values()):
        return []
    index = dict.fromkeys(key for column in document.values() for key in column)
    return [{name: column.get(key) for name, column in document.items()} for key in index]


def _rows(records: dict[str, object], complaint: str) -> list[Row]:
    rows = []
    mended = []
    for place, record in records.items():
        if not isinstance(record, dict):
            rows.append(Row(place, {}, complaint))
            continue
        keys = list(record)
        cells = [cell_text(value) for value in record.values()]
        if any(map(_SURROGATE.search, keys + cells)):
            keys = [_SURROGATE.sub("\ufffd", key) for key in keys]
            cells = [_SURROGATE.sub("\ufffd", cell) for cell in cells]
            mended.append(place)
        rows.append(Row(place, dict(zip(column_names(place, keys), cells, strict=True))))
    if mended:
        warnings.warn(
            f"{mended[0]}: half of a character (a lone surrogate, as where an emoji was cut in two) is read as "
            f"U+FFFD, in {len(mended)} of {len(rows)} rows",
            InterpWarning,
            stacklevel=2,
        )
    return rows
