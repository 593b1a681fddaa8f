"""Keeping clips that a model cannot tell apart in one scene, so that a probe is never scored on what it has seen."""

import warnings
from dataclasses import replace
from typing import TypeVar

import numpy as np
import scipy
from jaxtyping import Int, Real

from interp.core.activations import Activations
from interp.core.clips import ClipSet, joined_scenes
from interp.core.errors import InterpWarning, listing
from interp.core.linking import components
from interp.core.seen import Marks
from interp.core.token_activations import TokenActivations

Recorded = TypeVar("Recorded", bound=Activations | TokenActivations)

MERGED_FROM = "merged_from"
"""The column that holds the scene that a clip was given, where it has been moved to another."""

_SKETCH_SIZE = 12
_ROWS_FOR_A_SIZE = 64
# As a share of a feature's size. One input gives other last digits in another batch.
_ROUNDING = 2e-5
# With fewer features that vary, unrelated clips can be equal by chance, and a linear probe cannot remember them.
_FEWEST_FEATURES = 8


def with_duplicates_together(acts: Recorded) -> Recorded:
    """Recorded clips that have a mark in common share a scene. Arrays are merged as they are read."""
    return replace(acts, clips=merged_scenes(acts.clips, acts._marks))


def identical_rows(values: Real[np.ndarray, "layer clip d"]) -> Int[np.ndarray, " clip"]:
    """A number for each clip, which it shares with those whose rows are the same at every layer, but for rounding."""
    rng = np.random.default_rng(0)
    sketch = np.zeros((values.shape[1], _SKETCH_SIZE))
    varying = 0
    for layer in values:
        x = layer.astype(np.promote_types(values.dtype, np.float32), copy=False)
        # Each feature is measured against its usual size, since that sets how it is rounded.
        size = np.median(np.abs(x[:: -(-len(x) // _ROWS_FOR_A_SIZE)]), axis=0).astype(np.float64)
        size = np.maximum(size, np.median(size) or np.abs(x).max() or 1.0)
        varying += int((np.ptp(x, axis=0) > _ROUNDING * size).sum())
        sketch += (x - x[0]) @ (rng.standard_normal((len(size), _SKETCH_SIZE)) / size[:, None])
    if varying < _FEWEST_FEATURES:
        return np.arange(values.shape[1])
    sketch /= np.sqrt(_SKETCH_SIZE * len(values) * values.shape[2])  # Distances are now root mean squares.
    # Exact copies are taken as one first, because many of them would make very many pairs.
    distinct, row_of = np.unique(np.round(sketch, 12), axis=0, return_inverse=True)
    spread = np.median(np.linalg.norm(distinct - np.median(distinct, axis=0), axis=1))
    pairs = scipy.spatial.KDTree(distinct).query_pairs(min(_ROUNDING, spread / 100), output_type="ndarray")
    return components(len(distinct), pairs[:, 0], pairs[:, 1])[row_of.ravel()]


def merged_scenes(clips: ClipSet, marks: Marks) -> ClipSet:
    """The clips, with the names of their `joined_scenes`."""
    scenes = joined_scenes(clips, marks)
    # Where all the clips are alike, a probe has nothing to remember.
    if (scenes == clips.column("scene")).all() or len(set(marks[:, 0].tolist())) == 1:
        return clips
    merged = ClipSet(
        clip if clip.scene == scene else replace(clip, scene=scene, extra={**clip.extra, MERGED_FROM: clip.scene})
        for clip, scene in zip(clips, scenes.tolist(), strict=True)
    )
    warnings.warn(merge_notice(merged), InterpWarning, stacklevel=4)
    return merged


def merge_notice(clips: ClipSet) -> str:
    """What `merged_scenes` did to these clips, in a sentence; empty if it did nothing."""
    moved = {clip.extra[MERGED_FROM]: clip.scene for clip in clips if clip.extra.get(MERGED_FROM)}
    if not moved:
        return ""
    into = set(moved.values())
    return (
        f"{len(moved) + len(into)} scenes hold copies of the same clips ({listing(sorted({*moved, *into}), 4)})"
        f"; they count as {len(into)}, so that copies stay on one side of every split"
    )
