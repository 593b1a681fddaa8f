"""The inputs that a gate knows: those whose activations lie near the ones that it was fitted on."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from interp.core.clips import ClipSet, scene_folds
from interp.core.wordings import is_ordinary, unseen_splits, wording_folds
from interp.stats.training import standardised

_MOST_AXES = 32
_SHARE_INSIDE = 0.99
_MARGIN = 1.25
_FOLDS = 5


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


def domain_of(features: Float[np.ndarray, "clip d"], clips: ClipSet, seed: int) -> Domain:
    """Fit a domain to all the clips. Its limit comes from domains that saw neither a clip's scene nor its wording."""
    parts = scene_folds(clips, _FOLDS, seed)
    distances = np.zeros(len(clips))
    for part in parts:
        distances[part] = _fitted(features[~part]).distances(features[part])
    # An ordinary question in a new wording loses nothing by being let through, so it does not widen the domain.
    wordings = np.where(is_ordinary(clips), -1, wording_folds(clips, seed))
    for fitted, scored in unseen_splits(parts, wordings):
        distances[scored] = _fitted(features[fitted]).distances(features[scored])
    return replace(_fitted(features), limit=_limit_for(distances))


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
    return Domain(*(each.astype(np.float32) for each in (centre, scale, shares[:, None] * axes[:count])))


def _limit_for(distances: Float[np.ndarray, " clip"]) -> float:
    """Set the limit a little beyond nearly all the distances of inputs that the domain was not fitted on."""
    return _MARGIN * float(np.quantile(distances, _SHARE_INSIDE))
