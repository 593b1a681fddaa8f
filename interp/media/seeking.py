"""Opening a video file, and reaching its frames by number without decoding all that come before."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import dropwhile, islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import PictureType
from av.video.stream import VideoStream
from jaxtyping import Float, Int

from interp.core.errors import InterpError
from interp.core.limits import LIMITS, require_sample_fits, require_within
from interp.media.containers import is_cut_short

# These containers store every frame's own time, and in these codecs a packet is one frame.
_SEEKABLE_FORMATS = ("mov", "matroska")
_SEEKABLE_CODECS = ("h264", "hevc", "vp9", "av1", "prores", "mjpeg")
_H264_PARAMETERS = 8
_HEVC_PARAMETERS = 34

Span = tuple[int, int]
"""The numbers of a first and a last frame."""


class SeekError(Exception):
    """The frames are not those that the packets promised, so the file must be decoded from its start."""


@dataclass(frozen=True, eq=False)
class Index:
    """What a file's packets predict of its frames: their times, as `ticks` of its clock and as `stamps` in seconds.

    `keyframes` has the numbers of the frames at which decoding may begin. It is empty where seeking is not trusted.
    """

    path: Path
    ticks: Int[np.ndarray, " frame"]
    stamps: Float[np.ndarray, " frame"]
    keyframes: Int[np.ndarray, " keyframe"]
    packets: int
    step: float
    frame_bytes: int

    @property
    def times(self) -> Float[np.ndarray, " frame"]:
        return self.stamps - self.stamps[:1]

    def jumps(self, spans: Iterable[Span]) -> dict[int, int]:
        """For each frame after which nothing is needed for a while, the keyframe to go on from."""
        jumps = {}
        reached = 0  # The first frame is always decoded: it sets the time, and some encoders describe themselves in it.
        for first, last in sorted(spans):
            earlier = self.keyframes[: np.searchsorted(self.keyframes, first, side="right")]
            if len(earlier) and earlier[-1] > reached + 1:
                jumps[reached] = int(earlier[-1])
            reached = max(reached, last)
        return jumps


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
            elif trusted and packet.is_keyframe and not packet.is_discard:
                # Files that were joined change the decoder's parameters part-way, and a jump must not pass over that.
                restates = _has_parameter_sets(memoryview(packet), codec, setup)
                redefined = redefined or restates
                if restates or not redefined:
                    keys.append(packet.pts)
            trusted = trusted and not packet.has_sidedata("new_extradata")
            if not packet.is_discard:
                shown.append(packet.pts)
                require_within(path, "frames in a video", len(shown), "cut it into parts")
        step = 1 / float(stream.guessed_rate or stream.average_rate or 25)
        numerator, denominator = (stream.time_base or 0).as_integer_ratio()
        frame_bytes = 3 * stream.width * stream.height
    ticks = np.sort(np.array(shown, np.int64))
    if shown and opening and (not opening[1] or ticks[0] < opening[0]):
        with opened(path) as (container, stream):
            for frame in islice(container.decode(stream), 1):
                trusted = trusted and (frame.pts == ticks[0] or _stands_alone(frame))
                ticks = ticks[ticks >= (ticks[0] if frame.pts is None else frame.pts)]
    trusted = trusted and bool((np.diff(ticks) > 0).all()) and keys == sorted(keys)
    keyframes = np.flatnonzero(np.isin(ticks, keys if trusted else []))
    return Index(path, ticks, ticks.astype(float) * numerator / denominator, keyframes, len(shown), step, frame_bytes)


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
    container: InputContainer, stream: VideoStream, index: Index, jumps: dict[int, int]
) -> Iterator[tuple[int, av.VideoFrame]]:
    """Yield frames with the numbers that they have in a full decoding. With `jumps`, each is held to the index."""
    frames = container.decode(stream)
    if not jumps:
        yield from enumerate(frames)
        return
    number = 0
    try:
        while (frame := next(frames, None)) is not None:
            if number == len(index.ticks) or frame.pts != index.ticks[number] or frame.is_corrupt:
                raise SeekError
            yield number, frame
            if number in jumps:
                number = jumps[number]
                frames = _from_keyframe(container, stream, int(index.ticks[number]))
            else:
                number += 1
    except av.FFmpegError as error:
        raise SeekError from error
    if number < len(index.ticks):
        raise SeekError


def _from_keyframe(container: InputContainer, stream: VideoStream, tick: int) -> Iterator[av.VideoFrame]:
    container.seek(tick, stream=stream)
    for packet in dropwhile(lambda packet: packet.pts != tick, container.demux(stream)):
        for frame in packet.decode():
            assert isinstance(frame, av.VideoFrame)
            if frame.pts == tick and not _stands_alone(frame):
                raise SeekError
            # In an open group of pictures, frames that are shown before the keyframe lean on the group before.
            if frame.pts is None or frame.pts >= tick:
                yield frame


def _stands_alone(frame: av.VideoFrame) -> bool:
    """A container also marks as keyframes those at which a gradual refresh begins."""
    return bool(frame.key_frame) and frame.pict_type == PictureType.I
