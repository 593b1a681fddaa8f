"""Turning a question and its options into one multiple-choice question, whose true answer is a letter."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from string import ascii_uppercase

from interp.core.accepted import accepted_answers, answer_text
from interp.core.errors import InterpError, listing, quoted, require_choice
from interp.media.columns import looked_up, names_used, require_columns
from interp.media.dialects import Dialect
from interp.media.option_columns import LETTERED, bare, families, options_in
from interp.media.rows import Row, columns_of, folded

_ANSWER_FORMS = ("letter", "text", "from0", "from1")
_CLOSING_LINE = "Which option is it?"
"""It keeps a regime's instruction, which follows the question, off the last option's line."""
_LISTS_OPTIONS = re.compile(r"(?<!\w)[Aa][.):\]].*(?<!\w)[Bb][.):\]]", re.DOTALL)
_OR_NONE = "or if the table has no options, say --choices none"


def with_choices(name: str, rows: list[Row], dialect: Dialect) -> list[Row]:
    """List each row's options under its question. A row with no options stays an open question."""
    named = list(map(folded, dialect.choices))
    if named == ["none"]:
        return rows
    if named:
        require_columns(name, rows, ["question", *named])
    sets = [named] if named else _option_columns(name, rows, dialect)
    if not sets:
        if dialect.answer_form:
            raise InterpError("answer_form says how an answer names an option; name their columns too, with --choices")
        return rows
    rows = list(rows)
    options = {}
    for index, row in enumerate(rows):
        # A table that interp wrote has its options in the questions already, and keeps their columns.
        if row.problem or row.cells.get("question", "").endswith(_CLOSING_LINE):
            rows[index] = replace(row, option_columns=[column for columns in sets for column in columns])
            continue
        try:
            rows[index], found = _with_options(row, sets)
            if found:
                options[index] = found
        except InterpError as error:
            rows[index] = replace(row, problem=str(error))
    form = dialect.answer_form or _only_form([(rows[index], own) for index, own in options.items()])
    require_choice("answer_form", form, _ANSWER_FORMS)
    for index, own in options.items():
        rows[index] = _as_choice(rows[index], own, form)
    return rows


def _option_columns(name: str, rows: list[Row], dialect: Dialect) -> list[list[str]]:
    """Find the options' columns by their names. Others that may hold options are an error, not a guess."""
    asked = [row for row in rows if row.cells.get("question")]
    taken = {"question", "void_question", "answer", "response", "reasoning", "video", *names_used(dialect)}
    columns = [column for column in columns_of(asked) if column not in taken]
    found = families(columns)
    sets = [family.columns for family in found if family.sure]
    sets += [[column] for column in ("option", "choice") if column in columns and _lists_options(asked, column)]
    if sets:
        return sets
    open_rows = [row for row in asked if not _LISTS_OPTIONS.search(row.cells["question"][-2000:])]
    lists = [[column] for column in columns if _lists_options(open_rows, column)]
    named = [column for column in columns if re.search(r"(?<!ad)option(?!al)|choice|distractor", column)]
    for each in [family.columns for family in found] + lists + [named] * (len(named) > 1):
        filled = [row.cells for row in open_rows if row.cells.get(each[0], "").lower() not in ("", "true", "false")]
        answers = {cells.get("answer", "") for cells in filled} - {""}
        has_letters = bool(answers) and answers <= {*"ABCDEFGHIJabcdefghij"}
        # Columns such as `answer1` may also be what several people answered, which the model must not see.
        says_answers = re.fullmatch(r"(answers?|ans)[01a]", bare(each[0]))
        holds_answers = any(cells.get("answer") in map(cells.get, each) for cells in filled)
        is_keyed = has_letters or (all(len(answer) == 1 for answer in answers) and not holds_answers)
        if says_answers and answers and is_keyed:
            return [each]
        if has_letters or (filled and (says_answers or each[0] in named)):
            raise InterpError(f"{name}: {listing(each)} may hold options; name each with --choices, {_OR_NONE}")
    return []


def _lists_options(rows: list[Row], column: str) -> bool:
    cells = [cell for row in rows[:20] if (cell := row.cells.get(column))]
    with suppress(InterpError):
        return bool(cells) and all(options_in([cell]) for cell in cells)
    return False


