"""`interp.pecs_by`: scores for each value of a column, such as the kind of scene."""

import warnings
from collections.abc import Sequence

import pandas as pd

from interp.core.accepted import answer_text
from interp.core.arguments import public
from interp.core.clips import ClipSet
from interp.core.errors import InterpError, InterpWarning, listing
from interp.core.names import composed
from interp.media.answers import VERDICT_COLUMNS, as_verdicts
from interp.media.rows import folded
from interp.methods.abstention.scores import OVERALL, in_overall, require_no_overall, score_rows, score_table

BLANK = "(blank)"
_OF_RESPONSES = ("model", "regime", "repeat", "response", "reasoning", "finish")
_PAIR = ["model", "regime", "repeat", "dataset", "pair"]
_SCORED = [*_PAIR, "scene", "condition", "abstained", "correct", "flag", "unsettled"]


@public
def pecs_by(verdicts: pd.DataFrame, by: Sequence[str], *, clips: ClipSet | None = None, seed: int = 0) -> pd.DataFrame:
    """Score the clips of each value of a column apart, as `pecs` scores them all.

    A clip whose cell is blank goes with its twin. Twins with different values are each scored under their own.

    Args:
        verdicts: A table from `judge`.
        by: A column, such as `scene_type`. Several are taken one at a time.
        clips: The clips that were asked about, if the column is theirs and not the table's.
        seed: The seed for the intervals.

    Returns:
        The rows of `pecs` for each `column` and `value`. `overall` is the mean of the datasets that have the value. A
        value with no controls, or no voids, has only the rates of the others, and no PECS. `split_pairs` counts the
        pairs that have one twin in the row and the other outside it.
    """
    verdicts = as_verdicts(verdicts)
    require_no_overall(verdicts)
    if not by:
        raise InterpError("by is empty; name a column, such as 'scene_type'")
    if clips is not None:
        verdicts = with_clip_columns(verdicts, clips, by)
    rows = []
    for column in dict.fromkeys(by):
        groups = _grouped(verdicts, column)
        if groups["split"].any():
            message = (
                f"some controls have another {column!r} than their voids, so a value's PECS may compare unlike clips; "
                "split_pairs counts them"
            )
            warnings.warn(message, InterpWarning, stacklevel=3)
        for (model, regime, value), group in groups.groupby(["model", "regime", "value"], sort=False):
            split = group[group["split"]].groupby("dataset")["pair"].nunique()
            split[OVERALL] = split.filter(in_overall(set(group["dataset"]))).sum()
            key = {"column": column, "value": value, "model": model, "regime": regime}
            rows += [key | row | {"split_pairs": split.get(row["dataset"], 0)} for row in score_rows(group, seed)]
    return score_table(rows, "column", "value")


def with_clip_columns(table: pd.DataFrame, clips: ClipSet, by: Sequence[str]) -> pd.DataFrame:
    """Add these columns of the clips to a table of their responses."""
    require_clip_columns(clips, by)
    ids = pd.Index(table["id"].astype(str))
    places = pd.Index(clips.column("id")).get_indexer(ids)
    if (places < 0).any():
        raise InterpError(f"no clip has the id {ids[places < 0][0]!r}; give the clips that were asked")
    names = [_own_name(clips.columns, name) for name in by]
    return table.assign(**{name: clips.column(name)[places] for name in names})


def require_clip_columns(clips: ClipSet, by: Sequence[str]) -> None:
    for name in (_own_name(clips.columns, name) for name in by):
        if name in _OF_RESPONSES or VERDICT_COLUMNS.fullmatch(name):
            raise InterpError(f"the clips' column {name!r} has the name of one that responses get; rename it")


def column_values(table: pd.DataFrame, column: str) -> list[str]:
    """Return a column's cells as text, with one spelling for each."""
    advice = ". In Python, a column of the clips needs clips=clips"
    cells = table.rename(columns=str)[_own_name(list(map(str, table)), column, advice)].tolist()
    return [composed(cell if isinstance(cell, str) else answer_text(cell)).strip() for cell in cells]


def _own_name(columns: Sequence[str], wanted: str, advice: str = "") -> str:
    """Find a column by its name, or by the heading that it had in a file, such as `Scene Type`."""
    names = {composed(name): name for name in columns}
    if found := names.get(composed(wanted)) or names.get(folded(wanted)):
        return found
    raise InterpError(f"there is no column {wanted!r} to score by; choose from {listing(names, 30)}{advice}")


def _grouped(verdicts: pd.DataFrame, column: str) -> pd.DataFrame:
    """Give each verdict the `value` that it is scored under, and say whether that has `split` it from its twin.

    A blank takes its pair's value. A control that is shared by voids of several values is scored under each.
    """
    rows = verdicts.filter(_SCORED).assign(value=column_values(verdicts, column))
    blank = rows["value"] == ""
    of_pairs = rows.loc[~blank & (rows["pair"] != ""), [*_PAIR, "value"]].drop_duplicates()
    filled = rows[blank].drop(columns="value").merge(of_pairs, how="left", on=_PAIR).fillna({"value": BLANK})
    rows = pd.concat([rows[~blank], filled], ignore_index=True)
    in_pair = rows.groupby(_PAIR)["condition"].transform("nunique")
    in_group = rows.groupby([*_PAIR, "value"])["condition"].transform("nunique")
    return rows.assign(split=(rows["pair"] != "") & (in_group < in_pair))
