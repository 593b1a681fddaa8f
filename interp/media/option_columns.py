"""Finding a question's options: which columns hold them, and how one cell lists them."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

from interp.core.accepted import accepted_answers
from interp.core.errors import InterpError, listing, quoted
from interp.media.rows import cell_text, folded

LETTERED = re.compile(r"\(?([A-Za-z])(?:\)[.:]?\s*|[.:]\s+)(.+)")
_WORDS = r"(?:answer|ans|mc|mcq|multi|multiplechoice)?(?:option|choice|candidate|alternative)"
_LIST_COLUMN = re.compile(rf"{_WORDS}(s|s?list|s?texts?|answers)|opts|endings")
_STEM = re.compile(rf"{_WORDS}s?|opt?|cand|ending|a|")
_MEMBER = re.compile(
    rf"(?P<stem>{_STEM.pattern}|answers?|ans|.*_|.*\D(?=\d))_?(?P<index>[a-z]|\d\d?)(?:_?text)?"
    r"|(?P<first>[a-z])_(?:option|choice)"
)
_LONGEST_LIST = 100_000


class Family(NamedTuple):
    """The columns that hold one set of options. Only by their names is it `sure` that they do."""

    columns: list[str]
    sure: bool


def families(columns: Sequence[str]) -> list[Family]:
    """Find each column such as `options`, and each series such as `option1`, `choice_a` or `opa`."""
    found = [Family([column], True) for column in columns if _LIST_COLUMN.fullmatch(bare(column))]
    series: dict[tuple[str, bool], dict[int, str]] = defaultdict(dict)
    for column in columns:
        if len(column) < 60 and (member := _MEMBER.fullmatch(re.sub(r"[\W_]+", "_", column).strip("_"))):
            index, stem = member["index"] or member["first"], bare(member["stem"] or "")
            series[stem, index.isdigit()][int(index) if index.isdigit() else ascii_lowercase.index(index)] = column
    for (stem, is_numbered), members in series.items():
        first = int(is_numbered and 0 not in members)
        run = [members[place] for place in range(first, 27) if members.keys() >= set(range(first, place + 1))]
        sure = bool(_STEM.fullmatch(stem)) and (stem, is_numbered) != ("", True)
        if len(run) > 1:
            if sure and first + len(run) + 1 in members:
                raise InterpError(
                    f"the options' columns {listing(members.values())} skip one; name them with --choices"
                )
            found.append(Family(run, sure))
    return found


def bare(name: str) -> str:
    """A name without its spaces and punctuation."""
    return re.sub(r"[\W_]+", "", folded(name))


def options_in(cells: list[str]) -> list[str]:
    """The options' texts, each on one line and without a letter of its own."""
    texts = [" ".join(text.split()) for text in (_listed(cells[0]) if len(cells) == 1 else cells)]
    while texts and not texts[-1]:
        texts.pop()
    if "" in texts or len(texts) == 1 or len(texts) > len(ascii_uppercase):
        raise InterpError(f"the options are {listing(texts, 5)}; give 2 to 26, with no empty one among them")
    lettered = [found for text in texts if (found := LETTERED.fullmatch(text))]
    if "".join(found[1] for found in lettered).upper() == ascii_uppercase[: len(texts)]:
        return [found[2] for found in lettered]
    return texts


def _listed(cell: str) -> list[str]:
    if not cell:
        return []
    value = None
    if len(cell) < _LONGEST_LIST:
        is_literal = cell[0] + cell[-1] in ("[]", "{}") or re.fullmatch(r"""\(['"].*\)""", cell, re.DOTALL)
        value = _texts(_literal(cell)) if is_literal else _written_out(cell)
    if not isinstance(value, list | tuple) or not all(isinstance(item, str | int | float | None) for item in value):
        raise InterpError(
            f'the options are {quoted(cell)}; write a list like ["red", "blue"] or one option a line, name a key, as '
            "in --choices choices.text, or if they are no options, say --choices none"
        )
    return [cell_text(item) for item in value]


def _literal(cell: str) -> Any:
    """Read a list or an object as JSON, Python or NumPy writes it."""
    with suppress(ValueError, RecursionError):
        return json.loads(cell, parse_int=str, parse_float=str)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        value = ast.literal_eval(cell)
        # NumPy writes no commas, so that Python joins the texts.
        texts = accepted_answers(cell)
        return texts if len(texts) > len(value) else value
    return None


def _texts(value: Any) -> Any:
    """Take the texts from an object whose keys are letters or numbers, or from beside their labels."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list):
        return value[0]
    with suppress(KeyError, TypeError, ValueError):
        if isinstance(value, list) and value:
            value = {"label": [each["label"] for each in value], "text": [each["text"] for each in value]}
        if isinstance(value, dict) and value.keys() == {"label", "text"}:
            value = dict(zip(value["label"], value["text"], strict=True))
    if isinstance(value, dict) and len(found := families(list(map(folded, map(str, value))))) == 1:
        by_key = {folded(str(key)): text for key, text in value.items()}
        if len(found[0].columns) == len(value):
            return [by_key[key] for key in found[0].columns]
    return value


def _written_out(cell: str) -> list[str] | None:
    """Split a text at its letters or numbers, as in `A. red B. blue`, or else into its lines, or at bars."""
    lines = [line.strip() for line in cell.splitlines() if line.strip()]
    numbers = [str(number) for number in range(1, 27)]
    for before, labels in product((r"^[ \t]*", r"(?:^|[,;|]?\s+|[,;|])"), (ascii_uppercase, ascii_lowercase, numbers)):
        marker = rf"[(\[]?({'|'.join(labels)})(?: ?[)\]][.:]?|[.:](?!\d|\w\.))"
        opening, *pieces = re.split(before + marker, cell, flags=re.MULTILINE)
        if not opening and len(pieces) > 2 and pieces[::2] == list(labels[: len(pieces) // 2]):
            return pieces[1::2]
    if sum(bool(LETTERED.fullmatch(line)) for line in lines) == len(lines):
        return None  # Their letters do not run in order.
    if len(lines) > 1:
        has_bullets = all(line.startswith(("- ", "* ", "• ")) for line in lines)
        return [line[2:] for line in lines] if has_bullets else lines
    return cell.split("|") if "|" in cell else None