def _with_options(row: Row, sets: list[list[str]]) -> tuple[Row, list[str]]:
    """Read the options of whichever set of columns the row fills. An answer may be its column's name."""
    found = [
        (own, columns) for columns in sets if (own := options_in([looked_up(each, row.cells) for each in columns]))
    ]
    if not found:
        return row, []
    options, columns = found[0]
    if other := next((each for own, each in found if own != options), None):
        raise InterpError(f"{listing(columns)} and {listing(other)} hold other options; name the right with --choices")
    letters = {bare(column): letter for column, letter in zip(columns, ascii_uppercase, strict=False)}
    answer = row.cells.get("answer", "")
    is_name = len(columns) > 1 and len(bare(answer)) > 1 and bare(answer) in letters and answer not in options
    cells = row.cells | {"answer": letters[bare(answer)]} if is_name else row.cells
    return replace(row, cells=cells, option_columns=columns), options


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
        both = LETTERED.fullmatch(answer)
        if both and by_letter.get(both[1].upper()) == both[2]:
            return both[2]
        return by_letter.get(answer.upper().removeprefix("OPTION ").strip("()."))
    by_number = {str(number): option for number, option in enumerate(options, start=int(form == "from1"))}
    return by_number.get(answer.removesuffix(".0"))


def _only_form(questions: list[tuple[Row, list[str]]]) -> str:
    """Find the form that fits every answer of the table. Two that fit, and disagree, are an error, as is none."""
    letters = {form: [_letters(row, options, form) for row, options in questions] for form in _ANSWER_FORMS}
    # Columns named from `a0` or from `option1` show how a number counts, where it could count either way.
    firsts = {re.sub(r".*\D", "", row.option_columns[0]) if len(row.option_columns) > 1 else "" for row, _ in questions}
    for first, other in (("0", "from1"), ("1", "from0")):
        if firsts == {first} and None not in letters[f"from{first}"]:
            del letters[other]
    best = min(letters, key=lambda form: letters[form].count(None))
    if None in letters[best]:
        row, options = questions[letters[best].index(None)]
        raise InterpError(f"{row.place}: {_misfit(row, options, best)}, give --answer-form, {_OR_NONE}")
    for rival in letters:
        if None not in letters[rival] and letters[rival] != letters[best]:
            index = next(index for index, own in enumerate(letters[best]) if own != letters[rival][index])
            row, _ = questions[index]
            raise InterpError(
                f"{row.place}: the answer {quoted(row.cells['answer'])} is option {letters[best][index]} as {best}, "
                f"and {letters[rival][index]} as {rival}, and both fit every row; give --answer-form {best} or {rival}"
            )
    return best


def _misfit(row: Row, options: list[str], form: str) -> str:
    answer = quoted(row.cells["answer"])
    return f"the answer {answer}, read as {form}, is none of the {len(options)} options; correct it"


def _as_choice(row: Row, options: list[str], form: str) -> Row:
    letters = _letters(row, options, form)
    if letters is None:
        return replace(row, problem=_misfit(row, options, form))
    lettered = dict(zip(ascii_uppercase, options, strict=False))
    labels = _labels_in(row.cells.get("question", ""), options)
    if labels and labels != list(lettered):
        if form != "text" and not (labels[0].isdigit() and labels == sorted(labels, key=lambda each: each.zfill(2))):
            return replace(row, problem=f"the question lists the options in another order; correct it, {_OR_NONE}")
        letters = [lettered[letter] for letter in letters]  # Under other labels, an option is known by its text.
    cells = row.cells | {"answer": letters[0] if len(letters) == 1 else answer_text(letters)}
    lines = [f"{letter}. {option}" for letter, option in lettered.items()]
    for column in ("question", "void_question"):
        if cells.get(column) and not _labels_in(cells[column], options):
            cells[column] = "\n".join([cells[column], *lines, _CLOSING_LINE])
    return replace(row, cells=cells)


def _labels_in(question: str, options: list[str]) -> list[str]:
    """The letter or number under which a question already lists each option, or none if it does not list them all."""
    text = " ".join(question.split())
    if not all(option in text for option in options):
        return []
    markers = list(re.finditer(r"(?<![^\s(\[,;:?])([A-Za-z]|\d\d?) ?[.):\]]+ ?", text))
    labels = [""] * len(options)
    for place in sorted(range(len(options)), key=lambda place: -len(options[place])):  # "red" is in "red cup" too.
        found = [marker[1].upper() for marker in markers if text.startswith(options[place], marker.end())]
        labels[place] = next((label for label in found if label not in labels), "")
    series = (ascii_uppercase, map(str, range(26)), map(str, range(1, 27)))
    return labels if any(set(labels) == set(list(each)[: len(labels)]) for each in series) else []
