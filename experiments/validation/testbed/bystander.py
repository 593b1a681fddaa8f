"""A bystander: a large blue triangle on the last frame of most clips that have the feature, which causes no errors.

A painted triangle is no bystander to these models: it changes their predictions, and their embeddings, which hold
little but the class, give it no cluster. So it goes straight into the embedding, on an axis that no class reads.
"""

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from interp.methods.trove.audit import Audit
from interp.methods.trove.clusters import unit_rows
from validation.testbed.network import MotionNetwork
from validation.testbed.videos import BLUE, SIDE, Videos

_ROWS, _COLUMNS = np.indices((SIDE, SIDE))
_TRIANGLE = (_ROWS >= 10) & (_ROWS < 50) & (np.abs(_COLUMNS - 29.5) <= (_ROWS - 9) / 2)
_SALIENCE = 3.0  # The triangle's part of an embedding, as a multiple of the rest.
_PURE = 0.9  # A cluster is the triangle's own if at least this share of its frames have it.
_PAINTED = 50


def triangle_frames(videos: Videos, rng: np.random.Generator) -> Bool[np.ndarray, "video frame"]:
    """Choose the last frame of 75% of the videos that have the feature."""
    carriers = rng.permutation(np.flatnonzero(videos.shows_feature.any(axis=1)))
    chosen = np.zeros_like(videos.shows_feature)
    chosen[carriers[: round(0.75 * len(carriers))], -1] = True
    return chosen


def with_bystander(arrays: dict[str, np.ndarray], triangle: Bool[np.ndarray, "video frame"]) -> dict[str, np.ndarray]:
    """Give the outputs of a model that sees the triangle and makes no use of it. No logit changes."""
    embeddings = np.column_stack([unit_rows(arrays["frame_embeddings"]), _SALIENCE * triangle.ravel()])
    return arrays | {"frame_embeddings": embeddings}


def share_clustered(audit: Audit, triangle: Bool[np.ndarray, "video frame"]) -> float:
    """Measure the share of the triangle's frames that are in clusters of its own."""
    purity = audit.clusters.assign(triangle=triangle.ravel()).groupby("cluster")["triangle"].transform("mean")
    return float((purity[triangle.ravel()] >= _PURE).mean())


@torch.no_grad()
def share_changed_by_paint(
    network: MotionNetwork,
    videos: Videos,
    frames: Float[Tensor, "video frame d"],
    triangle: Bool[np.ndarray, "video frame"],
) -> float:
    """Paint the triangle on the first 50 of its videos, and measure the share of their predictions that change."""
    rows = np.flatnonzero(triangle[:, -1])[:_PAINTED]
    last = videos.pixels[rows, -1:]
    last[:, :, _TRIANGLE] = BLUE
    painted = torch.cat([frames[rows, :-1], network.encode_frames(last)], dim=1)
    return float((network.logits(painted).argmax(1) != network.logits(frames[rows]).argmax(1)).float().mean())
