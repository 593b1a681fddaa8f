"""Putting a cluster's frames into clips and taking them out, beside the same done with other frames."""

import math
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice

import numpy as np
from jaxtyping import Bool, Int, Shaped
from PIL import Image

from interp.compute.kept_frames import kept_sample
from interp.compute.record import Recording
from interp.core.clips import ClipSet
from interp.core.digests import digest
from interp.core.files import Cache
from interp.core.frames import Frames, Video
from interp.core.model import Model
from interp.methods.trove.audit import Audit, AuditInputs
from interp.methods.trove.pull import touching
from interp.stats.ratios import scene_mean


@dataclass(frozen=True)
class SplicedVideo:
    """A video in which the sampled frames at `slots` give way to those at `positions` of a `donor`."""

    video: Video
    slots: tuple[int, ...]
    donor: Video
    positions: tuple[int, ...]

    def fingerprint(self) -> str:
        return digest(["spliced", self.video.fingerprint(), self.slots, self.donor.fingerprint(), self.positions])

    def sample(self, count: int | None) -> Frames:
        frames = kept_sample(self.video, count)
        _, height, width, _ = frames.pixels.shape
        pixels = frames.pixels.copy()
        for slot, given in zip(self.slots, kept_sample(self.donor, count).pixels[list(self.positions)], strict=True):
            pixels[slot] = Image.fromarray(given).resize((width, height))
        return replace(frames, pixels=pixels)


@dataclass(frozen=True)
class _Trial:
    """One clip, whose `slots` are filled once with frames of the cluster and once with others. All are numbers.

    Each side's frames are of one donor, in random order, so that neither brings the donor's motion with it.
    """

    clip: int
    slots: list[int]
    inside: list[int]
    outside: list[int]


class Splicer:
    """Runs the trials of one cluster's pull `toward` a class, beside the frames of the `others`.

    The two donors of a trial are of one class, and never of that one, which they might rightly suggest.
    """

    def __init__(
        self,
        model: Model,
        audit: Audit,
        inputs: AuditInputs,
        cluster: int,
        others: Bool[np.ndarray, " clip"],
        toward: str,
        seed: int,
        cache: Cache,
    ) -> None:
        self._model = model
        self._audit = audit
        self._inputs = inputs
        self._cache = cache
        self._toward = inputs.classes.names.index(toward)
        self._seed = [seed, cluster]
        self._labels = audit.sequences["label"].to_numpy(str)
        self._is_right = audit.sequences["correct"].to_numpy()
        self._clip_of = audit.clusters["sequence"].to_numpy()
        self._is_inside = (audit.clusters["cluster"] == cluster).to_numpy()
        self._touches = touching(audit, [cluster])
        self._is_other = others
        can_donate = np.isin(self._labels, self._labels[self._is_other]) & (self._labels != toward)
        self._donors = np.flatnonzero(self._touches & can_donate)

    def insertion(self, trials: int) -> tuple[float, float, float]:
        """Splice clips that the model gets right, of every class alike, where the donor has the cluster."""
        return self._difference(self._trials(self._is_right & ~self._touches, trials))

    def removal(self, label: str, trials: int) -> tuple[float, float, float]:
        """Splice the class's wrong clips wherever they show the cluster. Few clips are each used several times."""
        return self._difference(self._trials(~self._is_right & self._touches & (self._labels == label), trials))

    def _trials(self, among: Bool[np.ndarray, " clip"], count: int) -> list[_Trial]:
        rng, drawn = np.random.default_rng(self._seed), []
        for clip in _class_by_class(np.flatnonzero(among), self._labels, count, rng):
            donors = self._donors[self._donors != clip]
            donor = rng.choice(donors if len(donors) else self._donors)
            pattern = self._is_inside[self._clip_of == (clip if self._touches[clip] else donor)]
            # A clip of another length than its donor gets the same shares of itself.
            slots = np.unique(np.flatnonzero(pattern) * np.sum(self._clip_of == clip) // len(pattern)).tolist()
            other = rng.choice(np.flatnonzero(self._is_other & (self._labels == self._labels[donor])))
            sides = (self._clip_of == donor) & self._is_inside, self._clip_of == other
            inside, outside = (np.resize(rng.permutation(np.flatnonzero(each)), len(slots)).tolist() for each in sides)
            drawn.append(_Trial(clip, slots, inside, outside))
        return drawn

    def _difference(self, trials: list[_Trial]) -> tuple[float, float, float]:
        """Give how much more often the class is predicted with the cluster's frames than with the others.

        Trials share both clips and donors, so the interval is the wider of those over the scenes of each.
        """
        if not trials:
            return math.nan, math.nan, math.nan
        clips = self._inputs.clips
        positions = self._audit.clusters["position"].to_numpy()
        spliced = []
        for number, trial in enumerate(trials):
            for side, frames in (("inside", trial.inside), ("outside", trial.outside)):
                clip, donor = clips[trial.clip], clips[self._clip_of[frames[0]]]
                assert clip.video is not None and donor.video is not None
                video = SplicedVideo(clip.video, tuple(trial.slots), donor.video, tuple(positions[frames].tolist()))
                spliced.append(replace(clip, id=f"{clip.id}, splice {number} {side}", video=video))
        logits = Recording(self._model, ClipSet(spliced), self._cache, classes=self._inputs.classes).output("logits")
        says = logits.argmax(axis=1) == self._toward
        differences = says[::2].astype(float) - says[1::2]
        scenes = self._audit.sequences["scene"].to_numpy(str)
        units = [trial.clip for trial in trials], self._clip_of[[trial.inside[0] for trial in trials]]
        means, lows, highs = zip(*(scene_mean(differences, scenes[each]) for each in units), strict=True)
        return means[0], max(min(lows), -1.0), min(max(highs), 1.0)


def _class_by_class(
    clips: Int[np.ndarray, " chosen"], labels: Shaped[np.ndarray, " clip"], count: int, rng: np.random.Generator
) -> list[int]:
    """Draw `count` of some clips, taking their classes in turn, and each class's clips in turn."""
    shuffled = rng.permutation(clips)
    groups = [shuffled[labels[shuffled] == label] for label in dict.fromkeys(labels[shuffled])]
    turns = zip(*map(cycle, groups), strict=False)
    return [int(clip) for clip in islice(chain.from_iterable(turns), count)]
