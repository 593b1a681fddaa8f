"""Layer-sweep probes, within and across datasets."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from interp.analysis.auroc import auroc_interval
from interp.analysis.classifiers import Fitter, Scorer, fitter
from interp.analysis.folds import Path, Split, plan_paths
from interp.analysis.intervals import bootstrap_weights
from interp.analysis.logistic import standardised
from interp.analysis.permutation import any_layer_p_value
from interp.core.activations import Activations
from interp.core.arguments import public, require_table
from interp.core.clips import ClipSet
from interp.core.errors import require_at_least
from interp.core.progress import tracked

_FIGURES = "auroc low high selection_auroc held_out_auroc held_out_low held_out_high".split()
_MIRROR_FEATURES = 256


@public
def probe(
    acts: Activations,
    *,
    classifier: Any = "logistic",
    c: float = 1.0,
    folds: int = 5,
    leave_out: str | None = None,
    draws: int = 1000,
    seed: int = 0,
) -> pd.DataFrame:
    """How well a void-against-control probe from each dataset ranks the clips of each dataset, at every layer.

    One row for each source, target and layer, with `auroc` and its 95% interval (`low`, `high`) from `draws`
    resamplings of the target's scenes. The `classifier` is `logistic` (L2, with inverse penalty `c`), `centroid`, or
    any of scikit-learn's. A source and a target that share scenes are cross-validated by scene, in at most `folds`
    folds, so source = target is the layer sweep. `leave_out="scene_type"` makes each value of that column a fold.
    The `selection_` and `held_out_` columns and `p_value` serve `best_layers`.
    """
    require_at_least("folds", folds, 2)
    require_at_least("draws", draws, 0)
    require_at_least("seed", seed, 0)
    fit = fitter(classifier, c, seed)
    weights: dict[object, np.ndarray] = {}
    sweeps = [_Sweep(path, acts.clips, draws, seed, weights) for path in plan_paths(acts.clips, folds, seed, leave_out)]
    void = acts.clips.column("condition") == "void"
    for layer in tracked(range(len(acts)), "Probing layers"):
        probes = _Probes(acts[layer], void, fit)
        for sweep in sweeps:
            sweep.add(probes)
    return pd.concat([sweep.table() for sweep in sweeps], ignore_index=True)


class _Probes:
    """One layer's probes, each fitted once however many targets need it."""

    def __init__(self, features: Float[np.ndarray, "clip d"], void: np.ndarray, fit: Fitter) -> None:
        self.features, self._void, self._fit = features, void, fit
        self._fitted: dict[bytes, Scorer] = {}
        self._scored: dict[Split, np.ndarray] = {}

    def scores(self, split: Split) -> Float[np.ndarray, " scored"]:
        if split in self._scored:
            return self._scored[split]
        scores = self._scored[split] = np.empty(len(split.rows))
        for part, training in split.training.items():
            if training.tobytes() not in self._fitted:
                self._fitted[training.tobytes()] = self._fit(self.features[training], self._void[training])
            inside = split.parts == part
            scores[inside] = self._fitted[training.tobytes()](self.features[split.rows[inside]])
        return scores


