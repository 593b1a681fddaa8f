"""The keys of samples, and which of those that interp 0.1.0 stored still hold."""

from collections.abc import Sequence

from interp.cache.stores import RecordStore
from interp.core.digests import digest
from interp.core.errors import InterpError
from interp.core.frames import Video
from interp.media.pictures import SD_LINES
from interp.media.video import VideoFile

_IS_UNTAGGED_HD: dict[str, bool] = {}


def sample_keys(videos: Sequence[Video], frames: int | None, fps: float | None, store: RecordStore) -> dict[Video, str]:
    """The key of each video's sample.

    interp 0.1.0 read untagged HD files as BT.601. Its samples of all other videos keep their keys, and stay hits.
    """
    if fps is not None:
        return {video: digest([video.fingerprint(), frames, {"fps": float(fps)}]) for video in videos}
    keys = {}
    earlier = {}
    for video in videos:
        fingerprint = video.fingerprint()
        keys[video] = digest([fingerprint, frames, "untagged HD is BT.709"])
        earlier_key = digest([fingerprint, frames])
        if keys[video] not in store and earlier_key in store:
            earlier[video] = earlier_key
    for (video, key), sample in zip(earlier.items(), store.read(list(earlier.values())), strict=True):
        # Either side may have been the height, since a sample is turned upright.
        if max(sample["width"], sample["height"]) <= SD_LINES or not _was_misread(video):
            keys[video] = key
    return keys


def _was_misread(video: Video) -> bool:
    if not isinstance(video, VideoFile):
        return False
    content = video.content()
    if content not in _IS_UNTAGGED_HD:
        try:
            _IS_UNTAGGED_HD[content] = video.is_untagged_hd()
        except InterpError:  # Decoding it again will say what is wrong.
            return True
    return _IS_UNTAGGED_HD[content]
