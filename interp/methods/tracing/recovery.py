"""From patched runs to the share that is recovered: (patched − own) / (donor − own), of means over the twins."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from interp.core.errors import InterpError, InterpWarning
from interp.core.tracing import Patch
from interp.methods.tracing.runs import first_problem
from interp.stats.ratios import ratio_interval, scene_mean

TOO_ALIKE = "too alike"
_SMALLEST_GAP = 0.1
"""In nats, or in the units of the residual stream. Below it, a share of the gap is a share of next to nothing."""
_ROUNDING = 1e-4
_CELL = ["dataset", "measure", "answer_at", "into", "component", "tokens", "layer"]


class TooAlikeWarning(InterpWarning):
    """Twins do not differ enough for a share of their difference to mean anything."""


def summarise_patches(runs: pd.DataFrame, patches: Sequence[Patch]) -> pd.DataFrame:
    """Summarise a `run_table` that also has each `donor`'s own value, and warn of what its notes say."""
    if runs["value"].isna().all():
        raise InterpError(f"nothing could be patched, because {runs['problem'].iloc[0]}; choose other tokens or twins")
    rows = []
    for (*names, change), own in runs.groupby(["dataset", "measure", "answer_at", "condition", "change"], sort=False):
        patch = patches[int(str(change))]
        cell = *names, patch.point.component, patch.tokens, patch.point.layer
        rows.append(dict(zip(_CELL, cell, strict=True)) | _recovery(own))
    table = pd.DataFrame(rows)
    noted = table[table["note"] != ""].drop_duplicates(["dataset", "note"])
    for dataset, measure, note in zip(noted["dataset"], noted["measure"], noted["note"], strict=True):
        kind = TooAlikeWarning if TOO_ALIKE in note else InterpWarning
        warnings.warn(f"patching {dataset!r} on the {measure}: {note}", kind, stacklevel=1)
    return table


def _recovery(runs: pd.DataFrame) -> dict[str, object]:
    made = runs[runs["problem"] == ""]
    row: dict[str, object] = dict.fromkeys(("recovered", "low", "high"), math.nan) | {"n": len(made)}
    row |= dict.fromkeys(("effect", "effect_low", "effect_high", "gap"), math.nan) | {"note": first_problem(runs)}
    if made.empty:
        return row
    scenes = made["scene"].to_numpy(str)
    effects, gaps = ((made[column] - made["plain"]).to_numpy() for column in ("value", "donor"))
    gap = float(gaps.mean())
    recovered, low, high = ratio_interval(effects, gaps, scenes)
    if abs(gap) < _SMALLEST_GAP or math.isinf(low):
        why = "under 0.1" if abs(gap) < _SMALLEST_GAP else f"which {len(set(scenes))} scenes cannot tell from 0"
        note = (
            f"control and void are {TOO_ALIKE} for `recovered` to mean anything: they differ by {abs(gap):.2g}, {why}; "
            "read `effect` instead"
        )
        row["note"] = "; ".join(filter(None, (note, str(row["note"]))))
    if abs(gap) > _ROUNDING:
        row |= {"recovered": recovered, "low": low, "high": high}
    return (
        row
        | dict(zip(("effect", "effect_low", "effect_high"), scene_mean(effects, scenes), strict=True))
        | {"gap": gap}
    )


def is_meaningful(patching: pd.DataFrame) -> pd.Series:
    return patching["recovered"].notna() & ~patching["note"].fillna("").astype(str).str.contains(TOO_ALIKE)


def gradient_agreement(patching: pd.DataFrame) -> pd.DataFrame:
    """Compare the effects that the gradient estimates with the exact ones, over each component's layers and tokens."""
    effects = patching.pivot(index=_CELL, columns="method", values="effect").dropna().reset_index()
    effects["component"] = effects["component"].str.replace(r"head:\d+", "heads", regex=True)
    rows = []
    keys = ["dataset", "measure", "answer_at", "into", "component"]
    for names, own in effects.groupby(keys):
        exact, estimated = own["exact"].to_numpy(), own["gradient"].to_numpy()
        varies = min(np.ptp(exact), np.ptp(estimated)) > _ROUNDING
        agreement = {
            "patches": len(own),
            "correlation": np.corrcoef(exact, estimated)[0, 1] if varies else math.nan,
            "relative_error": np.abs(estimated - exact).sum() / np.abs(exact).sum() if varies else math.nan,
        }
        rows.append(dict(zip(keys, names, strict=True)) | agreement)
    return pd.DataFrame(rows)
