"""What a file's sampled frames are, remembered in the cache so that a full hit decodes no video."""

import warnings
from collections.abc import Container, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from jaxtyping import Float

from interp.cache.stores import Arrays, ArrayStore, RecordStore
from interp.compute.kept_frames import DECODING_THREADS, by_file, keep
from interp.compute.keys import read_sample, sample_record
from interp.core.clips import Clip, ClipSet
from interp.core.digests import array_digest, digest
from interp.core.errors import InterpError, InterpWarning, first_of
from interp.core.frames import Frames, Sample, Video, frames_at_rate, sampled
from interp.core.progress import progress
from interp.core.sharing import CLIENT, in_tasks, on_workers
from interp.media.pictures import SD_LINES
from interp.media.surface import SURFACE_SIZES, surface_features
from interp.media.video import VideoFile, sample_windows

# Raise this when the same file and settings would give other frames. Entries whose frames stay the same still hit.
SAMPLING_VERSION = 2
_CLIPS_A_TASK = 256
_IS_UNTAGGED_HD: dict[str, bool] = {}


class Samples:
    """The digests, times and sizes of the `frames` that a model is given from each video, at any rate `fps`.

    With `for_model`, the frames of the files that have to be decoded are kept, since a model is about to see them.
    """

    def __init__(
        self, root: Path | None, frames: int | None, fps: float | None = None, for_model: bool = False
    ) -> None:
        self._for_model = for_model
        self._root = root
        self._frames = frames
        self._fps = fps
        self._store = RecordStore(root, "samples", {"sampling": SAMPLING_VERSION}, {})
        self.surfaces = ArrayStore(root, "surfaces", {"sampling": SAMPLING_VERSION, "sizes": SURFACE_SIZES}, {})
        self._keys: dict[Video, str] = {}

    def known(self, clips: ClipSet | list[Clip]) -> list[Sample | None]:
        """Each clip's sample, or None where its video has yet to be decoded."""
        own = self._keys_of(_videos(clips))
        keys = [key for key in own.values() if key in self._store]
        found = dict(zip(keys, map(read_sample, self._store.read(keys)), strict=True))
        return [Sample() if clip.video is None else found.get(own[clip.video]) for clip in clips]

    def of(self, clips: ClipSet) -> list[Sample]:
        """Each clip's sample. A video that cannot be decoded is an error."""
        if problems := self.decode(list(clips)):
            raise InterpError(first_of(list(problems.values())))
        samples = [sample for sample in self.known(clips) if sample is not None]
        if self._fps and self._frames:
            for message in lowered_rates(samples, self._frames, self._fps):
                warnings.warn(message, InterpWarning, stacklevel=1)
            return samples
        simulated = [each.total for clip, each in zip(clips, samples, strict=True) if "scene_type" in clip.extra]
        warn_of_repeats(self._frames, min(filter(None, simulated), default=None))
        return samples

    def decode(self, clips: list[Clip]) -> dict[Video, str]:
        """Decode the videos that the cache lacks, and say what is wrong with those that cannot be."""
        missing = self._missing(_videos(clips), self._store)
        # Only a study of conditions has surface baselines, and they cost nothing while the frames are at hand.
        surfaces = any(clip.condition for clip in clips)
        if CLIENT.get() is None or self._root is None or not missing:
            return self._decode(missing, surfaces)
        divided = in_tasks(_read_together(missing), _CLIPS_A_TASK)
        tasks = [(self._root, self._frames, self._fps, part, surfaces) for part in divided]
        parts = on_workers("Reading clips", _decode_part, tasks)
        problems = {video: text for part in parts for video, text in part.items()}
        self._store.refresh()
        # A worker hands its samples over through the cache, which may have had no room for them.
        unstored = [video for video in self._missing(missing, self._store) if video not in problems]
        return problems | self._decode(unstored, surfaces)

    def surface(self, clips: ClipSet, name: str) -> Float[np.ndarray, "clip feature"]:
        """One of the `surface_features` of each clip; zeros for text alone."""

        def fill() -> None:
            if problems := self._decode(self._missing(_videos(clips), self.surfaces), True):
                raise InterpError(first_of(list(problems.values())))

        features = np.zeros((len(clips), SURFACE_SIZES[name]), np.float32)
        own = self._keys_of(_videos(clips))
        if keys := {row: own[clip.video] for row, clip in enumerate(clips) if clip.video is not None}:
            features[list(keys)] = self.surfaces.read(list(keys.values()), name, fill)
        return features

    def _decode(self, videos: list[Video], surfaces: bool) -> dict[Video, str]:
        problems = {}

        def describe(together: list[Video]) -> Sequence[tuple[Video, Sample, Arrays | None]]:
            described = []
            for video, frames in self._sampled(together):
                if isinstance(frames, InterpError):
                    problems[video] = str(frames)
                    continue
                if self._for_model and isinstance(video, VideoFile):
                    keep(video, len(frames.pixels) if self._fps else self._frames, frames)
                described.append((video, _sample_of(frames), surface_features(frames) if surfaces else None))
            return described

        keys = self._keys_of(videos)
        groups = _read_together(videos)
        with self._store, self.surfaces, progress("Reading clips", len(videos)) as advance, ExitStack() as stack:
            pool = ThreadPoolExecutor(DECODING_THREADS)
            stack.callback(pool.shutdown, cancel_futures=True)
            # Only files gain from threads, and a video of the user's own may not be safe in them.
            all_files = all(hasattr(video, "path") for video in videos)
            results = pool.map(describe, groups) if all_files else map(describe, groups)
            for together, described in zip(groups, results, strict=True):
                for video, sample, features in described:
                    self._store.add(keys[video], sample_record(sample))
                    if features is not None:
                        self.surfaces.add(keys[video], features)
                advance(len(together))
        return {video: problems[video] for video in videos if video in problems}

    def _sampled(self, together: Sequence[Video]) -> Iterator[tuple[Video, Frames | InterpError]]:
        if windows := [video for video in together if isinstance(video, VideoFile)]:
            yield from sample_windows(windows, self._frames, self._fps)
            return
        (video,) = together
        try:
            yield video, sampled(video, self._frames, self._fps)
        except InterpError as error:
            yield video, error

    def _missing(self, videos: list[Video], store: Container[str]) -> list[Video]:
        return [video for video, key in self._keys_of(videos).items() if key not in store]

    def _keys_of(self, videos: list[Video]) -> dict[Video, str]:
        new = [video for video in videos if video not in self._keys]
        self._keys |= sample_keys(new, self._frames, self._fps, self._store)
        return {video: self._keys[video] for video in videos}


