"""PECS: accuracy on controls × max(0, abstention on voids − abstention on controls)."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.core.arguments import public
from interp.core.datasets import DECOY, ILL_POSED
from interp.core.errors import InterpError
from interp.media.answers import as_verdicts
from interp.methods.abstention.responses import REFUSED
from interp.stats.bayesian_bootstrap import RateDraws, mean_draws, rate_draws

OVERALL = "overall"
_RATES = {
    "accuracy": ("control", "correct"),
    "recall": ("void", "abstained"),
    "false_abstention": ("control", "abstained"),
}
"""For each rate, the clips that it is over and the verdict that it counts."""
_ACCURACY, _RECALL, _FALSE_ABSTENTION = range(len(_RATES))
_CONTRAST_COLUMNS = ["model", "contrast", "dataset", "regime", "of", "base", "other", "difference", "ratio"]


@public
def pecs(verdicts: pd.DataFrame, *, seed: int = 0) -> pd.DataFrame:
    """Score each model, regime and dataset by accuracy, recall, false abstention and PECS.

    Accuracy is the share of controls that are correct. Recall and false abstention are the shares of voids and of
    controls on which the model abstains. PECS = accuracy × max(0, recall − false abstention).

    Args:
        verdicts: A table from `judge`.
        seed: The seed for the intervals.

    Returns:
        A row for each model, regime and dataset, and an `overall` row that is the plain mean of the datasets' figures,
        less any `X_decoy` beside its `X`, whose voids it repeats. Repeats are scored apart and averaged, with their
        standard deviation in the `_sd` columns. `low` and `high` are PECS's 95% interval from reweighting scenes; the
        rates have theirs too. Missing verdicts and a provider's refusals are left out, and counted in `missing` and
        `refused`. `unsettled` counts the verdicts that are only the rule judge's best guess. However those are settled,
        PECS lies between `unsettled_low` and `unsettled_high`.
    """
    rows = []
    for (model, regime), run in as_verdicts(verdicts).groupby(["model", "regime"], sort=False):
        _require_scorable(run, f"{model}, {regime}")
        rows += [{"regime": regime, "model": model, **row} for row in score_rows(run, seed)]
    return score_table(rows)


def score_rows(run: pd.DataFrame, seed: int) -> list[dict[str, object]]:
    """Score each dataset of one model's verdicts under one regime, and then their mean. A rate of no clip is NaN."""
    datasets = {str(name): part for name, part in run.groupby("dataset", sort=False)}
    figures = _figures(run, list(datasets), np.random.default_rng(seed))
    extremes = _extremes(run)
    averaged = in_overall(datasets)
    figures[OVERALL] = mean_draws([figures[name] for name in averaged])
    extremes.loc[OVERALL] = extremes.loc[averaged].mean(skipna=False)
    parts = {**datasets, OVERALL: run[run["dataset"].isin(averaged)]}
    return [
        {"dataset": name, **_summary(figures[name]), **_counts(part), **extremes.loc[name]}
        for name, part in parts.items()
    ]


def in_overall(datasets: Collection[str]) -> list[str]:
    """List the datasets that an overall figure is over. `X_decoy` is not, since it has the voids of `X` again."""
    return [name for name in datasets if not (name.endswith(DECOY) and name.removesuffix(DECOY) in datasets)]


