"""The clips on which a model confabulated."""

import warnings

import numpy as np
import pandas as pd
from jaxtyping import Bool

from interp.core.activations import Activations
from interp.core.arguments import public
from interp.core.clips import Clip, ClipSet
from interp.core.errors import InterpError, InterpWarning, listing
from interp.core.names import composed
from interp.media.answers import as_verdicts
from interp.methods.abstention.judging import answered_voids
from interp.stats.folds import fewest_scenes


@public
def confabulated(acts: Activations, verdicts: pd.DataFrame) -> Activations:
    """Keep the voids that the model answered anyway, with their controls and any unpaired controls.

    A void counts as answered if it was in most repeats. A dataset that is left with under two scenes is dropped.

    Args:
        acts: Activations of controls and voids.
        verdicts: A `judge` table of the same model and regime, with a row for every void.

    Returns:
        The subset of `acts`, to give to `probe`.
    """
    verdicts = as_verdicts(verdicts, "response")
    _check_same_run(acts, verdicts)
    keep = _with_controls(acts.clips, _answered_ids(acts.clips, verdicts))
    datasets = acts.clips.column("dataset")
    too_small = []
    for name in acts.clips.datasets:
        rows = keep & (datasets == name)
        if not rows.any() or fewest_scenes(acts.clips[rows]) < 2:
            too_small.append(name)
    if len(too_small) == len(acts.clips.datasets):
        raise InterpError("no dataset has answered voids, with their controls, in two scenes; there is none to probe")
    if too_small:
        message = f"too few voids of {listing(too_small)} were answered, so they are left out"
        warnings.warn(message, InterpWarning, stacklevel=2)
    return acts._subset(keep & ~np.isin(datasets, too_small))


def _check_same_run(acts: Activations, verdicts: pd.DataFrame) -> None:
    runs = verdicts[["model", "regime"]].drop_duplicates()
    if len(runs) > 1:
        raise InterpError(f"the verdicts mix {len(runs)} models or regimes; keep the rows of the one that was recorded")
    if acts._origin is None:
        return
    name, regime = runs.iloc[0]
    if regime != acts._origin.regime:
        raise InterpError(f"the verdicts are of the regime {regime!r} and the activations of {acts._origin.regime!r}")
    if name != acts.model.label:
        message = f"the verdicts are of {name!r} and the activations of {acts.model.label!r}; is that one model?"
        warnings.warn(message, InterpWarning, stacklevel=4)


def _answered_ids(clips: ClipSet, verdicts: pd.DataFrame) -> set[str]:
    """Return the ids of the voids that were answered in most repeats."""
    share_answered = answered_voids(verdicts).groupby(verdicts["id"].astype(str).map(composed)).mean()
    void_ids = [clip.id for clip in clips if clip.condition == "void"]
    if absent := [name for name in void_ids if composed(name) not in share_answered.index]:
        raise InterpError(f"there is no verdict for {listing(absent, 3)}; ask and judge the clips that were recorded")
    return {name for name in void_ids if share_answered[composed(name)] > 0.5}


def _with_controls(clips: ClipSet, answered: set[str]) -> Bool[np.ndarray, " clip"]:
    """Mark the answered voids, and every control but those whose pair has voids and none that was answered."""

    def pair_of(clip: Clip) -> tuple[str, str]:
        return clip.dataset, clip.pair or clip.scene

    voids = [clip for clip in clips if clip.condition == "void"]
    dropped = {pair_of(clip) for clip in voids} - {pair_of(clip) for clip in voids if clip.id in answered}
    kept_controls = [clip.condition == "control" and pair_of(clip) not in dropped for clip in clips]
    return np.isin(clips.column("id"), list(answered)) | kept_controls
