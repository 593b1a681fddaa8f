"""Opening a video file, and reaching its frames by number without decoding all that come before."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import dropwhile, islice
from pathlib import Path
from typing import TypeVar

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import PictureType
from av.video.stream import VideoStream
from jaxtyping import Float, Int

from interp.core.errors import InterpError
from interp.core.limits import LIMITS, require_sample_fits, require_within
from interp.media.containers import counts_milliseconds, is_cut_short

# These containers store every frame's own time, and in these codecs a packet is one frame.
_SEEKABLE_FORMATS = ("mov", "matroska")
_SEEKABLE_CODECS = ("h264", "hevc", "vp9", "av1", "prores", "mjpeg")
_H264_PARAMETERS = 8
_HEVC_PARAMETERS = 34
_MOST_B_FRAMES = 16
_NTSC = Fraction(1000, 1001)
_START = -1

_Times = TypeVar("_Times", float, np.ndarray)

Span = tuple[int, int]
"""The numbers of a first and a last frame."""

Jumps = dict[int, int]
"""For each frame after which decoding leaves off, the keyframe to go on from. Under -1 is any that it starts at."""


class DamageError(InterpError):
    """Decoding cannot be trusted from the frame `number` up to the next keyframe."""

    def __init__(self, path: Path, number: int) -> None:
        # The decoder refuses a frame that is too large in the same way.
        or_large = "" if number else ", or past the limit of pixels in a frame"
        super().__init__(f"{path} is damaged at frame {number}{or_large}; copy or encode it again")
        self.number = number


@dataclass(frozen=True, eq=False)
class Index:
    """What a file's packets predict of its frames: their times, as `ticks` of its clock and as `stamps` in seconds.

    `keyframes` has the numbers of the frames at which decoding may begin, and `seeks` says whether a seek is trusted to
    reach one. A `rounded_rate` is a steady frame rate whose times the container has rounded to milliseconds.
    """

    path: Path
    ticks: Int[np.ndarray, " frame"]
    stamps: Float[np.ndarray, " frame"]
    keyframes: Int[np.ndarray, " keyframe"]
    seeks: bool
    packets: int
    step: float
    rounded_rate: Fraction | None
    frame_bytes: int

    @property
    def times(self) -> Float[np.ndarray, " frame"]:
        return self.unrounded(self.stamps - self.stamps[:1])

    def unrounded(self, times: _Times) -> _Times:
        """Give times since the first frame as a container with a finer clock has them."""
        rate = self.rounded_rate
        return np.round(times * float(rate)) * rate.denominator / rate.numerator if rate else times

    def jumps(self, spans: Iterable[Span]) -> Jumps:
        """Leave out what none of these spans needs."""
        jumps = {}
        reached = 0  # The first frame is always decoded: it sets the time, and some encoders describe themselves in it.
        for first, last in sorted(spans) if self.seeks else ():
            earlier = self.keyframes[: np.searchsorted(self.keyframes, first, side="right")]
            if len(earlier) and earlier[-1] > reached + 1:
                jumps[reached] = int(earlier[-1])
            reached = max(reached, last)
        return jumps

    def detour(self, jumps: Jumps, fault: DamageError) -> tuple[Jumps, float]:
        """Give the jumps to try after a fault, and the first frame that they reach, which is infinite if none is left.

        A fault is taken for the file's own only where no seek could have caused it.
        """
        start = jumps.get(_START, 0)
        if jumps.keys() <= {_START}:
            later = self.keyframes[self.keyframes > fault.number]
            if not len(later):
                return {}, math.inf
            start = int(later[0])
        return {_START: start} if start else {}, start


@contextmanager
def opened(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    try:
        options = {"protocol_whitelist": "file", "max_pixels": str(2 * LIMITS["pixels in a frame"])}
        # The whitelist keeps a playlist that poses as a video from reaching the network.
        with av.open(f"file:{path}", options=options, metadata_errors="replace") as container:
            stream = container.streams.best("video")
            if not isinstance(stream, VideoStream):
                raise InterpError(f"{path} has no video stream; check the file")
            if stream.codec_context is None:
                raise InterpError(f"{path} uses a codec that cannot be decoded here; encode it as H.264")
            if is_cut_short(path, container.format.name):
                raise InterpError(f"{path} is truncated: it ends inside its own data; copy it again")
            require_sample_fits(path, stream.width, stream.height, 1)
            stream.codec_context.options = {"max_pixels": options["max_pixels"]}
            yield container, stream
    except av.FFmpegError as error:
        raise InterpError(
            f"{path} cannot be decoded ({error.strerror}); it is truncated, damaged, not a video, "
            "or past the limit of pixels in a frame"
        ) from error


def read_index(path: Path) -> Index:
    """Go through a file's packets. One frame is decoded, and only if the file begins in mid-stream."""
    shown: list[int] = []
    keys: list[int] = []
    opening = None
    with opened(path) as (container, stream):
        codec = stream.codec_context.codec.canonical_name
        setup = stream.codec_context.extradata or b""
        trusted = container.format.name.startswith(_SEEKABLE_FORMATS) and codec in _SEEKABLE_CODECS
        redefined = False
        for packet in container.demux(stream):
            if packet.pts is None:
                trusted = trusted and not packet.size
                continue
            if opening is None:
                opening = packet.pts, packet.is_keyframe
            elif packet.is_keyframe and not packet.is_discard:
                # Files that were joined change the decoder's parameters part-way, and a jump must not pass over that.
                restates = trusted and _has_parameter_sets(memoryview(packet), codec, setup)
                redefined = redefined or restates
                if restates or not redefined:
                    keys.append(packet.pts)
            if packet.has_sidedata("new_extradata"):
                trusted, redefined = False, True
                keys = [key for key in keys if key != packet.pts]
            if not packet.is_discard:
                shown.append(packet.pts)
                require_within(path, "frames in a video", len(shown), "cut it into parts")
        rate = Fraction(stream.guessed_rate or stream.average_rate or 25)
        numerator, denominator = (stream.time_base or 0).as_integer_ratio()
        frame_bytes = 3 * stream.width * stream.height
    ticks = np.sort(np.array(shown, np.int64))
    if shown and opening and (not opening[1] or ticks[0] < opening[0]):
        # A damaged first frame keeps its place, so that the times of the others hold.
        with opened(path) as (container, stream), suppress(av.FFmpegError):
            for frame in islice(container.decode(stream), 1):
                trusted = trusted and (frame.pts == ticks[0] or _stands_alone(frame))
                ticks = ticks[ticks >= (ticks[0] if frame.pts is None else frame.pts)]
    trusted = trusted and bool((np.diff(ticks) > 0).all()) and keys == sorted(keys)
    keyframes = np.flatnonzero(np.isin(ticks, keys))
    stamps = ticks.astype(float) * numerator / denominator
    rounded_rate = _rounded_rate(stamps - stamps[:1], rate) if counts_milliseconds(path) else None
    step = 1 / float(rounded_rate or rate)
    return Index(path, ticks, stamps, keyframes, trusted, len(shown), step, rounded_rate, frame_bytes)


