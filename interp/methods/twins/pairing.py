"""Which version of the footage is each question's control, and which its void."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from scipy.cluster.hierarchy import DisjointSet

from interp.core.clips import Clip
from interp.core.datasets import DECOY
from interp.methods.twins.changes import Change, Mask
from interp.methods.twins.footage import Footage

CROSSED = "_crossed"


@dataclass(frozen=True, eq=False)
class Source:
    """A user's clip, with the change that hides its answer."""

    clip: Clip
    footage: Footage
    void: Change
    decoy: Change | None


@dataclass(frozen=True, eq=False)
class Pair:
    """A source's twins in one dataset. A `control` of None is the footage unchanged."""

    source: Source
    dataset: str
    control: Change | None


def pairs_of(sources: Sequence[Source], cross: bool) -> Iterator[Pair]:
    """Pair the sources, which share their footage and their dataset."""
    partners = _crossing(sources) if cross else range(len(sources))
    for source, partner in zip(sources, partners, strict=True):
        dataset = source.clip.dataset
        if sources[partner] is not source:
            yield Pair(source, dataset + CROSSED, sources[partner].void)
            continue
        yield Pair(source, dataset, None)
        if source.decoy:
            yield Pair(source, dataset + DECOY, source.decoy)


def _crossing(sources: Sequence[Source]) -> list[int]:
    """Give as many questions as can be another's void for their control, and the rest themselves.

    The result is a permutation, so each masked video is a control as often as it is a void.
    """
    costs = np.array([[0 if _can_cross(ours, theirs) else np.inf for theirs in sources] for ours in sources], float)
    np.fill_diagonal(costs, 1)
    return scipy.optimize.linear_sum_assignment(costs)[1].tolist()


def _can_cross(ours: Source, theirs: Source) -> bool:
    if not (isinstance(ours.void, Mask) and isinstance(theirs.void, Mask)):
        return False
    return ours.clip.question != theirs.clip.question and not ours.void.overlaps(theirs.void)


def joined_scenes(sources: Sequence[Source]) -> dict[str, str]:
    """Name each scene anew, so that those that show the same footage are one."""
    scenes = DisjointSet(source.clip.scene for source in sources)
    first_scenes: dict[Footage, str] = {}
    for source in sources:
        scenes.merge(source.clip.scene, first_scenes.setdefault(source.footage, source.clip.scene))
    return {scene: min(joined) for joined in scenes.subsets() for scene in joined}
