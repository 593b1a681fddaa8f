"""What a gate stops, from a table of its decisions. None of this needs a response or a true answer."""

import numpy as np
import pandas as pd

from interp.stats.auroc import scene_auroc
from interp.stats.intervals import rate_interval

_THRESHOLDS = 100


def stop_rates(decisions: pd.DataFrame, by: list[str], seed: int) -> pd.DataFrame:
    """For each condition within `by`, the shares stopped and covered, and how the score ranks the voids above it."""
    rows = []
    for names, group in decisions.groupby(by, sort=False):
        voids = group[group["condition"] == "void"]
        for condition, own in group.groupby("condition"):
            stopped, low, high = rate_interval(own["stopped"].to_numpy(float), own["scene"].to_numpy(str))
            row = dict(zip(by, names, strict=True)) | {"condition": condition, "stopped": stopped}
            row |= {"low": low, "high": high, "n": len(own), "covered": own["covered"].mean()}
            ranked = _auroc(pd.concat([voids, own]), seed) if condition != "void" and len(voids) else (np.nan,) * 3
            rows.append(row | dict(zip(("auroc", "auroc_low", "auroc_high"), ranked, strict=True)))
    return pd.DataFrame(rows)


def _auroc(rows: pd.DataFrame, seed: int) -> tuple[float, float, float]:
    void = (rows["condition"] == "void").to_numpy()
    return scene_auroc(rows["score"].to_numpy(float), void, rows["scene"].to_numpy(str), seed)


def stop_curves(decisions: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """The share of each setting and condition that other thresholds would stop. What is not covered never is."""
    thresholds = np.union1d(np.quantile(decisions["score"], np.linspace(0, 1, _THRESHOLDS + 1)), [threshold])
    curves = []
    for (setting, condition), own in decisions.groupby(["setting", "condition"], sort=False):
        stopped = own["covered"].to_numpy() & (own["score"].to_numpy() > thresholds[:, None])
        about = {"setting": setting, "condition": condition}
        curves.append(pd.DataFrame(about | {"threshold": thresholds, "stopped": stopped.mean(axis=1)}))
    return pd.concat(curves, ignore_index=True)
