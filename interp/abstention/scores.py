"""PECS: accuracy on controls × max(0, abstention on voids − abstention on controls)."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.analysis.intervals import bootstrap_weights, estimate_and_interval
from interp.analysis.transfer_types import ILL_POSED
from interp.core.arguments import public
from interp.core.errors import InterpError
from interp.media.answers import as_verdicts

OVERALL = "overall"
_RATES = {
    "accuracy": ("control", "correct"),
    "recall": ("void", "abstained"),
    "false_abstention": ("control", "abstained"),
}
_DRAWS = 2000


@public
def pecs(verdicts: pd.DataFrame, *, seed: int = 0) -> pd.DataFrame:
    """Accuracy, recall, false abstention and PECS for each model, regime and dataset of a `judge` table.

    The `overall` row is the plain mean of the datasets' figures. Repeats are scored apart and averaged, with their
    standard deviation in the `_sd` columns. `low` and `high` are PECS's 95% interval from resampling scenes; the rates
    have theirs too. Missing verdicts are left out, and counted in `missing`.
    """
    rows = []
    for (model, regime), run in as_verdicts(verdicts).groupby(["model", "regime"], sort=False):
        rng = np.random.default_rng(seed)
        run = run.reset_index(drop=True)
        weights = bootstrap_weights(run["scene"].to_numpy(str), _DRAWS, rng)
        datasets = dict(iter(run.groupby("dataset", sort=False)))
        if OVERALL in datasets:
            raise InterpError(f"{OVERALL!r} names the mean of the datasets; call the dataset something else")
        draws = {name: _draws(str(name), part, weights, rng) for name, part in datasets.items()}
        if len({tuple(sorted(set(part["repeat"]))) for part in datasets.values()}) > 1:
            raise InterpError(f"the datasets of {model}, {regime} have different repeats; give each the same ones")
        draws[OVERALL], datasets[OVERALL] = np.mean(list(draws.values()), axis=0), run
        for name, part in datasets.items():
            rows.append({"dataset": name, "regime": regime, "model": model} | _summary(draws[name], part))
    table = pd.DataFrame(rows)
    leading = ["dataset", "regime", *_RATES, "pecs", "low", "high", "model"]
    return table[[*leading, *table.columns.drop(leading)]]


def _draws(
    dataset: str, part: pd.DataFrame, weights: Float[np.ndarray, "row draw"], rng: np.random.Generator
) -> Float[np.ndarray, "repeat 4 draw"]:
    """The three rates and PECS. Draw 0 is the sample itself."""
    repeats = []
    for _, rows in part.groupby("repeat"):
        if rows["condition"].nunique() < 2:
            raise InterpError(f"dataset {dataset!r} has only {rows['condition'].iloc[0]} clips; PECS needs both kinds")
        rates = []
        for condition, verdict in _RATES.values():
            judged = rows[(rows["condition"] == condition) & rows[verdict].notna()]
            own = weights[judged.index].astype(float)
            with np.errstate(invalid="ignore"):
                rate = judged[verdict].to_numpy(float) @ own / own.sum(axis=0)
            if rate[0] in (0, 1):
                # Resampling cannot vary a rate of 0 or 1, so it is drawn from Jeffreys' posterior instead.
                scenes = judged["scene"].nunique()
                rate[1:] = rng.beta(0.5 + rate[0] * scenes, 0.5 + (1 - rate[0]) * scenes, len(rate) - 1)
            rates.append(rate)
        repeats.append([*rates, rates[0] * np.maximum(rates[1] - rates[2], 0)])
    return np.array(repeats)


def _summary(draws: Float[np.ndarray, "repeat 4 draw"], part: pd.DataFrame) -> dict[str, float]:
    row: dict[str, float] = {}
    for name, values in zip((*_RATES, "pecs"), draws.swapaxes(0, 1), strict=True):
        estimate, low, high = estimate_and_interval(values.mean(axis=0))
        prefix = "" if name == "pecs" else f"{name}_"
        row |= {name: estimate, f"{prefix}low": min(low, estimate), f"{prefix}high": max(high, estimate)}
        row[f"{name}_sd"] = values[:, 0].std(ddof=1) if len(values) > 1 else np.nan
    control = part["condition"] == "control"
    missing = part["abstained"].isna() | (control & part["correct"].isna())
    counts = {"controls": control.sum(), "voids": (~control).sum(), "missing": missing.sum()}
    return row | {name: int(count) for name, count in counts.items()} | {"flagged": int((part["flag"] != "").sum())}


def contrasts(scores: pd.DataFrame) -> pd.DataFrame:
    """For each model: guided PECS over standard PECS, and how much more a false premise is noticed than a hidden fact.

    The `visual_to_textual_gap` is the recall of `X_ill_posed` minus that of `X`. A ratio to zero is NaN.
    """
    rows = []
    for model, own in scores.groupby("model", sort=False):
        cells = own.set_index(["regime", "dataset"])
        for regime, dataset in cells.index:
            for contrast, other, measure in (
                ("guided_to_standard", ("guided", dataset) if regime == "standard" else None, "pecs"),
                ("visual_to_textual_gap", (regime, dataset + ILL_POSED), "recall"),
            ):
                if other is not None and other in cells.index:
                    base, value = cells[measure][regime, dataset], cells[measure][other]
                    row = {"model": model, "contrast": contrast, "dataset": dataset, "regime": other[0], "of": measure}
                    figures = {"base": base, "other": value, "difference": value - base}
                    rows.append(row | figures | {"ratio": value / base if base else np.nan})
    columns = ["model", "contrast", "dataset", "regime", "of", "base", "other", "difference", "ratio"]
    return pd.DataFrame(rows, columns=columns).sort_values("contrast", kind="stable", ignore_index=True)