def _rounded_rate(times: Float[np.ndarray, " frame"], stated: Fraction) -> Fraction | None:
    """Find the rate of which these times are roundings. FFmpeg states one such as 60000/1001 only roughly."""
    ntsc = round(stated / _NTSC) * _NTSC
    rate = ntsc if math.isclose(ntsc, stated, rel_tol=1e-5) else stated
    counts = times * float(rate)
    # A time and the first frame's may each be half a millisecond off.
    is_steady = (np.abs(counts - counts.round()) <= 1e-3 * float(rate)).all()
    return rate if is_steady and (1000 / rate).denominator > 1 else None


def _has_parameter_sets(packet: memoryview, codec: str, setup: bytes) -> bool:
    """Tell whether an H.264 or HEVC packet holds picture parameters. It is a run of units that state their length."""
    if codec not in ("h264", "hevc"):
        return False
    width = 1 + int.from_bytes(setup[4:5] if codec == "h264" else setup[21:22]) % 4
    position = 0
    while position + width < len(packet):
        header = packet[position + width]
        if (header & 31 == _H264_PARAMETERS) if codec == "h264" else (header >> 1 == _HEVC_PARAMETERS):
            return True
        position += width + int.from_bytes(packet[position : position + width])
    return False


def numbered_frames(
    container: InputContainer, stream: VideoStream, index: Index, jumps: Jumps
) -> Iterator[tuple[int, av.VideoFrame]]:
    """Yield frames with the numbers that they have in a full decoding. With `jumps`, each is held to the index."""
    number = jumps.get(_START, 0)
    frames = _past_damage(container, stream, index, number) if number else _sound(container.demux(stream), stream)
    while True:
        try:
            frame = next(frames, None)
        except av.FFmpegError as error:
            raise DamageError(index.path, number) from error
        if frame is None:
            break
        if frame.is_corrupt or (jumps and (number == len(index.ticks) or frame.pts != index.ticks[number])):
            raise DamageError(index.path, number)
        yield number, frame
        if number in jumps:
            number = jumps[number]
            frames = _from_keyframe(container, stream, int(index.ticks[number]))
        else:
            number += 1
    if jumps and number < len(index.ticks):
        raise DamageError(index.path, number)


