"""A clip's frames as a stream, with their times and size known beforehand."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from interp.core.errors import InterpError
from interp.core.frames import Video, earliest_on
from interp.media.images import ImageFrames
from interp.media.video import VideoFile, write_lossless

Picture = UInt8[np.ndarray, "height width 3"]
_ROUNDING = 1e-3  # Some containers round times to a millisecond.


@dataclass(frozen=True, eq=False)
class Footage:
    """`numbers` and `times` count from the first frame of the file, as a manifest's `start` and `end` do."""

    video: Video
    fingerprint: str
    numbers: Int[np.ndarray, " frame"]
    times: Float[np.ndarray, " frame"]
    step: float
    width: int
    height: int
    hdr: bool
    _stream: Callable[[], Iterable[Picture]]

    def __len__(self) -> int:
        return len(self.times)

    @property
    def end(self) -> float:
        return float(self.times[-1] + self.step)

    @property
    def span(self) -> str:
        return f"{self.times[0]:g} to {self.end:g} s"

    def before(self, seconds: float) -> Bool[np.ndarray, " frame"]:
        return self.times < earliest_on(seconds, self.step)

    def frames(self) -> Iterator[Picture]:
        for frame in self._stream():
            if frame.shape[:2] != (self.height, self.width):
                raise InterpError("its frames differ in size; resize them to one size")
            yield frame

    def write(self, path: Path, frames: Iterable[Picture]) -> None:
        """Write other pictures at this footage's times."""
        times = self.times - self.times[0]
        steady = np.allclose(times, self.step * np.arange(len(self)), rtol=0, atol=_ROUNDING)
        write_lossless(path, frames, Fraction(1 / self.step).limit_denominator(10_000), None if steady else times)


def read_footage(video: Video, fingerprint: str) -> Footage:
    middle = video.sample(1)
    height, width = middle.pixels.shape[1:3]
    stream: Callable[[], Iterable[Picture]]
    if isinstance(video, VideoFile):
        numbers, times, step = video.timeline()
        stream = partial(video.stream, int(numbers[0]), int(numbers[-1]) + 1)
    else:
        numbers = np.arange(middle.total)
        times = numbers.astype(float)
        step = 1.0
        # Any other kind of video, even one made from images, is known only by its `sample`.
        stream = video.stream if type(video) is ImageFrames else lambda: video.sample(None).pixels
    return Footage(video, fingerprint, numbers, times, step, width, height, middle.hdr, stream)
