"""Which model a result came from, and which layers it has."""

from dataclasses import dataclass

import numpy as np

from interp.core.errors import InterpError


@dataclass(frozen=True)
class ModelIdentity:
    """Known without loading weights. `name` is for people; `weights` is a commit or a hash of the files.

    `layers` counts residual layers, which is one more than the number of blocks. A text-only model has 0 `frames`.
    """

    name: str
    weights: str
    layers: int
    d_model: int
    dtype: str = "float32"
    frames: int | None = None
    resolution: int | None = None


def require_layer(layer: int | np.integer, model: ModelIdentity) -> None:
    if not isinstance(layer, int | np.integer) or not 0 <= layer < model.layers:
        raise InterpError(f"layer {layer} is out of range; {model.name} has layers 0 to {model.layers - 1}")


def choose_layer(model: ModelIdentity, layer: int | None) -> int:
    """The layer asked for, checked; else one fixed in advance at 55% of the depth, so that no result picks it."""
    if layer is None:
        return round(0.55 * (model.layers - 1))
    require_layer(layer, model)
    return layer


def short_name(name: str) -> str:
    """Without its owner, folder or address."""
    return name.split("@")[0].rstrip("/").split("/")[-1]
