"""A frozen frame encoder that was pretrained on photographs, and was taught nothing about the testbed."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from validation.testbed.frame_encoder import as_images
from validation.testbed.videos import COARSE_CORNERS, plain_frames

_MODEL = "facebook/dinov2-small"
_SIDE = 56  # Four patches by four.
_MEAN = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
_STD = torch.tensor([0.229, 0.224, 0.225])[:, None, None]
_BATCH = 16


class PretrainedEncoder:
    """Runs `embed` once on each distinct frame, however many videos and models share it.

    Each output is standardised over the frames that show only the disc, since those differ very little.
    """

    def __init__(self, embed: Callable[[Tensor], Tensor]) -> None:
        self._embed = embed
        self._known: dict[bytes, Tensor] = {}
        plain = self._embeddings(plain_frames(COARSE_CORNERS[:, None])[:, 0])
        self._std, self._mean = torch.std_mean(plain, dim=0)
        self.width = plain.shape[1]

    def __call__(self, frames: UInt8[np.ndarray, "frame 60 60 3"]) -> Float[Tensor, "frame feature"]:
        return (self._embeddings(frames) - self._mean) / self._std

    @torch.no_grad()
    def _embeddings(self, frames: UInt8[np.ndarray, "frame 60 60 3"]) -> Float[Tensor, "frame feature"]:
        keys = [frame.tobytes() for frame in frames]
        new = list({key: row for row, key in enumerate(keys) if key not in self._known}.values())
        for start in range(0, len(new), _BATCH):
            # A short batch is filled up, or its size would decide the rounding and a resumed run would differ.
            rows = np.resize(new[start : start + _BATCH], _BATCH)
            self._known.update(zip([keys[row] for row in rows], self._embed(as_images(frames[rows])), strict=True))
        return torch.stack([self._known[key] for key in keys])


@cache
def pretrained_frame_encoder() -> PretrainedEncoder:
    """Load DINOv2, once in a process. A frame's embedding is its class token."""
    from transformers import AutoModel

    with torch.random.fork_rng(devices=[]):  # The first model to be trained must start from the weights of its seed.
        model = AutoModel.from_pretrained(_MODEL).eval()

    def embed(images: Float[Tensor, "frame 3 60 60"]) -> Float[Tensor, "frame feature"]:
        resized = torch.nn.functional.interpolate(images, _SIDE, mode="bilinear")
        return model((resized - _MEAN) / _STD).pooler_output.clone()

    return PretrainedEncoder(embed)
