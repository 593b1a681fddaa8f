"""A table's row as text, whatever file or object it came from."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from interp.core.errors import InterpError, listing
from interp.core.names import composed

UNNAMED = "unnamed_"
"""With its place, this names a column or an index that has no name of its own."""


@dataclass(frozen=True)
class Row:
    """One row's cells, by `folded` column name. `place` is its file and line, and `problem` says why it is unusable.

    A row from memory has no `file`. Its `option_columns` have been put under its question.
    """

    place: str
    cells: dict[str, str]
    problem: str = ""
    file: Path | None = None
    option_columns: Sequence[str] = ()


@lru_cache(2**10)
def folded(text: str) -> str:
    """Put a column's or a condition's name in lower case, with underscores for spaces and its accents composed."""
    return "_".join(composed(text.casefold()).split())


def column_names(place: str, header: Iterable[str]) -> list[str]:
    names = list(map(folded, header))
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InterpError(f"{place}: more than one column is named {listing(repeated)}; rename one")
    return names


def tells_of_rows(cells: Sequence[str]) -> bool:
    """Whether a column with no name is worth keeping: it is no margin, and does not just number the rows."""
    return all(cells) and not all(re.fullmatch(r"\d+", cell) for cell in cells)


def columns_of(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row.cells))


def cell_text(value: object) -> str:
    """Write a JSON value, whose numbers are already text, as a cell. A list or an object stays JSON."""
    if value is None or value == []:
        return ""
    if isinstance(value, list):
        value = [item if isinstance(item, list | dict) else cell_text(item) for item in value]
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def require_no_part(source: object, part: str | None) -> None:
    """Reading all of a table, when one part was asked for, would mix a test split with the others."""
    if part is not None:
        raise InterpError(f"{source} is one table, and has no part {part!r}; to choose rows, use --where")


def chosen_part(source: object, kind: str, parts: Collection[str], part: str | None) -> str:
    """The sheet, list or split that is asked for, or else the only one."""
    if part is None and len(parts) == 1:
        return next(iter(parts))
    if part is None or part not in parts:
        asked = "" if part is None else f", and no {part!r}"
        raise InterpError(f"{source} has the {kind} {listing(parts, 20)}{asked}; name one with --part")
    return part