def _from_keyframe(container: InputContainer, stream: VideoStream, tick: int) -> Iterator[av.VideoFrame]:
    container.seek(tick, stream=stream)
    yield from _from_packet(container, stream, tick)


def _past_damage(container: InputContainer, stream: VideoStream, index: Index, number: int) -> Iterator[av.VideoFrame]:
    """Start at a keyframe, with nothing decoded before it but the packet in which an encoder describes itself."""
    with suppress(av.FFmpegError):
        next(container.demux(stream)).decode()
    stream.codec_context.flush_buffers()
    return (_from_keyframe if index.seeks else _from_packet)(container, stream, int(index.ticks[number]))


def _from_packet(container: InputContainer, stream: VideoStream, tick: int) -> Iterator[av.VideoFrame]:
    """Decode from the packet with this time. Nothing comes of one that leans on earlier frames."""
    for frame in _sound(dropwhile(lambda packet: packet.pts != tick, container.demux(stream)), stream):
        if frame.pts == tick and not _stands_alone(frame):
            return
        # In an open group of pictures, frames that are shown before the keyframe lean on the group before.
        if frame.pts is None or frame.pts >= tick:
            yield frame


def _sound(packets: Iterable[av.Packet], stream: VideoStream) -> Iterator[av.VideoFrame]:
    """Decode packets. B-frames lean on the frame after them, so they wait for it, and are dropped if it is damaged."""
    waiting: list[av.VideoFrame] = []
    for frame in _decoded(packets, stream):
        if frame.is_corrupt:
            yield frame
            return
        waiting.append(frame)
        if frame.pict_type != PictureType.B or len(waiting) > _MOST_B_FRAMES:
            yield from waiting
            waiting.clear()
    yield from waiting


def _decoded(packets: Iterable[av.Packet], stream: VideoStream) -> Iterator[av.VideoFrame]:
    """Decode packets. Before the error of one that fails come the earlier frames that the decoder still holds."""
    for packet in packets:
        try:
            yield from stream.decode(packet)
        except av.FFmpegError:
            end = av.Packet()
            end.time_base = packet.time_base
            held = stream.decode(end) if packet.pts is not None else []
            yield from [frame for frame in held if frame.pts is not None and frame.pts < (packet.pts or 0)]
            raise


def _stands_alone(frame: av.VideoFrame) -> bool:
    """A container also marks as keyframes those at which a gradual refresh begins."""
    return bool(frame.key_frame) and frame.pict_type == PictureType.I
