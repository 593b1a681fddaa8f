"""`interp.load`."""

from pathlib import Path

from interp.core.errors import InterpError, require_at_least
from interp.core.model import Model, ModelIdentity
from interp.models.checkpoints import find_checkpoint
from interp.models.families import family_of
from interp.models.generative import GenerativeModel
from interp.models.hardware import choose_dtype


def load(
    model: str | Path,
    *,
    frames: int = 8,
    resolution: int | None = None,
    device: str | None = None,
    dtype: str | None = None,
    batch_size: int = 8,
    revision: str | None = None,
) -> Model:
    """Name a Hugging Face model, by hub id or folder. Its weights load on the first cache miss.

    The model sees `frames` evenly spaced frames of each clip, resized to `resolution` pixels a side (by default,
    what it was trained on). `device` defaults to CUDA, MPS or the CPU, and `dtype` to bfloat16 on CUDA and float32
    elsewhere.
    """
    require_at_least("frames", frames, 1)
    require_at_least("batch_size", batch_size, 1)
    checkpoint = find_checkpoint(str(model), revision)
    family = family_of(checkpoint)
    try:
        sizes = checkpoint.config[family.config_section]
        layers, d_model = sizes["num_hidden_layers"] + 1, sizes["hidden_size"]
        side = family.resolution(checkpoint.config, resolution)
    except KeyError as error:
        raise InterpError(f"the config.json of {model} does not state {error}; save the model again") from error
    identity = ModelIdentity(str(model), checkpoint.weights, layers, d_model, choose_dtype(dtype, device), frames, side)
    return GenerativeModel(checkpoint, family, identity, device, batch_size)
