"""Estimating a model's speed from its sizes and the speed of a matrix product on its device."""

import time
from operator import attrgetter
from typing import Any

import torch
import transformers

from interp.core.costs import Costs
from interp.core.identity import ModelIdentity
from interp.models.checkpoints import Checkpoint
from interp.models.hardware import choose_device

_SIDE, _ROWS = 4096, 256


def estimate_costs(
    checkpoint: Checkpoint,
    identity: ModelIdentity,
    device: str | None,
    auto_class: str = "AutoModel",
    blocks: str | None = None,
    prompt_tokens: int = 0,
    frame_bytes: int = 0,
) -> Costs:
    """`blocks` is the path of a language model's blocks, where there is one."""
    config = checkpoint.open(transformers.AutoConfig)
    with torch.device("meta"):
        module = getattr(transformers, auto_class).from_config(config)
    vision = sum(p.numel() for name, p in module.named_parameters() if "vision" in name or "visual" in name)
    language = sum(p.numel() for p in attrgetter(blocks)(module).parameters()) if blocks else 0
    patches = ((identity.resolution or 0) / getattr(getattr(config, "vision_config", None), "patch_size", 16)) ** 2
    matrix = torch.ones(_SIDE, _SIDE, dtype=getattr(torch, identity.dtype), device=choose_device(device))
    reading, multiplying = _seconds(matrix, 1), _seconds(matrix, _ROWS) / _ROWS
    return Costs(vision * patches * multiplying, frame_bytes, prompt_tokens, language * reading, language * multiplying)


def _seconds(matrix: Any, rows: int) -> float:
    """For each weight, at best of three."""
    times = []
    for _ in range(3):
        started = time.perf_counter()
        (matrix[:rows] @ matrix.T)[0, 0].item()
        times.append(time.perf_counter() - started)
    return min(times) / matrix.numel()
