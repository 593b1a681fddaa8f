"""Tables of responses and of verdicts, from a file or from memory."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from interp.core.accepted import answer_text
from interp.core.arguments import public, require_table
from interp.core.clips import CONDITIONS
from interp.core.errors import InterpError, listing, quoted, require_choice
from interp.core.names import respellings
from interp.media.columns import dialect_from
from interp.media.dialects import Dialect
from interp.media.rows import Row, columns_of
from interp.media.tables import Table, name_of, read_condition, read_rows

_REQUIRED = ("id", "dataset", "condition", "question", "answer", "response")
_KNOWN = (*_REQUIRED, "pair", "scene", "model", "regime", "repeat", "reasoning", "finish")
VERDICT_COLUMNS = re.compile(r"flag|unsettled|(abstained|correct)(_\d+)?")
"""The columns that judging adds. In a table that is judged again, they belong to the earlier judges."""
_VOTE_WORDS = {
    **dict.fromkeys(("true", "yes", "1", "1.0"), True),
    **dict.fromkeys(("false", "no", "0", "0.0"), False),
    "": None,
}
_ROW_KEY = ("model", "regime", "repeat", "dataset", "id")
_DEFAULTS = {"model": "model", "regime": "standard"}


@public
def read_answers(
    path: Table,
    *,
    columns: Mapping[str, str] | None = None,
    conditions: Mapping[str, str | Sequence[str]] | None = None,
    encoding: str | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """Read responses that were made elsewhere, as the table that `ask` returns.

    It needs `id`, `dataset`, `condition`, `question`, `answer` and `response`, and may have `pair`, `scene`, `model`,
    `regime`, `repeat`, `reasoning` and `finish`. Other columns are kept.

    Args:
        path: A table, in any form that `read_manifest` takes.
        columns: Your name for each of our columns, as in `{"response": "Output"}`.
        conditions: Your words for `control` and `void`, as in `{"void": ["hidden", "cut"]}`.
        encoding: The file's encoding, such as `cp1251`, where it is not Unicode.
        **reading: `choices`, `answer_form`, `constants`, `part` and `header`, as in docs/formats.md.

    Returns:
        A row for each response, ready for `judge`.
    """
    dialect = dialect_from(Dialect, columns=columns, conditions=conditions, encoding=encoding, **reading)
    rows = read_rows(path, _KNOWN, dialect)
    if broken := next((row for row in rows if row.problem), None):
        raise InterpError(f"{broken.place}: {broken.problem}")
    present = columns_of(rows)
    if missing := [name for name in _REQUIRED if name not in present]:
        raise InterpError(
            f"{name_of(path)} lacks the columns {listing(missing)}; add them, map yours, as in "
            f"--column {missing[0]}=NAME, or give all rows one value, as in --constant {missing[0]}=VALUE"
        )
    others = [name for name in present if name not in _KNOWN and not VERDICT_COLUMNS.fullmatch(name)]
    for row in rows:
        _require_filled(row)
    table = pd.DataFrame({name: [row.cells.get(name, "") for row in rows] for name in (*_KNOWN, *others)})
    table["repeat"] = table["repeat"].replace("", "0")
    table = completed(table)
    _require_distinct(table, rows)
    return table


def _require_distinct(table: pd.DataFrame, rows: Sequence[Row]) -> None:
    keys = table[list(_ROW_KEY)]
    repeated = table.index[keys.duplicated()]
    if len(repeated):
        first = (keys == keys.loc[repeated[0]]).all(axis=1).to_numpy().argmax()
        raise InterpError(
            f"{rows[repeated[0]].place}: the id {quoted(table['id'][first])} was already answered at "
            f"{rows[first].place}; tell them apart with a 'regime', 'repeat' or 'model' column"
        )


def _require_filled(row: Row) -> None:
    cells = row.cells
    for name in ("id", "dataset", "question"):
        if not cells.get(name):
            raise InterpError(f"{row.place}: {name} is empty; fill it in")
    if read_condition(row) == "control" and not cells.get("answer"):
        raise InterpError(f"{row.place}: a control needs its true answer; fill it in")
    if cells["dataset"] == "overall":
        raise InterpError(f"{row.place}: 'overall' names the mean of the datasets; call the dataset something else")


def completed(table: pd.DataFrame) -> pd.DataFrame:
    """Fill in every optional column and empty cell, which pandas would otherwise hold as NaN.

    A row with no scene gets that of its pair, or else one of its own.
    """
    table = table.reset_index(drop=True)
    for name in ("dataset", "question", "answer", "pair", "scene", "model", "regime", "reasoning", "finish"):
        default = _DEFAULTS.get(name, "")
        given = table[name].tolist() if name in table else [default] * len(table)
        table[name] = [(cell if isinstance(cell, str) else answer_text(cell)) or default for cell in given]
    for name in ("id", "dataset", "pair", "scene", "model", "regime"):
        spellings = respellings(value for value in set(table[name].tolist()) if isinstance(value, str))
        if spellings:
            table[name] = table[name].replace(spellings)
    for condition in table["condition"].unique():
        require_choice("condition", condition, CONDITIONS)
    pair_or_id = table["pair"].where(table["pair"] != "", table["id"].astype(str))
    scenes = table["scene"].where(table["scene"] != "", table["dataset"] + "/" + pair_or_id)
    return table.assign(scene=scenes, repeat=table.get("repeat", 0))


def as_verdicts(table: pd.DataFrame, *also_required: str) -> pd.DataFrame:
    """Check and complete a table from `judge`, and restore its types if it was saved and read back with pandas.

    The clips that a gate was `fitted_on` are left out. They go for every model, so that all are scored on the same.
    """
    require_table(table, "interp.judge", "", " ".join(["id dataset condition abstained correct flag", *also_required]))
    table = completed(table)
    require_table(table, "interp.judge", " ".join(_ROW_KEY))
    table = table[~is_fitted_on(table)]
    if table.empty:
        raise InterpError("the gate was fitted on the scenes of all these clips, which flatters it; score it on others")
    vote_columns = [str(name) for name in table if name != "flag" and VERDICT_COLUMNS.fullmatch(str(name))]
    votes = {name: _as_votes(table[name]) for name in vote_columns}
    return table.assign(**votes, flag=table["flag"].astype(object).where(table["flag"].notna(), ""))


def is_fitted_on(table: pd.DataFrame) -> pd.Series:
    """Mark every row of the clips whose scenes gave the gate of some model in the table."""
    if "fitted_on" not in table:
        return pd.Series(False, table.index)
    marked = _as_votes(table["fitted_on"]).fillna(False).astype(bool)
    return marked.groupby([table["dataset"].to_numpy(), table["id"].to_numpy()]).transform("any")


def _as_votes(column: pd.Series) -> pd.Series:
    """Read a column as True, False or NA. A person who edits verdicts in a spreadsheet leaves TRUE, yes or 1."""
    if pd.api.types.is_bool_dtype(column):
        return column.astype("boolean")
    words = column.astype(object).where(column.notna(), "").astype(str).str.strip().str.lower()
    unknown = column[~words.isin(_VOTE_WORDS)]
    if len(unknown):
        raise InterpError(
            f"{column.name} is {quoted(unknown.iloc[0])} in row {unknown.index[0]}; write True, False or nothing"
        )
    return words.map(_VOTE_WORDS).astype("boolean")
