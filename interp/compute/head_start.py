"""Letting a model begin on the first clips while the check is still decoding the rest."""

from collections.abc import Callable

from interp.compute.samples import Samples
from interp.core.clips import Clip, ClipSet
from interp.core.errors import InterpError
from interp.core.frames import Video
from interp.core.progress import unreported

# Parts double from the first size to the largest, so that a bad file is never reported much later than it is found.
FIRST_PART = 32
_LARGEST_PART = 256

EarlyWork = Callable[[ClipSet, ClipSet], object]
"""Given all the clips and a part of them, it caches the model's outputs on that part."""


class HeadStart:
    """A `Meanwhile` that hands decoded clips to `work` in parts. A bad file ends that, unless it is to be skipped."""

    def __init__(self, work: EarlyWork, clips: list[Clip], samples: Samples, skip_bad: bool) -> None:
        self._work = work
        self._clips = ClipSet(clips)
        self._samples = samples
        self._skip_bad = skip_bad
        self._done = 0
        self._failed = False

    def __call__(self, read: list[Video], any_bad: bool) -> None:
        size = min(max(self._done, FIRST_PART), _LARGEST_PART)
        if self._failed or (any_bad and not self._skip_bad) or len(read) < self._done + size:
            return
        videos = set(read[self._done : self._done + size])
        self._done += size
        self._samples.publish()
        try:
            with unreported():
                self._work(self._clips, ClipSet(clip for clip in self._clips if clip.video in videos))
        except InterpError:  # The work proper will meet it again, after the check has had its say.
            self._failed = True
