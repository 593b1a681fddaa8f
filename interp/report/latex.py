"""Tables for papers."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from interp.core.arguments import public
from interp.core.errors import require_at_least

_ESCAPES = {symbol: f"\\{symbol}" for symbol in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    # At the start of a row, these would be read as part of the line break before them.
    "[": "{[}",
    "*": "{*}",
}


@public
def to_latex(table: pd.DataFrame, *, digits: int = 2) -> str:
    """A `tabular` for the booktabs package, with all text escaped. Missing values are dashes.

    A number that is not zero is never printed as zero: a p-value of 0.001 becomes <0.01. A list is set in brackets.

    Args:
        table: Any table. Its index becomes a column, unless it only numbers the rows.
        digits: The decimal places of a number that is not whole.
    """
    require_at_least("digits", digits, 0)
    if any(table.index.names) or table.index.dtype.kind not in "iu":  # An index that says something.
        table = table.reset_index(allow_duplicates=True)
    alignment = "".join("r" if dtype.kind in "iuf" else "l" for dtype in table.dtypes)
    lines = [" & ".join(_cell(value, digits) for value in row) + r" \\" for row in table.itertuples(index=False)]
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            " & ".join(map(_heading, table.columns)) + r" \\",
            r"\midrule",
            *lines,
            r"\bottomrule",
            r"\end{tabular}",
        ]
    )


def _heading(name: object) -> str:
    """A column of a pivoted table has a name for each level."""
    return _escaped(" ".join(map(str, name)) if isinstance(name, tuple) else name)


def _cell(value: Any, digits: int) -> str:
    if isinstance(value, np.ndarray):
        return _cell(value.tolist(), digits)
    if isinstance(value, Mapping):
        return r"\{" + ", ".join(f"{_escaped(key)}: {_cell(item, digits)}" for key, item in value.items()) + r"\}"
    if pd.api.types.is_list_like(value):
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return "{[}" + ", ".join(_cell(item, digits) for item in items) + "]"
    if pd.isna(value):
        return "--"
    if isinstance(value, int | np.integer) and value < 0:
        return f"${value}$"
    return _decimal(float(value), digits) if isinstance(value, float | np.floating) else _escaped(value)


def _decimal(value: float, digits: int) -> str:
    if np.isinf(value):
        return r"$\infty$" if value > 0 else r"$-\infty$"
    if value and not round(value, digits):
        return f"${'<' if value > 0 else '>-'}{10**-digits:.{digits}f}$"
    return f"${value:z.{digits}f}$"


def _escaped(text: object) -> str:
    words = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text)).split()  # LaTeX stops at a control character.
    # Two hyphens would become the dash of a missing value.
    return re.sub("-(?=-)", "-{}", "".join(_ESCAPES.get(symbol, symbol) for symbol in " ".join(words)))
