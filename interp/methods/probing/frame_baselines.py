"""Baselines that keep the model and take time away: the same probes on shuffled frames, and on each frame alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import pandas as pd

from interp.compute.retimed import SHUFFLED, lone_frames, require_time, retimed
from interp.core.activations import Activations
from interp.core.clips import ClipSet
from interp.core.errors import InterpError
from interp.core.identity import ModelIdentity
from interp.core.sites import Site
from interp.methods.probing.layer_choice import best_layers
from interp.methods.probing.metrics import metric_of

SHUFFLED_FRAMES, ONE_FRAME = "shuffled frames", "one frame"


def timeless(clips: ClipSet, model: ModelIdentity, site: Site, seed: int) -> list[ClipSet]:
    """The clips shuffled, and then with each frame alone. Twins may then be alike, so they have no condition."""
    require_time(model)
    if not any(clip.video for clip in clips):
        raise InterpError("each_frame is for videos, and these clips have none; leave it out")
    if ":" in site.pooling:
        raise InterpError(f"each_frame shows one frame at a time, so it cannot pool {site.pooling}; leave one out")
    bare = ClipSet(replace(clip, condition="control", pair="") for clip in clips)
    return [retimed(bare, SHUFFLED, seed), *lone_frames(bare, model)]


def frame_tables(
    recordings: Sequence[Activations], table_of: Callable[[Activations], pd.DataFrame]
) -> dict[str, pd.DataFrame]:
    """Probe the recordings of `timeless`. Each path keeps the `frame` whose held-out figure is the highest."""
    shuffled, *alone = map(table_of, recordings)
    held_out = pd.concat(best_layers(table, selections="held_out").assign(frame=at) for at, table in enumerate(alone))
    ranked = held_out.sort_values(metric_of(shuffled).column, ascending=False, kind="stable")
    best = ranked.drop_duplicates(["source", "target"])[["source", "target", "frame"]]
    every_frame = pd.concat(table.assign(frame=at) for at, table in enumerate(alone))
    return {SHUFFLED_FRAMES: shuffled, ONE_FRAME: every_frame.merge(best)}
