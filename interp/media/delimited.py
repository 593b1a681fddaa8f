"""Rows of cells under a header: a CSV or TSV file, or a workbook's sheet."""

import csv
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice, repeat
from pathlib import Path
from typing import NamedTuple

from interp.core.cells import unguarded
from interp.core.errors import InterpError
from interp.core.limits import LIMITS, require_within
from interp.media.rows import UNNAMED, Row, column_names, folded, tells_of_rows
from interp.media.text import line_count, lines_of, numbered_lines

Record = tuple[int, list[str]]
"""The line that a row starts on, and its cells."""
_SEPARATORS = ",\t;|"
_MOST_TITLE_ROWS = 50


class Header(NamedTuple):
    separator: str
    title_rows: int
    known_names: int = 0


def find_header(text: str, known: Collection[str]) -> Header:
    """Find the separator and the row that name the most `known` columns."""
    return best_header({separator: _opening(text, separator) for separator in _SEPARATORS}, known)


def best_header(by_separator: dict[str, list[Record]], known: Collection[str]) -> Header:
    """Among rows that name as many `known` columns, one of several cells wins, then the earlier, then the wider."""
    merits = {}
    for separator, records in by_separator.items():
        for title_rows, (_, cells) in enumerate(records[:_MOST_TITLE_ROWS]):
            known_names = len({name for name in map(folded, cells) if name in known})
            merits[Header(separator, title_rows, known_names)] = (known_names, len(cells) > 1, -title_rows, len(cells))
    return max(merits, key=lambda header: merits[header], default=Header(",", 0))


def headless(text: str, width: int) -> Header:
    """Find the separator, which may be a space, that gives the most rows `width` cells."""
    fitting = {each: sum(len(cells) == width for _, cells in _opening(text, each)) for each in "\t;|, "}
    return Header(max(fitting, key=lambda separator: fitting[separator]), 0)


def _opening(text: str, separator: str) -> list[Record]:
    return list(islice(_records(text[: 2**20], separator, strict=False), _MOST_TITLE_ROWS))


def delimited_rows(path: Path, text: str, header: Header, names: Sequence[str]) -> list[Row]:
    """Read a text's rows. `names` stand for a header that it lacks."""
    with _errors_naming(path):
        _require_few_records(text, header)
        records = _whole_records(text, header.separator)
    return rows_under_header(f"{path}, line", records, header, names)


def rows_under_header(place: str, records: list[Record], header: Header, given_names: Sequence[str]) -> list[Row]:
    """Name each record's cells by `given_names`, or else by the header. A row's place is `place` and its number."""
    records = records[header.title_rows :]
    if not records:
        return []
    if given_names:
        names = column_names("the header", given_names)
    else:
        header_line, header_cells = records.pop(0)
        names = column_names(f"{place} {header_line}", header_cells)
    # A header comes again where two files were joined.
    records = [(line, cells) for line, cells in records if not _is_header(cells, names)]
    if records:
        require_within(f"{place} {records[-1][0]}", "values in a table", len(records) * len(names), "split it")
    for column, name in enumerate(names):
        if not name and tells_of_rows(["".join(cells[column : column + 1]) for _, cells in records]):
            names[column] = f"{UNNAMED}{column}"
    # A stray separator shifts the cells after it even if the last is empty. Only one at the end of every row is safe.
    narrowest = min((len(cells) for _, cells in records), default=0)
    width = max(len(names), narrowest)
    advice = f"a cell that holds {header.separator!r} needs double quotes" if header.separator else "name each column"
    rows = []
    for line, cells in records:
        problem = ""
        if any(cells[len(names) :]) or len(cells) > width:
            problem = f"{len(cells)} cells under {len(names)} names; {advice}"
        named = dict(zip(names, chain(map(unguarded, cells), repeat("")), strict=False))
        named.pop("", None)
        rows.append(Row(f"{place} {line}", named, problem))
    return rows


def _records(text: str, separator: str, strict: bool) -> Iterator[Record]:
    """Yield each record that is not blank, with the line that it starts on."""
    reader = csv.reader(lines_of(text), delimiter=separator, strict=strict, skipinitialspace=True)
    previous_limit = csv.field_size_limit(LIMITS["bytes of text"])
    line = 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InterpError(f"line {line}: {error}; close every quote, and double a quote inside a cell") from error
    finally:
        csv.field_size_limit(previous_limit)


def _require_few_records(text: str, header: Header) -> None:
    limit = LIMITS["rows in a table"]
    lines = line_count(text)
    require_within("unpacked", "values in a table", lines + text.count(header.separator), "split it")
    if lines > limit:
        count = sum(1 for _ in islice(_records(text, header.separator, strict=False), 2 * limit))
        require_within("reading stopped", "rows in a table", count - header.title_rows - 1, "split it")


def _is_header(cells: list[str], names: list[str]) -> bool:
    if len(cells) != len(names) or folded(cells[0]) != names[0]:
        return False
    return all(folded(cell) == name for cell, name in zip(cells, names, strict=True))


def _whole_records(text: str, separator: str) -> list[Record]:
    """Read every record. Tab-separated files often have no quoting at all, which shows in rows that are all as long."""
    try:
        return list(_records(text, separator, strict=True))
    except InterpError:
        lines = [(number, line.split("\t")) for number, line in numbered_lines(text)]
        if separator != "\t" or len({len(cells) for _, cells in lines}) > 1:
            raise
        return [(number, [cell.strip() for cell in cells]) for number, cells in lines]


@contextmanager
def _errors_naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InterpError as error:
        raise InterpError(f"{path}, {error}") from error
