"""AUROC and its interval."""

import numpy as np
from jaxtyping import Bool, Float, Float32, Int, Shaped

from interp.stats.intervals import (
    FEW_SCENES,
    Z,
    bootstrap_weights,
    defined_mean,
    estimate_and_interval,
    student_widening,
)

_GRID = np.linspace(0, 1, 2001)


def auroc_interval(
    scores: Float[np.ndarray, " clip"],
    positive: Bool[np.ndarray, " clip"],
    folds: Int[np.ndarray, " clip"],
    scenes: Shaped[np.ndarray, " clip"],
    weights: Float[np.ndarray, "clip draw"],
    widen: float = 1.0,
) -> tuple[float, float, float]:
    """Return the AUROC and the ends of its 95% bootstrap interval.

    `weights` are the `bootstrap_weights` of `scenes`. The interval is stretched `widen` times about the AUROC.

    A bootstrap is too narrow with few scenes, and a mere point when the ranking is perfect. In those cases the
    interval is widened to hold Newcombe's score interval, with each scene as one case.
    """
    cases = len(set(scenes[positive])), len(set(scenes[~positive]))
    return _interval(weighted_auroc(scores, positive, folds, weights), folds, scenes, *cases, widen)


def scene_auroc(
    scores: Float[np.ndarray, " clip"],
    positive: Bool[np.ndarray, " clip"],
    scenes: Shaped[np.ndarray, " clip"],
    seed: int,
    folds: Int[np.ndarray, " clip"] | None = None,
    draws: int = 1000,
) -> tuple[float, float, float]:
    """Return `auroc_interval` with bootstrap weights drawn from the seed. By default all clips are of one fold."""
    weights = bootstrap_weights(scenes, draws, np.random.default_rng(seed))
    return auroc_interval(scores, positive, np.zeros(len(scenes), int) if folds is None else folds, scenes, weights)


