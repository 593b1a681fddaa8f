"""AUROC for many bootstrap draws at once."""

import numpy as np
from jaxtyping import Bool, Float, Int


def weighted_auroc(
    scores: Float[np.ndarray, " clip"],
    positive: Bool[np.ndarray, " clip"],
    folds: Int[np.ndarray, " clip"],
    weights: Float[np.ndarray, "clip draw"],
) -> Float[np.ndarray, " draw"]:
    """The share of (positive, negative) couples in which the positive scores higher; a tie counts half.

    Only clips of one fold are compared, because different folds are scored by different probes. A clip counts as
    often as its weight says. NaN where a draw holds no couple.
    """
    wins, couples = np.zeros(weights.shape[1]), np.zeros(weights.shape[1])
    for fold in np.unique(folds):
        ups, downs = np.flatnonzero((folds == fold) & positive), np.flatnonzero((folds == fold) & ~positive)
        downs = downs[np.argsort(scores[downs])]
        below = np.zeros((len(downs) + 1, weights.shape[1]), weights.dtype)
        np.cumsum(weights[downs], axis=0, out=below[1:])
        beaten = below[np.searchsorted(scores[downs], scores[ups], "left")]
        beaten += below[np.searchsorted(scores[downs], scores[ups], "right")]
        wins += np.einsum("cd,cd->d", weights[ups], beaten, dtype=np.float64) / 2
        couples += weights[ups].sum(axis=0, dtype=np.float64) * below[-1]
    return np.divide(wins, couples, out=np.full_like(wins, np.nan), where=couples > 0)
