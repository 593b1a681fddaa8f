"""Making our columns out of a user's: by another name, from a pattern, or with one value for all rows."""

import json
import os
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from interp.core.arguments import fitted_argument
from interp.core.errors import InterpError, listing
from interp.core.options import require_known_keys
from interp.media.dialects import Dialect
from interp.media.rows import Row, cell_text, columns_of, folded

D = TypeVar("D", bound=Dialect)
_FIELD = re.compile(r"\{([^{}:]+)(?::0(\d\d?)d?)?\}")
_ORIGIN = ("table_row", "table_name", "table_folder")
_LIST_OF_OBJECTS = re.compile(r'\[\{".*\}\]')


def dialect_from(kind: type[D], **given: Any) -> D:
    """Check a function's keywords against the options that `kind` declares."""
    annotations = {name: annotation for name, annotation, _ in kind.declared()}
    require_known_keys("reading", given, list(annotations))
    values = {}
    for name, value in given.items():
        if value is not None:
            plain = os.fspath(value) if isinstance(value, os.PathLike) else value
            values[name] = fitted_argument(name, plain, annotations[name])
    return kind(**values)


def names_used(dialect: Dialect) -> list[str]:
    """The user's columns that the dialect speaks of, by which a header can be found."""
    fields = [field for theirs in (*dialect.columns.values(), *dialect.choices) for field in _fields(theirs)]
    return [name for field in fields for name in (field, field.split(".")[0])]


def _fields(theirs: str) -> list[str]:
    return [folded(name) for name, _ in _FIELD.findall(theirs)] or [folded(theirs)]


def require_columns(name: str, rows: list[Row], wanted: list[str]) -> None:
    present = columns_of(rows)
    usable = {*present, *_ORIGIN}
    if absent := [field for field in wanted if field not in usable and field.split(".")[0] not in usable]:
        raise InterpError(f"{name} has no column {listing(absent)}, only {listing(present, 20)}; correct the mapping")


def mapped(name: str, rows: list[Row], dialect: Dialect) -> list[Row]:
    """Apply `columns` and `constants`. A column of ours that they displace is kept, as `original_NAME`."""
    if dialect.columns or dialect.constants:
        require_columns(name, rows, [field for theirs in dialect.columns.values() for field in _fields(theirs)])
        constants = {folded(ours): str(value) for ours, value in dialect.constants.items()}
        if both := constants.keys() & dialect.columns.keys():
            raise InterpError(f"{listing(both)} has both a column and a constant; give one of them")
        rows = [_mapped_row(row, number, dialect, constants) for number, row in enumerate(rows, start=1)]
    return [_with_plain_answer(row) for row in rows]


def _mapped_row(row: Row, number: int, dialect: Dialect, constants: dict[str, str]) -> Row:
    if not row.cells:
        return row
    file = row.file and row.file.absolute()
    origin = (str(number), file.stem if file else "", file.parent.name if file else "")
    source = dict(zip(_ORIGIN, origin, strict=True)) | row.cells
    try:
        own = {ours: _filled(theirs, source) for ours, theirs in dialect.columns.items()} | constants
    except InterpError as error:
        return replace(row, cells=row.cells | dict.fromkeys(dialect.columns, ""), problem=row.problem or str(error))
    names = {ours: f"original_{ours}" for ours in own} | {
        folded(theirs): ours for ours, theirs in dialect.columns.items()
    }
    return replace(row, cells={names.get(name, name): cell for name, cell in row.cells.items()} | own)


def _filled(theirs: str, cells: dict[str, str]) -> str:
    def value(field: re.Match[str]) -> str:
        text = looked_up(folded(field[1]), cells)
        if not text:
            raise InterpError(f"{field[1]} is empty, and the pattern {theirs!r} needs it; fill it in")
        return text.removesuffix(".0").zfill(int(field[2])) if field[2] else text

    return _FIELD.sub(value, theirs) if _FIELD.search(theirs) else looked_up(folded(theirs), cells)


def looked_up(field: str, cells: dict[str, str]) -> str:
    """A cell, or a part of one that holds JSON: `answers.text` by key, `segment.0` by place."""
    column, *steps = field.split(".")
    if field in cells or not cells.get(column):
        return cells.get(field, "")
    with suppress(ValueError, LookupError, RecursionError):
        value = json.loads(cells[column], parse_int=str, parse_float=str)
        for step in steps:
            value = _inside(value, step)
        return cell_text(value)
    raise InterpError(f"{column} is {cells[column][:60]!r}, which has no {'.'.join(steps)!r}; correct the mapping")


def _inside(value: object, step: str) -> Any:
    if isinstance(value, list):
        return value[int(step)] if step.isdecimal() else [_inside(item, step) for item in value]
    if isinstance(value, dict):
        return {folded(key): item for key, item in value.items()}[step]
    raise KeyError(step)


def _with_plain_answer(row: Row) -> Row:
    """Refuse an answer that holds its texts inside objects, as in SQuAD and VQA, since no response would match it."""
    answer = row.cells.get("answer", "")
    if row.problem or not (_LIST_OF_OBJECTS.fullmatch(answer) or answer.startswith('{"text": [')):
        return row
    return replace(row, problem=f"the answer is {answer[:60]!r}; name the key of its texts, as in answer=answers.text")
