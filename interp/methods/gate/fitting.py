"""Fitting an abstention gate."""

import numpy as np
from jaxtyping import Bool

from interp.core.activations import Activations
from interp.core.arguments import public
from interp.core.clips import ClipSet, first_of_split
from interp.core.draws import scene_folds
from interp.core.duplicates import with_duplicates_together
from interp.core.errors import InterpError, listing, require_at_least
from interp.core.requirements import require_both_conditions
from interp.core.seen import remembered
from interp.core.sites import POOLINGS
from interp.core.token_activations import TokenActivations
from interp.core.wordings import unseen_splits, wording_folds
from interp.methods.gate.calibration import calibration_scenes_needed, count_calibration_scenes, threshold_for
from interp.methods.gate.domain import domain_of
from interp.methods.gate.gate import Gate
from interp.methods.gate.layer_choice import choose_gate_layer, left_out_splits
from interp.methods.probing.token_probe import bags_of
from interp.stats.bags import fit_bags


@public
def fit_gate(
    acts: Activations | TokenActivations,
    *,
    false_abstention: float = 0.1,
    layer: int | None = None,
    folds: int | None = None,
    leave_out: str | None = None,
    seed: int = 0,
) -> Gate:
    """Fit a probe, and set its threshold on controls of scenes and wordings that it was not fitted on.

    The gate also learns what its inputs are like, and will let any other through.

    Args:
        acts: Activations whose datasets each hold controls and voids. All the datasets are pooled. Those of
            `interp.record_tokens` give a gate that scores every token, and a prompt by its highest.
        false_abstention: The share of controls that the gate is expected to stop, at most, on new scenes of the same
            kind. A lower one needs more scenes to calibrate on. Ordinary questions are held to half of it,
            given twice the scenes.
        layer: The layer to read. By default, the one with the best AUROC on the scenes that are fitted on.
        folds: Cross-fit in this many folds, so that every scene serves both ends: the gate is the mean of the folds'
            probes, and each control is scored by the probe that did not see it. By default half of the scenes fit and
            half calibrate, which makes the rate an exact bound (split conformal).
        leave_out: A column, such as `dataset` or `scene_type`. The layer is then the one whose probe does best on
            each value of it when fitted on the others. By default it is chosen by cross-validation over scenes.
        seed: Seeds the halves and the folds.

    Returns:
        A `Gate`, to give to `interp.gated`.
    """
    over_tokens = isinstance(acts, TokenActivations)
    if acts.site.component != "residual" or not (over_tokens or acts.site.pooling in POOLINGS):
        raise InterpError(
            f"the activations are of {acts.site}, and a gate reads the residual stream at one of {listing(POOLINGS)}; "
            "record that"
        )
    acts = with_duplicates_together(acts)
    clips = acts.clips
    held_out = held_out_parts(clips, false_abstention, folds, seed)
    if layer is None:
        layer = choose_gate_layer(acts._subset(~np.all(held_out, axis=0)), leave_out, seed)
    bags = bags_of(acts, layer)
    void = clips.column("condition") == "void"

    probes = [fit_bags(bags[~part], void[~part]) for part in held_out]
    weights = np.mean([probe.weights for probe in probes], axis=0)
    if not weights.any():
        raise InterpError(f"the clips do not differ at layer {layer}, so a gate has nothing to read; choose another")
    scores = np.full(len(clips), np.nan)
    for probe, part in zip(probes, held_out, strict=True):
        scores[part] = bags[part].scores(probe)
    # New wordings shift the scores, so the threshold must also hold for those of them that the domain would cover.
    domain, covered = domain_of(bags.means, clips, seed)
    unseen = scores.copy()
    for fitted, scored in unseen_splits(held_out, wording_folds(clips, seed)):
        if (scored := scored & covered).any() and len(set(void[fitted])) == 2:
            unseen[scored] = bags[scored].scores(fit_bags(bags[fitted], void[fitted]))
    calibrating = np.any(held_out, axis=0) & ~void
    return Gate(
        weights=weights,
        intercept=float(np.mean([probe.intercept - probe.centre @ probe.weights for probe in probes])),
        threshold=max(threshold_for(each, clips, calibrating, false_abstention) for each in (scores, unseen)),
        false_abstention=false_abstention,
        calibration_scenes=count_calibration_scenes(clips[calibrating]),
        layer=int(layer) % acts._depth,
        site=acts.site,
        regime=acts._regime,
        model=acts.model,
        _scene_digests=remembered(acts._marks),
        over_tokens=over_tokens,
        _domain=domain,
    )


def require_fittable(
    clips: ClipSet, rate: float, folds: int | None, leave_out: str | None, seed: int, share: float
) -> None:
    """Raise what `fit_gate` would for want of scenes, before any model runs. `share` is as in `held_out_parts`."""
    held_out = held_out_parts(clips, rate, folds, seed, share)
    if leave_out is not None:
        list(left_out_splits(clips[~np.all(held_out, axis=0)], leave_out, seed))


def held_out_parts(
    clips: ClipSet, rate: float, folds: int | None, seed: int, share: float = 1.0
) -> list[Bool[np.ndarray, " clip"]]:
    """Mark, for each probe, the clips that it is not fitted on: one half of the scenes, or each fold in turn.

    These clips are that `share` of the user's, which lets an error state how many scenes are needed in all.
    """
    needed = calibration_scenes_needed(rate)
    require_at_least("seed", seed, 0)
    require_both_conditions(clips)
    scenes = clips.column("scene")
    void = clips.column("condition") == "void"
    if folds is None:
        parts = [first_of_split(clips, scenes, 0.5, seed)]
    else:
        require_at_least("folds", folds, 2)
        parts = scene_folds(clips, folds, seed)
    found = count_calibration_scenes(clips[np.flatnonzero(np.any(parts, axis=0))])
    if found < needed:
        total = int(np.ceil(needed * (1 if folds else 2) / share - 1e-9))
        cross_fit = "" if folds else ", cross-fit (folds=5) to need half as many"
        raise InterpError(
            f"a false-abstention rate of {rate:g} needs {total} scenes with controls in all, so that {needed} are left "
            f"to calibrate on, and these clips leave {found}; add scenes{cross_fit}, or ask for a higher rate"
        )
    if any(len(set(void[~part])) < 2 for part in parts):
        raise InterpError("too few scenes have a void, or a control, for a probe to be fitted on both; add scenes")
    return parts
