"""Reading a CSV, TSV or JSON Lines file as rows of text."""

import codecs
import csv
import io
import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from interp.core.errors import InterpError, listing


@dataclass(frozen=True)
class Row:
    """Cells by column name, in lower case with underscores for spaces. `place` is the file and line."""

    place: str
    cells: dict[str, str]


def read_rows(path: Path) -> list[Row]:
    """Every row that is not blank. No cell is converted, so `007` and `NA` stay as written."""
    text = read_text(path)
    rows = _json_rows(path, text) if path.suffix.lower() in (".jsonl", ".ndjson") else _delimited_rows(path, text)
    if not rows:
        raise InterpError(f"{path} has no rows; it needs a header and at least one row")
    return rows


def read_text(path: Path) -> str:
    if not path.is_file():
        raise InterpError(f"there is no file at {path}; check the path")
    content = path.read_bytes()
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    advice = "save it as plain text (CSV, for a table) in UTF-8"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise InterpError(f"{path} is not UTF-8 text (at byte {error.start}); {advice}") from error
    if "\0" in text:
        raise InterpError(f"{path} is not UTF-8 text (it holds null bytes); {advice}")
    return text


def _column_names(place: str, header: list[str]) -> list[str]:
    names = ["_".join(name.lower().split()) for name in header]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InterpError(f"{place}: more than one column is named {listing(repeated)}; rename one")
    return names


def _delimited_rows(path: Path, text: str) -> list[Row]:
    first_line = next((line for line in text.splitlines() if line.strip()), "")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=max(",\t;", key=first_line.count), strict=True)
    names: list[str] = []
    rows = []
    try:
        for record in reader:
            place = f"{path}, line {reader.line_num}"
            cells = [cell.strip() for cell in record]
            if not any(cells):
                continue
            if not names:
                names = _column_names(place, cells)
            elif any(cells[len(names) :]):
                raise InterpError(
                    f"{place}: {len(cells)} cells under {len(names)} column names; the first row must name the "
                    "columns, and a cell that holds the separator needs double quotes"
                )
            else:
                cells += [""] * (len(names) - len(cells))
                rows.append(Row(place, {name: cell for name, cell in zip(names, cells, strict=False) if name}))
    except csv.Error as error:
        raise InterpError(f"{path}, line {reader.line_num}: {error}; check the quotes") from error
    return rows


def _json_rows(path: Path, text: str) -> list[Row]:
    rows = []
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        place = f"{path}, line {number}"
        try:
            record = json.loads(line, parse_int=str, parse_float=str)
        except (json.JSONDecodeError, RecursionError) as error:
            raise InterpError(f"{place}: not valid JSON ({error}); write one object a line") from error
        if not isinstance(record, dict):
            raise InterpError(f"{place}: expected a JSON object; write one object a line")
        cells = ["" if v is None else v.strip() if isinstance(v, str) else json.dumps(v) for v in record.values()]
        rows.append(Row(place, dict(zip(_column_names(place, list(record)), cells, strict=True))))
    return rows
