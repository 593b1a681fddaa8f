"""What probes do when what they predict is shuffled: the condition by swaps, and any other column by reflections."""

from collections.abc import Set

import numpy as np
import scipy
from jaxtyping import Float, Int

from interp.core.clips import ClipSet
from interp.methods.probing.fits import LayerFit, Part
from interp.methods.probing.predicted import Predicted
from interp.methods.probing.refits import BAND_DRAWS, Refits, real_and_shuffled_labels
from interp.stats.correlation import centred_rows, row_correlations
from interp.stats.folds import Split
from interp.stats.intervals import defined_mean
from interp.stats.permutation import SceneShuffles, shuffled_target_aurocs


class ConditionNulls:
    """Shuffles of the condition. Column 0 of every statistic is under the real one."""

    def __init__(self, clips: ClipSet, draws: int, seed: int) -> None:
        self._scenes = clips.column("scene")
        self._labels = real_and_shuffled_labels(clips, max(draws, BAND_DRAWS), seed)
        self._draws = draws
        self._seed = seed

    def refits(self, figured: Set[Split], tested: Set[Split]) -> Refits:
        return Refits(self._labels, figured, tested)

    def on_shuffled_target(
        self, scores: Float[np.ndarray, "layer probe row"], rows: Int[np.ndarray, " row"]
    ) -> Float[np.ndarray, "layer draw"]:
        rng = np.random.default_rng(self._seed)
        return shuffled_target_aurocs(scores[:, 0], self._labels[0, rows], self._scenes[rows], self._draws, rng)


class ColumnNulls:
    """The same for any other column. Its statistics are correlations, averaged over the classes that can be scored."""

    def __init__(self, clips: ClipSet, predicted: Predicted, draws: int, seed: int) -> None:
        self.by_rank = bool(predicted.classes)
        self.labels = predicted.labels.astype(float)
        if not self.by_rank:  # The refits are in float32, which a number's offset and unit must not strain.
            self.labels = (self.labels - self.labels.mean()) / self.labels.std()
        self._scenes = clips.column("scene")
        self._values = predicted.values
        self._draws = draws
        self._seed = seed
        self._shuffles: dict[bytes, SceneShuffles] = {}

    def refits(self, figured: Set[Split], tested: Set[Split]) -> "ColumnRefits":
        return ColumnRefits(self, self._draws, figured, tested)

    def shuffled(self, probe: int, rows: Int[np.ndarray, " row"], draws: int) -> Float[np.ndarray, "draw row"]:
        """Return one probe's real labels, and then `draws` shuffles of them among these rows."""
        key = rows.tobytes()
        if key not in self._shuffles:
            rng = np.random.default_rng([self._seed, 1, *rows.tolist()])
            count = max(self._draws, BAND_DRAWS)
            self._shuffles[key] = SceneShuffles(self._values[rows], self._scenes[rows], count, rng)
        return self._shuffles[key].of(self.labels[probe, rows], draws)

    def scorable(self, *row_sets: Int[np.ndarray, " _"]) -> list[int]:
        """Return the probes whose labels vary in each of these sets of rows."""
        return np.flatnonzero(np.all([np.ptp(self.labels[:, rows], axis=1) for rows in row_sets], axis=0)).tolist()

    def on_shuffled_target(
        self, scores: Float[np.ndarray, "layer probe row"], rows: Int[np.ndarray, " row"]
    ) -> Float[np.ndarray, "layer draw"]:
        fitted = [probe for probe in self.scorable(rows) if not np.isnan(scores[0, probe, 0])]
        total = np.zeros((len(scores), 1 + self._draws))
        for probe in fitted:
            own = scipy.stats.rankdata(scores[:, probe], axis=1) if self.by_rank else scores[:, probe]
            total += row_correlations(own, self.shuffled(probe, rows, self._draws))
        return total / len(fitted)


class ColumnRefits:
    """One layer's ridge probes on a shuffled column, as `Refits` has them for the condition."""

    def __init__(self, nulls: ColumnNulls, draws: int, figured: Set[Split], tested: Set[Split]) -> None:
        self._nulls = nulls
        self._draws = draws
        self._sums = {split: np.zeros((3, len(nulls.labels), BAND_DRAWS)) for split in figured}
        self._correlations: dict[Split, list[np.ndarray]] = {split: [] for split in tested}

    def add_fit(self, fit: LayerFit) -> None:
        nulls = self._nulls
        wanted = [part for part in fit.columns if part.split in self._sums or part.split in self._correlations]
        scorable = [(part, nulls.scorable(fit.rows, part.rows)) for part in wanted]
        tested = any(part.split in self._correlations for part in wanted)
        draws = max(self._draws, BAND_DRAWS) if tested else BAND_DRAWS
        for probe in sorted({probe for _, probes in scorable for probe in probes}):
            scores = fit.ridge_scores(nulls.shuffled(probe, fit.rows, draws))
            for part in (part for part, probes in scorable if probe in probes):
                if part.split in self._sums:
                    self._sums[part.split][:, probe] += self._products(
                        probe, part, scores[1 : 1 + BAND_DRAWS, fit.columns[part]]
                    )
                if part.split in self._correlations:
                    r = row_correlations(
                        scores[: 1 + self._draws, fit.columns[part]], nulls.labels[[probe]][:, part.rows]
                    )
                    self._correlations[part.split].append(r[:, 0])

    def gaps(self, split: Split) -> Float[np.ndarray, " draw"]:
        """Return r / √(1 − r²) between each refit's scores and the real labels, which has no ceiling."""
        r = self._correlations[split]
        return np.mean(r / np.sqrt(np.maximum(1 - np.square(r), 1e-8)), axis=0)

    def figures(self, split: Split) -> Float[np.ndarray, " shuffle"]:
        """Return the metric of `BAND_DRAWS` refits. Within a dataset, the scored clips are shuffled too."""
        xy, xx, yy = self._sums[split]
        # For labels of 0 and 1, n·Σy² counts the couples, and Σxy is how many more than half of them are won.
        divisor = yy if self._nulls.by_rank else np.sqrt(xx * yy)
        ratio = np.divide(xy, divisor, out=np.where(yy > 0, 0.0, np.nan), where=divisor > 0)
        return defined_mean((0.5 + ratio).clip(0, 1) if self._nulls.by_rank else ratio)

    def _products(
        self, probe: int, part: Part, scores: Float[np.ndarray, "shuffle row"]
    ) -> Float[np.ndarray, "3 shuffle"]:
        """Return Σxy, Σx² and Σy² of one part's centred scores x and labels y. For classes, the last is n·Σy²."""
        nulls, rows = self._nulls, part.rows
        x = centred_rows(scipy.stats.rankdata(scores, axis=1) if nulls.by_rank else scores)
        if part.path.source == part.path.target:
            y = centred_rows(nulls.shuffled(probe, rows, BAND_DRAWS)[1:])
        else:
            y = centred_rows(nulls.labels[[probe]][:, rows])
        yy = (y * y).sum(axis=1) * (len(rows) if nulls.by_rank else 1)
        return np.array(np.broadcast_arrays((x * y).sum(axis=1), (x * x).sum(axis=1), yy))


Nulls = ConditionNulls | ColumnNulls


def nulls_for(clips: ClipSet, predicted: Predicted, draws: int, seed: int) -> Nulls:
    return ConditionNulls(clips, draws, seed) if predicted.is_condition else ColumnNulls(clips, predicted, draws, seed)
