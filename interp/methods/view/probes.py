"""The viewer's probes of the last token: one for each layer and fold, so that none scores a scene that it has seen."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from interp.core.activations import Activations
from interp.core.clips import ClipSet
from interp.core.draws import scene_folds
from interp.core.duplicates import with_duplicates_together
from interp.core.progress import tracked
from interp.core.wordings import conditions_of
from interp.stats.auroc import plain_auroc
from interp.stats.logistic import fit_logistic

_FOLDS = 4
_FEWEST_SCENES = 4


@dataclass(frozen=True, eq=False)
class Probes:
    """By clip id, the weights and then the intercept of its fold's probes, and its log-odds of being a void.

    `bands` has the 10th, 50th and 90th percentiles of the controls' and the voids' scores.
    """

    weights: dict[str, Float[np.ndarray, "layer weight"]]
    scores: dict[str, Float[np.ndarray, " layer"]]
    bands: dict[str, Float[np.ndarray, "3 layer"]]
    aurocs: list[float]


def can_probe(clips: ClipSet) -> bool:
    conditions, scenes = np.array(conditions_of(clips)), clips.column("scene")
    return all(len(set(scenes[conditions == name])) >= _FEWEST_SCENES for name in ("control", "void"))


def cross_fitted(acts: Activations, seed: int) -> Probes | None:
    """All datasets are pooled. Ordinary questions are scored, and not fitted on. None if a fold lacks a condition."""
    clips = with_duplicates_together(acts).clips
    conditions = np.array(conditions_of(clips))
    void, twin = conditions == "void", np.isin(conditions, ["control", "void"])
    folds = scene_folds(clips, _FOLDS, seed)
    if any(len(set(void[twin & ~fold])) < 2 for fold in folds):
        return None
    weights = np.zeros((len(folds), len(acts), acts.model.d_model + 1))
    scores = np.zeros((len(clips), len(acts)))
    for layer in tracked(range(len(acts)), "Probing layers"):
        features = acts[layer]
        for own, fold in zip(weights, folds, strict=True):
            probe = fit_logistic(features[twin & ~fold], void[twin & ~fold], c=1.0)
            own[layer] = [*probe.weights, probe.intercept - probe.centre @ probe.weights]
            scores[fold, layer] = probe.scores(features[fold])
    ids = clips.column("id").tolist()
    return Probes(
        weights={name: weights[fold] for name, fold in zip(ids, np.argmax(folds, axis=0), strict=True)},
        scores=dict(zip(ids, scores, strict=True)),
        bands={name: np.percentile(scores[conditions == name], [10, 50, 90], axis=0) for name in ("control", "void")},
        aurocs=[plain_auroc(own[twin], void[twin]) for own in scores.T],
    )
