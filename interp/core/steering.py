"""Edits to the residual stream, as plain data."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from interp.core.directions import Direction
from interp.core.errors import InterpError, require_choice

UNITS = ("relative", "absolute")


@dataclass(frozen=True, eq=False)
class Steer:
    """Add a multiple of a direction at its layer, to every prompt token and every generated token.

    An `absolute` alpha is the length of what is added. A `relative` alpha is that length as a share of the
    direction's `residual_norm`, which makes doses comparable between layers and models.
    """

    direction: Direction
    alpha: float
    unit: str = "relative"

    def __post_init__(self) -> None:
        require_choice("unit", self.unit, UNITS)
        if not math.isfinite(self.alpha):
            raise InterpError(f"alpha is {self.alpha}; it must be a finite number")

    @property
    def length(self) -> float:
        """The signed length of what is added."""
        return float(self.alpha * (self.direction.residual_norm if self.unit == "relative" else 1.0))

    @property
    def offset(self) -> Float[np.ndarray, " d_model"]:
        return self.direction.vector * np.float32(self.length)


@dataclass(frozen=True, eq=False)
class Projection:
    """At one layer, set every token's component along a unit vector to `level`."""

    layer: int
    vector: Float[np.ndarray, " d_model"]
    level: float
