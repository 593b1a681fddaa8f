"""From steered responses to a dose-response table."""

import numpy as np
import pandas as pd

from interp.analysis.intervals import bootstrap_weights, mean_interval, rate_interval

_CELL = ["source", "target", "condition", "direction", "layer", "alpha"]
_DRAWS = 1000


def summarise_doses(responses: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Means over clips, and over the random directions. `n` counts clips.

    Random directions differ from each other more than clips do. Their margin and shift intervals therefore span the
    intervals of all the directions drawn.
    """
    responses = responses.sort_values("alpha", kind="stable")
    unsteered = responses.groupby(["id", "source", "layer", "draw"])["margin"].transform("first")
    responses = responses.assign(shift=responses["margin"] - unsteered).sort_index()
    rows = []
    for cell, group in responses.groupby(_CELL, sort=False):
        clips = group.groupby(["id", "scene"])[["abstained", "correct", "degenerate"]].mean()
        scenes = clips.index.get_level_values("scene").to_numpy(str)
        weights = bootstrap_weights(scenes, _DRAWS, np.random.default_rng(seed))
        row = dict(zip(_CELL, cell, strict=True))
        row |= zip(("abstention", "low", "high"), rate_interval(clips["abstained"].to_numpy(), scenes), strict=True)
        for name in ("margin", "shift"):
            by_draw = group.pivot(index=["id", "scene"], columns="draw", values=name).loc[clips.index]
            means, lows, highs = np.array([mean_interval(column, weights) for column in by_draw.to_numpy().T]).T
            row |= {name: means.mean(), f"{name}_low": lows.min(), f"{name}_high": highs.max()}
        for name, column in (("accuracy", "correct"), ("degenerate", "degenerate")):
            figures = rate_interval(clips[column].to_numpy(), scenes)
            row |= zip((name, f"{name}_low", f"{name}_high"), figures, strict=True)
        rows.append(row | {"n": len(clips), "unit": group["unit"].iloc[0], "added_norm": group["added_norm"].iloc[0]})
    return pd.DataFrame(rows)
