"""Layer-sweep probes, within and across datasets."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from interp.core.activations import Activations
from interp.core.arguments import public
from interp.core.clips import ClipSet
from interp.core.errors import InterpError, require_at_least
from interp.core.token_activations import TokenActivations
from interp.methods.probing.classifiers import fitter
from interp.methods.probing.fits import Collector, LayerFit, fit_layers
from interp.methods.probing.fitted import Probes
from interp.methods.probing.fold_overlap import added_variance
from interp.methods.probing.metrics import AUROC, CORRELATION, metric_of
from interp.methods.probing.nulls import ColumnRefits, Nulls, nulls_for
from interp.methods.probing.predicted import Predicted, probed
from interp.methods.probing.refits import Refits, mean_and_band
from interp.methods.probing.token_probe import probe_tokens
from interp.stats.auroc import auroc_interval, class_aurocs, macro_auroc_interval
from interp.stats.correlation import correlation_interval
from interp.stats.folds import Split, TransferPath, path_size
from interp.stats.intervals import bootstrap_weights
from interp.stats.permutation import permutation_p_value

_P_VALUES = ("p_value", "layer_p_value", "inverted_p_value")


@public
def probe(
    acts: Activations | TokenActivations,
    *,
    predict: str | None = None,
    predict_as: str | None = None,
    classifier: Any = "logistic",
    c: float = 1.0,
    folds: int = 5,
    leave_out: str | None = None,
    draws: int = 1000,
    seed: int = 0,
) -> pd.DataFrame:
    """Fit a probe on each dataset at every layer, and score it on each dataset.

    A source and a target that share scenes are cross-validated by scene, so source = target is the layer sweep.

    Args:
        acts: Activations from `interp.record` or `interp.read_activations`. Those of `interp.record_tokens` get a
            logistic probe of the condition that scores every token, and a clip by its highest. It has no p-values.
        predict: The column to predict: two classes, many, or a number. Clips in which it is blank are left out. By
            default voids are told from controls, and each dataset must hold both.
        predict_as: `classes` or `number`. It is needed where the column holds over two different whole numbers.
        classifier: `logistic` (with an L2 penalty), the nearest `centroid`, the nearest by `cosine`, or any of
            scikit-learn's classifiers, as an object or by its class name. Each sees standardised features. A number is
            fitted by ridge regression, unless this is one of scikit-learn's regressors.
        c: The inverse of the logistic or ridge probe's penalty.
        folds: The most folds of a cross-validation by scene. A small dataset gets fewer.
        leave_out: A column, such as `scene_type`, each of whose values is then a fold.
        draws: How many resamplings of the target's scenes give an interval, and how many shuffles give a p-value.
            With 0, the intervals, the null band and the p-values are NaN.
        seed: Seeds the folds, the resamplings and the shuffles.

    Returns:
        One row for each source, target and layer, with `auroc` and its 95% interval (`low`, `high`). `null_low` and
        `null_high` hold 95% of the AUROCs of probes refitted on shuffled source conditions. `p_value` tests whether
        any layer ranks the target better than chance, `layer_p_value` whether this one does, and `inverted_p_value`
        whether any ranks it backwards. Across datasets, each must beat shuffles of the target's conditions and of
        the source's, `draws` of each. The other columns serve `best_layers`.

        With `predict`, the table also names that column and the `metric`. Over two classes, `auroc` is the mean of each
        class's against the rest, and `classes` counts those that could be scored. For a number, Pearson's `r` stands
        wherever `auroc` would, and `r2` is R².
    """
    if isinstance(acts, TokenActivations):
        if predict not in (None, "condition") or classifier != "logistic":
            raise InterpError("a probe over tokens is logistic, and predicts the condition; for others, use record")
        return _with_source_figure(probe_tokens(acts, c, folds, leave_out, draws, seed)[0])
    acts, predicted = probed(acts, predict, predict_as)
    return Transfer(acts.clips, predicted, classifier, c, folds, leave_out, draws, seed).table_of(acts)


class Transfer:
    """Collects `probe`'s table for one set of activations, given what `probed` returned."""

    def __init__(
        self,
        clips: ClipSet,
        predicted: Predicted,
        classifier: Any,
        c: float,
        folds: int,
        leave_out: str | None,
        draws: int,
        seed: int,
    ) -> None:
        require_at_least("folds", folds, 2)
        require_at_least("draws", draws, 0)
        require_at_least("seed", seed, 0)
        self._new_probes = partial(Probes, predicted, fitter(classifier, c, seed, number=not predicted.classes))
        self.paths = predicted.paths(clips, folds, seed, leave_out)
        bootstrap = _Bootstrap(clips, seed)
        self._sweeps = [_Sweep(path, clips, predicted, bootstrap, draws) for path in self.paths]
        self._nulls = nulls_for(clips, predicted, draws, seed)
        figured = {path.whole for path in self.paths if draws}
        tested = {path.unseen for path, sweep in zip(self.paths, self._sweeps, strict=True) if sweep.tests_source}
        self._new_refits = partial(self._nulls.refits, figured, tested)
        self._probes, self._refits = self._new_probes(), self._new_refits()

    def table_of(self, acts: Activations, *others: Collector) -> pd.DataFrame:
        """Probe every layer. `others` are given the same fits."""
        fit_layers(acts, self.paths, [self, *others], "Probing layers")
        return _with_source_figure(pd.concat([sweep.table(self._nulls) for sweep in self._sweeps], ignore_index=True))

    def add_fit(self, fit: LayerFit) -> None:
        self._probes.add_fit(fit)
        self._refits.add_fit(fit)

    def end_layer(self, features: Float[np.ndarray, "clip d"]) -> None:
        for sweep in self._sweeps:
            sweep.add_layer(features, self._probes, self._refits)
        self._probes, self._refits = self._new_probes(), self._new_refits()


