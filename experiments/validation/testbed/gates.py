"""The two quality gates that a configuration must pass to count."""

import numpy as np
import torch
from einops import repeat
from jaxtyping import Bool

from validation.testbed.network import MotionNetwork, train_network
from validation.testbed.videos import DIRECTIONS, SOUTH, FrameEncoder, Videos

MIN_GAP = 0.2


def temporal_advantage(training: Videos, validation: Videos, seed: int, encoder: FrameEncoder) -> float:
    """Measure a temporal model's accuracy, minus that of one that sees only the middle frame, with no feature."""

    def accuracy(frames: slice) -> float:
        network = train_network(training.pixels[:, frames], training.labels, seed, encoder)
        predicted = network.logits(network.encode_frames(validation.pixels[:, frames])).argmax(1).numpy()
        return float((predicted == validation.labels).mean())

    middle = training.pixels.shape[1] // 2
    return accuracy(slice(None)) - accuracy(slice(middle, middle + 1))


@torch.no_grad()
def harmed_class(network: MotionNetwork, validation: Videos) -> str | None:
    """Name the class that the feature costs most, among those that lose over 20 points on clips and on stills.

    South is left out, since it is the class that the feature points to.
    """
    frames = network.encode_frames(validation.pixels)
    clip_correct = network.logits(frames).argmax(1).numpy() == validation.labels
    gaps = {}
    for label, name in enumerate(DIRECTIONS):
        in_class = validation.labels == label
        shows_feature = validation.shows_feature[in_class]
        clip_gap = _accuracy_gap(clip_correct[in_class], shows_feature.any(axis=1))
        if label == SOUTH or not clip_gap > MIN_GAP:
            continue
        static_repeats = repeat(frames[in_class], "clip frame d -> (clip frame) copy d", copy=frames.shape[1])
        repeat_correct = network.logits(static_repeats).argmax(1).numpy() == label
        if _accuracy_gap(repeat_correct, shows_feature.ravel()) > MIN_GAP:
            gaps[name] = clip_gap
    return max(gaps, key=lambda name: gaps[name], default=None)


def _accuracy_gap(correct: Bool[np.ndarray, " item"], has_feature: Bool[np.ndarray, " item"]) -> float:
    """Subtract the accuracy with the feature from the accuracy without it."""
    if not has_feature.any():
        return 0.0
    return float(correct[~has_feature].mean() - correct[has_feature].mean())
