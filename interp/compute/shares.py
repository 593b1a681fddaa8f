"""What one job of an array checks and records."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from interp.compute.record import record
from interp.compute.workload import RECORD, Workload
from interp.core.activations import Activations
from interp.core.clips import ClipSet
from interp.core.files import cache_root
from interp.core.model import Model
from interp.core.sharing import WHOLE, Share
from interp.media.scenes import share_of


def clips_to_check(share: Share, skip_bad: bool) -> Callable[[ClipSet], ClipSet | None]:
    """A job checks its own clips. But skipping changes which those are, so it must then know of every bad one."""
    return (lambda clips: clips) if skip_bad or share == WHOLE else partial(share_of, share=share)


def record_in_turns(
    model: Model, clips: ClipSet, share: Share, pooling: str | None, regime: str, cache: str | Path | None
) -> Activations:
    """Record clips that every job needs for a fit: its own part, and then what the others have not finished."""
    recorded = partial(record, model, pooling=pooling, regime=regime, cache=cache)
    if not Workload(RECORD, clips, regime).is_cached(model, cache_root(cache)):
        for turn in share.turns():
            if part := share_of(clips, turn):
                recorded(part)
    return recorded(clips)
