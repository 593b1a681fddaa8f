"""A direction in a model's residual stream, and its file format."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from interp.core.digests import array_digest
from interp.core.errors import InterpError
from interp.core.files import publish
from interp.core.sites import Site

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Direction:
    """A unit vector at one layer of one model.

    `norm` is the length that it had before it was made a unit vector, and `residual_norm` the mean length of the
    activations that it came from. Where two conditions do not differ at all, `norm` and the vector are zero.
    """

    vector: Float[np.ndarray, " d_model"]
    norm: float
    residual_norm: float
    layer: int
    site: Site
    source: str
    model: str
    weights: str

    def __post_init__(self) -> None:
        vector = np.array(self.vector, np.float32)
        length = float(np.linalg.norm(vector))
        if not abs(length - (self.norm != 0)) < 1e-3:
            raise InterpError(f"a direction's vector has length {length:.4g}; divide it by its length first")
        vector.flags.writeable = False
        object.__setattr__(self, "vector", vector)

    def __repr__(self) -> str:
        return f"Direction({self.source!r}, {self.model}, {self.site}, layer {self.layer}, norm {self.norm:.3g})"

    def save(self, path: str | Path) -> None:
        """Write a safetensors file."""
        about = {
            "format": FORMAT_VERSION,
            "checksum": array_digest(self.vector),
            "site": [self.site.tower, self.site.pooling],
            **{name: getattr(self, name) for name in ("norm", "residual_norm", "layer", "source", "model", "weights")},
        }
        publish(Path(path), save({"vector": self.vector}, {"interp.direction": json.dumps(about)}))

    @classmethod
    def load(cls, path: str | Path) -> "Direction":
        if not Path(path).is_file():
            raise InterpError(f"there is no direction file at {path}; check the path")
        try:
            with safe_open(path, "numpy") as file:
                about = json.loads(file.metadata()["interp.direction"])
                version = about.pop("format")
                if version != FORMAT_VERSION:
                    raise InterpError(f"{path} has direction format {version}; upgrade interp to read it")
                vector = file.get_tensor("vector")
            if about.pop("checksum") != array_digest(vector):
                raise InterpError(f"{path} is damaged: its vector does not match its checksum; save it again")
            return cls(vector=vector, site=Site(*about.pop("site")), **about)
        except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise InterpError(f"{path} is not a direction written by Direction.save ({error})") from error
