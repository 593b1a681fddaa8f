"""Reading a table, from files or from memory, as rows of text under our column names."""

import glob
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from interp.core.clips import CONDITIONS, NAME_COLUMNS
from interp.core.errors import InterpError, quoted, require_choice
from interp.core.limits import require_within
from interp.core.names import respellings
from interp.media.annotations import is_split_list, split_list_rows, with_hints
from interp.media.columns import mapped, names_used, row_marks
from interp.media.delimited import delimited_rows, find_header, headless
from interp.media.dialects import Dialect
from interp.media.embedded import with_base64_stored
from interp.media.images import natural_order
from interp.media.json_tables import is_json, json_rows
from interp.media.multiple_choice import with_choices
from interp.media.rows import Row, folded, require_no_part
from interp.media.text import read_text
from interp.media.typed_tables import HubDataset, dataset_rows, frame_rows, parquet_rows
from interp.media.video_paths import PARQUET_SUFFIXES

Table = str | Path | pd.DataFrame | HubDataset
"""A file, a pattern for several such as `data/*.json`, or a table in memory."""


def name_of(table: Table) -> str:
    """What an error calls a table."""
    return str(Path(table).expanduser()) if isinstance(table, str | Path) else f"the {type(table).__name__}"


def read_rows(
    table: Table,
    known: Collection[str],
    dialect: Dialect,
    cache: Path | None = None,
    numbers: Collection[str] = ("start", "end"),
) -> list[Row]:
    """Read every row that is not blank. The header is the first row that names the most `known` columns.

    Cells stay as written, so `007` and `NA` survive. Only conditions, and a decimal comma in `numbers`, are rewritten.
    A picture or a video inside the table becomes a file in the `cache`, and with no cache an empty cell.
    """
    for ours in dialect.columns:
        require_choice("column", ours, known)
    for ours in dialect.conditions:
        require_choice("condition", ours, CONDITIONS)
    name = name_of(table)
    separators: dict[Path | None, str] = {}
    if isinstance(table, str | Path):
        found = _rows_of_files(_files(Path(name)), known, dialect, cache, separators)
    elif isinstance(table, pd.DataFrame):
        require_no_part(name, dialect.part)
        found = frame_rows(name, table, cache)
    else:
        found = dataset_rows(name, table, dialect.part, cache)
    try:
        rows = _within_limits(name, (with_base64_stored(row, cache) for row in found))
    except MemoryError:
        raise InterpError(f"{name}, unpacked, is past the limit of this machine's memory; split it") from None
    if not rows:
        raise InterpError(f"{name} has no rows; it needs a header and at least one row")
    rows = mapped(name, rows, dialect)
    our_conditions = _condition_words(dialect)
    for row in rows:
        _translate_condition(row.cells, our_conditions)
    if "question" in known:
        rows = with_choices(name, with_hints(rows, dialect), dialect)
    for row in rows:
        _translate_decimal_commas(row.cells, numbers, separators.get(row.file, ","))
    for column in (*NAME_COLUMNS, "model", "regime"):
        _spell_alike(rows, column)
    return rows


def _files(path: Path) -> list[Path]:
    if "*" in str(path) and not path.exists():
        pattern = glob.escape(str(path)).replace("[*]", "*")
        matches = map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207
        files = [file for file in matches if file.is_file()]
        if not files:
            raise InterpError(f"no file matches {path}; check the pattern")
    elif not (files := [path] if path.is_file() else parquet_parts(path)):
        raise InterpError(f"there is no file at {path}; check the path")
    return sorted(files, key=lambda file: [natural_order(Path(part)) for part in file.parts])


def parquet_parts(folder: Path) -> list[Path]:
    """The files of a table that is written as a folder, with or without subfolders such as `dataset=kitchen`."""
    subfolders = [each for each in folder.glob("[!._]*") if each.is_dir()]
    files = [file for each in subfolders if "=" in each.name for file in each.rglob("[!._]*")]
    return [file for file in (files if subfolders else folder.glob("[!._]*")) if file.suffix in PARQUET_SUFFIXES]


def _partition(path: Path) -> dict[str, str]:
    """The cells that a partitioned table keeps in the names of its folders."""
    names = takewhile(lambda name: "=" in name, (folder.name for folder in path.absolute().parents))
    cells = {folded(unquote(column)): unquote(cell) for column, _, cell in (name.partition("=") for name in names)}
    return {column: cell.replace("__HIVE_DEFAULT_PARTITION__", "") for column, cell in reversed(cells.items())}


