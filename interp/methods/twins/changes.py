"""The changes that make a void, and for each a decoy: a change that looks the same and is meant to hide nothing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product, repeat

import numpy as np
from jaxtyping import Int

from interp.core.digests import array_digest
from interp.core.frames import DEFAULT_FRAMES, MID_GREY, evenly_spaced
from interp.methods.twins.footage import Footage, Picture

_PLACES_A_SIDE = 9


@dataclass(frozen=True, eq=False)
class Mask:
    """Grey boxes, each as left, top, right and bottom in pixels. A box is all zeros on a frame that it leaves alone."""

    boxes: Int[np.ndarray, "track frame 4"]

    @property
    def key(self) -> list[str]:
        return ["mask", array_digest(self.boxes)]

    def describe(self, footage: Footage) -> str:
        covered = np.flatnonzero(self.boxes.any(axis=(0, 2)))
        (left, top, right, bottom), *others = np.unique(self._drawn(), axis=0)
        place = "following boxes" if others else f"{left},{top},{right - left},{bottom - top}"
        first, last = footage.times[covered[[0, -1]]].round(3)
        return f"mask {place}" + (f" from {first:g} to {last:g} s" if len(covered) < len(footage) else "")

    def frames(self, footage: Footage) -> Iterator[Picture]:
        for frame, boxes in zip(footage.frames(), self.boxes.swapaxes(0, 1), strict=True):
            masked = frame.copy()
            for left, top, right, bottom in boxes:
                masked[top:bottom, left:right] = MID_GREY
            yield masked

    def overlaps(self, other: "Mask") -> bool:
        """Tell whether the two cover one pixel of one frame."""
        ours, theirs = self.boxes[:, None], other.boxes[None]
        shared = np.minimum(ours[..., 2:], theirs[..., 2:]) - np.maximum(ours[..., :2], theirs[..., :2])
        return bool((shared > 0).all(axis=-1).any())

    def decoy(self, footage: Footage) -> "Mask | None":
        """Shift the mask clear of itself, if there is room, to where the least moves; of equals, the farthest."""
        drawn = self._drawn()
        least = -drawn[:, :2].min(axis=0)
        most = (footage.width, footage.height) - drawn[:, 2:].max(axis=0)
        shifts = product(*np.linspace(least, most, _PLACES_A_SIDE).round().astype(int).T.tolist())
        clear = [shift for shift in shifts if not self._shifted(shift).overlaps(self)]
        if not clear:
            return None
        motion = np.ptp(footage.video.sample(DEFAULT_FRAMES).pixels, axis=0).max(axis=-1)
        sums = np.pad(motion.cumsum(axis=0, dtype=np.int64).cumsum(axis=1), ((1, 0), (1, 0)))

        def cost(shift: tuple[int, ...]) -> tuple[int, float]:
            left, top, right, bottom = (drawn + np.tile(shift, 2)).T
            hidden = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
            return int(hidden.sum()), -math.hypot(*shift)

        return self._shifted(min(clear, key=cost))

    def _drawn(self) -> Int[np.ndarray, "box 4"]:
        return self.boxes[self.boxes.any(axis=-1)]

    def _shifted(self, shift: tuple[int, ...]) -> "Mask":
        return Mask(np.where(self.boxes.any(axis=-1, keepdims=True), self.boxes + np.tile(shift, 2), 0))


@dataclass(frozen=True)
class Cut:
    """The first `kept` frames, and then the last of them again to the end.

    If `hurried`, the whole clip is played in the time of those frames, so the one that is held is the true last.
    """

    kept: int
    hurried: bool = False

    @property
    def key(self) -> list[str | int]:
        return ["cut", self.kept, self.hurried]

    def describe(self, footage: Footage) -> str:
        held = round(footage.times[self.kept - 1], 3)
        return f"{'sped up, and held' if self.hurried else 'held'} from {held:g} s"

    def frames(self, footage: Footage) -> Iterator[Picture]:
        shown = np.arange(self.kept)
        if self.hurried:
            shown = evenly_spaced(footage.times, self.kept)
            shown[-1] = len(footage) - 1
        counts = np.bincount(shown)
        counts[-1] += len(footage) - self.kept
        for frame, count in zip(islice(footage.frames(), len(counts)), counts, strict=True):
            yield from repeat(frame, count)

    def decoy(self, footage: Footage) -> "Cut":
        return Cut(self.kept, hurried=True)


Change = Mask | Cut
