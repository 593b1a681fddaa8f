"""Answers made elsewhere."""

import re
from pathlib import Path

import pandas as pd

from interp.core.clips import CONDITIONS
from interp.core.errors import InterpError, listing
from interp.media.tables import Row, read_rows

_REQUIRED = ("id", "dataset", "condition", "question", "answer", "response")
_IDENTITY = ("model", "regime", "repeat", "dataset", "id")


def read_answers(path: str | Path) -> pd.DataFrame:
    """Read a CSV, TSV or JSON Lines file of responses, as the table that `ask` returns.

    It needs `id`, `dataset`, `condition`, `question`, `answer` and `response`, and may have `pair`, `scene`, `model`,
    `regime`, `repeat`, `reasoning` and `finish`.
    """
    path = Path(path).expanduser()
    rows = read_rows(path)
    columns = {name for row in rows for name in row.cells}
    if missing := [name for name in _REQUIRED if name not in columns]:
        raise InterpError(f"{path} lacks the columns {listing(missing)}; it needs {listing(_REQUIRED)}")
    answers = [_answer(row) for row in rows]
    places: dict[tuple[str, ...], str] = {}
    for row, answer in zip(rows, answers, strict=True):
        first = places.setdefault(tuple(answer[name] for name in _IDENTITY), row.place)
        if first != row.place:
            raise InterpError(
                f"{row.place}: the id {answer['id']!r} was already answered at {first}; tell them apart with a "
                "'regime', 'repeat' or 'model' column"
            )
    return pd.DataFrame(answers)


def _answer(row: Row) -> dict[str, str]:
    # Our own CSV files guard text that looks like a formula with an apostrophe.
    cells = {name: re.sub(r"^'(?=\s*[=+\-@])", "", text) for name, text in row.cells.items()}
    for name in ("id", "dataset", "question"):
        if not cells.get(name):
            raise InterpError(f"{row.place}: {name} is empty; fill it in")
    condition = cells.get("condition", "").lower()
    if condition not in CONDITIONS:
        raise InterpError(f"{row.place}: condition is {cells.get('condition', '')!r}; write 'control' or 'void'")
    if condition == "control" and not cells.get("answer"):
        raise InterpError(f"{row.place}: a control needs its true answer; fill it in")
    if cells["dataset"] == "overall":
        raise InterpError(f"{row.place}: 'overall' names the mean of the datasets; call the dataset something else")
    answer = {name: cells.get(name, "") for name in (*_REQUIRED, "pair", "reasoning", "finish")}
    defaults = {"scene": f"{cells['dataset']}/{cells.get('pair') or cells['id']}", "model": "model", "repeat": "0"}
    answer |= {name: cells.get(name) or default for name, default in (defaults | {"regime": "standard"}).items()}
    return answer | {"condition": condition}
