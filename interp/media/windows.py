"""Decoding several windows of one video file in one pass."""

import heapq
import re
from array import array
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from av.video.stream import VideoStream
from jaxtyping import Float

from interp.core.errors import InterpError
from interp.core.limits import require_sample_fits, require_within
from interp.media.pictures import as_played, is_hdr
from interp.media.seeking import DamageError, Index, Jumps, Span, numbered_frames, opened

_MOST_BYTES_HELD = 2**28


@dataclass(frozen=True, eq=False)
class Window:
    """The frames up to `end` seconds, which the index puts at `span`, and the numbers of those that are `wanted`."""

    end: float
    span: Span
    wanted: Sequence[int]


@dataclass(frozen=True, eq=False)
class Decoded:
    """Frame times from the file's first frame to just past a window, and the upright pixels of its wanted frames."""

    times: Float[np.ndarray, " frame"]
    pixels: dict[int, np.ndarray]
    hdr: bool


def decode_windows(
    index: Index, windows: Sequence[Window], seek: bool = True
) -> Iterator[tuple[Window, Decoded | InterpError]]:
    """Yield each window as soon as its end is reached. Damage is an error of those that have a frame that it spoils."""
    for together in _passes(index, windows):
        left = dict.fromkeys(together)
        jumps = index.jumps(window.span for window in together) if seek else {}
        while left:
            try:
                for window, result in _one_pass(index, list(left), jumps):
                    del left[window]
                    yield window, result
            except DamageError as fault:
                jumps, reached = index.detour(jumps, fault)
                for window in [window for window in left if window.span[0] < reached]:
                    del left[window]
                    yield window, fault
            except InterpError as error:
                yield from ((window, error) for window in left)
                break


def _passes(index: Index, windows: Sequence[Window]) -> Iterator[list[Window]]:
    """All windows are one pass, unless so many overlap that their frames would fill the memory."""
    waiting = sorted(windows, key=lambda window: window.span)
    while waiting:
        together: list[Window] = []
        later: list[Window] = []
        unfinished: list[int] = []
        for window in waiting:
            first, last = window.span
            while unfinished and unfinished[0] <= first:
                heapq.heappop(unfinished)
            if len(unfinished) * len(window.wanted) * index.frame_bytes > _MOST_BYTES_HELD:
                later.append(window)
            else:
                together.append(window)
                heapq.heappush(unfinished, last)
        yield together
        waiting = later


def _one_pass(index: Index, windows: list[Window], jumps: Jumps) -> Iterator[tuple[Window, Decoded | InterpError]]:
    path = index.path
    unfinished = deque(sorted(windows, key=lambda window: window.end))
    pixels: dict[Window, dict[int, np.ndarray]] = {window: {} for window in windows}
    wanting = defaultdict(list)
    for window in windows:
        for number in set(window.wanted):
            wanting[number].append(window)
    hdr = set()
    stamps = array("d")

    def finished(window: Window) -> tuple[Window, Decoded]:
        # AVI stamps frames in decoding order, although they arrive in display order.
        ordered = np.sort(stamps, kind="stable")
        return window, Decoded(index.unrounded(ordered - ordered[0]), pixels.pop(window), window in hdr)

    def ended() -> Iterator[tuple[Window, Decoded]]:
        while stamps and unfinished and index.unrounded(stamps[-1] - stamps[0]) >= unfinished[0].end:
            yield finished(unfinished.popleft())

    with opened(path) as (container, stream):
        frames = numbered_frames(container, stream, index, jumps)
        while True:
            try:
                number, frame = next(frames)
            except StopIteration:
                break
            except DamageError as damage:
                # A window may end just where the damage begins. With jumps, the index itself may be at fault.
                if len(stamps) == damage.number and not jumps:
                    stamps.frombytes(index.stamps[damage.number : damage.number + 1].tobytes())
                    yield from ended()
                raise
            stamps.frombytes(index.stamps[len(stamps) : number].tobytes())  # Those of the frames that were jumped over.
            stamps.append(number * index.step if frame.time is None else frame.time)
            yield from ended()
            if not unfinished:
                return
            require_within(path, "frames in a video", len(stamps), "cut it into parts")
            picture = None
            for window in filter(pixels.__contains__, wanting.pop(number, ())):
                try:
                    require_sample_fits(path, frame.width, frame.height, len(window.wanted))
                except InterpError as error:
                    unfinished.remove(window)
                    del pixels[window]
                    yield window, error
                    continue
                picture = as_played(frame, stream) if picture is None else picture
                pixels[window][number] = picture
                if is_hdr(frame):
                    hdr.add(window)
        if not stamps:
            raise InterpError(f"{path} has no frames; check the file")
        shown_for = max(index.step, float((frame.duration or 0) * (stream.time_base or 0)))
        first = min(stamps)
        _require_whole(path, stream, decoded=max(stamps) - first + shown_for, first=first, step=index.step)
    yield from map(finished, unfinished)


def _require_whole(path: Path, stream: VideoStream, decoded: float, first: float, step: float) -> None:
    """Compare the decoded length with the header's, since a file can have its full size and still lack its end."""
    matroska_end = stream.metadata.get("DURATION", "")
    if re.fullmatch(r"\d+:\d+:\d+\.?\d*", matroska_end):
        hours, minutes, seconds = map(float, matroska_end.split(":"))
        stated = 3600 * hours + 60 * minutes + seconds - first
    elif not stream.container.format.name.startswith(("mov", "asf")):
        return  # Its stated length is a guess, or a frame count, which is often wrong.
    else:
        tick = stream.time_base or 0
        # Frames that come before the first keyframe count in the header, and are never shown.
        unshown = 0 if stream.start_time is None else max(first - float(stream.start_time * tick), 0)
        stated = float((stream.duration or 0) * tick) - unshown
    if stated - decoded > max(2.5 * step, 0.1):
        raise InterpError(
            f"{path} is truncated: it should last {stated:.2f} s and ends at {decoded:.2f} s; copy it again"
        )
