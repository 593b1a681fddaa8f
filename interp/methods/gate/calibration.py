"""Setting a gate's threshold from controls, with the scene as the unit."""

import math
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Shaped

from interp.core.activations import Activations
from interp.core.arguments import public
from interp.core.clips import ClipSet
from interp.core.duplicates import with_duplicates_together
from interp.core.errors import InterpError
from interp.core.requirements import require_conditions
from interp.core.seen import remembered, require_unseen
from interp.core.token_activations import TokenActivations
from interp.core.wordings import asks_ordinary, is_ordinary
from interp.methods.gate.domain import moved
from interp.methods.gate.gate import Gate
from interp.methods.probing.token_probe import bags_of


@public
def recalibrate_gate(
    gate: Gate, acts: Activations | TokenActivations, *, false_abstention: float | None = None
) -> Gate:
    """Set a gate's threshold anew, from controls of a new domain. No voids are needed, and the probe stays as it is.

    The new gate covers inputs like these controls, in place of those that it was fitted on.

    Args:
        gate: From `interp.fit_gate` or `interp.Gate.load`.
        acts: Activations of the gate's model and pooling, on scenes that the gate has not seen. Voids are passed over.
        false_abstention: The share of the new domain's controls that may be stopped. By default the gate's own. A rate
            r needs controls from 1/r − 1 scenes.

    Returns:
        A new `Gate`. The one that was given stays as it is.
    """
    rate = gate.false_abstention if false_abstention is None else false_abstention
    needed = calibration_scenes_needed(rate)
    gate._require_reads(acts)
    require_conditions(acts.clips)
    acts = with_duplicates_together(acts)
    found = count_calibration_scenes(acts.clips)
    if found < needed:
        raise InterpError(
            f"a false-abstention rate of {rate:g} needs controls from {needed} scenes, and these clips have {found}; "
            "add scenes, or ask for a higher rate"
        )
    controls = acts.where(condition="control")
    require_unseen("the gate", acts.clips, acts._marks, gate.fitted_on)
    bags = bags_of(controls, gate.layer)
    scores = np.array([gate.scores(tokens).max() for tokens in bags.split()])
    return replace(
        gate,
        threshold=threshold_for(scores, controls.clips, np.ones(len(scores), bool), rate),
        false_abstention=rate,
        calibration_scenes=found,
        repeats_photos=False,
        regime=acts._regime or gate.regime,
        _scene_digests=gate._scene_digests | remembered(acts._marks),
        _domain=gate._domain and moved(gate._domain, bags.means),
    )


def threshold_for(
    scores: Float[np.ndarray, " clip"], clips: ClipSet, calibrating: Bool[np.ndarray, " clip"], rate: float
) -> float:
    """Hold the ordinary questions among the `calibrating` controls to half of the rate, and the others to all of it."""
    scenes, ordinary = clips.column("scene"), is_ordinary(clips)
    kinds = (calibrating & ~ordinary, rate), (calibrating & ordinary, rate / 2)
    return max(conformal_threshold(scores[kind], scenes[kind], own) for kind, own in kinds if kind.any())


def count_calibration_scenes(clips: ClipSet) -> int:
    """Count the scenes that have a control, and not only ordinary questions."""
    return len({clip.scene for clip in clips if clip.condition == "control" and not asks_ordinary(clip)})


def calibration_scenes_needed(rate: float) -> int:
    """With n scenes, no threshold can promise a rate below 1 / (n + 1)."""
    if not 0 < rate < 1:
        raise InterpError(f"false_abstention is {rate}; it must lie between 0 and 1")
    return max(math.ceil(1 / rate - 1 - 1e-9), 2)


def conformal_threshold(scores: Float[np.ndarray, " clip"], scenes: Shaped[np.ndarray, " clip"], rate: float) -> float:
    """Return the lowest score t with (1 + Σ over scenes of the share of their clips above t) / (scenes + 1) ≤ rate.

    With one clip a scene this is the ⌈(n + 1)(1 − rate)⌉-th smallest score. Scenes are what is exchangeable.
    """
    _, scene_of, sizes = np.unique(scenes, return_inverse=True, return_counts=True)
    descending = np.argsort(-scores)
    scenes_above = np.cumsum(1 / sizes[scene_of[descending]])
    allowed = rate * (len(sizes) + 1) - 1 + 1e-9
    return float(scores[descending][np.searchsorted(scenes_above, allowed, "right")])
