"""Fieller's interval for a ratio of sums, with the scene as the unit of sampling."""

import math

import numpy as np
import scipy
from jaxtyping import Float, Shaped

from interp.stats.intervals import difference_interval, effective_trials


def ratio_interval(
    numerators: Float[np.ndarray, " clip"],
    denominators: Float[np.ndarray, " clip"],
    scenes: Shaped[np.ndarray, " clip"],
) -> tuple[float, float, float]:
    """Return Σ numerators / Σ denominators, and the ratios r for which a t-test finds no mean in a − r·b at 5%.

    a and b are each scene's sums. Where b's own mean cannot be told from zero, any ratio is possible, and the interval
    is infinite. Denominators of 1 give a mean and its interval.
    """
    _, scene_of = np.unique(scenes, return_inverse=True)
    a, b = np.bincount(scene_of, numerators), np.bincount(scene_of, denominators)
    count = len(a)
    ratio = float(a.sum() / b.sum()) if b.sum() else math.nan
    if count < 2 or not b.sum():
        return ratio, -math.inf, math.inf
    # Solved for r − ratio, which loses no digits when every scene has nearly the same ratio.
    spread = np.cov(a - ratio * b, b) * scipy.special.stdtrit(count - 1, 0.975) ** 2 / count
    clearance = b.mean() ** 2 - spread[1, 1]
    if clearance <= 0:
        return ratio, -math.inf, math.inf
    reach = math.sqrt(spread[0, 1] ** 2 + clearance * spread[0, 0])
    return ratio, ratio + float(-spread[0, 1] - reach) / clearance, ratio + float(reach - spread[0, 1]) / clearance


def scene_mean(values: Float[np.ndarray, " clip"], scenes: Shaped[np.ndarray, " clip"]) -> tuple[float, float, float]:
    """Return a mean and its interval, which holds for few scenes too."""
    return ratio_interval(values, np.ones(len(values)), scenes)


def paired_difference(
    first: Float[np.ndarray, " clip"], second: Float[np.ndarray, " clip"], scenes: Shaped[np.ndarray, " clip"]
) -> tuple[float, float, float]:
    """Return one rate less another that was taken on the same clips, and its interval."""
    gap, low, high = scene_mean(first - second, scenes)
    if high - low < 1e-9:  # Scenes that are all alike say nothing of how far others may differ.
        trials = effective_trials(np.unique(scenes, return_counts=True)[1])
        ends = difference_interval(first.mean(keepdims=True), trials, second.mean(keepdims=True), trials)
        low, high = (end.item() for end in ends)
    return gap, max(low, -1.0), min(high, 1.0)


def scene_p_value(values: Float[np.ndarray, " clip"], scenes: Shaped[np.ndarray, " clip"]) -> float:
    """Test whether a mean lies above 0, by the t-test that gives `scene_mean` its interval. One scene gives NaN."""
    _, scene_of = np.unique(scenes, return_inverse=True)
    sums = np.bincount(scene_of, values)
    if len(sums) < 2:
        return math.nan
    return upper_tail(sums.mean(), sums.std(ddof=1) / math.sqrt(len(sums)), len(sums) - 1)


def upper_tail(excess: float, error: float, freedom: int) -> float:
    """Return the chance that Student's t is at least excess / error."""
    return float(scipy.special.stdtr(freedom, -excess / error)) if error else float(excess <= 0)
