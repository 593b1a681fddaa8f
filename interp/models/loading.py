"""`interp.load`."""

import re
from pathlib import Path
from typing import Any

from interp.core.errors import InterpError, require_at_least
from interp.core.identity import ModelIdentity
from interp.core.model import Encoder, Model
from interp.models.checkpoints import Checkpoint, find_checkpoint
from interp.models.contrastive import ContrastiveModel
from interp.models.endpoint import EndpointModel
from interp.models.families import GenerativeFamily, family_of
from interp.models.generative import GenerativeModel
from interp.models.hardware import choose_dtype

_FRAMES = 8


def load(
    model: str | Path | object,
    *,
    frames: int | None = None,
    resolution: int | None = None,
    device: str | None = None,
    dtype: str | None = None,
    batch_size: int = 8,
    revision: str | None = None,
) -> Model:
    """Name a Hugging Face model by hub id or folder, or wrap an `Encoder`. Weights load on the first cache miss.

    `NAME@URL` names a model behind an OpenAI-compatible endpoint, with `batch_size` requests in flight.

    The model sees `frames` evenly spaced frames of each clip (by default 8, or the number that it was built for),
    resized to `resolution` pixels a side (by default, what it was trained on). `device` defaults to CUDA, MPS or
    the CPU, and `dtype` to bfloat16 on CUDA and float32 elsewhere.
    """
    require_at_least("frames", 1 if frames is None else frames, 1)
    require_at_least("batch_size", batch_size, 1)
    if not isinstance(model, str | Path):
        if not isinstance(model, Encoder):
            raise InterpError(
                f"a {type(model).__name__} is not a model name, a folder or an encoder; an encoder needs "
                "version, d_model, embed_videos and embed_texts"
            )
        if resolution or device or dtype or revision:
            raise InterpError("an encoder sets its own resolution, device, dtype and version; leave them out")
        from interp.models.encoders import EncoderModel

        return EncoderModel(model, frames, batch_size)
    if endpoint := re.fullmatch(r"(.+?)@(https?://.+)", str(model)):
        return EndpointModel(endpoint[1], endpoint[2], frames or _FRAMES, resolution, batch_size)
    checkpoint = find_checkpoint(str(model), revision)
    family, dtype = family_of(checkpoint), choose_dtype(dtype, device)
    if isinstance(family, GenerativeFamily):
        sizes, side = _sizes(checkpoint, "text_config"), family.resolution(checkpoint.config, resolution)
        return GenerativeModel(
            checkpoint, family, _identity(checkpoint, sizes, dtype, frames, side), device, batch_size
        )
    sizes = _sizes(checkpoint, "vision_config")
    if resolution not in (None, sizes["image_size"]):
        raise InterpError(f"resolution is {resolution}; {model} takes only {sizes['image_size']}")
    if family.cross_frame:
        if frames not in (None, sizes["num_frames"]):
            raise InterpError(f"frames is {frames}; {model} takes exactly {sizes['num_frames']}")
        frames = sizes["num_frames"]
    identity = _identity(checkpoint, sizes, dtype, frames, sizes["image_size"])
    return ContrastiveModel(checkpoint, family, identity, device, batch_size)


def _sizes(checkpoint: Checkpoint, section: str) -> dict[str, Any]:
    """A tower's configuration. transformers, which is slow to import, is asked only where the file omits defaults."""
    sizes = checkpoint.config.get(section) or {}
    if not {"num_hidden_layers", "hidden_size", *["image_size"] * (section == "vision_config")} <= set(sizes):
        from transformers import AutoConfig

        sizes = getattr(checkpoint.open(AutoConfig), section).to_dict()
    return sizes


def _identity(
    checkpoint: Checkpoint, sizes: dict[str, Any], dtype: str, frames: int | None, side: int
) -> ModelIdentity:
    layers, d_model = sizes["num_hidden_layers"] + 1, sizes["hidden_size"]
    return ModelIdentity(checkpoint.name, checkpoint.weights, layers, d_model, dtype, frames or _FRAMES, side)
