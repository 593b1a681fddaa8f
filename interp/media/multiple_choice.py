"""Turning a question and its options into one multiple-choice question, whose true answer is a letter."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from string import ascii_uppercase

from interp.core.accepted import accepted_answers, answer_text
from interp.core.errors import InterpError, InterpWarning, require_choice
from interp.media.columns import looked_up, require_columns
from interp.media.dialects import Dialect
from interp.media.rows import Row, cell_text, columns_of, folded

_ANSWER_FORMS = ("letter", "text", "from0", "from1")
_USUAL_NAMES = ("options", "choices", "candidates", "option_a", "option_0", "a0", "a")
_LETTERED = re.compile(r"\(?([A-Za-z])(?:\)[.:]?\s*|[.:]\s+)(.+)")
_CLOSING_LINE = "Which option is it?"
"""It keeps a regime's instruction, which follows the question, off the last option's line."""


def with_choices(name: str, rows: list[Row], dialect: Dialect) -> list[Row]:
    """List each row's options under its question. A row with no options stays an open question."""
    if not dialect.choices:
        if dialect.answer_form:
            raise InterpError("answer_form says how an answer names an option; name their columns too, with --choices")
        _warn_of_unused_options(name, rows)
        return rows
    columns = list(map(folded, dialect.choices))
    require_columns(name, rows, ["question", *columns])
    rows = list(rows)
    options = {}
    for index, row in enumerate(rows):
        try:
            if not row.problem and (found := _options([looked_up(column, row.cells) for column in columns])):
                options[index] = found
        except InterpError as error:
            rows[index] = replace(row, problem=str(error))
    form = dialect.answer_form or _only_form([(rows[index], own) for index, own in options.items()])
    require_choice("answer_form", form, _ANSWER_FORMS)
    for index, own in options.items():
        rows[index] = _as_choice(rows[index], own, form)
    return rows


def _warn_of_unused_options(name: str, rows: list[Row]) -> None:
    columns = columns_of(rows)
    unused = [column for column in _USUAL_NAMES if column in columns]
    if unused and "question" in columns and not any("\n" in row.cells.get("question", "") for row in rows):
        warnings.warn(
            f"{name} has a column {unused[0]!r}; if it holds options, they are not part of the question until "
            "--choices names their columns",
            InterpWarning,
            stacklevel=2,
        )


def _options(cells: list[str]) -> list[str]:
    """The options' texts, each on one line and without a letter of its own."""
    texts = [" ".join(text.split()) for text in (_listed(cells[0]) if len(cells) == 1 else cells)]
    while texts and not texts[-1]:
        texts.pop()
    if "" in texts or len(texts) == 1 or len(texts) > len(ascii_uppercase):
        raise InterpError(f"the options are {texts[:5]}; give 2 to 26, with no empty one among them")
    lettered = [found for text in texts if (found := _LETTERED.fullmatch(text))]
    if "".join(found[1] for found in lettered).upper() == ascii_uppercase[: len(texts)]:
        return [found[2] for found in lettered]
    return texts


def _listed(cell: str) -> list[str]:
    """Read a list as JSON or Python writes it, or an object whose keys are the letters."""
    if not cell:
        return []
    value = None
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        try:
            value = json.loads(cell, parse_int=str, parse_float=str)
        except ValueError:
            value = ast.literal_eval(cell)
    if isinstance(value, dict) and "".join(sorted(str(key).upper() for key in value)) == ascii_uppercase[: len(value)]:
        value = [value[key] for key in sorted(value, key=str.upper)]
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list):
        value = value[0]
    if not isinstance(value, list | tuple) or not all(isinstance(item, str | int | float | None) for item in value):
        raise InterpError(
            f'the options are {cell[:60]!r}; write a list like ["red", "blue"], name a key, as in choices.text, or '
            "name a column for each option"
        )
    return [cell_text(item) for item in value]


def _letters(row: Row, options: Sequence[str], form: str) -> list[str] | None:
    """The letters that a row's answers stand for in this form, or None if one of them stands for no option."""
    right = set()
    if row.cells.get("condition") != "void":
        for answer in accepted_answers(row.cells.get("answer", "")):
            option = _option(" ".join(answer.split()), options, form)
            if option is None:
                return None
            right.add(option)
    # An option that is listed twice is right under both of its letters.
    return [letter for letter, option in zip(ascii_uppercase, options, strict=False) if option in right]


def _option(answer: str, options: Sequence[str], form: str) -> str | None:
    if form == "text":
        alike = {option for option in options if option.casefold() == answer.casefold()}
        return answer if answer in options else alike.pop() if len(alike) == 1 else None
    if form == "letter":
        by_letter = dict(zip(ascii_uppercase, options, strict=False))
        both = _LETTERED.fullmatch(answer)
        if both and by_letter.get(both[1].upper()) == both[2]:
            return both[2]
        return by_letter.get(answer.strip("().").upper())
    by_number = {str(number): option for number, option in enumerate(options, start=int(form == "from1"))}
    return by_number.get(answer.removesuffix(".0"))


def _only_form(questions: list[tuple[Row, list[str]]]) -> str:
    """Find the form that fits every answer of the table. Two that fit, and disagree, are an error, as is none."""
    letters = {form: [_letters(row, options, form) for row, options in questions] for form in _ANSWER_FORMS}
    best = min(_ANSWER_FORMS, key=lambda form: letters[form].count(None))
    if None in letters[best]:
        row, options = questions[letters[best].index(None)]
        raise InterpError(f"{row.place}: {_misfit(row, options, best)}, or state the form with --answer-form")
    for rival in _ANSWER_FORMS:
        if None not in letters[rival] and letters[rival] != letters[best]:
            index = next(index for index, own in enumerate(letters[best]) if own != letters[rival][index])
            row, _ = questions[index]
            raise InterpError(
                f"{row.place}: the answer {row.cells['answer']!r} is option {letters[best][index]} as {best}, and "
                f"{letters[rival][index]} as {rival}, and both fit every row; give --answer-form {best} or {rival}"
            )
    return best


def _misfit(row: Row, options: list[str], form: str) -> str:
    return f"the answer {row.cells['answer'][:60]!r}, read as {form}, is none of the {len(options)} options; correct it"


def _as_choice(row: Row, options: list[str], form: str) -> Row:
    letters = _letters(row, options, form)
    if letters is None:
        return replace(row, problem=_misfit(row, options, form))
    lines = [f"{letter}. {option}" for letter, option in zip(ascii_uppercase, options, strict=False)]
    cells = row.cells | {"answer": letters[0] if len(letters) == 1 else answer_text(letters)}
    for column in ("question", "void_question"):
        if cells.get(column):
            cells[column] = "\n".join([cells[column], *lines, _CLOSING_LINE])
    return replace(row, cells=cells)
