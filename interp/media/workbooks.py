"""Rows from an Excel sheet, as it looks: a merged cell is in each of its rows, and a time is as it is shown."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import time, timedelta
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser

from interp.core.errors import InterpError
from interp.core.limits import require_within
from interp.media.delimited import Header, Record, best_header, rows_under_header
from interp.media.dialects import Dialect
from interp.media.rows import Row, cell_text, chosen_part, folded
from interp.media.typed_tables import as_json, errors_of

Grid = dict[int, dict[int, str]]
"""The cells that are filled, by row and column. Both count from 1."""

# A cell that has no value to read holds its problem, after a character that XML cannot hold.
_FLAW = "\0"
_ERROR = _FLAW + "a cell holds an error, such as #NAME?; correct it"
_UNSAVED = _FLAW + "a formula has no saved value; open the workbook in a spreadsheet and save it, or write values"
_MERGED_ACROSS = _FLAW + "a merged cell lies across several columns; unmerge it, and fill in each"
_PICTURE = _FLAW + "a picture floats over an empty cell; save it as a file, and write the file's name there"


def sheet_rows(path: Path, known: Collection[str], dialect: Dialect) -> list[Row]:
    """Read the sheet that is asked for, or else the only visible one that names a `known` column."""
    # A damaged workbook shows in whatever error its XML or its archive happens to raise.
    damage = (zipfile.BadZipFile, zlib.error, LookupError, SyntaxError, TypeError)
    with errors_of(path, "an Excel workbook", *damage), zipfile.ZipFile(path) as archive:
        _require_small(path, archive)
        with closing(openpyxl.load_workbook(path, read_only=True, keep_links=False)) as book:
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            if dialect.part is None:
                names = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"]
            else:
                names = [chosen_part(path, "sheets", sheets, dialect.part)]
            found = {name: _records(f"{path}, sheet {name!r}", archive, sheets[name]) for name in names}
    filled = {name: records for name, records in found.items() if records}
    if not filled:
        return []
    headers = {name: best_header({"": records}, known) for name, records in filled.items()}
    tables = [name for name, header in headers.items() if header.known_names]
    name = chosen_part(path, "sheets", tables or filled, None)
    place = f"{path}, sheet {name!r}, row"
    records = filled[name] if dialect.header else _from_header(place, filled[name][headers[name].title_rows :], known)
    return [_with_flaw(row) for row in rows_under_header(place, records, Header("", 0), dialect.header)]


def _require_small(path: Path, archive: zipfile.ZipFile) -> None:
    """Count the XML's elements before any is parsed. A cell is two or three."""
    parts = [member for member in archive.infolist() if "/media/" not in member.filename]
    require_within(f"{path}, unpacked", "bytes of text", sum(part.file_size for part in parts), "split it")
    elements = 0
    for part in parts:
        with archive.open(part) as file:
            while block := file.read(2**20):
                elements += block.count(b"<") - block.count(b"</")
        require_within(f"{path}, unpacked", "values in a table", elements, "split it")


def _from_header(place: str, records: list[Record], known: Collection[str]) -> list[Record]:
    """Start at the last row of a header whose cells are merged down. Nothing is amiss in a column with no name."""
    names = {column: cell for column, cell in enumerate(records[0][1]) if folded(cell) in known}
    while names and len(records) > 1 and all(records[1][1][column] == cell for column, cell in names.items()):
        records = records[1:]
    number, header = records[0]
    if _UNSAVED in header:
        raise InterpError(f"{place} {number}: {_UNSAVED.removeprefix(_FLAW)}")
    unnamed = [column for column, cell in enumerate(header) if not cell or cell.startswith(_FLAW)]
    for _, cells in records:
        for column in unnamed:
            if cells[column].startswith(_FLAW):
                cells[column] = ""
    return [(number, cells) for number, cells in records if any(cells)]


def _with_flaw(row: Row) -> Row:
    flaws = {column: cell.removeprefix(_FLAW) for column, cell in row.cells.items() if cell.startswith(_FLAW)}
    if not flaws:
        return row
    column = next(iter(flaws))
    return replace(row, cells=row.cells | dict.fromkeys(flaws, ""), problem=f"{flaws[column]} (under {column[:60]!r})")


