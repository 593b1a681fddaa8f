"""A direction in a model's residual stream, and its file format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from interp.core import display
from interp.core.errors import InterpError
from interp.core.identity import ModelIdentity, require_layer, require_same_inputs
from interp.core.saved import load_fitted, save_fitted
from interp.core.sites import Site

# A model has its `input_version` from format 2 on, and any `fps`, `system_prompt` and `reasoning` from format 4.
# A site has its component from format 3, and a direction its `mean` from format 5.
FORMAT_VERSION = 5


@dataclass(frozen=True, eq=False)
class Direction:
    """A unit vector at one layer of one model.

    `interp.mean_differences` and `interp.probe_directions` make them.
    `dataclasses.replace(direction, vector=yours)` gives one of your own.

    Args:
        vector: The unit vector. Where two conditions do not differ at all, it is zero, and so is `norm`.
        norm: The length that the vector had before it was made a unit vector.
        residual_norm: The mean length of the activations that it came from.
        layer: The layer at which it was read, and at which it steers.
        site: The tower, pooling and component of those activations. Only a language model's residual stream is steered.
        source: The dataset that it came from.
        model: The identity of the model that it came from.
        mean: The mean of the activations that it came from, to which a projection moves each token.
        _scene_digests: The scenes that it came from, which it refuses to steer.
    """

    vector: Float[np.ndarray, " d_model"]
    norm: float
    residual_norm: float
    layer: int
    site: Site
    source: str
    model: ModelIdentity
    mean: Float[np.ndarray, " d_model"] | None = None
    _scene_digests: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        vector = np.array(self.vector, np.float32)
        length = float(np.linalg.norm(vector))
        expected = 0.0 if self.norm == 0 else 1.0
        if not abs(length - expected) < 1e-3:  # Written so that a NaN fails too.
            raise InterpError(f"a direction's vector has length {length:.4g}; divide it by its length first")
        vector.flags.writeable = False
        object.__setattr__(self, "vector", vector)
        if -self.model.layers <= self.layer < 0:
            object.__setattr__(self, "layer", self.layer + self.model.layers)

    def __repr__(self) -> str:
        return f"Direction({self.source!r}, {self.model.name}, {self.site}, layer {self.layer}, norm {self.norm:.3g})"

    def _repr_html_(self) -> str:
        facts = {
            "model": self.model.name,
            "read at": f"layer {self.layer}, {self.site}",
            "norm": f"{self.norm:.3g}",
            "residual norm": f"{self.residual_norm:.3g}",
            "d_model": len(self.vector),
        }
        return display.heading(f"Direction of {self.source}") + display.facts(facts)

    def save(self, path: str | Path) -> None:
        """Write the direction as a safetensors file.

        Args:
            path: The file to write. One that exists is replaced.
        """
        # These keys are the file format. They stay as they are when a field is renamed.
        stored = {
            "norm": self.norm,
            "residual_norm": self.residual_norm,
            "layer": self.layer,
            "source": self.source,
            "site": self.site.as_json(),
            "model": self.model.as_json(),
            "marks": sorted(self._scene_digests),
        }
        arrays = {"vector": self.vector} | ({} if self.mean is None else {"mean": self.mean})
        save_fitted(path, "direction", FORMAT_VERSION, stored, arrays)

    @classmethod
    def load(cls, path: str | Path) -> "Direction":
        """Read a direction back. A damaged file, or one of a newer format, is an `InterpError`.

        Args:
            path: A file that `Direction.save` or `interp probe` wrote.
        """

        def build(**stored: Any) -> Direction:
            return cls(
                vector=stored["vector"],
                norm=stored["norm"],
                residual_norm=stored["residual_norm"],
                layer=stored["layer"],
                site=stored_site(stored["site"]),
                source=stored["source"],
                model=stored_model(stored["model"]),
                mean=stored.get("mean"),
                _scene_digests=frozenset(stored["marks"]),
            )

        return load_fitted(path, "direction", FORMAT_VERSION, build)


def stored_site(stored: list[str]) -> Site:
    """Read a site as saved directions and gates hold it."""
    tower, pooling, *component = stored
    return Site(tower=tower, pooling=pooling, component=component[0] if component else "residual")


def stored_model(stored: dict[str, Any]) -> ModelIdentity:
    """Read a model's identity as saved directions and gates hold it."""
    return ModelIdentity(
        name=stored["name"],
        weights=stored["weights"],
        layers=stored["layers"],
        d_model=stored["d_model"],
        dtype=stored["dtype"],
        frames=stored["frames"],
        resolution=stored["resolution"],
        input_version=stored.get("input_version", 1),
        fps=stored.get("fps"),
        system_prompt=stored.get("system_prompt", False),
        reasoning=stored.get("reasoning"),
        edits=stored.get("edits", ""),
    )


def require_nonzero(direction: Direction) -> None:
    if not direction.norm:
        raise InterpError(
            f"the clips of {direction.source!r} do not differ at layer {direction.layer}, so they give no "
            "direction; choose a later layer"
        )


def require_residual(direction: Direction) -> None:
    if not direction.site.is_language_residual:
        raise InterpError(
            f"the direction was read at {direction.site}, and would be used in the language model's residual stream, "
            "where it means something else; take one from activations that are recorded there"
        )


def require_own_direction(identity: ModelIdentity, direction: Direction) -> None:
    """Raise unless the direction comes from this model's weights, with clips given to it in the same way."""
    require_residual(direction)
    if direction.model.weights != identity.weights or len(direction.vector) != identity.d_model:
        raise InterpError(
            f"the direction comes from {direction.model.name} (weights {direction.model.weights[:12]}) and cannot "
            f"steer {identity.name} (weights {identity.weights[:12]}); compute one from this model's activations"
        )
    require_layer(direction.layer, identity)
    require_same_inputs("the direction", direction.model, identity)


def require_layer_with_direction(model: ModelIdentity, layer: int | None, pooling: str | None) -> None:
    """Refuse layer 0 at a video model's last token, before the model runs.

    Its prompts all end in one token of its chat template, and layer 0 is that token's embedding.
    """
    if layer == 0 and pooling in (None, "last") and model.frames:
        raise InterpError(
            "at layer 0 the last token is the same in every clip, so it gives no direction; choose a later layer"
        )
