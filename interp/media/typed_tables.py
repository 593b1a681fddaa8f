"""Rows from tables whose cells have types: a DataFrame, an Excel sheet, Parquet and a Hugging Face dataset."""

import json
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, time
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from PIL import Image

from interp.core.errors import InterpError
from interp.core.limits import require_within
from interp.media.delimited import Header, Record, best_header, rows_under_header
from interp.media.dialects import Dialect
from interp.media.embedded import stored
from interp.media.rows import Row, cell_text, chosen_part, column_names, require_no_part

_ROWS_A_BATCH = 64
_BYTES_A_CELL = 8
_ERROR_CELL = "\0"


@runtime_checkable
class HubDataset(Protocol):
    """A `Dataset` or an `IterableDataset` of the `datasets` library, or a dict of them by split."""

    def with_format(self, type: str) -> Any: ...


def frame_rows(name: str, frame: pd.DataFrame, cache: Path | None) -> Iterator[Row]:
    """Read a DataFrame. An index that has a name is a column."""
    require_within(name, "rows in a table", len(frame), "split it")
    named_levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = frame.reset_index(named_levels) if named_levels else frame
    columns = (frame.iloc[:, place].array for place in range(frame.shape[1]))
    return _rows(name, list(frame.columns), zip(*columns, strict=True), cache)


def dataset_rows(name: str, dataset: HubDataset, part: str | None, cache: Path | None) -> Iterator[Row]:
    """Read a dataset as Arrow holds it, so that no picture or video is decoded, whatever its features say."""
    split = dataset.with_format("arrow")
    if isinstance(split, Mapping):
        split = split[chosen_part(name, "splits", list(split), part)]
    else:
        require_no_part(name, part)
    features = split.features.to_dict() if split.features else {}
    return _arrow_rows(name, split.iter(_ROWS_A_BATCH), features, cache)


def parquet_rows(path: Path, cache: Path | None) -> Iterator[Row]:
    """Read in batches with pandas' engine, since the size that a file states leaves out the texts that it repeats."""
    import pyarrow.parquet

    with _errors_of(path, "Parquet", pyarrow.ArrowException), pyarrow.parquet.ParquetFile(path) as file:
        require_within(path, "rows in a table", file.metadata.num_rows, "split it")
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
        text = [chunk.total_uncompressed_size for chunk in chunks if not chunk.path_in_schema.endswith(".bytes")]
        require_within(f"{path}, unpacked", "bytes of text", sum(text), "split it")
        largest = max((group.total_byte_size for group in groups), default=0)
        require_within(f"{path}, unpacked", "bytes in an array", largest, "write it in smaller row groups")
        about = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features = about.get("info", {}).get("features", {})
        yield from _arrow_rows(str(path), _batches_with_index(file), features, cache)


def _batches_with_index(file: Any) -> Iterator[Any]:
    """Add a named index of evenly spaced numbers, of which pandas stores only the start and the step."""
    import pyarrow

    indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    ranges = [
        each for each in indexes if isinstance(each, dict) and each["name"] not in (None, *file.schema_arrow.names)
    ]
    done = 0
    for batch in file.iter_batches(_ROWS_A_BATCH):
        table = pyarrow.Table.from_batches([batch])
        for index in ranges:
            numbers = index["start"] + index["step"] * np.arange(done, done + len(table))
            table = table.add_column(0, str(index["name"]), [numbers])
        yield table
        done += len(table)


def _arrow_rows(name: str, batches: Iterable[Any], features: dict[str, Any], cache: Path | None) -> Iterator[Row]:
    """Read Arrow batches. The number of a `ClassLabel` becomes its name, and -1, which marks none, an empty cell."""
    class_names = {
        column: dict(enumerate(feature["names"])) | {-1: None}
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and feature.get("names")
    }
    done = 0
    for batch in batches:
        columns = [column for column in batch.schema.names if not column.startswith("__index_level_")]
        cells = dict(zip(batch.schema.names, map(_values, batch.columns), strict=True))
        for column in class_names.keys() & cells.keys():
            cells[column] = [class_names[column].get(number, number) for number in cells[column]]
        yield from _rows(name, columns, zip(*map(cells.get, columns), strict=True), cache, done + 1)
        done += batch.num_rows


def _values(column: Any) -> Iterable[Any]:
    """Keep 32-bit floats as they are, since as Python's own 0.1 would be written 0.10000000149011612."""
    kind = column.type
    while hasattr(kind, "value_type"):
        kind = kind.value_type
    return column.to_pandas().array if str(kind) == "float" else column.to_pylist()