class _Parser(WorkSheetParser):
    """openpyxl's public readers fill in every empty cell, and give a formula or its value but not both."""

    def __init__(self, source: Any, sheet: Any, is_calculated: bool) -> None:
        book = sheet.parent
        super().__init__(source, sheet._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats)
        self._sheet = sheet
        self._placeholders = (None,) if is_calculated else (None, 0)

    def parse_cell(self, element: Any) -> tuple[int, str]:
        cell = ReadOnlyCell(self._sheet, **super().parse_cell(element))
        is_placeholder = cell.data_type == "n" and cell.value in self._placeholders
        if element.find(FORMULA_TAG) is not None and (is_placeholder or element.find(VALUE_TAG) is None):
            return cell.column, _UNSAVED
        if cell.data_type == "e":
            return cell.column, _ERROR
        if isinstance(cell.value, time | timedelta):
            return cell.column, _shown_time(cell.value, cell.number_format)
        return cell.column, cell_text(as_json(cell.value, None))


def _records(place: str, archive: zipfile.ZipFile, sheet: Any) -> list[Record]:
    # XlsxWriter saves 0 for every formula, and asks for them to be calculated on opening.
    books = (archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml"))
    is_calculated = not any(b'fullCalcOnLoad="1"' in book for book in books)
    grid: Grid = {}
    width = size = 0
    with archive.open(sheet._worksheet_path) as source:
        parser = _Parser(source, sheet, is_calculated)
        for number, cells in parser.parse():
            if filled := {column: text for column, text in cells if text}:
                grid[number] = filled
                width, size = max(width, *filled), size + sum(map(len, filled.values()))
                reach = f"{place}, up to row {number} and column {width}"
                require_within(reach, "values in a table", number * width, "delete what lies outside the table")
                require_within(place, "bytes of text", size, "split it")
    _fill_merged(place, grid, width, parser.merged_cells.mergeCell if parser.merged_cells else [])
    for number, column in _pictures(archive, sheet._worksheet_path):
        grid.get(number, {}).setdefault(column, _PICTURE)
    return [(number, [grid[number].get(column, "") for column in range(1, width + 1)]) for number in sorted(grid)]


def _fill_merged(place: str, grid: Grid, width: int, merges: list[Any]) -> None:
    """Only the first cell of a merged range is saved."""
    height = max(grid, default=0)
    area = 0
    for merge in merges:
        if text := grid.get(merge.min_row, {}).get(merge.min_col):
            numbers = range(merge.min_row, min(merge.max_row, height) + 1)
            across = range(merge.min_col + 1, min(merge.max_col, width) + 1)
            area += len(numbers) * (len(across) + 1)
            require_within(place, "values in a table", area, "unmerge its cells")
            for number in filter(grid.__contains__, numbers):
                grid[number] |= {merge.min_col: text} | dict.fromkeys(across, _MERGED_ACROSS)


def _pictures(archive: zipfile.ZipFile, sheet_path: str) -> Iterator[tuple[int, int]]:
    """Yield the row and the column under each picture's top left corner."""
    if get_rels_path(sheet_path) not in archive.namelist():
        return
    for link in get_dependents(archive, get_rels_path(sheet_path)):
        if link.Type.endswith("/drawing"):
            for anchor in ElementTree.fromstring(archive.read(link.target)).iterfind("*[{*}pic]/{*}from"):
                yield int(anchor.findtext("{*}row", "")) + 1, int(anchor.findtext("{*}col", "")) + 1


def _shown_time(value: time | timedelta, number_format: str) -> str:
    """Excel takes 1:30 for hours and minutes. As it is shown, and saved in a CSV file, it is minutes and seconds.

    A format may hide a part of the time. The text then gives both, and passes for neither.
    """
    if isinstance(value, time):
        value = timedelta(hours=value.hour, minutes=value.minute, seconds=value.second, microseconds=value.microsecond)
    codes = re.sub(r'"[^"]*"|\[(?![hms]+\])[^]]*\]|;.*', "", number_format.lower())
    hours, rest = divmod(abs(value), timedelta(hours=1))
    minutes, rest = divmod(rest, timedelta(minutes=1))
    seconds = f"{rest.total_seconds():06.3f}".rstrip("0").removesuffix(".")
    sign, noon = "-" * (value < timedelta(0)), ""
    if "am/pm" in codes:
        hours, noon = (hours - 1) % 12 + 1, " AM" if hours < 12 else " PM"
    whole = f"{sign}{hours:0{1 + ('hh' in codes)}}:{minutes:02}:{seconds}"
    if "h" not in codes:
        is_elapsed = "[" in codes
        shown = f"{sign}{minutes + 60 * hours * is_elapsed:0{1 + ('mm' in codes)}}:{seconds}"
        return f"{whole} shown as {shown}" if hours and not is_elapsed else shown
    if "s" not in codes:
        shown = whole.rpartition(":")[0] + noon
        return f"{whole} shown as {shown}" if rest else shown
    return whole + noon
