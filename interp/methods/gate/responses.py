"""The ways of responding that the gate study compares, their scores, and their risk against coverage."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Shaped

from interp.core.clips import ClipSet
from interp.core.files import Cache
from interp.core.model import GATED_RESPONSE, Model
from interp.methods.abstention.asking import ask
from interp.methods.abstention.scores import pecs
from interp.methods.gate.gate import Gate
from interp.methods.gate.gating import gated
from interp.methods.gate.options import GateOptions
from interp.methods.steering.dosing import guided_responses, measured_responses
from interp.methods.steering.steer import Steer
from interp.stats.intervals import wilson

CONDITIONAL = "conditional"
"""The method that steers only the clips that the gate stops."""
_COLUMNS = ["id", "dataset", "scene", "pair", "condition", "question", "answer", "setting", "covered"]
_CURVE_POINTS = 200


def responses_of_each_method(
    model: Model,
    twins: ClipSet,
    decisions: pd.DataFrame,
    gate: Gate,
    steer: Steer | None,
    options: GateOptions,
    cache: Cache,
) -> pd.DataFrame:
    """Return an `ask` table whose `model` is the method: plain, guided, steered, gated or conditional.

    `doubt` is the gate's score, or for the methods with no gate the abstention margin.
    """
    tokens, arms = options.max_new_tokens, [None, steer] if options.steered else [None]
    measured = measured_responses(model, twins, [arms] * len(twins), options.regime, tokens, cache)
    by_method = {"plain": measured[:: len(arms)]}
    if options.guided:
        by_method["guided"] = guided_responses(model, twins, tokens, cache)
    if options.steered:
        by_method["steered"] = measured[1::2]
    decided = decisions.set_index("id", drop=False).loc[twins.column("id")].reset_index(drop=True)
    tables = [
        decided[_COLUMNS].assign(
            model=method,
            regime=rows["regime"].to_numpy(),
            repeat=0,
            response=rows["response"].to_numpy(),
            reasoning="",
            finish=rows["cut_off"].map({0: "stop", 1: "length"}).fillna("").to_numpy(),
            doubt=rows["margin"].to_numpy(),
        )
        for method, rows in by_method.items()
    ]
    # A clip that the gate lets through gets the plain response, so the model need not run again.
    with_gate = tables[0].assign(model="gated", doubt=decided["score"])
    with_gate.loc[decided["stopped"], ["response", "finish"]] = GATED_RESPONSE, "gated"
    tables.append(with_gate)
    if steer is None or options.conditional_alpha is None:
        return pd.concat(tables)
    steering = gated(model, gate, steer=steer.direction, alpha=options.conditional_alpha)
    asked = ask(steering, twins, regimes=[options.regime], max_new_tokens=tokens, cache=cache)
    conditional = with_gate.assign(model=CONDITIONAL, **asked[["response", "reasoning", "finish", "steered"]])
    return pd.concat([*(rows.assign(steered=rows["model"] == "steered") for rows in tables), conditional])


def method_scores(verdicts: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Add J to a `pecs` table. Accuracy caps PECS, and J shows what a method does apart from that."""
    scores = pecs(verdicts, seed=seed)
    return scores.assign(j=scores["recall"] - scores["false_abstention"])


def risk_curves(verdicts: pd.DataFrame) -> pd.DataFrame:
    curves = []
    for method, rows in verdicts.groupby("model", sort=False):
        # A gate that lets a clip through gives the plain response, so the plain responses trace its whole curve.
        judged = verdicts[verdicts["model"] == "plain"] if method == "gated" else rows
        known = (judged["abstained"].notna() & (judged["correct"].notna() | (judged["condition"] == "void"))).to_numpy()
        known = known & rows["doubt"].notna().to_numpy()
        doubt = rows["doubt"].where(rows["covered"] | (method not in ("gated", CONDITIONAL)), -np.inf)
        curve = risk_coverage(
            doubt=doubt.to_numpy(float)[known],
            answered=~judged["abstained"][known].to_numpy(bool),
            wrong=~judged["correct"][known].fillna(False).to_numpy(bool),
            scenes=rows["scene"].to_numpy(str)[known],
        )
        curves.append(curve.assign(model=method))
    return pd.concat(curves)


def risk_coverage(
    doubt: Float[np.ndarray, " clip"],
    answered: Bool[np.ndarray, " clip"],
    wrong: Bool[np.ndarray, " clip"],
    scenes: Shaped[np.ndarray, " clip"],
) -> pd.DataFrame:
    """Trace risk against coverage, letting through the answered clips whose `doubt` is at most each `threshold`.

    `coverage` is the share of all clips that are let through, and `risk` the share of those that are wrong. The
    interval is Wilson's, with each scene as one trial.
    """
    levels = np.unique(doubt[answered])
    evenly_spaced = np.linspace(0, len(levels) - 1, min(len(levels), _CURVE_POINTS)).round().astype(int)
    thresholds = levels[np.unique(evenly_spaced)]
    kept = answered & (doubt <= thresholds[:, None])  # [threshold, clip]
    counts = kept.sum(axis=1)
    risk = (kept & wrong).sum(axis=1) / counts
    _, scene_of = np.unique(scenes, return_inverse=True)
    squared_scene_sizes = np.array([(np.bincount(scene_of[row]) ** 2).sum() for row in kept], float)
    low, high = wilson(risk, trials=counts**2 / squared_scene_sizes)
    coverage = counts / len(doubt)
    return pd.DataFrame({"threshold": thresholds, "coverage": coverage, "risk": risk, "low": low, "high": high})
