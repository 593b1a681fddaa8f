"""From steered responses to a dose-response table."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped

from interp.methods.steering.steer import UNITS
from interp.stats.intervals import bootstrap_weights, mean_interval, rate_interval
from interp.stats.ratios import scene_p_value, upper_tail

FEWEST_RANDOM_DIRECTIONS = 10
"""Fewer say too little of how random directions vary for a real one to be tested against them."""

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
    gain = (shift * intended).mask(shift.abs() <= _ROUNDING, 0.0)
    responses = responses.assign(shift=shift, gain=gain, wrong_way=(gain < 0).astype(float).mask(gain.isna()))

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
    p_values = _p_values(responses)
    table["p_value"] = [p_values.get(cell, np.nan) for cell in table[_CELL].itertuples(index=False, name=None)]
    if guided is None:
        return table
    return table.join(_guided_means(guided, unsteered), on=["target", "condition"])


def _p_values(responses: pd.DataFrame) -> dict[tuple[object, ...], float]:
    """Test each dose of each real direction that has enough random ones beside it."""
    p_values = {}
    for _, rows in responses[responses["alpha"] > 0].groupby([name for name in _CELL if name != "direction"]):
        if rows["draw"].max() >= FEWEST_RANDOM_DIRECTIONS:
            gains = rows.pivot(index=["scene", "id"], columns="draw", values="gain")
            cell = tuple(rows.loc[rows["draw"] == 0, _CELL].iloc[0])
            p_values[cell] = beyond_random(gains.to_numpy(), gains.index.get_level_values("scene").to_numpy(str))
    return p_values


def beyond_random(gains: Float[np.ndarray, "clip draw"], scenes: Shaped[np.ndarray, " clip"]) -> float:
    """Test whether the direction of column 0 moves the margin the intended way, and further than a random one would.

    Scenes and random directions are both samples, so this is the largest p-value of three t-tests. Over scenes, the
    gain must exceed 0 and the random directions' mean. Over directions, it must be too large for one more random one.
    """
    real, random = gains[:, 0], gains[:, 1:]
    means = random.mean(axis=0)
    spread = means.std(ddof=1) * np.sqrt(1 + 1 / len(means))
    over_directions = upper_tail(real.mean() - means.mean(), spread, len(means) - 1)
    over_scenes = [scene_p_value(each, scenes) for each in (real, real - random.mean(axis=1))]
    return float(np.max([over_directions, *over_scenes]))


def _guided_means(guided: pd.DataFrame, unsteered: pd.Series) -> pd.DataFrame:
    guided = guided.assign(shift=guided["margin"] - guided["id"].map(unsteered))
    measures = ["abstained", "margin", "shift", "correct", "degenerate", "cut_off"]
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

    row: dict[str, object] = {name: cell[name][0] for name in (*_CELL, "tokens")}
    row["abstention"], row["low"], row["high"] = rate("abstained")
    weights = weights_of(tuple(scenes))
    for name in ("margin", "shift"):
        means, lows, highs = np.array([mean_interval(column, weights) for column in by_clip(name).T]).T
        row |= {name: means.mean(), f"{name}_low": lows.min(), f"{name}_high": highs.max()}
    for name in ("accuracy", "degenerate", "cut_off", "wrong_way"):
        row[name], row[f"{name}_low"], row[f"{name}_high"] = rate("correct" if name == "accuracy" else name)
    row |= {"n": len(scenes), "added_norm": cell["added_norm"][0], "example": cell["response"][0]}
    return row | {"missing": int(cell["missing"].sum())}


def best_steering_layers(sweep: pd.DataFrame) -> dict[str, int]:
    """Choose, for each source of a one-target table, the layer where its direction most outdoes the random ones.

    That is the shift in the intended direction, averaged over doses and conditions, less that of random directions.
    """
    sign = signs(sweep["condition"]) * np.where(sweep["direction"] == "void", 1, -1)
    gains = (sweep["shift"] * sign).groupby([sweep["source"], sweep["layer"]]).sum().unstack("layer")
    return {str(source): int(layer) for source, layer in gains.idxmax(axis=1).items()}
