"""Video files, read and written with PyAV."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream
from jaxtyping import Float, Int, UInt8

from interp.core.digests import digest, file_digest
from interp.core.errors import InterpError
from interp.core.files import publishing
from interp.core.frames import Frames, evenly_spaced
from interp.core.limits import LIMITS, require_sample_fits, require_within
from interp.media.containers import is_cut_short

SD_LINES = 576
_HD_WIDTH = 1280
# These numbers are those of ITU-T H.273.
_HDR_TRANSFERS = (16, 18)  # PQ and HLG
_BT709_MATRIX = 1
_UNSTATED_MATRICES = (2, 3)
_BT601_PRIMARIES = (5, 6)
_TICK = Fraction(1, 90_000)


@dataclass(frozen=True, eq=False)
class _Decoded:
    """Frame times from zero, the usual gap between frames, and the upright pixels of some frames."""

    times: Float[np.ndarray, " frame"]
    step: float
    pixels: dict[int, np.ndarray]
    hdr: bool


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
        return digest(["video", self.content(), self.start, self.end])

    def sample(self, count: int | None) -> Frames:
        """Pick `count` evenly spaced frames, or all for None. Only those are ever held in memory."""
        # Packet times predict frame times without decoding. Where they are wrong, a second pass fetches the rest.
        packets = self._packet_times()
        decoded = self._decode(set(self._choose(packets, count).tolist()), count)
        times = decoded.times
        chosen = self._choose(times, count).tolist()
        if not chosen:
            raise InterpError(
                f"{self.path} has no frame between start {self.start} and end {self.end}; "
                f"its last frame is at {times[-1]:.2f} s"
            )
        pixels = decoded.pixels
        if missing := set(chosen) - set(pixels):
            pixels |= self._decode(missing, len(chosen)).pixels
        if len({pixels[index].shape for index in chosen}) > 1:
            raise InterpError(f"{self.path} changes frame size part-way; encode it again at one size")
        window = times[self._window(times)]
        return Frames(
            np.stack([pixels[index] for index in chosen]),
            tuple(round(float(times[index] - window[0]), 3) for index in chosen),
            round(float(window[-1] - window[0] + decoded.step), 2),
            len(times) if self.end is None else max(len(times), len(packets)),
            decoded.hdr,
        )

    def timeline(self) -> tuple[Int[np.ndarray, " frame"], Float[np.ndarray, " frame"], float]:
        """Give the number and the time in the file of each of the clip's frames, and the usual gap between frames."""
        decoded = self._decode(set(), None)
        numbers = self._window(decoded.times)
        return numbers, decoded.times[numbers], decoded.step

    def stream(self, first: int, stop: int) -> Iterator[UInt8[np.ndarray, "height width 3"]]:
        """Yield the frames with these numbers in the file, one at a time."""
        with self._open() as (container, stream):
            for frame in islice(container.decode(stream), first, stop):
                yield _as_played(frame, stream)

    def is_untagged_hd(self) -> bool:
        """Tell whether its colours are taken for BT.709 on account of its size. Decodes one frame."""
        with self._open() as (container, stream):
            return any(_is_untagged_hd(frame, stream) for frame in islice(container.decode(stream), 1))

    def _window(self, times: Float[np.ndarray, " frame"]) -> Int[np.ndarray, " inside"]:
        return np.flatnonzero((times >= (self.start or 0) - 1e-6) & (times < (self.end or math.inf) - 1e-6))

    def _choose(self, times: Float[np.ndarray, " frame"], count: int | None) -> Int[np.ndarray, " chosen"]:
        window = self._window(times)
        return window[evenly_spaced(times[window], count)] if len(window) else window

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, VideoStream]]:
        try:
            options = {"protocol_whitelist": "file", "max_pixels": str(2 * LIMITS["pixels in a frame"])}
            # The whitelist keeps a playlist that poses as a video from reaching the network.
            with av.open(f"file:{self.path}", options=options, metadata_errors="replace") as container:
                stream = container.streams.best("video")
                if not isinstance(stream, VideoStream):
                    raise InterpError(f"{self.path} has no video stream; check the file")
                if stream.codec_context is None:
                    raise InterpError(f"{self.path} uses a codec that cannot be decoded here; encode it as H.264")
                if is_cut_short(self.path, container.format.name):
                    raise InterpError(f"{self.path} is truncated: it ends inside its own data; copy it again")
                require_sample_fits(self.path, stream.width, stream.height, 1)
                stream.codec_context.options = {"max_pixels": options["max_pixels"]}
                yield container, stream
        except av.FFmpegError as error:
            raise InterpError(
                f"{self.path} cannot be decoded ({error.strerror}); it is truncated, damaged, not a video, "
                "or past the limit of pixels in a frame"
            ) from error

    def _packet_times(self) -> Float[np.ndarray, " packet"]:
        with self._open() as (container, stream):
            packets = container.demux(stream)
            stamps = (packet.pts for packet in packets if packet.pts is not None and not packet.is_discard)
            ticks = sorted(islice(stamps, LIMITS["frames in a video"] + 1))
            require_within(self.path, "frames in a video", len(ticks), "cut it into parts")
            return (np.array(ticks, float) - (ticks[0] if ticks else 0)) * float(stream.time_base or 0)

    def _decode(self, wanted: set[int], count: int | None) -> _Decoded:
        """Decode up to `end`, and keep the time of every frame and the pixels of the `wanted` ones."""
        times: list[float] = []
        pixels = {}
        hdr = False
        with self._open() as (container, stream):
            step = 1 / float(stream.guessed_rate or stream.average_rate or 25)
            shown_for = step
            for index, frame in enumerate(container.decode(stream)):
                times.append(index * step if frame.time is None else frame.time)
                if self.end is not None and times[-1] - times[0] >= self.end:
                    break
                require_within(self.path, "frames in a video", len(times), "cut it into parts")
                if frame.is_corrupt:
                    raise InterpError(f"{self.path} is damaged at frame {index}; copy or encode it again")
                shown_for = max(step, float((frame.duration or 0) * (stream.time_base or 0)))
                if index in wanted:
                    require_sample_fits(self.path, frame.width, frame.height, count or len(wanted))
                    pixels[index] = _as_played(frame, stream)
                    hdr = hdr or frame.color_trc in _HDR_TRANSFERS
            else:
                if not times:
                    raise InterpError(f"{self.path} has no frames; check the file")
                self._require_whole(stream, decoded=max(times) - min(times) + shown_for, first=min(times), step=step)
        ordered = np.sort(times)  # AVI stamps frames in decoding order, although they arrive in display order.
        return _Decoded(ordered - ordered[0], step, pixels, hdr)

    def _require_whole(self, stream: VideoStream, decoded: float, first: float, step: float) -> None:
        """Compare the decoded length with the header's, since a file can have its full size and still lack its end."""
        matroska_end = stream.metadata.get("DURATION", "")
        if re.fullmatch(r"\d+:\d+:\d+\.?\d*", matroska_end):
            hours, minutes, seconds = map(float, matroska_end.split(":"))
            stated = 3600 * hours + 60 * minutes + seconds - first
        elif not stream.container.format.name.startswith(("mov", "asf")):
            return  # Its stated length is a guess, or a frame count, which is often wrong.
        else:
            stated = float((stream.duration or 0) * (stream.time_base or 0))
        if stated - decoded > max(2.5 * step, 0.1):
            raise InterpError(
                f"{self.path} is truncated: it should last {stated:.2f} s and ends at {decoded:.2f} s; copy it again"
            )


