"""The frames of a clip, and how they are chosen."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from jaxtyping import Float, Int, UInt8

from interp.core.errors import InterpError

DEFAULT_FRAMES = 8
MID_GREY = 128
"""The level of blank frames and of masks."""


@dataclass(frozen=True, eq=False)
class Frames:
    """RGB frames with their times, in seconds from the start of a clip that lasts `duration` seconds.

    `total` counts all the frames of the video, and `inside` those of the clip, where that may be a window of it.
    """

    pixels: UInt8[np.ndarray, "frame height width 3"]
    times: tuple[float, ...]
    duration: float
    total: int = 0
    hdr: bool = False
    inside: int | None = None


@dataclass(frozen=True)
class Sample:
    """`Frames` with digests in place of pixels. The default is that of text alone."""

    digests: tuple[str, ...] = ()
    times: tuple[float, ...] = ()
    duration: float = 0.0
    total: int = 0
    width: int = 0
    height: int = 0
    hdr: bool = False
    brightest: int = 255
    inside: int | None = None


@runtime_checkable
class Video(Protocol):
    """Where a clip's frames come from. Nothing is read until a method is called."""

    def fingerprint(self) -> str:
        """A digest that changes whenever the frames could, and is had without decoding."""

    def sample(self, count: int | None) -> Frames:
        """`count` frames, as `evenly_spaced` picks them, or all of them for None."""


def require_rate(fps: float | None) -> None:
    if fps is not None and not 0 < fps < float("inf"):
        raise InterpError(f"fps is {fps}; it must be a positive number of frames a second")


def frames_at_rate(duration: float, total: int, fps: float) -> int:
    """Duration × rate, rounded down: no more than the video has, but at least the first and the last."""
    count = int((duration + 0.005) * fps)  # Durations are rounded to hundredths.
    return max(min(count, total or count), 2)


def sampled(video: Video, frames: int | None, fps: float | None) -> Frames:
    """The frames that a model is given: `frames` of them, or as many as the rate gives where that is fewer."""
    if fps is None or frames is None:
        return video.sample(frames)
    return video.sample(count_at_rate(video.sample(1), frames, fps))


def count_at_rate(one: Frames, most: int, fps: float) -> int:
    """How many frames the rate gives of the video that `one` was sampled from."""
    return min(frames_at_rate(one.duration, one.inside or one.total, fps), most)


def earliest_on(seconds: float, step: float) -> float:
    """The earliest frame time that counts as `seconds`, where frames are `step` apart.

    Containers and people both round a frame's time to a millisecond.
    """
    return seconds - min(0.501e-3, step / 4)


def evenly_spaced(times: Float[np.ndarray, " frame"], count: int | None) -> Int[np.ndarray, " chosen"]:
    """Indices of the frames nearest to `count` evenly spaced moments from the first frame to the last.

    A clip with too few frames repeats some, so that the count never tells clips apart. One frame is the middle one.
    """
    if count is None:
        return np.arange(len(times))
    moments = np.linspace(times[0], times[-1], count) if count > 1 else np.array([(times[0] + times[-1]) / 2])
    # Some containers round times to a millisecond. The allowance sends a tie to the earlier frame in all of them.
    allowance = min(1e-3, (times[-1] - times[0]) / len(times) / 4)
    return np.searchsorted((times[1:] + times[:-1]) / 2 + allowance, moments)
