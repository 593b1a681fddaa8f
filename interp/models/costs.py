"""The pieces of a dry run's estimate: a model's sizes, and the speed of a matrix product on its device."""

import time
from dataclasses import dataclass

import torch
import transformers
from jaxtyping import Float
from torch import Tensor
from transformers import PreTrainedModel

from interp.models.sources.checkpoints import Checkpoint
from interp.models.sources.hardware import choose_device
from interp.models.sources.source import Source

_MATRIX_SIDE = 4096
_TOKENS_TIMED = 256
_TRIES = 3


@dataclass(frozen=True)
class Speeds:
    """The seconds that it takes to read one weight, and to multiply one token by it."""

    reading: float
    multiplying: float


def measure_speeds(dtype: str, device: str | None) -> Speeds:
    matrix = torch.ones(_MATRIX_SIDE, _MATRIX_SIDE, dtype=getattr(torch, dtype), device=choose_device(device))
    return Speeds(_seconds_a_weight(matrix, 1), _seconds_a_weight(matrix, _TOKENS_TIMED) / _TOKENS_TIMED)


def _seconds_a_weight(matrix: Float[Tensor, "side side"], tokens: int) -> float:
    times = []
    for _ in range(_TRIES):
        started = time.perf_counter()
        (matrix[:tokens] @ matrix.T)[0, 0].item()  # Reading a value waits for a GPU to finish.
        times.append(time.perf_counter() - started)
    return min(times) / matrix.numel()


def module_for_sizes(source: Source, auto_class: str) -> PreTrainedModel:
    """Give a module whose parameters can be counted, without loading any weights."""
    if not isinstance(source, Checkpoint):
        return source.module
    config = source.open(transformers.AutoConfig)
    with torch.device("meta"):
        return getattr(transformers, auto_class).from_config(config)


def vision_multiplications(module: PreTrainedModel, pixels: float) -> float:
    """Count the vision tower's work on this many pixels: its weights times the patches."""
    weights = sum(each.numel() for name, each in module.named_parameters() if "vision" in name or "visual" in name)
    patch_size = getattr(getattr(module.config, "vision_config", None), "patch_size", 16)
    height, width = (patch_size, patch_size) if isinstance(patch_size, int) else patch_size
    return weights * pixels / (height * width)
