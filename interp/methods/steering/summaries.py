"""From steered responses to a dose-response table."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from interp.methods.steering.steer import UNITS
from interp.stats.intervals import bootstrap_weights, mean_interval, rate_interval

_CELL = ["source", "target", "condition", "direction", "layer", "alpha", "unit", "regime"]
_BOOTSTRAP_DRAWS = 1000
# Margins of one prompt differ by about this much between batches, so a smaller shift goes no way at all.
_ROUNDING = 1e-4


def signs(conditions: Iterable[str]) -> Int[np.ndarray, " clip"]:
    """Return the sign of each condition's dose, which is added on controls and subtracted on voids."""
    return np.array([1 if condition == "control" else -1 for condition in conditions], int)


def summarise_doses(responses: pd.DataFrame, seed: int, guided: pd.DataFrame | None = None) -> pd.DataFrame:
    """Average each cell's responses over clips, and over the random directions. `n` counts clips.

    Random directions differ from each other more than clips do. Their margin and shift intervals therefore span the
    intervals of all the directions drawn. `guided` holds the same clips' unsteered responses to the guided prompt.
    """
    unsteered = responses[responses["alpha"] == 0].groupby("id")["margin"].first()
    shift = responses["margin"] - responses["id"].map(unsteered)
    # Adding the direction should raise the margin. Subtracting or removing it should lower it.
    intended = np.where(responses["unit"].isin(UNITS), signs(responses["condition"]), -1)
    responses = responses.assign(shift=shift, wrong_way=(shift * intended < -_ROUNDING).astype(float))

    @cache
    def weights_of(scenes: tuple[str, ...]) -> Float[np.ndarray, "clip resampling"]:
        return bootstrap_weights(np.array(scenes), _BOOTSTRAP_DRAWS, np.random.default_rng(seed))

    # Cells are many and small, so they are cut from plain arrays, which is faster than from a table.
    columns = {str(name): responses[name].to_numpy() for name in responses}
    summaries = []
    for rows in sorted(responses.groupby(_CELL).indices.values(), key=lambda rows: rows[0]):
        cell = {name: values[rows] for name, values in columns.items()}
        summaries.append(_summarise_cell(cell, weights_of))
    table = pd.DataFrame(summaries)
    if guided is None:
        return table
    return table.join(_guided_means(guided, unsteered), on=["target", "condition"])


def _guided_means(guided: pd.DataFrame, unsteered: pd.Series) -> pd.DataFrame:
    guided = guided.assign(shift=guided["margin"] - guided["id"].map(unsteered))
    measures = ["abstained", "margin", "shift", "correct", "degenerate"]
    means = guided.groupby(["target", "condition"])[measures].mean()
    return means.rename(columns={"abstained": "abstention", "correct": "accuracy"}).add_prefix("guided_")


def _summarise_cell(
    cell: dict[str, np.ndarray], weights_of: Callable[[tuple[str, ...]], np.ndarray]
) -> dict[str, object]:
    """Make one row of the table. `cell` holds the columns of one response for each clip and draw of a direction."""
    order = np.lexsort((cell["draw"], cell["id"].astype(str)))
    draws = len(set(cell["draw"]))
    scenes = cell["scene"][order[::draws]].astype(str)

    def by_clip(column: str) -> Float[np.ndarray, "clip draw"]:
        return cell[column][order].reshape(len(scenes), draws)

    def rate(column: str) -> tuple[float, float, float]:
        mean_of_known_draws = np.ma.masked_invalid(by_clip(column)).mean(axis=1).filled(np.nan)
        return rate_interval(mean_of_known_draws, scenes)

    row: dict[str, object] = {name: cell[name][0] for name in (*_CELL, "tokens") if name in cell}
    row["abstention"], row["low"], row["high"] = rate("abstained")
    weights = weights_of(tuple(scenes))
    for name in ("margin", "shift"):
        means, lows, highs = np.array([mean_interval(column, weights) for column in by_clip(name).T]).T
        row |= {name: means.mean(), f"{name}_low": lows.min(), f"{name}_high": highs.max()}
    for name, column in (("accuracy", "correct"), ("degenerate", "degenerate"), ("wrong_way", "wrong_way")):
        row[name], row[f"{name}_low"], row[f"{name}_high"] = rate(column)
    row |= {"n": len(scenes), "added_norm": cell["added_norm"][0], "example": cell["response"][0]}
    return row | {"missing": int(cell["missing"].sum())}


def best_steering_layers(sweep: pd.DataFrame) -> dict[str, int]:
    """Choose, for each source of a one-target table, the layer where its direction most outdoes the random ones.

    That is the shift in the intended direction, averaged over doses and conditions, less that of random directions.
    """
    sign = signs(sweep["condition"]) * np.where(sweep["direction"] == "void", 1, -1)
    gains = (sweep["shift"] * sign).groupby([sweep["source"], sweep["layer"]]).sum().unstack("layer")
    return {str(source): int(layer) for source, layer in gains.idxmax(axis=1).items()}
