"""Layer-sweep probes, within and across datasets."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Shaped

from interp.analysis.auroc import auroc_interval
from interp.analysis.folds import Path, plan_paths
from interp.analysis.intervals import bootstrap_weights
from interp.analysis.logistic import LinearProbe, fit_logistic
from interp.core.activations import Activations
from interp.core.errors import InterpError, require_at_least
from interp.core.progress import tracked

_COLUMNS = "source target layer auroc low high selection_auroc held_out_auroc held_out_low held_out_high n scenes"


def probe(acts: Activations, *, c: float = 1.0, folds: int = 5, draws: int = 1000, seed: int = 0) -> pd.DataFrame:
    """How well a void-against-control probe from each dataset ranks the clips of each dataset, at every layer.

    One row for each source, target and layer, with `auroc` and its 95% interval (`low`, `high`) from `draws`
    resamplings of the target's scenes. The probe is a standardised L2 logistic regression with inverse penalty `c`.
    A source and a target that share scenes are cross-validated by scene, in at most `folds` folds, so source = target
    is the layer sweep. The `selection_` and `held_out_` columns score two halves of the target, for `best_layers`.
    """
    if not 0 < c < np.inf:
        raise InterpError(f"c is {c}; it must be a positive number")
    require_at_least("folds", folds, 2)
    require_at_least("draws", draws, 0)
    require_at_least("seed", seed, 0)
    paths = plan_paths(acts.clips, folds, seed)
    void, scenes = acts.clips.column("condition") == "void", acts.clips.column("scene")
    weights = {p.target: bootstrap_weights(scenes[p.target_rows], draws, np.random.default_rng(seed)) for p in paths}
    rows: list[list[tuple[object, ...]]] = [[] for _ in paths]
    for layer in tracked(range(len(acts)), "Probing layers"):
        features = acts[layer]
        probes: dict[tuple[str, int], LinearProbe] = {}
        for path, its_rows in zip(paths, rows, strict=True):
            scores = np.empty(len(path.target_rows))
            for fold in np.unique(path.target_folds).tolist():
                if (path.source, fold) not in probes:
                    training = path.training_rows(fold)
                    probes[path.source, fold] = fit_logistic(features[training], void[training], c)
                scored = path.target_folds == fold
                scores[scored] = probes[path.source, fold].scores(features[path.target_rows[scored]])
            figures = _figures(path, scores, void[path.target_rows], scenes[path.target_rows], weights[path.target])
            sizes = len(path.target_rows), len(set(scenes[path.target_rows]))
            its_rows.append((path.source, path.target, layer, *figures, *sizes))
    return pd.DataFrame([row for its_rows in rows for row in its_rows], columns=_COLUMNS.split())


def _figures(
    path: Path,
    scores: Float[np.ndarray, " clip"],
    void: Bool[np.ndarray, " clip"],
    scenes: Shaped[np.ndarray, " clip"],
    weights: Float[np.ndarray, "clip draw"],
) -> tuple[float, ...]:
    def of(rows: np.ndarray | slice, draws: slice = slice(None)) -> tuple[float, float, float]:
        return auroc_interval(scores[rows], void[rows], path.target_folds[rows], scenes[rows], weights[:, draws][rows])

    return *of(slice(None)), of(~path.held_out, slice(1))[0], *of(path.held_out)


def best_layers(transfer: pd.DataFrame) -> pd.DataFrame:
    """The best layer for each source and target of a `probe` table, chosen in two ways.

    `held_out` picks the layer on half of the target's scenes and scores it on the other half: report this one.
    `oracle` is the maximum over layers on all of them, which is biased upward. Among layers that tie, the middle
    one is taken, since the first of a run of perfect scores is the one most likely to be there by luck.
    """
    rows = []
    for (source, target), sweep in transfer.groupby(["source", "target"], sort=False):
        for selection, by, prefix in (("held_out", "selection_auroc", "held_out_"), ("oracle", "auroc", "")):
            tied = sweep[sweep[by] == sweep[by].max()]
            best = tied.iloc[(len(tied) - 1) // 2] if len(tied) else None
            names = ("layer", f"{prefix}auroc", f"{prefix}low", f"{prefix}high")
            rows.append((source, target, selection, *(np.nan if best is None else best[name] for name in names)))
    table = pd.DataFrame(rows, columns=["source", "target", "selection", "layer", "auroc", "low", "high"])
    return table.astype({"layer": "Int64"})
