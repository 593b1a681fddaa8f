"""A clip's sampled frames in another order, or with what needs time taken out."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from jaxtyping import Int

from interp.compute.kept_frames import kept_sample
from interp.compute.samples import Samples
from interp.core.clips import ClipSet
from interp.core.digests import digest
from interp.core.errors import InterpError, InterpWarning, listing
from interp.core.files import Cache, cache_root
from interp.core.frames import MID_GREY, Frames, Video, count_at_rate
from interp.core.identity import ModelIdentity

ORIGINAL, REVERSED, SHUFFLED, STILL, BLANK = TESTS = ("original", "reversed", "shuffled", "still", "blank")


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
            return replace(frames, pixels=np.full_like(frames.pixels, MID_GREY))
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


@dataclass(frozen=True)
class LoneFrame:
    """The frame at one `place` of the `frames` that are sampled, as a photo. A rate that gives fewer repeats some."""

    video: Video
    frames: int
    fps: float | None
    place: int

    def fingerprint(self) -> str:
        return digest(["frame", self.video.fingerprint(), self.frames, self.fps, self.place])

    def sample(self, count: int | None) -> Frames:
        shown = count_at_rate(kept_sample(self.video, 1), self.frames, self.fps) if self.fps else self.frames
        picture = kept_sample(self.video, shown).pixels[self.place * shown // self.frames]
        return Frames(np.repeat(picture[None], count or 1, axis=0), (0.0,) * (count or 1), 1.0, total=1)


def retimed(clips: ClipSet, test: str, seed: int) -> ClipSet:
    """The same clips under a test. Every question about one video sees the same shuffle."""
    return clips if test == ORIGINAL else _with_videos(clips, lambda video: RetimedVideo(video, test, seed))


def lone_frames(clips: ClipSet, model: ModelIdentity) -> list[ClipSet]:
    """The same clips with only the first frame that the model is given, then with only the second, and so on."""
    frames = model.frames or 0
    return [_with_videos(clips, partial(LoneFrame, frames=frames, fps=model.fps, place=at)) for at in range(frames)]


def require_time(model: ModelIdentity) -> None:
    if (model.frames or 0) < 2:
        raise InterpError(f"{model.name} is given {model.frames} frames; a test of time needs at least 2")


def without_photos(clips: ClipSet, model: ModelIdentity, cache: Cache) -> ClipSet:
    """A video whose frames are all alike stays, since it is part of the benchmark as it ships."""
    samples = Samples(cache_root(cache), model.frames, model.fps, for_model=True).of(clips)
    photos = np.array([(each.inside or each.total) == 1 for each in samples])
    if photos.all():
        raise InterpError("every clip is a single picture, which has no time to test; give videos")
    if photos.any():
        message = f"{listing(clips.column('id')[photos], 3)}: single pictures are left out, since they have no time"
        warnings.warn(message, InterpWarning, stacklevel=1)
    return clips[~photos]


def _with_videos(clips: ClipSet, changed: Callable[[Video], Video]) -> ClipSet:
    """A static repeat has no time to lose. Scenes are stated, or they would be worked out again from the footage."""
    return ClipSet(
        replace(clip, video=changed(clip.video), scene=str(clip.scene))
        if clip.video and clip.static_frame is None
        else clip
        for clip in clips
    )
