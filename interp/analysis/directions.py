"""Mean-difference directions, their cosines, and random directions to compare them with."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from interp.core.activations import Activations
from interp.core.clips import require_both_conditions
from interp.core.directions import Direction
from interp.core.progress import tracked

# A difference this small against the residual norm is float32 rounding, and points nowhere.
_ROUNDING = 1e-6


def mean_differences(acts: Activations, layer: int | np.integer) -> dict[str, Direction]:
    """For each dataset, unit(mean of its voids − mean of its controls) at one layer."""
    require_both_conditions(acts.clips)
    features = acts[layer].astype(np.float64)
    datasets, void = acts.clips.column("dataset"), acts.clips.column("condition") == "void"
    directions = {}
    for name in acts.clips.datasets:
        rows = datasets == name
        difference = features[rows & void].mean(axis=0) - features[rows & ~void].mean(axis=0)
        norm, residual_norm = float(np.linalg.norm(difference)), float(np.linalg.norm(features[rows], axis=1).mean())
        if norm <= _ROUNDING * residual_norm:
            norm = 0.0
        vector = difference / norm if norm else np.zeros_like(difference)
        directions[name] = Direction(
            vector, norm, residual_norm, int(layer), acts.site, name, acts.model.name, acts.model.weights
        )
    return directions


def cosines(acts: Activations) -> pd.DataFrame:
    """The cosine between the directions of datasets `a` and `b` at every layer; NaN where one of them is zero."""
    rows = []
    for layer in tracked(range(len(acts)), "Comparing directions"):
        for a, b in product(mean_differences(acts, layer).values(), repeat=2):
            cosine = float(np.clip(a.vector.astype(float) @ b.vector, -1, 1)) if a.norm and b.norm else np.nan
            rows.append((layer, a.source, b.source, cosine))
    return pd.DataFrame(rows, columns=["layer", "a", "b", "cosine"])


def random_like(direction: Direction, count: int, seed: int) -> list[Direction]:
    """Directions drawn uniformly from the sphere, which add a vector of the same length at the same alpha."""
    vectors = np.random.default_rng(seed).standard_normal((count, len(direction.vector)))
    return [replace(direction, vector=vector / np.linalg.norm(vector), source="random") for vector in vectors]