def macro_auroc_interval(
    scores: Float[np.ndarray, "label clip"],
    members: Bool[np.ndarray, "label clip"],
    folds: Int[np.ndarray, " clip"],
    scenes: Shaped[np.ndarray, " clip"],
    weights: Float[np.ndarray, "clip draw"],
    widen: float = 1.0,
) -> tuple[float, float, float]:
    """Return the mean of `class_aurocs` over the classes that have one, with an interval like `auroc_interval`'s."""
    aurocs = class_aurocs(scores, members, folds, weights)
    # Newcombe's interval is for two classes, so the scored classes' scenes are shared out between two.
    class_scenes = sum(len(set(scenes[own])) for own in members[~np.isnan(aurocs[:, 0])])
    cases = max(min(class_scenes // 2, len(set(scenes.tolist()))), 1)
    return _interval(defined_mean(aurocs), folds, scenes, cases, cases, widen)


def class_aurocs(
    scores: Float[np.ndarray, "label clip"],
    members: Bool[np.ndarray, "label clip"],
    folds: Int[np.ndarray, " clip"],
    weights: Float[np.ndarray, "clip draw"],
) -> Float[np.ndarray, "label draw"]:
    """Return each class's `weighted_auroc` against the rest, on the clips whose score for it is not NaN."""
    rows = zip(scores, members, ~np.isnan(scores), strict=True)
    return np.array(
        [weighted_auroc(own[known], member[known], folds[known], weights[known]) for own, member, known in rows]
    )


def _interval(
    aurocs: Float[np.ndarray, " draw"],
    folds: Int[np.ndarray, " clip"],
    scenes: Shaped[np.ndarray, " clip"],
    positive_scenes: int,
    negative_scenes: int,
    widen: float,
) -> tuple[float, float, float]:
    auroc, low, high = estimate_and_interval(aurocs)
    widen *= student_widening(len(set(scenes.tolist())))
    low, high = np.clip([auroc - widen * (auroc - low), auroc + widen * (high - auroc)], 0, 1).tolist()
    bootstrap_suffices = min(positive_scenes, negative_scenes) >= FEW_SCENES and 0 < auroc < 1
    if np.isnan(low) or bootstrap_suffices:
        return auroc, low, high
    plausible = _newcombe_values(auroc, positive_scenes, negative_scenes, fold_count=len(set(folds.tolist())))
    return auroc, float(plausible.min(initial=low)), float(plausible.max(initial=high))


def _newcombe_values(auroc: float, positives: int, negatives: int, fold_count: int) -> Float[np.ndarray, " value"]:
    """Return the true AUROCs θ, on a grid, that lie within Z of their own standard errors of the observed one.

    For m positives and n negatives in one fold, Var = θ(1 − θ)(1 + (N − 1)((1 − θ)/(2 − θ) + θ/(1 + θ))) / mn, with
    N = (m + n)/2. Here they are spread evenly over `fold_count` folds, and only compared within each.
    """
    others_in_fold = max((positives + negatives) / 2 / fold_count - 1, 0)
    inflation = 1 + others_in_fold * ((1 - _GRID) / (2 - _GRID) + _GRID / (1 + _GRID))
    squared_reach = Z**2 * _GRID * (1 - _GRID) * inflation * fold_count / (positives * negatives)
    return _GRID[(_GRID - auroc) ** 2 <= squared_reach]


def plain_auroc(scores: Float[np.ndarray, " clip"], positive: Bool[np.ndarray, " clip"]) -> float:
    """Return the AUROC of one probe's scores, with every clip counted once."""
    return weighted_auroc(scores, positive, np.zeros(len(scores), int), np.ones((len(scores), 1))).item()


def weighted_auroc(
    scores: Float[np.ndarray, " clip"],
    positive: Bool[np.ndarray, " clip"],
    folds: Int[np.ndarray, " clip"],
    weights: Float[np.ndarray, "clip draw"],
) -> Float[np.ndarray, " draw"]:
    """Return, for each draw, the share of (positive, negative) couples in which the positive scores higher.

    A tie counts half. Only clips of one fold are compared, because different folds are scored by different probes. A
    clip counts as often as its weight says. The result is NaN where a draw holds no couple.
    """
    draws = weights.shape[1]
    wins = np.zeros(draws)
    couples = np.zeros(draws)
    for fold in np.unique(folds):
        positives = np.flatnonzero((folds == fold) & positive)
        negatives = np.flatnonzero((folds == fold) & ~positive)
        negatives = negatives[np.argsort(scores[negatives])]
        # Row k is the total weight of the k lowest negatives.
        weight_below = np.zeros((len(negatives) + 1, draws), weights.dtype)
        np.cumsum(weights[negatives], axis=0, out=weight_below[1:])
        # The sum of the two counts a lower negative twice and a tied one once.
        twice_beaten = weight_below[np.searchsorted(scores[negatives], scores[positives], "left")]
        twice_beaten += weight_below[np.searchsorted(scores[negatives], scores[positives], "right")]
        wins += np.einsum("cd,cd->d", weights[positives], twice_beaten, dtype=np.float64) / 2
        couples += weights[positives].sum(axis=0, dtype=np.float64) * weight_below[-1]
    return np.divide(wins, couples, out=np.full_like(wins, np.nan), where=couples > 0)


def row_wins(
    scores: Float32[np.ndarray, "draw clip"], positive: Bool[np.ndarray, "#draw clip"]
) -> Float[np.ndarray, " draw"]:
    """Count in each row the (positive, negative) couples in which the positive scores higher. A tie counts half."""
    # A plain sort is many times quicker than ranking, so each label rides in the last bit of an integer that sorts as
    # its score does. One sort puts tied positives last, and the other first.
    magnitudes = np.abs(scores).view(np.int32).astype(np.int64, order="C")
    keys = np.where(scores < 0, -2, 2) * magnitudes
    places = np.arange(scores.shape[1])
    ties_won = (np.sort(keys + positive) & 1) @ places
    ties_lost = places.sum() - (np.sort(keys + ~positive) & 1) @ places
    positives = positive.sum(axis=1)
    return (ties_won + ties_lost - positives * (positives - 1)) / 2
