"""Video files, read and written with PyAV."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.video.stream import VideoStream
from jaxtyping import Float, Int, UInt8

from interp.core.digests import digest, file_digest
from interp.core.errors import InterpError
from interp.core.files import publishing
from interp.core.frames import Frames, earliest_on, evenly_spaced, frames_at_rate
from interp.media.containers import counts_milliseconds
from interp.media.pictures import as_played, is_untagged_hd
from interp.media.seeking import DamageError, Index, numbered_frames, opened, read_index
from interp.media.windows import Decoded, Window, decode_windows

_TICK = Fraction(1, 90_000)


@dataclass(frozen=True)
class VideoFile:
    """The frames shown from `start` up to but not including `end`, in seconds after the file's first frame."""

    path: Path
    start: float | None = None
    end: float | None = None

    def size(self) -> int:
        return self.path.stat().st_size

    def content(self) -> str:
        try:
            return file_digest(self.path)
        except FileNotFoundError as error:
            raise InterpError(f"there is no video at {self.path} any more; restore it") from error

    def fingerprint(self) -> str:
        fields = ["video", self.content(), self.start, self.end]
        # Up to interp 0.2.0, these could be a frame off.
        is_rounded = self.start or self.end or counts_milliseconds(self.path)
        return digest([*fields, "times are rounded"] if is_rounded else fields)

    def sample(self, count: int | None) -> Frames:
        """Pick `count` evenly spaced frames, or all for None. Only those are ever held in memory."""
        ((_, frames),) = sample_windows([self], count)
        if isinstance(frames, InterpError):
            raise frames
        return frames

    def timeline(self) -> tuple[Int[np.ndarray, " frame"], Float[np.ndarray, " frame"], float]:
        """Give the number and the time in the file of each of the clip's frames, and the usual gap between frames."""
        index = self._index()
        ((_, decoded),) = decode_windows(index, [self._window(index, index.times, [])])
        if isinstance(decoded, InterpError):
            raise decoded
        numbers = self._inside(index, decoded.times)
        return numbers, decoded.times[numbers], index.step

    def stream(self, first: int, stop: int) -> Iterator[UInt8[np.ndarray, "height width 3"]]:
        """Yield the frames with these numbers in the file, one at a time."""
        index = self._index()
        # Numbers that the index does not give this window come from a file whose packets mislead.
        as_predicted = np.array_equal(self._inside(index, index.times), np.arange(first, stop))
        jumps = index.jumps([(first, stop)]) if as_predicted else {}
        while True:
            try:
                with opened(self.path) as (container, stream):
                    for number, frame in numbered_frames(container, stream, index, jumps):
                        if number == first:
                            yield as_played(frame, stream)
                            first += 1
                        if first >= stop:
                            break
                return
            except DamageError as fault:
                jumps, reached = index.detour(jumps, fault)
                if first < reached:
                    raise

    def is_untagged_hd(self) -> bool:
        """Tell whether its colours are taken for BT.709 on account of its size. Decodes one frame."""
        with opened(self.path) as (container, stream):
            return any(is_untagged_hd(frame, stream) for frame in islice(container.decode(stream), 1))

    def _index(self) -> Index:
        is_window = self.start or self.end
        return _shared_index(self.path, self.content()) if is_window and self.path.is_file() else read_index(self.path)

    def _inside(self, index: Index, times: Float[np.ndarray, " frame"]) -> Int[np.ndarray, " inside"]:
        return np.arange(*self._window(index, times, []).span)

    def _window(self, index: Index, times: Float[np.ndarray, " frame"], wanted: list[int]) -> Window:
        start, end = (earliest_on(bound, index.step) for bound in (self.start or 0, self.end or math.inf))
        first, last = np.searchsorted(times, [start, end]).tolist()
        return Window(end, (min(first, last), last), wanted)

    def _extent(self, index: Index, times: Float[np.ndarray, " frame"]) -> tuple[float, int]:
        """The clip's duration, and the number of frames in its file."""
        first, last = times[self._inside(index, times)[[0, -1]]]
        total = len(times) if self.end is None else max(len(times), index.packets)
        return round(float(last - first + index.step), 2), total

    def _choose(
        self, index: Index, times: Float[np.ndarray, " frame"], count: int | None, fps: float | None
    ) -> list[int]:
        inside = self._inside(index, times)
        if not len(inside):
            return []
        if count and fps:
            duration, _ = self._extent(index, times)
            count = min(frames_at_rate(duration, len(inside), fps), count)
        return inside[evenly_spaced(times[inside], count)].tolist()

    def _frames(self, index: Index, decoded: Decoded, chosen: list[int]) -> Frames | InterpError:
        times = decoded.times
        if not chosen:
            return InterpError(
                f"{self.path} has no frame between start {self.start} and end {self.end}; "
                f"its last frame is at {times[-1]:.2f} s"
            )
        if len({decoded.pixels[number].shape for number in chosen}) > 1:
            return InterpError(f"{self.path} changes frame size part-way; encode it again at one size")
        inside = self._inside(index, times)
        began = times[inside[0]]
        return Frames(
            np.stack([decoded.pixels[number] for number in chosen]),
            tuple(round(float(times[number] - began), 3) for number in chosen),
            *self._extent(index, times),
            decoded.hdr,
            len(inside),
        )


@lru_cache(maxsize=16)
def _shared_index(path: Path, content: str) -> Index:
    """Windows that are read one by one go through their file's packets once, while its `content` stays the same."""
    return read_index(path)


def sample_windows(
    videos: Sequence[VideoFile], count: int | None, fps: float | None = None
) -> Iterator[tuple[VideoFile, Frames | InterpError]]:
    """Give what `sampled` would give or raise for each of some windows of one file, in the order of their ends."""
    try:
        index = videos[0]._index()
    except InterpError as error:
        yield from ((video, error) for video in videos)
        return
    # Packet times predict frame times without decoding. Where they are wrong, a second pass fetches the right frames.
    predicted = index.times
    windows = {video._window(index, predicted, video._choose(index, predicted, count, fps)): video for video in videos}
    for seek in (True, False):
        mispredicted = {}
        for window, decoded in decode_windows(index, list(windows), seek):
            video = windows[window]
            if isinstance(decoded, InterpError):
                yield video, decoded
                continue
            chosen = video._choose(index, decoded.times, count, fps)
            if seek and not decoded.pixels.keys() >= set(chosen):
                mispredicted[video._window(index, decoded.times, chosen)] = video
            else:
                yield video, video._frames(index, decoded, chosen)
        windows = mispredicted


def write_lossless(
    path: Path,
    pixels: Iterable[UInt8[np.ndarray, "height width 3"]],
    fps: int | Fraction,
    times: Float[np.ndarray, " frame"] | None = None,
) -> None:
    """Write RGB H.264 in MP4 with no quantisation, so that decoding returns every pixel.

    `times` has each frame's time in seconds, where the rate varies.
    """
    with publishing(path) as temporary, av.open(f"file:{temporary}", "w", format="mp4") as container:
        stream = container.add_stream("libx264rgb", rate=fps, options={"qp": "0", "preset": "veryfast"})
        assert isinstance(stream, VideoStream)
        stream.pix_fmt = "rgb24"
        if times is not None:
            stream.codec_context.time_base = _TICK
        tick = -1
        for index, image in enumerate(pixels):
            if index == 0:
                stream.height, stream.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            if times is not None:
                tick = max(tick + 1, round(times[index] / _TICK))  # MP4 allows no two frames at one time.
                frame.pts = tick
                frame.time_base = _TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
