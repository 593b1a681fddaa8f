"""`interp.recall_ratio`: how many times as often a model abstains on voids once it is told that it may."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.core.arguments import public
from interp.core.errors import InterpError, listing
from interp.media.answers import as_verdicts
from interp.methods.abstention.responses import REFUSED
from interp.methods.abstention.scores import OVERALL, in_overall, require_no_overall
from interp.stats.bayesian_bootstrap import RateDraws, mean_draws, rate_draws


@public
def recall_ratio(
    verdicts: pd.DataFrame, *, regime: str = "guided", base: str = "standard", seed: int = 0
) -> pd.DataFrame:
    """Divide each model's recall under one regime by its recall under another.

    Args:
        verdicts: A table from `judge`, with both regimes.
        regime: The regime whose recall is the numerator.
        base: The regime whose recall is the denominator.
        seed: The seed for the intervals.

    Returns:
        A row for each model and dataset that has voids under both regimes, with `base_recall`, `recall` and `ratio`.
        The `overall` row divides the means over those datasets, less decoys. `low` and `high` are a 95% interval, in
        which a scene has one weight under both regimes. Where `base_recall` is 0, `ratio` is NaN and `high` infinite.
    """
    verdicts = as_verdicts(verdicts)
    require_no_overall(verdicts)
    voids = voids_under_both(verdicts, regime, base)
    if voids.empty:
        raise InterpError(
            f"no model has a dataset's voids under both {regime!r} and {base!r}; name two of the table's regimes: "
            f"{listing(verdicts['regime'].unique())}"
        )
    rows = []
    for model, own in voids.groupby("model", sort=False):
        recalls = _recalls(own, [regime, base], np.random.default_rng(seed))
        rows += [{"model": model, "dataset": name, **_ratio(draws)} for name, draws in recalls.items()]
    return pd.DataFrame(rows)


def voids_under_both(verdicts: pd.DataFrame, regime: str = "guided", base: str = "standard") -> pd.DataFrame:
    """Select the two regimes' voids, of the models and datasets that have both."""
    voids = verdicts[(verdicts["condition"] == "void") & verdicts["regime"].isin([regime, base])]
    return voids[voids.groupby(["model", "dataset"])["regime"].transform("nunique") == 2]


def _recalls(voids: pd.DataFrame, regimes: list[str], rng: np.random.Generator) -> dict[str, RateDraws]:
    """Draw each dataset's recall under each of `regimes`, as a mean over its repeats, and then the datasets' mean."""
    groups = voids.groupby(["dataset", "regime", "repeat"], sort=False)
    cells = groups.head(1)
    outcomes = pd.DataFrame({"scene": voids["scene"], "cell": groups.ngroup(), "hit": voids["abstained"]})
    rates = rate_draws(outcomes[voids["abstained"].notna() & (voids["flag"] != REFUSED)], (len(cells),), rng)
    recalls = {}
    for name in cells["dataset"].unique():
        repeats = [((cells["dataset"] == name) & (cells["regime"] == regime)).to_numpy() for regime in regimes]
        recalls[name] = RateDraws(*(np.array([values[own].mean(axis=0) for own in repeats]) for values in rates))
    return recalls | {OVERALL: mean_draws([recalls[name] for name in in_overall(recalls)])}


def _ratio(recalls: RateDraws) -> dict[str, float]:
    recall, base_recall = recalls.estimate
    # The ratio is lowest where the base is highest.
    return {
        "base_recall": base_recall,
        "recall": recall,
        "ratio": recall / base_recall if base_recall else np.nan,
        "low": _quantile(recalls.low[0], recalls.high[1], 0.025),
        "high": _quantile(recalls.high[0], recalls.low[1], 0.975),
    }


def _quantile(numerator: Float[np.ndarray, " draw"], denominator: Float[np.ndarray, " draw"], share: float) -> float:
    # The nearest draw, because there is nothing to interpolate between infinite ones.
    with np.errstate(divide="ignore"):
        return float(np.quantile(numerator / denominator, share, method="nearest"))
