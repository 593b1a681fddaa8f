"""A clip's sampled frames in another order, or with what needs time taken out."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Int

from interp.compute.kept_frames import kept_sample
from interp.core.clips import ClipSet
from interp.core.digests import digest
from interp.core.frames import Frames, Video

ORIGINAL, REVERSED, SHUFFLED, STILL, BLANK = TESTS = ("original", "reversed", "shuffled", "still", "blank")
_GREY = 128


@dataclass(frozen=True)
class RetimedVideo:
    """A video under one of the `TESTS`. Its times and length stay, and its frames are those that were encoded."""

    video: Video
    test: str
    seed: int

    def fingerprint(self) -> str:
        return digest([self.test, self.video.fingerprint(), self.seed if self.test == SHUFFLED else None])

    def sample(self, count: int | None) -> Frames:
        frames = kept_sample(self.video, count)
        if self.test == BLANK:
            return replace(frames, pixels=np.full_like(frames.pixels, _GREY))
        return replace(frames, pixels=frames.pixels[self._order(len(frames.pixels))])

    def _order(self, count: int) -> Int[np.ndarray, " frame"]:
        forwards = np.arange(count)
        if self.test == STILL:
            return np.full(count, (count - 1) // 2)
        if self.test == REVERSED or count < 3:
            return forwards[::-1]
        rng = np.random.default_rng(int(self.fingerprint()[:15], 16))
        order = forwards
        while (order == forwards).all() or (order == forwards[::-1]).all():
            order = rng.permutation(count)
        return order


def retimed(clips: ClipSet, test: str, seed: int) -> ClipSet:
    """The same clips under a test. Every question about one video sees the same shuffle."""
    if test == ORIGINAL:
        return clips
    # As a stated scene, since a default one would be worked out again from the footage.
    return ClipSet(replace(c, video=c.video and RetimedVideo(c.video, test, seed), scene=str(c.scene)) for c in clips)
