"""Working out which clips must stay on one side of a split."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from interp.core.clips import Clip, ClipSet, DefaultScene, with_default_scenes
from interp.core.linking import linked_rows
from interp.core.sharing import WHOLE, Share
from interp.media.images import ImageFrames
from interp.media.video import VideoFile


def with_scenes(clips: Sequence[Clip]) -> list[Clip]:
    """Give each clip of a manifest a scene. A stated one stands; others join their pair and whatever shares a file."""
    if not any(isinstance(clip.scene, DefaultScene) for clip in clips):
        return list(clips)
    return with_default_scenes(
        clips, [(clip.dataset, clip.pair) if clip.pair else None for clip in clips], _footage(clips)
    )


def _footage(clips: Sequence[Clip]) -> list[str | None]:
    """Name each clip's footage, alike for the same bytes under whatever file names. A clip with no file gets None."""
    videos = [clip.video if isinstance(clip.video, VideoFile | ImageFrames) else None for clip in clips]
    files = {video.path.resolve(): video for video in videos if video}
    sizes = {path: video.size() for path, video in files.items()}
    counts = Counter(sizes.values())
    # Only files of equal size can be copies, so most are never read.
    content = {path: files[path].content() if counts[size] > 1 else str(path) for path, size in sizes.items()}
    return [content[video.path.resolve()] if video else None for video in videos]


def sharing_frames(clips: Sequence[Clip]) -> list[list[int]]:
    """Group the rows that are cheapest to run together: those of one scene, and those of one video."""
    videos = [getattr(clip.video, "path", clip.video) for clip in clips]
    groups: dict[int, list[int]] = {}
    for row, group in enumerate(linked_rows([clip.scene for clip in clips], videos).tolist()):
        groups.setdefault(group, []).append(row)
    return list(groups.values())


def share_of(clips: ClipSet, share: Share) -> ClipSet | None:
    """Select the clips that fall to one share of the work, or None if it gets none."""
    rows = sorted(row for group in share.of(sharing_frames(list(clips))) for row in group)
    return clips[rows] if rows else None


def clips_to_check(share: Share, skip_bad: bool) -> Callable[[ClipSet], ClipSet | None]:
    """A job checks its own clips. But skipping changes which those are, so it must then know of every bad one."""
    return (lambda clips: clips) if skip_bad or share == WHOLE else partial(share_of, share=share)