def _rows_of_files(
    files: list[Path], ours: Collection[str], dialect: Dialect, cache: Path | None, separators: dict[Path | None, str]
) -> Iterator[Row]:
    """Yield the rows of each file in turn, and note in `separators` what stands between a text's cells."""
    known = {*ours, *names_used(dialect)}
    partitions = [_partition(path) for path in files]
    for path, partition in zip(files, partitions, strict=True):
        rows: Iterable[Row]
        is_parquet = path.suffix.lower() in PARQUET_SUFFIXES
        if is_parquet:
            require_no_part(path, dialect.part)
            rows = parquet_rows(path, cache)
        elif path.suffix.lower() in (".xlsx", ".xlsm"):
            from interp.media.workbooks import sheet_rows  # openpyxl is slow to import.

            rows = sheet_rows(path, known, dialect)
        elif is_json(path, text := read_text(path, dialect.encoding)):
            rows = json_rows(path, text, known, row_marks(ours, dialect), dialect.part)
        else:
            require_no_part(path, dialect.part)
            header = headless(text, len(dialect.header)) if dialect.header else find_header(text, known)
            separators[path] = header.separator
            if not (dialect.header or header.known_names) and is_split_list(text):
                rows = split_list_rows(path, text)
            else:
                rows = delimited_rows(path, text, header, dialect.header)
        # A text file is a part only among others, since any folder may have a name like `seed=1`.
        shared = partition if is_parquet or partitions[0] != partitions[-1] else {}
        yield from (Row(row.place, shared | row.cells, row.problem, path) for row in rows)


def _within_limits(name: str, found: Iterable[Row]) -> list[Row]:
    """Collect rows, and stop once there are too many. A few bytes of a compressed file can stand for any number."""
    rows = []
    columns: set[str] = set()
    size = 0
    for row in found:
        rows.append(row)
        columns.update(row.cells)
        size += sum(map(len, row.cells.values()))
        require_within(name, "rows in a table", len(rows), "split it")
        require_within(name, "values in a table", len(rows) * len(columns), "split it, or drop columns")
        require_within(name, "bytes of text", size, "split it")
    return rows


def _condition_words(dialect: Dialect) -> dict[str, str]:
    """Map each `folded` word for a condition, ours and the user's, to that condition."""
    conditions: dict[str, str] = {condition: condition for condition in CONDITIONS}
    for ours, theirs in dialect.conditions.items():
        words = [theirs] if isinstance(theirs, str) else theirs
        conditions |= {folded(word): ours for word in words}
    return conditions


def _spell_alike(rows: list[Row], column: str) -> None:
    if forms := respellings({row.cells.get(column, "") for row in rows}):
        for row in rows:
            if row.cells.get(column) in forms:
                row.cells[column] = forms[row.cells[column]]


def read_condition(row: Row) -> str:
    word = row.cells.get("condition", "")
    if word not in CONDITIONS:
        mapping = f", or map your word, as in --condition void={word}" if 0 < len(word) < 60 else ""
        raise InterpError(f"{row.place}: condition is {quoted(word)}; write 'control' or 'void'{mapping}")
    return word


def _translate_condition(cells: dict[str, str], our_conditions: dict[str, str]) -> None:
    if word := folded(cells.get("condition", "")):
        cells["condition"] = our_conditions.get(word, cells["condition"])


def _translate_decimal_commas(cells: dict[str, str], numbers: Collection[str], separator: str) -> None:
    # Semicolons show that the comma is the decimal mark. Elsewhere an answer of 1,3 may be a list.
    for name in (*numbers, "answer") if separator == ";" else numbers:
        if "," in cells.get(name, ""):
            cells[name] = pointed(cells[name], surely=separator == ";")


def pointed(number: str, surely: bool = False) -> str:
    """Turn a decimal comma into a point. Unless it is `surely` one, 1,500 stays, since it may be fifteen hundred."""
    thousands = not surely and re.fullmatch(r"[1-9]\d?\d?,\d{3}", number)
    return number.replace(",", ".") if re.fullmatch(r"-?[\d:]+,\d+", number) and not thousands else number
