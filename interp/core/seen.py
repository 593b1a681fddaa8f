"""The one check of whether something that was fitted has seen a clip's scene."""

from collections.abc import Set

import numpy as np
from jaxtyping import Bool, Shaped

from interp.core.clips import ClipSet, joined_scenes
from interp.core.errors import InterpError, listing

Marks = Shaped[np.ndarray, "clip mark"]
"""From `scene_marks`."""


def remembered(marks: Marks) -> frozenset[str]:
    """What a thing keeps of the clips that it was fitted on."""
    return frozenset(marks.ravel().tolist()) - {""}


def is_seen(clips: ClipSet, marks: Marks, fitted_on: Set[str]) -> Bool[np.ndarray, " clip"]:
    """Mark the clips of every scene in which some clip has a mark that was `remembered`."""
    scenes = joined_scenes(clips, marks)
    return np.isin(scenes, scenes[[not fitted_on.isdisjoint(own) for own in marks.tolist()]])


def require_unseen(what: str, clips: ClipSet, marks: Marks, fitted_on: Set[str]) -> None:
    """Raise if `what` was fitted on the scene of any of these clips."""
    if (seen := is_seen(clips, marks, fitted_on)).any():
        raise InterpError(
            f"{what} was taken from the scenes of {listing(clips.column('id')[seen], 3)}, or from copies of their "
            "clips, which would flatter it; use other scenes, as split() gives them"
        )
