"""Working out which rows of a manifest must stay on one side of a split."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from scipy.cluster.hierarchy import DisjointSet

from interp.core.clips import Clip
from interp.media.images import ImageSequence
from interp.media.video import VideoFile


def default_scenes(clips: Sequence[Clip], stated: Sequence[bool]) -> list[str]:
    """Each clip's scene. A stated scene stands; other clips join their pair and whatever shares their footage."""
    if all(stated):
        return [clip.scene for clip in clips]
    groups = DisjointSet(range(len(clips)))
    first_of_pair: dict[tuple[str, str], int] = {}
    for index, clip in enumerate(clips):
        if clip.pair:
            groups.merge(index, first_of_pair.setdefault((clip.dataset, clip.pair), index))
    for first, second in _shared_footage(clips):
        groups.merge(first, second)
    scenes = [clip.scene for clip in clips]
    for members in groups.subsets():
        name = min((not stated[index], clips[index].scene) for index in members)[1]
        for index in members:
            if not stated[index]:
                scenes[index] = name
    return scenes


def _shared_footage(clips: Sequence[Clip]) -> Iterator[tuple[int, int]]:
    """Links between clips that show overlapping stretches of the same bytes, under whatever file names."""
    sources = {i: clip.source for i, clip in enumerate(clips) if isinstance(clip.source, VideoFile | ImageSequence)}
    files = {source.path.resolve(): source for source in sources.values()}
    sizes = {path: source.size() for path, source in files.items()}
    counts = Counter(sizes.values())
    # Only files of equal size can be copies, so most are never read.
    content = {path: files[path].content() if counts[size] > 1 else str(path) for path, size in sizes.items()}
    stretches = defaultdict(list)
    for index, source in sources.items():
        start, end = (source.start, source.end) if isinstance(source, VideoFile) else (None, None)
        stretches[content[source.path.resolve()]].append((start or 0.0, end or math.inf, index))
    for group in stretches.values():
        reach, previous = 0.0, 0
        for start, end, index in sorted(group):
            if start < reach:
                yield previous, index
            reach, previous = max(reach, end), index
