"""Telling which videos are the same footage, and grouping the rows that have something in common."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import scipy
from jaxtyping import Int

from interp.core.frames import Video

_SKETCH_STEP = 7


def source_of(video: Video) -> str:
    """A digest of all of a video's footage, which the windows of one file share."""
    return getattr(video, "content", video.fingerprint)()


def same_footage(videos: Sequence[Video | None]) -> list[object]:
    """A value for each video, equal for windows of one file and for copies of frames in memory. No file is read."""
    sketches = {
        video: hash(video.pixels[len(video.pixels) // 2, ::_SKETCH_STEP, ::_SKETCH_STEP].tobytes())
        for video in set(videos)
        if video is not None and hasattr(video, "pixels")
    }
    counts = Counter(sketches.values())
    # Only videos with equal sketches can be copies, so most are never hashed.
    digests = {video: video.fingerprint() for video, sketch in sketches.items() if counts[sketch] > 1}
    return [video and (digests.get(video) or getattr(video, "path", video)) for video in videos]


def linked_rows(*columns: Sequence[object]) -> Int[np.ndarray, " row"]:
    """Number the groups of rows that have a value of a column in common, directly or through other rows.

    An empty value links nothing. Groups are numbered in the order of their first rows.
    """
    count = len(columns[0])
    links = []
    for column in columns:
        first_rows: dict[object, int] = {}
        links += [(row, first_rows.setdefault(value, row)) for row, value in enumerate(column) if value]
    rows, firsts = np.array(links, int).reshape(-1, 2).T
    return components(count, rows, firsts)


def components(count: int, a: Int[np.ndarray, " link"], b: Int[np.ndarray, " link"]) -> Int[np.ndarray, " item"]:
    """The connected components of `count` items, where each of `a` is linked to its place in `b`."""
    if (a == b).all():
        return np.arange(count)
    links = scipy.sparse.coo_array((np.ones(len(a)), (a, b)), shape=(count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]
