"""Loading a checkpoint's weights."""

from typing import Any

import torch
import transformers

from interp.core.errors import InterpError, listing
from interp.models.checkpoints import Checkpoint
from interp.models.hardware import choose_device


def load_weights(checkpoint: Checkpoint, auto_class: str, dtype: str, device: str | None) -> Any:
    """The frozen transformers model. Only safetensors files are read, and every weight must be in them."""
    target = choose_device(device)
    options = {"dtype": getattr(torch, dtype), "use_safetensors": True, "output_loading_info": True}
    module, report = checkpoint.open(getattr(transformers, auto_class), **options)
    if report["missing_keys"]:
        raise InterpError(
            f"{checkpoint.name} lacks the weights {listing(sorted(report['missing_keys']), 3)}, "
            "which would be left random; save the whole model"
        )
    return module.to(target).eval().requires_grad_(False)