def warn_of_repeats(count: int | None, total: int | None) -> None:
    """Warn if more frames are sampled than simulated clips have, whose length the user may not know."""
    if count and total and count > total > 1:  # One frame alone is a photo, which is shown once.
        warnings.warn(
            f"{count} frames are sampled from clips that have {total}, so some are shown twice; ask for {total} or "
            "fewer",
            InterpWarning,
            stacklevel=1,
        )


def lowered_rates(samples: list[Sample], most: int, fps: float | None) -> list[str]:
    """A warning if the limit on frames keeps any clip below the rate."""
    counts = [frames_at_rate(each.duration, each.inside or each.total, fps) for each in samples if fps and each.digests]
    needed = max(counts, default=0)
    if needed <= most:
        return []
    return [
        f"at {fps:g} fps a clip has up to {needed} frames, and none gets more than {most}; raise frames to {needed}"
    ]


def _read_together(videos: list[Video]) -> list[list[Video]]:
    """The windows of each video file, and every other video by itself."""
    files: list[list[Video]] = [list(windows) for windows in by_file(videos)]
    return files + [[video] for video in videos if not isinstance(video, VideoFile)]


def _sample_of(frames: Frames) -> Sample:
    _, height, width, _ = frames.pixels.shape
    return Sample(
        digests=tuple(map(array_digest, frames.pixels)),
        times=frames.times,
        duration=frames.duration,
        total=frames.total,
        width=width,
        height=height,
        hdr=frames.hdr,
        brightest=int(frames.pixels.max()),
        inside=frames.inside,
    )


def _decode_part(
    root: Path, frames: int | None, fps: float | None, videos: list[Video], surfaces: bool
) -> dict[Video, str]:
    return Samples(root, frames, fps)._decode(videos, surfaces)


def _videos(clips: Iterable[Clip]) -> list[Video]:
    return list(dict.fromkeys(clip.video for clip in clips if clip.video is not None))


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
