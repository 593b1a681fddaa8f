"""The table of model families: all that differs between architectures."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from interp.core.errors import InterpError, listing
from interp.models import smolvlm
from interp.models.checkpoints import Checkpoint
from interp.models.inputs import InputBuilder


@dataclass(frozen=True)
class Family:
    """Module paths are relative to the transformers model, and `config_section` holds the hooked tower's sizes."""

    auto_class: str
    blocks: str
    final_norm: str
    config_section: str
    resolution: Callable[[dict[str, Any], int | None], int]
    inputs: Callable[[Any, dict[str, Any], int], InputBuilder]


FAMILIES = {
    "smolvlm": Family(
        auto_class="AutoModelForImageTextToText",
        blocks="model.text_model.layers",
        final_norm="model.text_model.norm",
        config_section="text_config",
        resolution=smolvlm.resolution,
        inputs=smolvlm.SmolVLMInputs,
    ),
}


def family_of(checkpoint: Checkpoint) -> Family:
    model_type = checkpoint.config.get("model_type")
    if model_type not in FAMILIES:
        raise InterpError(f"{checkpoint.name} is a {model_type!r} model; interp can hook {listing(FAMILIES)}")
    return FAMILIES[model_type]
