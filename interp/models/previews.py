"""A processor's pixel values as pictures again."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from einops import rearrange
from jaxtyping import UInt8

from interp.core.errors import InterpError


def as_pictures(made: Mapping[str, Any], processor: Any) -> UInt8[np.ndarray, "frame height width 3"]:
    """After resizing and cropping, with the normalisation undone."""
    part = getattr(processor, "video_processor", None) or getattr(processor, "image_processor", processor)
    values = made.get("pixel_values_videos", made.get("pixel_values")).float().numpy()
    if "video_grid_thw" in made:
        (steps, height, _), merge = made["video_grid_thw"][0].tolist(), part.merge_size
        sizes = {"t": steps, "h": height // merge, "i": merge, "j": merge, "p": part.patch_size, "q": part.patch_size}
        values = rearrange(values, "(t h w i j) (c f p q) -> (t f) (h i p) (w j q) c", c=3, **sizes)
    elif "video_position_ids" in made:
        width, height = (made["video_position_ids"][0].amax(0) + 1).tolist()
        values = rearrange(
            values[:, : height * width], "f (h w) (p q c) -> f (h p) (w q) c", h=height, c=3, p=part.patch_size
        )
    elif values.ndim >= 4 and values.shape[-3] == 3:
        values = rearrange(values, "... c h w -> (...) h w c")
    else:
        raise InterpError("this model's frames cannot be shown as it sees them; leave out --model")
    if part.do_normalize:
        values = values * part.image_std + part.image_mean
    return (255 * values).round().clip(0, 255).astype(np.uint8)
