"""Working out which clips must stay on one side of a split."""

from collections import Counter
from collections.abc import Sequence

from scipy.cluster.hierarchy import DisjointSet

from interp.core.clips import Clip, ClipSet
from interp.core.sharing import Share
from interp.media.images import ImageSequence
from interp.media.video import VideoFile


def default_scenes(clips: Sequence[Clip], stated: Sequence[bool]) -> list[str]:
    """Each clip's scene. A stated scene stands; other clips join their pair and whatever shares their footage."""
    if all(stated):
        return [clip.scene for clip in clips]
    groups = DisjointSet(range(len(clips)))
    first: dict[object, int] = {}
    for index, (clip, content) in enumerate(zip(clips, footage(clips), strict=True)):
        for link in filter(None, (clip.pair and (clip.dataset, clip.pair), content)):
            groups.merge(index, first.setdefault(link, index))
    scenes = [clip.scene for clip in clips]
    for members in groups.subsets():
        name = min((not stated[index], clips[index].scene) for index in members)[1]
        for index in members:
            if not stated[index]:
                scenes[index] = name
    return scenes


def footage(clips: Sequence[Clip]) -> list[str | None]:
    """Equal for clips cut from the same bytes, under whatever file names. None for a clip with no file."""
    videos = [clip.video if isinstance(clip.video, VideoFile | ImageSequence) else None for clip in clips]
    files = {video.path.resolve(): video for video in videos if video}
    sizes = {path: video.size() for path, video in files.items()}
    counts = Counter(sizes.values())
    # Only files of equal size can be copies, so most are never read.
    content = {path: files[path].content() if counts[size] > 1 else str(path) for path, size in sizes.items()}
    return [content[video.path.resolve()] if video else None for video in videos]


def sharing_frames(clips: Sequence[Clip]) -> list[list[int]]:
    """Rows in groups that are cheapest to run together: those of one scene, and those of one video."""
    groups = DisjointSet(range(len(clips)))
    first: dict[object, int] = {}
    for index, clip in enumerate(clips):
        for link in filter(None, (clip.scene, getattr(clip.video, "path", clip.video))):
            groups.merge(index, first.setdefault(link, index))
    return sorted(map(sorted, groups.subsets()))


def share_of(clips: ClipSet, share: Share) -> ClipSet | None:
    """None for a share that gets nothing."""
    rows = sorted(row for group in share.of(sharing_frames(list(clips))) for row in group)
    return clips[rows] if rows else None
