"""The sampling error of rates whose unit is the scene, by the Bayesian bootstrap.

Each draw gives every scene an exponential weight. No reweighting can show an outcome that no scene had, so the draws
for a lower bound add half a scene of misses, and those for an upper bound half a scene of hits. With a whole scene
and one clip a scene, this would be Clopper and Pearson's interval.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Float

_DRAWS = 2000
_UNSEEN_SCENES = 0.5
_PROFILES_AT_ONCE = 1000


class RateDraws(NamedTuple):
    """Rates, with draws whose lower tail bounds them from below, and draws whose upper tail bounds them from above."""

    estimate: Float[np.ndarray, "..."]
    low: Float[np.ndarray, "... draw"]
    high: Float[np.ndarray, "... draw"]


def rate_draws(outcomes: pd.DataFrame, shape: tuple[int, ...], rng: np.random.Generator) -> RateDraws:
    """Estimate an array of rates, and draw from their sampling error with one weight for each scene.

    Args:
        outcomes: A row for each trial, with its `scene`, whether it is a `hit`, and its `cell`, which is the flat
            index of its rate in `shape`.
        shape: The shape of the array of rates. A rate with no trial is NaN.
        rng: The source of the weights.
    """
    cells = math.prod(shape)
    totals = outcomes.groupby(["scene", "cell"])["hit"].agg(hits="sum", trials="size").astype(int).reset_index()
    hits = np.bincount(totals["cell"], weights=totals["hits"], minlength=cells)
    trials = np.bincount(totals["cell"], weights=totals["trials"], minlength=cells)
    scenes = np.bincount(totals["cell"], minlength=cells)
    drawn_hits, drawn_trials = _reweighted(totals, cells, rng)
    with np.errstate(invalid="ignore"):
        estimate = hits / trials
        trials_per_scene = trials / scenes
        unseen = trials_per_scene[:, None] * rng.gamma(_UNSEEN_SCENES, size=_DRAWS)
        low = drawn_hits / (drawn_trials + unseen)
        high = (drawn_hits + unseen) / (drawn_trials + unseen)
    return RateDraws(estimate.reshape(shape), low.reshape(*shape, -1), high.reshape(*shape, -1))


def mean_draws(parts: list[RateDraws]) -> RateDraws:
    """Average rates that were drawn together, draw by draw."""
    return RateDraws(*(np.mean(values, axis=0) for values in zip(*parts, strict=True)))


def _reweighted(
    totals: pd.DataFrame, cells: int, rng: np.random.Generator
) -> tuple[Float[np.ndarray, "cell draw"], Float[np.ndarray, "cell draw"]]:
    """Sum each cell's hits, and its trials, under each draw of the scenes' weights.

    A scene's profile is its hits and trials in every cell. Scenes with the same profile share one gamma weight, the sum
    of their exponentials, so their number costs nothing.
    """
    by_scene: dict[str, list[tuple[int, int, int]]] = {}
    columns = [totals[name].tolist() for name in ("scene", "cell", "hits", "trials")]
    for scene, cell, hits, trials in zip(*columns, strict=True):
        by_scene.setdefault(scene, []).append((cell, hits, trials))
    scenes_by_profile = sorted(Counter(map(tuple, by_scene.values())).items())
    drawn_hits = np.zeros((cells, _DRAWS))
    drawn_trials = np.zeros((cells, _DRAWS))
    for start in range(0, len(scenes_by_profile), _PROFILES_AT_ONCE):
        batch = scenes_by_profile[start : start + _PROFILES_AT_ONCE]
        weights = rng.gamma([[scenes] for _, scenes in batch], size=(len(batch), _DRAWS))
        entries = [(index, *entry) for index, (profile, _) in enumerate(batch) for entry in profile]
        profile_index, cell_index, hits, trials = np.array(entries).T
        shape = (cells, len(batch))
        drawn_hits += scipy.sparse.csr_array((hits, (cell_index, profile_index)), shape) @ weights
        drawn_trials += scipy.sparse.csr_array((trials, (cell_index, profile_index)), shape) @ weights
    return drawn_hits, drawn_trials
