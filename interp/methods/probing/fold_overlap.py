"""The variance that cross-validation adds to an AUROC, which a bootstrap of fixed scores does not see."""

import math

import numpy as np
from jaxtyping import Float, Int, Shaped

from interp.stats.folds import TransferPath
from interp.stats.training import standardised

# A cosine needs no more features than this, and every layer of every path takes one.
_MOST_FEATURES = 256


def added_variance(
    path: TransferPath,
    features: Float[np.ndarray, "clip d"],
    labels: Shaped[np.ndarray, " clip"],
    scene_of: Int[np.ndarray, " clip"],
) -> float:
    """Return how much variance cross-validation adds to that of a fixed probe, as a share of it.

    Scene a helps to score scene b, and b to score a. With no signal these two terms are equal, which doubles
    the variance within a dataset. Between datasets they are alike by the squared cosine of the scenes' contrasts.
    """
    if not path.shares_scenes:
        return 0.0
    if path.source == path.target:
        return 1.0
    source = path.source_rows
    target = path.whole.rows
    stride = math.ceil(features.shape[1] / _MOST_FEATURES)
    x, _, _ = standardised(features[np.concatenate([source, target]), ::stride])
    scene_count = int(scene_of.max()) + 1
    a = _scene_contrasts(x[: len(source)], labels[source], scene_of[source], scene_count)
    b = _scene_contrasts(x[len(source) :], labels[target], scene_of[target], scene_count)
    if not (a.any() and b.any()):
        return 0.0
    return float((a @ b) ** 2 / ((a @ a) * (b @ b)))


def _scene_contrasts(
    x: Float[np.ndarray, "row d"],
    labels: Shaped[np.ndarray, " row"],
    scene_of: Int[np.ndarray, " row"],
    scene_count: int,
) -> Float[np.ndarray, " flat"]:
    """Return each scene's part of the covariance between labels and features, laid end to end."""
    sums = np.zeros((scene_count, x.shape[1]))
    np.add.at(sums, scene_of, (labels - labels.mean())[:, None] * (x - x.mean(axis=0)))
    return sums.ravel()
