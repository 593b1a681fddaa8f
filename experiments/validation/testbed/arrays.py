"""A network's outputs in the form that `interp.audit_arrays` reads.

`find_static_biases` gives the same audit, but it hashes and caches every frame, which takes longer than the model.
"""

import numpy as np
import torch
from einops import repeat
from jaxtyping import Float, Int
from torch import Tensor

from validation.testbed.network import MotionNetwork
from validation.testbed.videos import DIRECTIONS


@torch.no_grad()
def audited_arrays(
    network: MotionNetwork, frames: Float[Tensor, "clip frame d"], labels: Int[np.ndarray, " clip"]
) -> dict[str, np.ndarray]:
    """Run the network on encoded clips, and on the static repeat of each frame."""
    repeats = network(repeat(frames, "clip frame d -> (clip frame) copy d", copy=network.frames))
    return {
        "class_names": np.array(list(DIRECTIONS)),
        "labels": labels,
        "sequence_logits": network.logits(frames).numpy(),
        "frame_embeddings": repeats.numpy(),
        "frame_logits": network.classify(repeats).numpy(),
        "frame_sequence": np.repeat(np.arange(len(frames)), frames.shape[1]),
    }
