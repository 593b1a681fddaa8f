"""The inputs that a gate knows: those whose activations lie near the ones that it was fitted on."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float

from interp.core.clips import ClipSet
from interp.core.draws import scene_folds
from interp.core.wordings import is_ordinary, unseen_splits, wording_folds, wordings_of
from interp.stats.training import standardised

_MOST_AXES = 32
_SHARE_INSIDE = 0.99
_MARGIN = 1.25
_FOLDS = 5
_MANY_WORDINGS = 12


@dataclass(frozen=True, eq=False)
class Domain:
    """A normal distribution with a few long `axes`, and one variance for all other directions (probabilistic PCA).

    `scale` standardises a feature and divides by that common deviation. An axis's length says how much of a vector's
    part along it is not counted. An input is covered if its Mahalanobis distance is at most `limit`.
    """

    centre: Float[np.ndarray, " d"]
    scale: Float[np.ndarray, " d"]
    axes: Float[np.ndarray, "_ d"]
    limit: float = np.inf

    @property
    def arrays(self) -> dict[str, Float[np.ndarray, "..."]]:
        """As a gate's file names them."""
        return {"centre": self.centre, "scale": self.scale, "axes": self.axes}

    def distances(self, features: Float[np.ndarray, "clip d"]) -> Float[np.ndarray, " clip"]:
        x = (features - self.centre.astype(float)) * self.scale
        return np.sqrt(np.maximum((x**2).sum(axis=1) - ((x @ self.axes.T) ** 2).sum(axis=1), 0) / x.shape[1])


def domain_of(
    features: Float[np.ndarray, "clip d"], clips: ClipSet, seed: int
) -> tuple[Domain, Bool[np.ndarray, " clip"]]:
    """Fit a domain to the clips. Also mark those that it would cover if it had seen neither their scene nor wording.

    The limit takes in new scenes. It takes in new wordings too, if the clips have many, and have ordinary questions.
    """
    parts = scene_folds(clips, _FOLDS, seed)
    of_scene = np.zeros(len(clips))
    for part in parts:
        of_scene[part] = _fitted(features[~part]).distances(features[part])
    of_wording = of_scene.copy()
    for fitted, scored in unseen_splits(parts, wording_folds(clips, seed)):
        of_wording[scored] = _fitted(features[fitted]).distances(features[scored])
    ordinary = is_ordinary(clips)
    is_broad = ordinary.any() and len(set(wordings_of(clips)[~ordinary])) >= _MANY_WORDINGS
    # An ordinary question loses nothing by being let through, so it does not widen the domain.
    limit = _limit_for((of_wording if is_broad else of_scene)[~ordinary])
    return replace(_fitted(features), limit=limit), of_wording <= limit


def moved(domain: Domain, controls: Float[np.ndarray, "clip d"]) -> Domain:
    """Centre a domain on other controls, and widen it to hold them. It keeps the axes along which voids differ."""
    centred = replace(domain, centre=controls.mean(axis=0).astype(np.float32))
    return replace(centred, limit=max(domain.limit, _limit_for(centred.distances(controls))))


def _fitted(features: Float[np.ndarray, "clip d"]) -> Domain:
    x, centre, scale = standardised(features.astype(float))
    count = min(_MOST_AXES, len(x) // 4, x.shape[1] // 2)
    _, lengths, axes = np.linalg.svd(x, full_matrices=False)
    variances = lengths**2 / len(x)
    # The floor is for a handful of distinct inputs, which a few axes describe exactly.
    others = max(variances[count:].sum() / (x.shape[1] - count), 1e-3)
    shares = np.sqrt(1 - others / np.maximum(variances[:count], others))
    # A feature that never varied has no scale of its own.
    scale = np.where(scale > 0, scale, scale.max() or 1.0) / np.sqrt(others)
    centre, scale, axes = (each.astype(np.float32) for each in (centre, scale, shares[:, None] * axes[:count]))
    return Domain(centre, scale, axes)


def _limit_for(distances: Float[np.ndarray, " clip"]) -> float:
    """Set the limit a little beyond nearly all the distances of inputs that the domain was not fitted on."""
    return _MARGIN * float(np.quantile(distances, _SHARE_INSIDE))