class _Sweep:
    """One path's figures, a layer at a time."""

    def __init__(self, path: Path, clips: ClipSet, draws: int, seed: int, weights: dict[object, np.ndarray]) -> None:
        """`weights` holds the resamplings of all paths, which share them where they score the same clips."""
        self._path, self._draws, self._seed = path, draws, seed
        self._void, self._scenes = clips.column("condition") == "void", clips.column("scene")
        self._scene_of = np.unique(self._scenes, return_inverse=True)[1]
        self._weights = {}
        for split, count in ((path.whole, draws), (path.selection, 0), (path.held_out, draws)):
            if len(split.rows) and (key := (split.rows.tobytes(), count)) not in weights:
                weights[key] = bootstrap_weights(self._scenes[split.rows], count, np.random.default_rng(seed))
            self._weights[split] = weights.get((split.rows.tobytes(), count), np.empty(0))
        self._figures: list[tuple[float, ...]] = []
        self._unseen_scores: list[np.ndarray] = []

    def add(self, probes: _Probes) -> None:
        path = self._path
        whole = self._auroc(probes, path.whole, np.sqrt(1 + self._mirroring(probes.features)))
        self._figures.append((*whole, self._auroc(probes, path.selection)[0], *self._auroc(probes, path.held_out)))
        self._unseen_scores.append(probes.scores(path.unseen))

    def table(self) -> pd.DataFrame:
        path, unseen, rng = self._path, self._path.unseen.rows, np.random.default_rng(self._seed)
        p = any_layer_p_value(np.array(self._unseen_scores), self._void[unseen], self._scenes[unseen], self._draws, rng)
        names = pd.DataFrame({"source": path.source, "target": path.target, "layer": range(len(self._figures))})
        table = names.join(pd.DataFrame(self._figures, columns=_FIGURES))
        return table.assign(p_value=p, n=len(path.whole.rows), scenes=len(set(self._scenes[path.whole.rows])))

    def _auroc(self, probes: _Probes, split: Split, widen: float = 1.0) -> tuple[float, float, float]:
        if not len(split.rows):
            return np.nan, np.nan, np.nan
        void, scenes = self._void[split.rows], self._scenes[split.rows]
        return auroc_interval(probes.scores(split), void, split.parts, scenes, self._weights[split], widen)

    def _mirroring(self, features: Float[np.ndarray, "clip d"]) -> float:
        """How much variance cross-validation adds to that of a fixed probe, as a share of it.

        Scene a helps to score scene b, and b to score a. With no signal these two terms are equal, which doubles
        the variance within a dataset. Between datasets they are alike by the squared cosine of the scenes' contrasts.
        """
        path = self._path
        if path.unseen is path.whole:
            return 0.0
        if path.source == path.target:
            return 1.0
        rows = np.concatenate([path.source_rows, path.whole.rows])
        x = standardised(features[rows, :: -(-features.shape[1] // _MIRROR_FEATURES)])[0]
        a = self._contrasts(x[: len(path.source_rows)], path.source_rows)
        b = self._contrasts(x[len(path.source_rows) :], path.whole.rows)
        return float((a @ b) ** 2 / ((a @ a) * (b @ b))) if a.any() and b.any() else 0.0

    def _contrasts(self, x: Float[np.ndarray, "row d"], rows: Int[np.ndarray, " row"]) -> Float[np.ndarray, " flat"]:
        sums = np.zeros((self._scene_of.max() + 1, x.shape[1]))
        np.add.at(sums, self._scene_of[rows], (self._void[rows] - self._void[rows].mean())[:, None] * (x - x.mean(0)))
        return sums.ravel()


@public
def best_layers(transfer: pd.DataFrame) -> pd.DataFrame:
    """The best layer for each source and target of a `probe` table, chosen in two ways.

    `held_out` picks the layer on half of the target's scenes and scores it on the other half, which took no part in
    any fit or choice: report this one. `oracle` is the maximum over layers on all of them, which is biased upward.
    `p_value` is a permutation test of whether any layer ranks better than chance. Among layers that tie, the middle
    one is taken, since the first of a run of perfect scores is the one most likely to be there by luck.
    """
    require_table(transfer, "interp.probe", "source target layer", "auroc low high selection_auroc")
    rows = []
    for (source, target), sweep in transfer.groupby(["source", "target"], sort=False):
        for selection, by, prefix in (("held_out", "selection_auroc", "held_out_"), ("oracle", "auroc", "")):
            # Too few scenes to choose on is a tie among all layers.
            tied = sweep[sweep[by] == sweep[by].max()] if sweep[by].notna().any() else sweep
            best = tied.iloc[(len(tied) - 1) // 2]
            names = ["layer", f"{prefix}auroc", f"{prefix}low", f"{prefix}high", "p_value"]
            rows.append((source, target, selection, *best[names]))
    return pd.DataFrame(rows, columns=["source", "target", "selection", "layer", "auroc", "low", "high", "p_value"])
