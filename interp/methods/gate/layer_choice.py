"""Choosing the layer that a gate reads."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float

from interp.core.activations import Activations
from interp.core.clips import ClipSet
from interp.core.draws import scene_folds
from interp.core.errors import InterpError
from interp.core.progress import tracked
from interp.core.token_activations import TokenActivations
from interp.core.wordings import wording_folds
from interp.methods.probing.token_probe import bags_of
from interp.methods.probing.transfer import probe
from interp.stats.auroc import plain_auroc
from interp.stats.bags import fit_bags
from interp.stats.ridge import ridge_weights
from interp.stats.training import standardised

Mask = Bool[np.ndarray, " clip"]


def choose_gate_layer(acts: Activations | TokenActivations, leave_out: str | None, seed: int) -> int:
    """Return the layer with the best AUROC: the middle one of a tie, and never a constant one.

    That is the AUROC on held-out scenes, or its mean over the values of the column `leave_out`, each left out in turn.
    """
    if isinstance(acts, TokenActivations):
        return _layer_for_tokens(acts, leave_out, seed)
    if leave_out is None:
        auroc = probe(as_one_dataset(acts, "all"), draws=0, seed=seed)["auroc"].to_numpy()
    else:
        splits = list(left_out_splits(acts.clips, leave_out, seed))
        void = acts.clips.column("condition") == "void"
        auroc = np.array([_mean_auroc(features, void, splits) for features in acts])
    varies = [scale.any() for _, _, scale in map(standardised, acts)]
    auroc = np.where(varies, auroc, -1)
    tied = np.flatnonzero(auroc == auroc.max())
    return int(tied[(len(tied) - 1) // 2])


def _layer_for_tokens(acts: TokenActivations, leave_out: str | None, seed: int) -> int:
    """With no column to leave out, each fold of the scenes is held out together with a fold of the wordings."""
    void = acts.clips.column("condition") == "void"
    if leave_out is None:
        wordings = wording_folds(acts.clips, seed)
        parts = enumerate(scene_folds(acts.clips, 3, seed))
        splits = [(~part & (wordings != fold), part & np.isin(wordings, (fold, -1))) for fold, part in parts]
        splits = [sides for sides in splits if all(len(set(void[side])) == 2 for side in sides)]
    else:
        splits = list(left_out_splits(acts.clips, leave_out, seed))

    def summed_auroc(layer: int) -> float:
        bags = bags_of(acts, layer)
        return sum(
            plain_auroc(bags[scored].scores(fit_bags(bags[fitted], void[fitted])), void[scored])
            for fitted, scored in splits
        )

    return max(tracked(acts.layers, "Choosing a layer"), key=summed_auroc)


def as_one_dataset(acts: Activations, name: str) -> Activations:
    return replace(acts, clips=ClipSet(replace(clip, dataset=name) for clip in acts.clips))


def left_out_splits(clips: ClipSet, column: str, seed: int) -> Iterator[tuple[Mask, Mask]]:
    """Yield, for each value of the column, the clips to fit on and the clips of that value to score.

    Where a value shares scenes with the others, half of those scenes go to each side.
    """
    values = clips.column(column)
    scenes = clips.column("scene")
    void = clips.column("condition") == "void"
    if len(set(values)) < 2:
        raise InterpError(f"the clips to fit on have only one {column}; leaving one out needs two or more")
    for value in dict.fromkeys(values.tolist()):
        own = values == value
        shared = np.random.default_rng(seed).permutation(np.intersect1d(scenes[own], scenes[~own]))
        fitted = ~own & ~np.isin(scenes, shared[::2])
        scored = own & ~np.isin(scenes, shared[1::2])
        if len(set(void[fitted])) < 2 or len(set(void[scored])) < 2:
            raise InterpError(
                f"leaving out the {column} {value!r} needs controls and voids both in it and outside it; add scenes, "
                "or leave out another column"
            )
        yield fitted, scored


def _mean_auroc(features: Float[np.ndarray, "clip d"], void: Mask, splits: list[tuple[Mask, Mask]]) -> float:
    """Score ridge probes, which are some ten times as quick to fit as the gate's own."""
    aurocs = []
    for fitted, scored in splits:
        weights = ridge_weights(features[fitted], void[None, fitted])[:, 0]
        aurocs.append(plain_auroc((features[scored] * weights).sum(axis=1, dtype=float), void[scored]))
    return float(np.mean(aurocs))
