"""The frames sampled from video files, kept so that a file is decoded once however often a job shows it.

They lie in a temporary file with no name, which goes with the last clip that has frames in it, or with the process.
"""

import math
import os
import shutil
import tempfile
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from interp.core.frames import Frames, Video
from interp.media.video import VideoFile, sample_windows

DECODING_THREADS = min(os.cpu_count() or 1, 4)
SHARE_OF_FREE_SPACE = 0.25


class _Spool:
    def __init__(self) -> None:
        self.room = SHARE_OF_FREE_SPACE * shutil.disk_usage(tempfile.gettempdir()).free
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)


@dataclass(frozen=True, eq=False)
class _Kept:
    """Where the pixels of `frames` are, and the `content` of the file that they came from."""

    content: str
    frames: Frames
    spool: _Spool
    offset: int
    shape: tuple[int, ...]


_LOCK = threading.Lock()
_SPOOLS: weakref.WeakSet[_Spool] = weakref.WeakSet()  # There is at most one.
_KEPT: weakref.WeakKeyDictionary[VideoFile, dict[int | None, _Kept]] = weakref.WeakKeyDictionary()


def keep(video: VideoFile, count: int | None, frames: Frames) -> bool:
    """Keep what `video.sample(count)` has just given. False if there is no room."""
    content = video.content()
    pixels = frames.pixels
    with _LOCK:
        try:
            spool = next(iter(_SPOOLS), None) or _Spool()
            _SPOOLS.add(spool)
            offset = spool.file.seek(0, os.SEEK_END)
            if offset + pixels.nbytes > spool.room:
                return False
            pixels.tofile(spool.file)
        except OSError:  # A full disk only costs another decoding.
            return False
        described = replace(frames, pixels=np.empty((0, 0, 0, 3), np.uint8))
        _KEPT.setdefault(video, {})[count] = _Kept(content, described, spool, offset, pixels.shape)
    return True


def _find(video: VideoFile, count: int | None) -> _Kept | None:
    kept = _KEPT.get(video, {}).get(count)
    return kept if kept and kept.content == video.content() else None


def kept_sample(video: Video, count: int | None) -> Frames:
    """`video.sample(count)`, with no decoding if the frames are kept. From now on they are."""
    if not isinstance(video, VideoFile):
        return video.sample(count)
    kept = _find(video, count)
    if kept is None:
        frames = video.sample(count)
        keep(video, count, frames)
        return frames
    with _LOCK:
        kept.spool.file.seek(kept.offset)
        pixels = np.fromfile(kept.spool.file, np.uint8, math.prod(kept.shape))
    return replace(kept.frames, pixels=pixels.reshape(kept.shape))


def by_file(videos: Iterable[Video]) -> list[list[VideoFile]]:
    """The distinct windows of each video file. Other kinds of video are left out."""
    files = defaultdict(list)
    for video in dict.fromkeys(videos):
        if isinstance(video, VideoFile):
            files[video.path].append(video)
    return list(files.values())


class ReadAhead:
    """Decodes the next few files in threads while a model runs. It starts when the first video is asked for.

    `counts` has the videos in the order in which they will be wanted, each with the number of frames that sampling
    `frames` at the rate `fps` comes to.
    """

    def __init__(self, counts: Mapping[Video, int | None], frames: int | None, fps: float | None) -> None:
        self._counts = counts
        self._frames = frames
        self._fps = fps
        self._waiting = deque(by_file(counts))
        self._started: dict[Path, Future[dict[VideoFile, Frames]]] = {}
        self._pool = ThreadPoolExecutor(DECODING_THREADS)

    def sample(self, video: Video, count: int | None) -> Frames:
        while self._waiting and len(self._started) <= DECODING_THREADS:
            if lacking := [each for each in self._waiting.popleft() if not _find(each, self._counts[each])]:
                self._started[lacking[0].path] = self._pool.submit(self._read, lacking)
        if isinstance(video, VideoFile) and video.path in self._started:
            return self._started.pop(video.path).result().get(video) or kept_sample(video, count)
        return kept_sample(video, count)

    def _read(self, windows: list[VideoFile]) -> dict[VideoFile, Frames]:
        """Keep the windows' frames, and give the first that finds no room. A fault shows when its clip is asked for."""
        for video, result in sample_windows(windows, self._frames, self._fps):
            if isinstance(result, Frames) and not keep(video, self._counts[video], result):
                return {video: result}
        return {}