def _is_untagged_hd(frame: av.VideoFrame, stream: VideoStream) -> bool:
    """Tell whether players take a frame for BT.709, where FFmpeg's converter would take it for BT.601.

    They do if it is large and states no colour matrix. JPEG is BT.601 at any size.
    """
    untagged = frame.colorspace in _UNSTATED_MATRICES and frame.color_primaries not in _BT601_PRIMARIES
    has_chroma = not frame.format.is_rgb and len(frame.format.components) >= 3
    large = frame.height > SD_LINES or frame.width >= _HD_WIDTH
    return untagged and has_chroma and large and "jpeg" not in stream.codec_context.name


def _as_played(frame: av.VideoFrame, stream: VideoStream) -> UInt8[np.ndarray, "height width 3"]:
    if _is_untagged_hd(frame, stream):
        frame.colorspace = _BT709_MATRIX
    return _upright(frame)


def _upright(frame: av.VideoFrame) -> UInt8[np.ndarray, "height width 3"]:
    """Turn and mirror a frame as its display matrix says, so that it looks as it does in a player."""
    pixels = frame.to_ndarray(format="rgb24")
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return pixels
    matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3).astype(np.int64)
    if abs(matrix[0, 0]) >= abs(matrix[0, 1]):
        across, down = matrix[0, 0], matrix[1, 1]
    else:
        pixels = pixels.swapaxes(0, 1)
        across, down = matrix[1, 0], matrix[0, 1]
    if down < 0:
        pixels = pixels[::-1]
    if across < 0:
        pixels = pixels[:, ::-1]
    return pixels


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
