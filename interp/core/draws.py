"""Drawing some of a set's scenes, or dealing them all into folds."""

import numpy as np
from jaxtyping import Bool

from interp.core.clips import ClipSet, shuffled_scenes


def at_most_scenes(clips: ClipSet, count: int, seed: int) -> ClipSet:
    """The clips of `count` scenes that the seed draws, or all of them if there are no more."""
    share = count / len(set(clips.column("scene")))
    return clips.split(share, seed=seed)[0] if share < 1 else clips


def at_most_scenes_a_dataset(clips: ClipSet, count: int, seed: int) -> ClipSet:
    drawn = (at_most_scenes(clips.where(dataset=name), count, seed) for name in clips.datasets)
    return clips.where(id=[clip.id for own in drawn for clip in own])


def scene_folds(clips: ClipSet, count: int, seed: int) -> list[Bool[np.ndarray, " clip"]]:
    """Mark the clips of each of `count` folds of the scenes, or of each scene if there are fewer."""
    scenes = clips.column("scene")
    order = shuffled_scenes(scenes, clips.column("dataset"), np.random.default_rng(seed))
    return [np.isin(scenes, order[fold::count]) for fold in range(min(count, len(order)))]
