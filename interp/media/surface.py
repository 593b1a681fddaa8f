"""What can be told about a clip with no model: inputs for the surface baselines."""

import numpy as np
from jaxtyping import Float
from PIL import Image

from interp.core.frames import Frames

_SIDE = 12
SURFACE_SIZES = {"pixels": 3 * _SIDE * _SIDE * 3, "metadata": 6}


def surface_features(frames: Frames) -> dict[str, Float[np.ndarray, " _"]]:
    """`pixels`: the mean frame, the last frame and the mean change, all tiny. `metadata`: times and sizes."""
    small = np.array([Image.fromarray(f).resize((_SIDE, _SIDE), Image.Resampling.BOX) for f in frames.pixels], "f4")
    change = np.abs(np.diff(small, axis=0, prepend=small[:1])).mean(axis=0)
    metadata = [frames.duration, frames.times[-1], np.mean(frames.times), *frames.pixels.shape[:3]]
    return {"pixels": np.ravel([small.mean(axis=0), small[-1], change]), "metadata": np.array(metadata, np.float32)}
