"""The frames of a clip, and how they are chosen."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from jaxtyping import Float, Int, UInt8

DEFAULT_FRAMES = 8


@dataclass(frozen=True, eq=False)
class Frames:
    """RGB frames with their times, in seconds from the start of a clip that lasts `duration` seconds.

    `total` counts all the frames of the video.
    """

    pixels: UInt8[np.ndarray, "frame height width 3"]
    times: tuple[float, ...]
    duration: float
    total: int = 0
    hdr: bool = False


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


@runtime_checkable
class Video(Protocol):
    """Where a clip's frames come from. Nothing is read until a method is called."""

    def fingerprint(self) -> str:
        """A digest that changes whenever the frames could, and is had without decoding."""

    def sample(self, count: int | None) -> Frames:
        """`count` frames, as `evenly_spaced` picks them, or all of them for None."""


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
