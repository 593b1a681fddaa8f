"""Rows from tables whose cells have types: a DataFrame, Parquet and a Hugging Face dataset."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from PIL import Image

from interp.core.errors import InterpError
from interp.core.limits import require_within
from interp.media.embedded import stored
from interp.media.rows import UNNAMED, Row, cell_text, chosen_part, column_names, require_no_part

_ROWS_A_BATCH = 64


@runtime_checkable
class HubDataset(Protocol):
    """A `Dataset` or an `IterableDataset` of the `datasets` library, or a dict of them by split."""

    def with_format(self, type: str) -> Any: ...


def frame_rows(name: str, frame: pd.DataFrame, cache: Path | None) -> Iterator[Row]:
    """Read a DataFrame. An index is a column, unless it has no name and holds no text."""
    require_within(name, "rows in a table", len(frame), "split it")
    levels = [
        f"{UNNAMED}{place}"
        if level is None and frame.index.get_level_values(place).inferred_type == "string"
        else level
        for place, level in enumerate(frame.index.names)
    ]
    if kept := [level for level in levels if level is not None and level not in frame.columns]:
        frame = frame.rename_axis(levels).reset_index(kept)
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

    with errors_of(path, "Parquet", pyarrow.ArrowException), pyarrow.parquet.ParquetFile(path) as file:
        _require_small(path, file.metadata)
        about = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features = about.get("info", {}).get("features", {})
        yield from _arrow_rows(str(path), _batches_with_index(path, file), features, cache)


def _require_small(path: Path, metadata: Any) -> None:
    """Check what a Parquet file says of itself, and then the size of its texts with each repeat counted."""
    import pyarrow.parquet

    place = f"{path}, unpacked"
    require_within(path, "rows in a table", metadata.num_rows, "split it")
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
    require_within(
        place, "values in a table", sum(chunk.num_values for chunk in chunks), "split it, or drop long lists"
    )
    stored_text = sum(chunk.total_uncompressed_size for chunk in chunks if not chunk.path_in_schema.endswith(".bytes"))
    require_within(place, "bytes of text", stored_text, "split it")
    largest = max((group.total_byte_size for group in groups), default=0)
    require_within(place, "bytes in an array", largest, "write it in smaller row groups")
    texts = {column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"}
    texts = {text for text in texts if not text.endswith(".bytes")}
    texts -= {chunk.path_in_schema for chunk in chunks if any("DELTA" in each for each in chunk.encodings)}
    with pyarrow.parquet.ParquetFile(path, read_dictionary=list(texts)) as file:
        columns = (column for group in range(len(groups)) for column in file.read_row_group(group, list(texts)))
        size = sum(_text_size(array) for column in columns for array in column.chunks)
    require_within(place, "bytes of text", size, "split it")


def _text_size(array: Any) -> int:
    """Measure an Arrow array whose texts are held once each, in a dictionary."""
    import pyarrow.compute

    if pyarrow.types.is_dictionary(array.type):
        return pyarrow.compute.sum(pyarrow.compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if pyarrow.types.is_struct(array.type):
        return sum(map(_text_size, array.flatten()))
    return _text_size(array.values) if pyarrow.types.is_nested(array.type) else 0


def _batches_with_index(path: Path, file: Any) -> Iterator[Any]:
    """Add a named index of evenly spaced numbers, of which pandas stores only the start and the step."""
    import pyarrow

    indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    ranges = [
        each for each in indexes if isinstance(each, dict) and each["name"] not in (None, *file.schema_arrow.names)
    ]
    for index in ranges:
        if len(range(index["start"], index["stop"], index["step"])) != file.metadata.num_rows:
            raise InterpError(f"{path} does not hold its index {index['name']!r}; write it again with index=True")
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
        column_names(name, batch.schema.names)
        cells = {}
        for column, values in zip(batch.schema.names, batch.columns, strict=True):
            if not column.startswith("__index_level_"):
                cells[column] = _values(values)
            elif "string" in str(values.type):
                cells[UNNAMED + column.strip("_").removeprefix("index_level_")] = _values(values)
        for column in class_names.keys() & cells.keys():
            cells[column] = [class_names[column].get(number, number) for number in cells[column]]
        yield from _rows(name, list(cells), zip(*cells.values(), strict=True), cache, done + 1)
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
        cells = [cell_text(as_json(value, cache)) for value in record]
        if any(cells):
            yield Row(f"{name}, row {number}", dict(zip(names, cells, strict=True)))


def as_json(value: Any, cache: Path | None) -> Any:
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
            return as_json(value["bytes"] or value["path"], cache)
        return {str(key): as_json(item, cache) for key, item in value.items()}
    if isinstance(value, set):
        return as_json(sorted(value, key=str), cache)
    if isinstance(value, list | tuple | np.ndarray):
        return [as_json(item, cache) for item in value]
    if pd.isna(value) is True:
        return None
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, timedelta):
        return str(timedelta(seconds=value.total_seconds()))
    # A column of whole numbers is held as floats once one of them is missing.
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


@contextmanager
def errors_of(path: Path, kind: str, *errors: type[Exception]) -> Iterator[None]:
    expected: tuple[type[Exception], ...] = (OSError, ValueError, *errors)
    try:
        yield
    except (InterpError, MemoryError):
        raise
    except expected as error:
        reason = " ".join(str(error).split())[:300]
        raise InterpError(f"{path} cannot be read as {kind} ({reason}); save or copy it again") from error
