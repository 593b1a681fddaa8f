"""A small frozen frame encoder that is taught to find the disc and the features.

It has learnt to describe still frames, and knows nothing of motion or of any planted bias.
Its description passes through one unit for each fact. Without that bottleneck the feature and the disc's position
are entangled, so the feature causes errors whether or not a bias was planted.
"""

from functools import cache

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Float, UInt8
from torch import Tensor, nn

from validation.testbed.videos import FEATURES, Configuration, draw_videos

WIDTH = 64
_FRAMES_A_FEATURE = 4000
_EPOCHS = 12
_BATCH = 64


def as_images(frames: UInt8[np.ndarray, "frame 60 60 3"]) -> Float[Tensor, "frame 3 60 60"]:
    return rearrange(torch.tensor(frames), "f h w rgb -> f rgb h w") / 255


class _AsImages(nn.Module):
    def forward(self, frames: UInt8[np.ndarray, "frame 60 60 3"]) -> Float[Tensor, "frame 3 60 60"]:
        return as_images(frames)


@cache
def taught_frame_encoder() -> nn.Module:
    """Train the encoder, once in a process, to give the disc's row and column and which red feature is present."""
    frames, targets = _described_frames()
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(0)
        encoder = nn.Sequential(
            _AsImages(),
            nn.Conv2d(3, 16, 4, stride=4),
            nn.ReLU(),
            nn.Conv2d(16, 16, 3, stride=2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(16 * 7 * 7, WIDTH),
            nn.ReLU(),
            nn.Linear(WIDTH, targets.shape[1]),  # The bottleneck.
            nn.Linear(targets.shape[1], WIDTH),
        )
        describer = nn.Sequential(encoder, nn.Linear(WIDTH, targets.shape[1]))
        batches = [rows for _ in range(_EPOCHS) for rows in torch.randperm(len(frames)).split(_BATCH)]
        optimiser = torch.optim.Adam(describer.parameters(), lr=3e-3, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(batches))
        for rows in batches:
            optimiser.zero_grad()
            nn.functional.mse_loss(describer(frames[rows.numpy()]), targets[rows]).backward()
            optimiser.step()
            schedule.step()
    return encoder.eval().requires_grad_(False)


def _described_frames() -> tuple[UInt8[np.ndarray, "frame 60 60 3"], Float[Tensor, "frame fact"]]:
    """Draw still frames, each with its facts standardised: the disc's row and column, and a flag for each feature."""
    rng = np.random.default_rng(0)
    frames = []
    descriptions = []
    for feature, one_hot in zip(FEATURES, np.eye(len(FEATURES)), strict=True):
        stills = draw_videos(Configuration(feature, strength=0.0, length=1, shown=1), _FRAMES_A_FEATURE, rng)
        frames.append(stills.pixels[:, 0])
        descriptions.append(np.hstack([stills.corners[:, 0], stills.shows_feature * one_hot]))
    facts = np.concatenate(descriptions)
    standardised = (facts - facts.mean(axis=0)) / facts.std(axis=0)
    return np.concatenate(frames), torch.tensor(standardised, dtype=torch.float32)