def _with_source_figure(table: pd.DataFrame) -> pd.DataFrame:
    """Give each row the source's own figure, on half of its scenes where the other half is needed for the target."""
    name = metric_of(table).column
    within = table[table["source"] == table["target"]].set_index(["source", "layer"])
    of_source = within.loc[pd.MultiIndex.from_frame(table[["source", "layer"]])]
    figures = np.where(table["shares_scenes"], of_source[f"selection_{name}"], of_source[name])
    return table.assign(**{f"source_{name}": figures})


class _Bootstrap:
    """Resamplings of scenes, drawn once for all the paths and layers that score the same clips."""

    def __init__(self, clips: ClipSet, seed: int) -> None:
        self._scenes = clips.column("scene")
        self._seed = seed
        self._drawn: dict[tuple[bytes, int], np.ndarray] = {}

    def weights(self, rows: Int[np.ndarray, " row"], draws: int) -> Float[np.ndarray, "row draw"]:
        key = rows.tobytes(), draws
        if key not in self._drawn:
            self._drawn[key] = bootstrap_weights(self._scenes[rows], draws, np.random.default_rng(self._seed))
        return self._drawn[key]


class _Sweep:
    """Collects one path's figures, a layer at a time."""

    def __init__(
        self, path: TransferPath, clips: ClipSet, predicted: Predicted, bootstrap: _Bootstrap, draws: int
    ) -> None:
        self._path = path
        self._predicted = predicted
        self._bootstrap = bootstrap
        self._draws = draws
        self._scenes = clips.column("scene")
        _, self._scene_of = np.unique(self._scenes, return_inverse=True)
        self._testable = draws > 0 and any(
            all(len(set(labels[rows].tolist())) > 1 for rows in (path.unseen.rows, *path.unseen.training.values()))
            for labels in predicted.labels
        )
        self.tests_source = self._testable and path.source != path.target
        self._rows: list[dict[str, float]] = []
        self._unseen_scores: list[np.ndarray] = []
        self._refit_gaps: list[np.ndarray] = []

    def add_layer(self, features: Float[np.ndarray, "clip d"], probes: Probes, refits: Refits | ColumnRefits) -> None:
        path = self._path
        metric = self._predicted.metric
        added = max(added_variance(path, features, labels, self._scene_of) for labels in self._predicted.labels)
        figure, low, high = self._figure(probes, path.whole, self._draws, np.sqrt(1 + added))
        selection, _, _ = self._figure(probes, path.selection, draws=0)
        held_out, held_out_low, held_out_high = self._figure(probes, path.held_out, self._draws)
        self._unseen_scores.append(probes.scores(path.unseen))
        if self.tests_source:
            self._refit_gaps.append(refits.gaps(path.unseen)[: 1 + self._draws])
        _, null_low, null_high = mean_and_band(refits.figures(path.whole) if self._draws else np.empty(0))
        self._rows.append(
            {
                "layer": len(self._rows),
                metric.column: figure,
                "low": low,
                "high": high,
                f"selection_{metric.column}": selection,
                f"held_out_{metric.column}": held_out,
                "held_out_low": held_out_low,
                "held_out_high": held_out_high,
                "null_low": null_low,
                "null_high": null_high,
                "tied": figure == metric.chance and self._same_scores(probes),
                **self._extras(probes),
            }
        )

    def table(self, nulls: Nulls) -> pd.DataFrame:
        path = self._path
        predicted = self._predicted
        p_values = self._p_values(nulls) if self._testable else dict.fromkeys(_P_VALUES, np.nan)
        table = pd.DataFrame(self._rows).assign(
            source=path.source,
            target=path.target,
            shares_scenes=path.shares_scenes,
            predict=predicted.column,
            metric=predicted.metric.key,
            **path_size(path, self._scenes),
            **p_values,
        )
        name = predicted.metric.column
        columns = [
            *("source", "target", "layer", name, "low", "high"),
            *(f"selection_{name}", f"held_out_{name}", "held_out_low", "held_out_high", "p_value", "n", "scenes"),
            *("null_low", "null_high", "tied", "layer_p_value", "inverted_p_value", "shares_scenes"),
        ]
        if not predicted.is_condition:
            columns += ["predict", "metric", "classes" if predicted.classes else "r2"]
        return table[columns]

    def _p_values(self, nulls: Nulls) -> dict[str, Any]:
        """Return the larger of two tests' p-values, so that a finding has to pass both.

        One test shuffles the target's labels. The other, across datasets, refits on the source's shuffled ones.
        """
        statistics = [nulls.on_shuffled_target(np.array(self._unseen_scores), self._path.unseen.rows)]
        if self._refit_gaps:
            # In units of each layer's own null, or a layer at which the target is easy would drown all the others.
            gaps = np.array(self._refit_gaps)
            size = np.sqrt((gaps**2).mean(axis=1, keepdims=True))
            statistics.append(np.divide(gaps, size, out=np.zeros_like(gaps), where=size > 0))
        return {
            "p_value": max(permutation_p_value(each.max(axis=0)).item() for each in statistics),
            "layer_p_value": np.max([permutation_p_value(each) for each in statistics], axis=0),
            "inverted_p_value": max(permutation_p_value(-each.min(axis=0)).item() for each in statistics),
        }

    def _same_scores(self, probes: Probes) -> bool:
        """Say whether all classes get the very same scores, as where a layer is constant or twins are alike."""
        split = self._path.whole
        for scores, labels in zip(probes.scores(split), self._predicted.labels[:, split.rows], strict=True):
            for part in split.training:
                inside = (split.parts == part) & ~np.isnan(scores)
                of_values = {frozenset(scores[inside & (labels == each)].tolist()) for each in set(labels[inside])}
                if len(of_values) > 1:
                    return False
        return True

    def _extras(self, probes: Probes) -> dict[str, float]:
        """Return how many classes have an AUROC, or for a number R², with the target's own mean as 0."""
        split = self._path.whole
        scores, labels = probes.scores(split), self._predicted.labels[:, split.rows]
        if self._predicted.classes:
            aurocs = class_aurocs(scores, labels, split.parts, np.ones((len(split.rows), 1)))
            return {"classes": int(np.isfinite(aurocs).sum()) * (2 if self._predicted.metric is AUROC else 1)}
        spread = labels.var() if labels.size else 0
        return {"r2": 1 - np.mean((labels - scores) ** 2) / spread if spread else np.nan}

    def _figure(self, probes: Probes, split: Split, draws: int, widen: float = 1.0) -> tuple[float, float, float]:
        rows = split.rows
        if not len(rows):
            return np.nan, np.nan, np.nan
        scores, labels = probes.scores(split), self._predicted.labels[:, rows]
        sample = split.parts, self._scenes[rows], self._bootstrap.weights(rows, draws), widen
        if self._predicted.metric is CORRELATION:
            return correlation_interval(scores[0], labels[0], *sample)
        if self._predicted.metric is AUROC:
            return auroc_interval(scores[0], labels[0], *sample)
        return macro_auroc_interval(scores, labels, *sample)