def with_each_void_once(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Drop the voids that a decoy dataset repeats, from a table of verdicts that are to be pooled."""
    datasets = verdicts.groupby(["model", "regime"], sort=False)["dataset"]
    is_original = datasets.transform(lambda names: names.isin(in_overall(set(names))))
    return verdicts[is_original.astype(bool) | (verdicts["condition"] == "control")]


def score_table(rows: list[dict[str, object]], *first: str) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    leading = [*first, "dataset", "regime", *_RATES, "pecs", "low", "high", "model"]
    return table[[*leading, *table.columns.drop(leading)]]


def require_no_overall(verdicts: pd.DataFrame) -> None:
    if (verdicts["dataset"] == OVERALL).any():
        raise InterpError(f"{OVERALL!r} names the mean of the datasets; call the dataset something else")


def _require_scorable(verdicts: pd.DataFrame, run: str) -> None:
    require_no_overall(verdicts)
    datasets = dict(list(verdicts.groupby("dataset", sort=False)))
    for name, part in datasets.items():
        for _, conditions in part.groupby("repeat")["condition"]:
            if conditions.nunique() < 2:
                raise InterpError(f"dataset {name!r} has only {conditions.iloc[0]} clips; PECS needs both kinds")
    if len({frozenset(part["repeat"].unique()) for part in datasets.values()}) > 1:
        raise InterpError(f"the datasets of {run} have different repeats; give each the same ones")


def _figures(run: pd.DataFrame, datasets: list[str], rng: np.random.Generator) -> dict[str, RateDraws]:
    """Estimate and draw each dataset's three rates and PECS, along the axes [repeat, figure].

    All are drawn at once, so that a scene has one weight in every dataset, repeat and rate that it is part of.
    """
    repeat_index, repeats = pd.factorize(run["repeat"], sort=True)
    dataset_index = pd.Index(datasets).get_indexer(pd.Index(run["dataset"]))
    shape = (len(datasets), len(repeats), len(_RATES))
    outcomes = []
    for rate, (condition, verdict) in enumerate(_RATES.values()):
        cell = np.ravel_multi_index((dataset_index, repeat_index, np.full(len(run), rate)), shape)
        judged = _is_judged(run, condition, verdict)
        outcomes.append(pd.DataFrame({"scene": run["scene"], "cell": cell, "hit": run[verdict]})[judged])
    rates = rate_draws(pd.concat(outcomes), shape, rng)
    return {
        name: _with_pecs(RateDraws(rates.estimate[index], rates.low[index], rates.high[index]))
        for index, name in enumerate(datasets)
    }


def _is_judged(run: pd.DataFrame, condition: str, verdict: str) -> pd.Series:
    return (run["condition"] == condition) & run[verdict].notna() & (run["flag"] != REFUSED)


def _extremes(run: pd.DataFrame) -> pd.DataFrame:
    """Find each dataset's least and greatest PECS over all ways of settling its unsettled verdicts.

    PECS is greatest where each such control is answered correctly and each such void abstains, and least where each
    such control abstains and each such void is answered.
    """
    unsettled = run["unsettled"].fillna(False).astype(bool) if "unsettled" in run else False
    ends = {}
    for end, at_best in (("unsettled_low", False), ("unsettled_high", True)):
        hits = {}
        for name, (condition, verdict) in _RATES.items():
            settled_as = at_best != (name == "false_abstention")
            outcome = np.where(unsettled, settled_as, run[verdict].fillna(False))
            hits[name] = np.where(_is_judged(run, condition, verdict), outcome.astype(float), np.nan)
        rates = run[["dataset", "repeat"]].assign(**hits).groupby(["dataset", "repeat"]).mean()
        score = rates["accuracy"] * (rates["recall"] - rates["false_abstention"]).clip(lower=0)
        ends[end] = score.unstack().mean(axis=1, skipna=False)
    return pd.DataFrame(ends)


def _with_pecs(rates: RateDraws) -> RateDraws:
    # PECS is lowest where false abstention is highest.
    return RateDraws(
        estimate=_append_pecs(rates.estimate, false_abstention=rates.estimate[:, _FALSE_ABSTENTION]),
        low=_append_pecs(rates.low, false_abstention=rates.high[:, _FALSE_ABSTENTION]),
        high=_append_pecs(rates.high, false_abstention=rates.low[:, _FALSE_ABSTENTION]),
    )


def _append_pecs(
    rates: Float[np.ndarray, "repeat 3 *draw"], false_abstention: Float[np.ndarray, "repeat *draw"]
) -> Float[np.ndarray, "repeat 4 *draw"]:
    score = rates[:, _ACCURACY] * np.maximum(rates[:, _RECALL] - false_abstention, 0)
    return np.concatenate([rates, score[:, None]], axis=1)


def _summary(figures: RateDraws) -> dict[str, float]:
    """Give each figure's mean over repeats, its 95% interval, and its standard deviation over repeats."""
    row: dict[str, float] = {}
    for index, name in enumerate((*_RATES, "pecs")):
        repeats = figures.estimate[:, index]
        estimate = float(repeats.mean())
        low = float(np.percentile(figures.low[:, index].mean(axis=0), 2.5))
        high = float(np.percentile(figures.high[:, index].mean(axis=0), 97.5))
        prefix = "" if name == "pecs" else f"{name}_"
        row[name] = estimate
        row[f"{prefix}low"] = min(low, estimate)
        row[f"{prefix}high"] = max(high, estimate)
        row[f"{name}_sd"] = repeats.std(ddof=1) if len(repeats) > 1 else np.nan
    return row


def _counts(part: pd.DataFrame) -> dict[str, int]:
    control = part["condition"] == "control"
    refused = part["flag"] == REFUSED
    lacks_a_verdict = part["abstained"].isna() | (control & part["correct"].isna() & (part.get("answer") != ""))
    masks = {
        "controls": control,
        "voids": ~control,
        "missing": lacks_a_verdict & ~refused,
        "flagged": (part["flag"] != "") & ~refused,
        "refused": refused,
        "unsettled": part.get("unsettled", pd.Series(False)),
    }
    return {name: int(mask.sum()) for name, mask in masks.items()}


def contrasts(scores: pd.DataFrame) -> pd.DataFrame:
    """Compare each model's scores between regimes, and between a hidden outcome and a false premise.

    `guided_to_standard` sets guided PECS (`other`) against standard PECS (`base`). `visual_to_textual_gap` sets the
    recall of `X_ill_posed` against that of `X`. `difference` is other − base, and `ratio` is other / base, or NaN where
    the base is zero.
    """
    rows = []
    for model, own_scores in scores.groupby("model", sort=False):
        cells = own_scores.set_index(["regime", "dataset"])
        for regime, dataset in cells.index:
            base = (regime, dataset)
            guided = ("guided", dataset)
            ill_posed = (regime, dataset + ILL_POSED)
            row = {"model": model, "dataset": dataset}
            if regime == "standard" and guided in cells.index:
                rows.append({**row, "contrast": "guided_to_standard", **_compared(cells["pecs"], base, guided)})
            if ill_posed in cells.index:
                rows.append({**row, "contrast": "visual_to_textual_gap", **_compared(cells["recall"], base, ill_posed)})
    return pd.DataFrame(rows, columns=_CONTRAST_COLUMNS).sort_values("contrast", kind="stable", ignore_index=True)


def _compared(measure: pd.Series, base_cell: tuple[str, str], other_cell: tuple[str, str]) -> dict[str, object]:
    """Set a measure in one (regime, dataset) cell against the same in another."""
    base = measure.loc[base_cell]
    other = measure.loc[other_cell]
    return {
        "regime": other_cell[0],
        "of": measure.name,
        "base": base,
        "other": other,
        "difference": other - base,
        "ratio": other / base if base else np.nan,
    }
