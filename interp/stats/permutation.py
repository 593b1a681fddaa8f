"""Shuffling labels in a way that respects scenes, and p-values from such shuffles."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Shaped

SIGNIFICANT = 0.05
"""A p-value below this is reported as a finding."""


def shuffled_conditions(
    void: Bool[np.ndarray, " clip"], scenes: Shaped[np.ndarray, " clip"], draws: int, rng: np.random.Generator
) -> Bool[np.ndarray, "draw clip"]:
    """Return which clips are void in each of `draws` shuffles of the conditions.

    A scene that has both conditions swaps them or not. Scenes that have only one are dealt theirs again. A scene
    always moves as a whole: its clips may be copies or near copies, whose labels would cancel if they parted.
    """
    _, scene_of = np.unique(scenes, return_inverse=True)
    void_share = np.bincount(scene_of, void) / np.bincount(scene_of)
    swapped = rng.integers(0, 2, (draws, len(void_share)), bool)
    one_condition = (void_share == 0) | (void_share == 1)
    was_void = void_share[one_condition] == 1
    dealt_void = rng.permuted(np.tile(was_void, (draws, 1)), axis=1)
    swapped[:, one_condition] = dealt_void != was_void
    return void ^ swapped[:, scene_of]


class SceneShuffles:
    """Shuffles of any column that keep how the clips of a scene are related.

    A label is its scene's mean plus a deviation. The means are dealt again, and each scene's deviations all change sign
    or all stay. So a constant scene takes another's value, and a pair swaps its two or not. Permuting the clips of a
    scene would part near copies and neighbours in time, and make chance look smaller than it is.
    """

    def __init__(
        self,
        values: Shaped[np.ndarray, " clip"],
        scenes: Shaped[np.ndarray, " clip"],
        draws: int,
        rng: np.random.Generator,
    ) -> None:
        _, first, self._scene_of = np.unique(scenes, return_index=True, return_inverse=True)
        varies = np.bincount(self._scene_of, values != values[first][self._scene_of]) > 0
        self._signs = rng.choice(np.array([-1, 1], np.int8), (draws, len(first)))
        self._donors = np.empty((draws, len(first)), np.int32)
        for alike in (np.flatnonzero(varies), np.flatnonzero(~varies)):
            self._donors[:, alike] = rng.permuted(np.tile(alike, (draws, 1)), axis=1)

    def of(self, labels: Float[np.ndarray, " clip"], draws: int) -> Float[np.ndarray, "draw clip"]:
        """Return the labels, and then their first `draws` shuffles. They are the values, or one class's 0s and 1s."""
        means = np.bincount(self._scene_of, labels) / np.bincount(self._scene_of)
        deviations = labels - means[self._scene_of]
        dealt = means[self._donors[:draws]][:, self._scene_of]
        return np.vstack([labels, dealt + self._signs[:draws, self._scene_of] * deviations])


def shuffled_target_aurocs(
    scores: Float[np.ndarray, "layer clip"],
    void: Bool[np.ndarray, " clip"],
    scenes: Shaped[np.ndarray, " clip"],
    draws: int,
    rng: np.random.Generator,
) -> Float[np.ndarray, "layer draw"]:
    """Return each layer's AUROC under the real conditions, in column 0, and then under `draws` shuffles of them.

    A test on these is exact as long as the probes that gave the scores saw none of these scenes.
    """
    labels = np.vstack([void, shuffled_conditions(void, scenes, draws, rng)]).astype(float)
    voids = labels.sum(axis=1)
    # The Mann-Whitney statistic: the voids' rank sum, less the least that it could be.
    wins = pd.DataFrame(scores).rank(axis=1).to_numpy() @ labels.T - voids * (voids + 1) / 2
    return wins / (voids * (len(void) - voids))


def permutation_p_value(statistic: Float[np.ndarray, "*layer draw"]) -> Float[np.ndarray, "*layer"]:
    """Return the p-value of column 0: the share of columns, itself included, that are at least as high."""
    # A shuffle that repeats the real conditions must tie with them, whatever float32 did to its last digits.
    real = statistic[..., :1]
    return np.asarray((statistic >= real - 1e-5 * np.abs(real) - 1e-12).mean(axis=-1))


def holm(p_values: Float[np.ndarray, " test"]) -> Float[np.ndarray, " test"]:
    """Correct p-values by Holm's method, so that the chance of any false finding among them is at most the level."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)
