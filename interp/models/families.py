"""The table of model families: all that differs between architectures."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from interp.core.errors import InterpError, listing
from interp.models import smolvlm
from interp.models.checkpoints import Checkpoint
from interp.models.inputs import InputBuilder


@dataclass(frozen=True)
class GenerativeFamily:
    """Module paths are relative to the transformers model."""

    blocks: str
    final_norm: str
    resolution: Callable[[dict[str, Any], int | None], int]
    inputs: Callable[[Any, dict[str, Any], int], InputBuilder]


@dataclass(frozen=True)
class ContrastiveFamily:
    """A `cross_frame` model takes a fixed number of frames together; any other sees each frame alone."""

    poolings: tuple[str, ...]
    cross_frame: bool = False
    fixed_text_length: bool = False


FAMILIES: dict[str, GenerativeFamily | ContrastiveFamily] = {
    "smolvlm": GenerativeFamily(
        "model.text_model.layers", "model.text_model.norm", smolvlm.resolution, smolvlm.SmolVLMInputs
    ),
    "xclip": ContrastiveFamily(("class_token", "all_mean"), cross_frame=True),
    "clip": ContrastiveFamily(("class_token", "all_mean")),
    "siglip": ContrastiveFamily(("all_mean",), fixed_text_length=True),
}


def family_of(checkpoint: Checkpoint) -> GenerativeFamily | ContrastiveFamily:
    model_type = checkpoint.config.get("model_type")
    if model_type not in FAMILIES:
        raise InterpError(f"{checkpoint.name} is a {model_type!r} model; interp can hook {listing(FAMILIES)}")
    return FAMILIES[model_type]
