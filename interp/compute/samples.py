"""What a file's sampled frames are, remembered in the cache so that a full hit decodes no video."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from interp.cache.shelves import ArrayShelf, RecordShelf
from interp.core.clips import ClipSet
from interp.core.digests import array_digest, digest
from interp.core.frames import FrameSource
from interp.core.progress import tracked
from interp.media.surface import SURFACE_SIZES, surface_features

# Raise this when the same file and settings would give other frames. Entries whose frames stay the same still hit.
SAMPLING_VERSION = 1


@dataclass(frozen=True)
class Sample:
    """The default is that of text alone."""

    digests: tuple[str, ...] = ()
    times: tuple[float, ...] = ()
    duration: float = 0.0


class Samples:
    def __init__(self, root: Path, frames: int | None) -> None:
        self._root, self._frames = root, frames
        self._shelf = RecordShelf(root, "samples", {"sampling": SAMPLING_VERSION}, {})
        self._keys: dict[FrameSource, str] = {}

    def known(self, clips: ClipSet) -> list[Sample | None]:
        """Each clip's sample, or None where its video has yet to be decoded."""
        keys = [key for key in map(self._key, _sources(clips)) if key in self._shelf]
        found = {
            key: Sample(tuple(record["digests"]), tuple(record["times"]), record["duration"])
            for key, record in zip(keys, self._shelf.read(keys), strict=True)
        }
        return [Sample() if clip.source is None else found.get(self._key(clip.source)) for clip in clips]

    def of(self, clips: ClipSet) -> list[Sample]:
        missing = {source: None for source in _sources(clips) if self._key(source) not in self._shelf}
        if missing:
            # Only a study of conditions has surface baselines, and they cost nothing while the frames are at hand.
            self._decode(list(missing), self._surfaces() if clips[0].condition else None)
        return [sample for sample in self.known(clips) if sample is not None]

    def surface(self, clips: ClipSet, name: str) -> Float[np.ndarray, "clip feature"]:
        """One of the `surface_features` of each clip; zeros for text alone."""
        shelf = self._surfaces()
        self._decode([source for source in _sources(clips) if self._key(source) not in shelf], shelf)
        features = np.zeros((len(clips), SURFACE_SIZES[name]), np.float32)
        if keys := {row: self._key(clip.source) for row, clip in enumerate(clips) if clip.source is not None}:
            features[list(keys)] = shelf.read(list(keys.values()), name)
        return features

    def _decode(self, sources: list[FrameSource], surfaces: ArrayShelf | None) -> None:
        with self._shelf, surfaces or self._shelf:
            for source in tracked(sources, "Reading clips"):
                frames, key = source.sample(self._frames), self._key(source)
                digests = list(map(array_digest, frames.pixels))
                self._shelf.add(key, {"digests": digests, "times": frames.times, "duration": frames.duration})
                if surfaces is not None:
                    surfaces.add(key, surface_features(frames))

    def _surfaces(self) -> ArrayShelf:
        return ArrayShelf(self._root, "surfaces", {"sampling": SAMPLING_VERSION, "sizes": SURFACE_SIZES}, {})

    def _key(self, source: FrameSource) -> str:
        if source not in self._keys:
            self._keys[source] = digest([source.fingerprint(), self._frames])
        return self._keys[source]


def _sources(clips: ClipSet) -> list[FrameSource]:
    return list(dict.fromkeys(clip.source for clip in clips if clip.source is not None))
