"""Mean-difference directions."""

import numpy as np

from interp.core.activations import Activations
from interp.core.arguments import public
from interp.core.requirements import require_both_conditions
from interp.core.wordings import twins_of
from interp.methods.probing.direction import Direction

# A difference this small against the residual norm is float32 rounding, and points nowhere.
ROUNDING = 1e-6


@public
def mean_differences(acts: Activations, layer: int | np.integer) -> dict[str, Direction]:
    """Find each dataset's direction at one layer: the unit vector along mean of voids − mean of controls.

    Args:
        acts: Activations whose datasets each hold controls and voids.
        layer: The layer to read. Layer k is the residual stream entering block k.

    Returns:
        A `Direction` under each dataset's name. It is zero where the two means do not differ.
    """
    acts = twins_of(acts)
    require_both_conditions(acts.clips)
    features = acts[layer]
    datasets = acts.clips.column("dataset")
    void = acts.clips.column("condition") == "void"
    lengths = np.sqrt(np.einsum("nd,nd->n", features, features, dtype=float))
    directions = {}
    for name in acts.clips.datasets:
        rows = datasets == name
        difference = features[rows & void].mean(axis=0, dtype=float) - features[rows & ~void].mean(axis=0, dtype=float)
        norm = float(np.linalg.norm(difference))
        residual_norm = float(lengths[rows].mean())
        if norm <= ROUNDING * residual_norm:
            norm = 0.0
        directions[name] = Direction(
            vector=difference / norm if norm else np.zeros_like(difference),
            norm=norm,
            residual_norm=residual_norm,
            layer=int(layer),
            site=acts.site,
            source=name,
            model=acts.model,
            mean=features[rows].mean(axis=0, dtype=float).astype(np.float32),
            _scene_digests=acts._subset(rows)._scene_digests,
        )
    return directions
