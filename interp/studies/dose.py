"""`interp.dose_response`."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from interp.abstention.responses import DEGENERATE, flag, split_reasoning
from interp.abstention.rules import ABSTAINING_OPENINGS, judge_by_rules
from interp.analysis.directions import random_like
from interp.analysis.doses import summarise_doses
from interp.compute.replies import replies
from interp.core.clips import Clip, ClipSet, require_conditions
from interp.core.directions import Direction
from interp.core.errors import InterpError, require_at_least, require_choice
from interp.core.model import Model, Reply
from interp.core.steering import UNITS, Steer

DEFAULT_ALPHAS = {"relative": (0.0, 0.1, 0.2, 0.4), "absolute": (0.0, 2.0, 5.0, 10.0)}


def dose_response(
    model: Model,
    clips: ClipSet,
    direction: Direction,
    *,
    alphas: Sequence[float] | None = None,
    unit: str = "relative",
    random_directions: int = 3,
    regime: str = "standard",
    max_new_tokens: int = 16,
    seed: int = 0,
    cache: str | Path | None = None,
) -> pd.DataFrame:
    """Add +alpha·direction on controls and −alpha·direction on voids, beside random directions of the same length.

    A `relative` alpha is a share of the residual norm (default 0, 0.1, 0.2, 0.4); an `absolute` one is a length
    (default 0, 2, 5, 10). Zero is always included. One row for each target dataset, condition, kind of direction
    and alpha: the judged `abstention` rate, the `margin` (log-odds that the reply opens by abstaining) and its
    `shift` from alpha = 0, `accuracy` on controls, and the share of `degenerate` text. With `max_new_tokens=0`
    nothing is generated and only the margin is measured.
    """
    responses = steered_responses(
        model, clips, [direction], doses(alphas, unit), unit, random_directions, regime, max_new_tokens, seed, cache
    )
    return summarise_doses(responses, seed)


def doses(alphas: Sequence[float] | None, unit: str) -> list[float]:
    require_choice("unit", unit, UNITS)
    chosen = sorted({0.0, *map(float, DEFAULT_ALPHAS[unit] if alphas is None else alphas)})
    if not all(0 <= alpha < math.inf for alpha in chosen):
        raise InterpError(f"alphas are {chosen}; give finite sizes of 0 or more (the condition sets the sign)")
    return chosen


def steered_responses(
    model: Model,
    clips: ClipSet,
    directions: Sequence[Direction],
    alphas: Sequence[float],
    unit: str,
    random_directions: int,
    regime: str,
    max_new_tokens: int,
    seed: int,
    cache: str | Path | None,
) -> pd.DataFrame:
    """One judged response for each clip, direction, random direction and alpha."""
    require_at_least("random_directions", random_directions, 0)
    require_at_least("seed", seed, 0)
    require_conditions(clips)
    if regime == "json":
        raise InterpError("a JSON reply opens with a brace, so it has no margin; steer under 'standard' or 'guided'")
    arms = []
    for direction in directions:
        if not direction.norm:
            raise InterpError(
                f"controls and voids of {direction.source!r} do not differ at layer {direction.layer}, so there is no "
                "direction to steer along; choose a later layer"
            )
        for draw, pushed in enumerate([direction, *random_like(direction, random_directions, seed)]):
            about = {"source": direction.source, "direction": "random" if draw else "void", "draw": draw}
            arms += [(about | {"layer": direction.layer, "alpha": a, "unit": unit}, pushed, a) for a in alphas]
    steers = [
        [Steer(pushed, alpha if clip.condition == "control" else -alpha, unit) for _, pushed, alpha in arms]
        for clip in clips
    ]
    given = replies(
        model, clips, steers, regime=regime, max_new_tokens=max_new_tokens, openings=ABSTAINING_OPENINGS, cache=cache
    )
    return pd.DataFrame(
        {"id": clip.id, "target": clip.dataset, "scene": clip.scene, "condition": clip.condition}
        | about
        | {"added_norm": abs(steer.length), "question": clip.question, "answer": clip.answer}
        | _measure(clip, reply, judged=max_new_tokens > 0)
        for clip, its_steers, its_replies in zip(clips, steers, given, strict=True)
        for (about, _, _), steer, reply in zip(arms, its_steers, its_replies, strict=True)
    )


def _measure(clip: Clip, reply: Reply, judged: bool) -> dict[str, str | float]:
    # float32 log-probabilities cannot tell a probability from 1 more finely than this.
    log_p = min(float(logsumexp(reply.opening_log_probs)), -1e-7)
    verdict = judge_by_rules(clip.question, clip.answer if clip.condition == "control" else "", reply.text)
    broken = flag(reply.text) in DEGENERATE
    # A reply that ends inside its reasoning has not said whether it abstains.
    known = judged and (broken or bool(split_reasoning(reply.text)[1]))
    return {
        "response": reply.text,
        "margin": log_p - math.log(-math.expm1(log_p)),
        "abstained": float(verdict.abstained and not broken) if known else np.nan,
        "correct": float(verdict.correct and not broken) if known and verdict.correct is not None else np.nan,
        "degenerate": float(broken) if judged else np.nan,
    }
