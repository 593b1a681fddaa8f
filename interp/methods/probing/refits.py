"""Probes refitted on shuffled source conditions: what a source that knows nothing does on a target.

Where a target is easy to separate, nearly any direction ranks it well or badly, so an AUROC far from 0.5 says nothing
of the source. The refits are ridge probes, which are linear in the labels: one factorisation serves every shuffle.
"""

from collections.abc import Set

import numpy as np
from jaxtyping import Bool, Float

from interp.core.clips import ClipSet
from interp.methods.probing.fits import LayerFit
from interp.stats.auroc import row_wins
from interp.stats.folds import Split
from interp.stats.permutation import shuffled_conditions

BAND_DRAWS = 200
"""How many refits give the null band."""


def real_and_shuffled_labels(clips: ClipSet, draws: int, seed: int) -> Bool[np.ndarray, "draw clip"]:
    """Return which clips are void: as they are in row 0, and then in `draws` shuffles of each dataset."""
    void = clips.column("condition") == "void"
    scenes = clips.column("scene")
    datasets = clips.column("dataset")
    labels = np.tile(void, (1 + draws, 1))
    for name in clips.datasets:
        rows = datasets == name
        labels[1:, rows] = shuffled_conditions(void[rows], scenes[rows], draws, np.random.default_rng([seed, 1]))
    return labels


class Refits:
    """One layer's ridge probes, one for each row of `real_and_shuffled_labels`.

    `figured` are the splits that will be asked for `figures`, and `tested` those that will be asked for `gaps`.
    """

    def __init__(self, labels: Bool[np.ndarray, "draw clip"], figured: Set[Split], tested: Set[Split]) -> None:
        self._labels = labels
        self._counts = {split: np.zeros((2, BAND_DRAWS)) for split in figured}
        self._tested = tested
        self._gaps: dict[Split, np.ndarray] = {}

    def add_fit(self, fit: LayerFit) -> None:
        figured = [part for part in fit.columns if part.split in self._counts]
        tested = [part for part in fit.columns if part.split in self._tested]
        if not figured and not tested:
            return
        scores = fit.ridge_scores(self._labels[: None if tested else 1 + BAND_DRAWS, fit.rows])
        band = slice(1, 1 + BAND_DRAWS)
        for part in figured:
            void = self._labels[band if part.path.source == part.path.target else slice(1), part.rows]
            voids = void.sum(axis=1)
            wins, couples = self._counts[part.split]
            wins += row_wins(scores[band, fit.columns[part]], void)
            couples += voids * (len(part.rows) - voids)
        for part in tested:
            void, columns = self._labels[0, part.rows], fit.columns[part]
            self._gaps[part.split] = _gaps(scores[:, columns[void]], scores[:, columns[~void]])

    def gaps(self, split: Split) -> Float[np.ndarray, " draw"]:
        """Return how far each probe puts the voids above the controls, in standard deviations within a condition.

        Unlike AUROC, this still tells probes apart once they all rank a target perfectly. The split has one part.
        """
        return self._gaps[split]

    def figures(self, split: Split) -> Float[np.ndarray, " shuffle"]:
        """Return the AUROC of the first `BAND_DRAWS` shuffles' probes, comparing only clips of one part.

        Another dataset keeps its real conditions. Within a dataset, the scored clips are shuffled with the rest.
        """
        wins, couples = self._counts[split]
        return np.divide(wins, couples, out=np.full_like(wins, np.nan), where=couples > 0)


def _gaps(
    voids: Float[np.ndarray, "draw void"], controls: Float[np.ndarray, "draw control"]
) -> Float[np.ndarray, " draw"]:
    voids, controls = voids.astype(np.float64), controls.astype(np.float64)
    gap = voids.mean(axis=1) - controls.mean(axis=1)
    spread = np.sqrt((voids.var(axis=1) + controls.var(axis=1)) / 2)
    spread = np.maximum(spread, 1e-4 * np.abs(gap))  # Clips may not vary at all within a condition.
    return np.divide(gap, spread, out=np.zeros_like(gap), where=spread > 0)


def mean_and_band(figures: Float[np.ndarray, " shuffle"]) -> tuple[float, float, float]:
    """Return the mean of the shuffles that have a figure, and the range that holds 95% of them."""
    defined = figures[~np.isnan(figures)]
    if not len(defined):
        return np.nan, np.nan, np.nan
    low, high = np.percentile(defined, [2.5, 97.5])
    return float(defined.mean()), float(low), float(high)
