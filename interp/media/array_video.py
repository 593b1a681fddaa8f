"""Frames in memory as a clip."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Shaped

from interp.core.digests import array_digest
from interp.core.errors import InterpError
from interp.core.frames import Frames, evenly_spaced


@dataclass(frozen=True, eq=False)
class ArrayVideo:
    """A clip's source, from `uint8` RGB `[frame, height, width, 3]`. The frames count as one a second."""

    pixels: Shaped[np.ndarray, "..."]

    def __post_init__(self) -> None:
        dtype, shape = getattr(self.pixels, "dtype", type(self.pixels).__name__), getattr(self.pixels, "shape", ())
        if dtype != np.uint8 or shape[3:] != (3,) or 0 in shape:
            raise InterpError(f"the frames are {dtype} {tuple(shape)}; give a uint8 array [frame, height, width, 3]")

    def fingerprint(self) -> str:
        return array_digest(self.pixels)

    def sample(self, count: int | None) -> Frames:
        chosen = evenly_spaced(np.arange(len(self.pixels), dtype=float), count)
        return Frames(self.pixels[chosen], tuple(map(float, chosen)), float(len(self.pixels)), len(self.pixels))
