"""Which model a result came from."""

from dataclasses import dataclass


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