def _rows(
    name: str, header: list[Any], records: Iterable[Iterable[object]], cache: Path | None, first: int = 1
) -> Iterator[Row]:
    names = column_names(name, map(str, header))
    for number, record in enumerate(records, start=first):
        cells = [cell_text(_as_json(value, cache)) for value in record]
        if any(cells):
            yield Row(f"{name}, row {number}", dict(zip(names, cells, strict=True)))


def _as_json(value: Any, cache: Path | None) -> Any:
    """Turn a value into text, or into lists and objects of text. A picture or a video becomes its file's path."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes) and b"\0" not in value:  # TensorFlow's datasets, for one, hold their texts as bytes.
        with suppress(UnicodeDecodeError):
            return value.decode()
    if isinstance(value, bytes | Image.Image):
        return str(stored(value, cache)) if cache else None
    if isinstance(value, Mapping):
        if value.keys() == {"bytes", "path"}:
            return _as_json(value["bytes"] or value["path"], cache)
        return {str(key): _as_json(item, cache) for key, item in value.items()}
    if isinstance(value, set):
        return _as_json(sorted(value, key=str), cache)
    if isinstance(value, list | tuple | np.ndarray):
        return [_as_json(item, cache) for item in value]
    if pd.isna(value) is True:
        return None
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    # A column of whole numbers is held as floats once one of them is missing.
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def sheet_rows(path: Path, known: Collection[str], dialect: Dialect) -> list[Row]:
    """Read the sheet that is asked for, or else the only visible one that names a `known` column."""
    # A damaged workbook shows in whatever error its XML or its archive happens to raise.
    with _errors_of(path, "an Excel workbook", zipfile.BadZipFile, zlib.error, KeyError, SyntaxError, TypeError):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        require_within(f"{path}, unpacked", "bytes of text", size, "split it")
        with pd.ExcelFile(path, engine="openpyxl") as workbook:
            if dialect.part is None:
                names = [sheet.title for sheet in workbook.book.worksheets if sheet.sheet_state == "visible"]
            else:
                names = [chosen_part(path, "sheets", list(map(str, workbook.sheet_names)), dialect.part)]
            filled = {name: records for name in names if (records := _sheet_records(path, workbook, name))}
    if not filled:
        return []
    headers = {name: best_header({"": records}, known) for name, records in filled.items()}
    tables = [name for name, header in headers.items() if header.known_names]
    name = chosen_part(path, "sheets", tables or filled, None)
    header = Header("", 0) if dialect.header else headers[name]
    rows = rows_under_header(f"{path}, sheet {name!r}, row", filled[name], header, dialect.header)
    problem = "a cell holds an error, such as #NAME?; correct it"
    return [replace(row, problem=problem) if _ERROR_CELL in row.cells.values() else row for row in rows]


def _sheet_records(path: Path, workbook: pd.ExcelFile, name: str) -> list[Record]:
    sheet = workbook.book[name]
    area = (sheet.max_row or 0) * (sheet.max_column or 0)  # pandas fills in every cell up to the furthest.
    require_within(f"{path}, unpacked", "bytes of text", _BYTES_A_CELL * area, "delete its empty rows and columns")
    grid = pd.read_excel(workbook, name, header=None, dtype=object, na_filter=False)
    # With `na_filter` off, only a cell that holds an error is missing.
    values = grid.to_numpy(na_value=_ERROR_CELL, copy=True)
    if any(isinstance(value, time) for value in values.flat):
        # Excel takes 1:30 for hours and minutes. As it is shown, and saved in a CSV file, it is minutes and seconds.
        for cell in chain.from_iterable(sheet.iter_rows()):
            if isinstance(cell.value, time) and "s" not in cell.number_format.lower():
                values[cell.row - 1, cell.column - 1] = f"{cell.value.hour}:{cell.value.minute:02}"
    lines = ([cell_text(_as_json(value, None)) for value in row] for row in values)
    return [(number, cells) for number, cells in enumerate(lines, start=1) if any(cells)]


@contextmanager
def _errors_of(path: Path, kind: str, *errors: type[Exception]) -> Iterator[None]:
    expected: tuple[type[Exception], ...] = (OSError, ValueError, *errors)
    try:
        yield
    except InterpError:
        raise
    except expected as error:
        reason = " ".join(str(error).split())
        raise InterpError(f"{path} cannot be read as {kind} ({reason}); save or copy it again") from error
