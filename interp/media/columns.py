"""Making our columns out of a user's: by another name, from a pattern, or with one value for all rows."""

import json
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from interp.core.accepted import accepted_answers
from interp.core.arguments import fitted_argument
from interp.core.errors import InterpError, listing, quoted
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


def row_marks(known: Collection[str], dialect: Dialect) -> set[str]:
    """The user's names for the question and the response, by which rows are found in nested JSON."""
    ours = {"question", "response"}.intersection(known).difference(map(folded, dialect.constants))
    return {field.split(".")[0] for name in ours for field in _fields(dialect.columns.get(name, name))} - set(_ORIGIN)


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
        optional = _optional_fields(rows, dialect)
        rows = [_mapped_row(row, number, dialect, constants, optional) for number, row in enumerate(rows, start=1)]
    return [_with_plain_texts(row) for row in rows]


def _optional_fields(rows: list[Row], dialect: Dialect) -> dict[str, set[str]]:
    """A question may lack a part, such as a hint, but not its main one: by its name, or else the most often filled."""
    optional = {}
    for ours in {"question", "void_question"} & dialect.columns.keys():
        fields = _fields(dialect.columns[ours])
        filled = {field: sum(bool(row.cells.get(field.split(".")[0])) for row in rows) for field in fields}
        main = [field for field in fields if field.endswith("question")]
        optional[ours] = set(fields).difference(
            main or [each for each in fields if filled[each] == max(filled.values())]
        )
    return optional


def _mapped_row(
    row: Row, number: int, dialect: Dialect, constants: dict[str, str], optional: dict[str, set[str]]
) -> Row:
    if not row.cells:
        return row
    file = row.file and row.file.absolute()
    origin = (str(number), file.stem if file else "", file.parent.name if file else "")
    source = dict(zip(_ORIGIN, origin, strict=True)) | row.cells
    try:
        own = {
            ours: _filled(theirs, source, optional.get(ours, ())) for ours, theirs in dialect.columns.items()
        } | constants
    except InterpError as error:
        return replace(row, cells=row.cells | dict.fromkeys(dialect.columns, ""), problem=row.problem or str(error))
    names = {ours: f"original_{ours}" for ours in own} | {
        folded(theirs): ours for ours, theirs in dialect.columns.items()
    }
    return replace(row, cells={names.get(name, name): cell for name, cell in row.cells.items()} | own)


def _filled(theirs: str, cells: dict[str, str], optional: Collection[str]) -> str:
    def value(field: re.Match[str]) -> str:
        text = looked_up(folded(field[1]), cells)
        if not text:
            raise InterpError(f"{field[1]} is empty, and the pattern {theirs!r} needs it; fill it in")
        return text.removesuffix(".0").zfill(int(field[2])) if field[2] else text

    if not _FIELD.search(theirs):
        return looked_up(folded(theirs), cells)
    pattern = theirs
    for field in _FIELD.finditer(theirs):
        if folded(field[1]) in optional and not looked_up(folded(field[1]), cells):
            # It goes with its label, its brackets and the space after it, as in "(Hint: {hint}) ".
            labelled = rf"(?:\w[\w ]{{0,20}}:\s*)?{re.escape(field[0])}"
            pattern = re.sub(rf"(?:[(\[]{labelled}[)\]]|{labelled})\.?\s*", "", pattern).strip()
    return _FIELD.sub(value, pattern)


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
    raise InterpError(f"{column} is {quoted(cells[column])}, which has no {'.'.join(steps)!r}; correct the mapping")


def _inside(value: object, step: str) -> Any:
    if isinstance(value, list):
        return value[int(step)] if step.isdecimal() else [_inside(item, step) for item in value]
    if isinstance(value, dict):
        return {folded(key): item for key, item in value.items()}[step]
    raise KeyError(step)


def _with_plain_texts(row: Row) -> Row:
    """Refuse a question that is several, and an answer whose texts are inside objects, as in SQuAD and VQA."""
    question, answer = row.cells.get("question", ""), row.cells.get("answer", "")
    if row.problem:
        return row
    if _LIST_OF_OBJECTS.fullmatch(question) or len(accepted_answers(question)) > 1:
        return replace(row, problem=f"the question is the list {quoted(question)}; give each question a row")
    if _LIST_OF_OBJECTS.fullmatch(answer) or answer.startswith('{"text": ['):
        advice = "name the key of its texts, as in answer=answers.text"
        return replace(row, problem=f"the answer is {quoted(answer)}; {advice}")
    return row
