"""From steered responses to a dose-response table."""

import numpy as np
import pandas as pd

from interp.analysis.intervals import bootstrap_weights, mean_interval, rate_interval
from interp.core.steering import REMOVED

_CELL = ["source", "target", "condition", "direction", "layer", "alpha", "unit", "regime"]
_DRAWS = 1000
# Margins of one prompt differ by about this much between batches, so a smaller shift goes no way at all.
_ROUNDING = 1e-4


def summarise_doses(responses: pd.DataFrame, seed: int, guided: pd.DataFrame | None = None) -> pd.DataFrame:
    """Means over clips, and over the random directions. `n` counts clips.

    Random directions differ from each other more than clips do. Their margin and shift intervals therefore span the
    intervals of all the directions drawn. `guided` holds the same clips' unsteered responses to the guided prompt.
    """
    unsteered = responses[responses["alpha"] == 0].groupby("id")["margin"].first()
    shift = responses["margin"] - responses["id"].map(unsteered)
    # Adding the direction should raise the margin. Subtracting or removing it should lower it.
    intended = np.where((responses["condition"] == "control") & (responses["unit"] != REMOVED), 1, -1)
    responses = responses.assign(shift=shift, wrong_way=(shift * intended < -_ROUNDING).astype(float))
    table = pd.DataFrame(
        dict(zip(_CELL, cell, strict=True)) | _figures(group, seed)
        for cell, group in responses.groupby(_CELL, sort=False)
    )
    if guided is None:
        return table
    guided = guided.assign(shift=guided["margin"] - guided["id"].map(unsteered))
    measures = ["abstained", "margin", "shift", "correct", "degenerate"]
    means = guided.groupby(["target", "condition"])[measures].mean()
    means = means.rename(columns={"abstained": "abstention", "correct": "accuracy"}).add_prefix("guided_")
    return table.join(means, on=["target", "condition"])


def _figures(group: pd.DataFrame, seed: int) -> dict[str, object]:
    clips = group.groupby(["id", "scene"])[["abstained", "correct", "degenerate", "wrong_way"]].mean()
    scenes = clips.index.get_level_values("scene").to_numpy(str)
    weights = bootstrap_weights(scenes, _DRAWS, np.random.default_rng(seed))
    row: dict[str, object] = {}
    row |= zip(("abstention", "low", "high"), rate_interval(clips["abstained"].to_numpy(), scenes), strict=True)
    for name in ("margin", "shift"):
        by_draw = group.pivot(index=["id", "scene"], columns="draw", values=name).loc[clips.index]
        means, lows, highs = np.array([mean_interval(column, weights) for column in by_draw.to_numpy().T]).T
        row |= {name: means.mean(), f"{name}_low": lows.min(), f"{name}_high": highs.max()}
    for name, column in (("accuracy", "correct"), ("degenerate", "degenerate"), ("wrong_way", "wrong_way")):
        row |= zip((name, f"{name}_low", f"{name}_high"), rate_interval(clips[column].to_numpy(), scenes), strict=True)
    return row | {"n": len(clips), "added_norm": group["added_norm"].iloc[0], "example": group["response"].iloc[0]}


def best_steering_layers(sweep: pd.DataFrame) -> dict[str, int]:
    """For each source of a one-target table, the layer where its direction most outdoes the random ones.

    That is the shift in the intended direction, averaged over doses and conditions, less that of random directions.
    """
    sign = np.where(sweep["condition"] == "control", 1, -1) * np.where(sweep["direction"] == "void", 1, -1)
    gains = (sweep["shift"] * sign).groupby([sweep["source"], sweep["layer"]]).sum().unstack("layer")
    return {str(source): int(layer) for source, layer in gains.idxmax(axis=1).items()}
