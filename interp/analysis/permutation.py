"""Shuffling conditions in a way that respects scenes, and a test that allows for looking at every layer."""

import numpy as np
import scipy
from jaxtyping import Bool, Float, Shaped


def shuffled_conditions(
    void: Bool[np.ndarray, " clip"], scenes: Shaped[np.ndarray, " clip"], draws: int, rng: np.random.Generator
) -> Bool[np.ndarray, "draw clip"]:
    """Conditions are shuffled within a scene that has both. Scenes that have only one swap theirs as wholes."""
    scene_of = np.unique(scenes, return_inverse=True)[1]
    order = np.lexsort((void, scene_of))  # So that the order of the clips has no effect.
    shuffled = np.empty((draws, len(void)), bool)
    shuffled[:, order] = void[order][np.argsort(scene_of[order] + rng.random((draws, len(void))), axis=1)]
    share = np.bincount(scene_of, void) / np.bincount(scene_of)
    single = np.flatnonzero((share == 0) | (share == 1))
    swapped = rng.permuted(np.tile(share[single] == 1, (draws, 1)), axis=1)
    inside = np.isin(scene_of, single)
    shuffled[:, inside] = swapped[:, np.searchsorted(single, scene_of[inside])]
    return shuffled


def any_layer_p_value(
    scores: Float[np.ndarray, "layer clip"],
    void: Bool[np.ndarray, " clip"],
    scenes: Shaped[np.ndarray, " clip"],
    draws: int,
    rng: np.random.Generator,
) -> float:
    """How often the best layer's AUROC is as high under shuffled conditions as under the real ones.

    The test is exact as long as the probes that gave the scores saw none of these scenes.
    """
    if not draws or void.all() or not void.any():
        return np.nan
    labels = np.vstack([void, shuffled_conditions(void, scenes, draws, rng)]).astype(float)
    ups = labels.sum(axis=1)
    best = ((labels @ scipy.stats.rankdata(scores, axis=1).T).max(axis=1) - ups * (ups + 1) / 2) / (
        ups * (len(void) - ups)
    )
    return float((best >= best[0] - 1e-12).mean())
