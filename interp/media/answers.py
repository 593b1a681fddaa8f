"""Answers made elsewhere."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from interp.core.errors import InterpError, listing
from interp.media.tables import Dialect, Row, read_condition, read_rows

_REQUIRED = ("id", "dataset", "condition", "question", "answer", "response")
_KNOWN = (*_REQUIRED, "pair", "scene", "model", "regime", "repeat", "reasoning", "finish")
# What judging adds. In a file that is scored again, they belong to the earlier judges.
_VERDICTS = re.compile(r"flag|(abstained|correct)(_\d+)?")
_IDENTITY = ("model", "regime", "repeat", "dataset", "id")


def read_answers(
    path: str | Path,
    *,
    columns: Mapping[str, str] | None = None,
    conditions: Mapping[str, str | Sequence[str]] | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV or JSON Lines file of responses, as the table that `ask` returns.

    It needs `id`, `dataset`, `condition`, `question`, `answer` and `response`, and may have `pair`, `scene`, `model`,
    `regime`, `repeat`, `reasoning` and `finish`. Other columns are kept. The options are those of `read_manifest`.
    """
    path = Path(path).expanduser()
    rows = read_rows(path, _KNOWN, Dialect(columns or {}, conditions or {}, encoding))
    if broken := next((row for row in rows if row.problem), None):
        raise InterpError(f"{broken.place}: {broken.problem}")
    present = {name for row in rows for name in row.cells}
    if missing := [name for name in _REQUIRED if name not in present]:
        raise InterpError(
            f"{path} lacks the columns {listing(missing)}; add them, or map yours, as in --column {missing[0]}=NAME"
        )
    answers = [_answer(row) for row in rows]
    places: dict[tuple[str, ...], str] = {}
    for row, answer in zip(rows, answers, strict=True):
        first = places.setdefault(tuple(answer[name] for name in _IDENTITY), row.place)
        if first != row.place:
            raise InterpError(
                f"{row.place}: the id {answer['id']!r} was already answered at {first}; tell them apart with a "
                "'regime', 'repeat' or 'model' column"
            )
    return pd.DataFrame(answers).fillna("")


def _answer(row: Row) -> dict[str, str]:
    cells = row.cells
    for name in ("id", "dataset", "question"):
        if not cells.get(name):
            raise InterpError(f"{row.place}: {name} is empty; fill it in")
    condition = read_condition(row)
    if condition == "control" and not cells.get("answer"):
        raise InterpError(f"{row.place}: a control needs its true answer; fill it in")
    if cells["dataset"] == "overall":
        raise InterpError(f"{row.place}: 'overall' names the mean of the datasets; call the dataset something else")
    answer = {name: cells.get(name, "") for name in (*_REQUIRED, "pair", "reasoning", "finish")}
    defaults = {"scene": f"{cells['dataset']}/{cells.get('pair') or cells['id']}", "model": "model", "repeat": "0"}
    answer |= {name: cells.get(name) or default for name, default in (defaults | {"regime": "standard"}).items()}
    return answer | {name: cell for name, cell in cells.items() if name not in answer and not _VERDICTS.fullmatch(name)}
