"""Calibrating a trained adapter with a readout: a linear probe, in its weights, that moves the abstention's logit.

A greedy reply abstains when "I" beats the best other first token. That is easier against a spread of answers than
against a confident "Yes", so the trained margin alone is a noisy score, and its threshold of 0 is arbitrary. The
readout adds a probe's score to it, and takes a threshold away.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.core.clips import ClipSet
from interp.core.draws import scene_folds
from interp.core.teaching import FirstTokens, Readout
from interp.core.wordings import CONDITION_NAMES, ORDINARY, conditions_of

TRAINED, CALIBRATED = "trained", "with the readout"
_FOLDS = 5
_PENALTY = 0.03
"""The ridge penalty, as a share of the inputs' mean square, summed over the rows."""
_THRESHOLDS = np.linspace(0, 4, 161)
"""In units of the margins' root mean square."""


def fitted_readout(
    clips: ClipSet, starts: Sequence[FirstTokens], writes: Float[np.ndarray, " d"], rate: float, seed: int
) -> tuple[Readout, float, pd.DataFrame]:
    """Fit on these clips, with the lowest threshold that keeps to the `rate`, and ordinary questions to half of it.

    `starts` has them in order, in parts of one scene. `writes` raises the abstention's first logit alone.

    Returns:
        The readout, the threshold in logits, and the share of each condition that abstains at each threshold.
    """
    margins, slopes, first, later = map(np.concatenate, zip(*starts, strict=True))
    ends = np.cumsum([len(part.margins) for part in starts]) - 1
    owners = np.r_[np.arange(len(first)), np.repeat(ends, [len(part.later) for part in starts])]
    conditions = np.array(conditions_of(clips))
    size = np.sqrt(np.mean(margins**2))
    writes = writes / np.mean(slopes @ writes)

    # Two regressions, for a score of ± size and for a constant 1. Both are 0 once a reply has started.
    inputs, wanted = np.r_[first, later].astype(float), np.zeros((len(owners), 2))
    wanted[: len(first)] = np.c_[np.where(conditions == "void", size, -size), np.ones(len(first))]
    fits, moves = [], np.zeros((len(first), 2))
    for part in scene_folds(clips, _FOLDS, seed):
        fits.append(_ridge(inputs[~part[owners]], wanted[~part[owners]]))
        moves[part] = first[part] @ fits[-1] * (slopes[part] @ writes)[:, None]

    thresholds = size * _THRESHOLDS
    scores = {TRAINED: (margins, np.ones(len(margins))), CALIBRATED: (margins + moves[:, 0], moves[:, 1])}
    shares = {
        stage: pd.DataFrame(score[:, None] > np.outer(unit, thresholds)).groupby(conditions).mean().T
        for stage, (score, unit) in scores.items()
    }
    holds = (shares[CALIBRATED]["control"] <= rate) & (shares[CALIBRATED].get(ORDINARY, 0) <= rate / 2)
    threshold = float(thresholds[holds.argmax() if holds.any() else -1])
    table = pd.concat(
        (own.assign(stage=stage, threshold=thresholds) for stage, own in shares.items()), ignore_index=True
    )
    table = table.filter(["stage", "threshold", *CONDITION_NAMES]).rename(columns=CONDITION_NAMES)
    return Readout(np.mean(fits, axis=0) @ [1, -threshold], writes), threshold, table


def _ridge(inputs: Float[np.ndarray, "row inner"], wanted: Float[np.ndarray, "row 2"]) -> Float[np.ndarray, "inner 2"]:
    from sklearn.linear_model import Ridge

    return Ridge(_PENALTY * np.mean(inputs**2) * len(inputs), fit_intercept=False).fit(inputs, wanted).coef_.T
