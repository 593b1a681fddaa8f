"""Concept erasure: the least change to a layer after which no linear probe tells voids from controls."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from jaxtyping import Float

from interp.core.activations import Activations
from interp.core.arguments import public
from interp.core.errors import InterpError
from interp.core.wordings import twins_of
from interp.methods.probing.direction import Direction, require_nonzero
from interp.methods.probing.mean_differences import mean_differences


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Eraser(Direction):
    """A mean-difference direction that is removed by LEACE: x becomes x − ((x − mean)·reader) · vector.

    `interp.leace` makes them. Wherever a direction can be projected out, an eraser is erased in its place.

    Args:
        reader: Measures how much of `vector` an activation holds, given how the activations vary in other ways.
        mean: The mean of the activations that it was fitted on.
    """

    reader: Float[np.ndarray, " d_model"]
    mean: Float[np.ndarray, " d_model"]

    def __repr__(self) -> str:
        return f"Eraser({self.source!r}, {self.model.name}, {self.site}, layer {self.layer})"

    def erase(self, features: Float[np.ndarray, "*clips d"]) -> Float[np.ndarray, "clip d"]:
        """Return activations with the concept erased.

        Args:
            features: Activations at the eraser's layer and site, as `[clip, d_model]`: `acts[eraser.layer]`.
        """
        if np.shape(features)[1:] != self.vector.shape:
            raise InterpError(f"the features have shape {np.shape(features)}; give one layer: acts[eraser.layer]")
        return features - np.outer((features - self.mean) @ self.reader, self.vector)

    def save(self, path: str | Path) -> None:
        """Refuse, because a direction's file would read back as a plain projection."""
        raise InterpError("an eraser cannot be saved; fit it again with interp.leace, from the cached activations")


@public
def leace(acts: Activations, layer: int | np.integer) -> dict[str, Eraser]:
    """Fit each dataset's LEACE eraser of the condition, void or control, at one layer.

    Args:
        acts: Activations whose datasets each hold controls and voids.
        layer: The layer to read. Layer k is the residual stream entering block k.

    Returns:
        An `Eraser` under each dataset's name, to give to `dose_response` with `project=True`.
    """
    from interp.models.hooks.leace import leace_reader

    erasers = {}
    for name, direction in mean_differences(acts, layer).items():
        require_nonzero(direction)
        own = twins_of(acts.where(dataset=name))
        erasers[name] = Eraser(
            **{field.name: getattr(direction, field.name) for field in fields(direction)},
            reader=leace_reader(own[layer], own.clips.column("condition") == "void", direction.vector),
        )
    return erasers
