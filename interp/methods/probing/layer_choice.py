"""Choosing one layer of a sweep, and which figure may then be reported."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from interp.core.arguments import public, require_table
from interp.core.errors import require_choice
from interp.methods.probing.metrics import labelled_like, metric_of
from interp.stats.permutation import holm

SELECTIONS = ("held_out", "oracle", "source")


@public
def best_layers(transfer: pd.DataFrame, *, selections: str | Sequence[str] = ("held_out", "oracle")) -> pd.DataFrame:
    """Choose the best layer for each source and target.

    Layers that give voids and controls the very same scores are passed over. Among layers that tie, the middle one is
    taken, since the first of a run of perfect scores is the one most likely to be there by luck.

    Args:
        transfer: A table from `interp.probe`.
        selections: One or more ways to choose. `held_out` picks the layer on half of the target's scenes and scores
            it on the other half, which took no part in any fit or choice. `oracle` is the maximum over layers on all
            of them, which is biased upward. `source` picks the layer at which the source's own AUROC is highest, with
            no look at the target.

    Returns:
        One row for each source, target and selection, with the `layer`, its `auroc` and interval, and a `p_value`.
        For `held_out` and `oracle`, that tests whether any layer ranks better than chance, and the `inverted_` columns
        are the same for the lowest AUROC. For `source`, it is the p-value of this one layer. The `corrected_`
        p-values also allow for the number of paths. Where a number was predicted, `r` stands for `auroc`.
    """
    name = metric_of(transfer).column
    require_table(transfer, "interp.probe", "source target layer", f"{name} low high selection_{name}")
    selections = [selections] if isinstance(selections, str) else selections
    for selection in selections:
        require_choice("selection", selection, SELECTIONS)
    if "source" in selections:
        require_table(transfer, "interp.probe", "", f"source_{name} shares_scenes layer_p_value")
    rows = []
    for (source, target), sweep in transfer.groupby(["source", "target"], sort=False):
        layers = _informative(sweep)
        for selection in selections:
            figures = _by_source(layers, name) if selection == "source" else _by_target(layers, selection, name)
            rows.append({"source": source, "target": target, "selection": selection, **figures})
    columns = [
        *("source", "target", "selection", "layer", name, "low", "high", "p_value"),
        *("inverted_layer", f"inverted_{name}", "inverted_p_value"),
    ]
    table = pd.DataFrame(rows, columns=columns).astype({"inverted_layer": "Int64"})
    table.insert(columns.index("p_value") + 1, "corrected_p_value", corrected_for_paths(table, "p_value"))
    table["corrected_inverted_p_value"] = corrected_for_paths(table, "inverted_p_value")
    return labelled_like(table, transfer)


def corrected_for_paths(cells: pd.DataFrame, column: str) -> pd.Series:
    """Correct p-values by Holm's method, among the paths within a dataset and among those across datasets."""
    families = [cells["source"] == cells["target"], *([cells["selection"]] if "selection" in cells else [])]
    corrected = np.full(len(cells), np.nan)
    p_values = cells[column].to_numpy(float, na_value=np.nan)
    for rows in cells.groupby(families).indices.values():
        tested = rows[~np.isnan(p_values[rows])]
        corrected[tested] = holm(p_values[tested])
    return pd.Series(corrected, cells.index)


def _by_target(sweep: pd.DataFrame, selection: str, name: str) -> dict[str, Any]:
    held_out = selection == "held_out"
    ranking = sweep[f"selection_{name}" if held_out else name]
    best = _highest(sweep, ranking)
    worst = _highest(sweep, -ranking)
    return {
        **_figures(best, held_out, name),
        "p_value": best["p_value"],
        "inverted_layer": worst["layer"],
        f"inverted_{name}": _figures(worst, held_out, name)[name],
        "inverted_p_value": worst.get("inverted_p_value", np.nan),
    }


def _by_source(sweep: pd.DataFrame, name: str) -> dict[str, Any]:
    best = _highest(sweep, sweep[f"source_{name}"])
    return _figures(best, bool(best["shares_scenes"]), name) | {"p_value": best["layer_p_value"]}


def _informative(sweep: pd.DataFrame) -> pd.DataFrame:
    """Drop the tied layers, whose AUROC of exactly 0.5 would win wherever the others rank the target backwards."""
    if "tied" not in sweep or sweep["tied"].eq(True).all():
        return sweep
    return sweep[sweep["tied"].ne(True)]


def _highest(sweep: pd.DataFrame, ranking: pd.Series) -> pd.Series:
    """Return the middle one of the rows that rank highest. With too few scenes to rank on, all rows tie."""
    values = ranking.to_numpy(float, na_value=-np.inf)
    best = np.flatnonzero(values == values.max())
    return sweep.iloc[best[(len(best) - 1) // 2]]


def _figures(row: pd.Series, held_out: bool, name: str) -> dict[str, Any]:
    prefix = "held_out_" if held_out else ""
    return {"layer": row["layer"]} | {each: row[prefix + each] for each in (name, "low", "high")}
