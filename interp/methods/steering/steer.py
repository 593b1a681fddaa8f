"""One dose of a direction, or of several layers' directions at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from interp.core.edits import Edit, add, erase, project
from interp.core.errors import InterpError, require_choice
from interp.core.sites import HookPoint, token_groups
from interp.methods.probing.direction import Direction
from interp.methods.steering.erasure import Eraser

UNITS = ("relative", "absolute")
REMOVED, ERASED = "removed", "erased"
"""What a table gives as the unit of alpha, for a projection and for LEACE."""


@dataclass(frozen=True, eq=False)
class Steer:
    """Add a multiple of a direction at its layer, to a group of tokens. Several directions are added at once.

    An `absolute` alpha is the length of what is added. A `relative` alpha is that length as a share of the
    direction's `residual_norm`, which makes doses comparable between layers and models. With `project`, nothing is
    added: along the direction, each token moves the share alpha of the way to the direction's `mean`, or as an
    `Eraser` moves it.
    """

    direction: Direction | Sequence[Direction]
    alpha: float
    unit: str = "relative"
    project: bool = False
    tokens: str = "all"

    def __post_init__(self) -> None:
        require_choice("unit", self.unit, UNITS)
        token_groups(self.tokens)
        if not math.isfinite(self.alpha):
            raise InterpError(f"alpha is {self.alpha}; it must be a finite number")
        layers = [direction.layer for direction in self.directions]
        if not layers or len(set(layers)) < len(layers):
            raise InterpError(f"the directions are of the layers {layers}; give at least one, and no two of a layer")

    @property
    def directions(self) -> list[Direction]:
        """From the lowest layer up."""
        given = [self.direction] if isinstance(self.direction, Direction) else self.direction
        return sorted(given, key=lambda direction: direction.layer)

    @property
    def layer(self) -> int | str:
        """As tables give it: a number, or for several layers at once a text such as `12+18`."""
        layers = [direction.layer for direction in self.directions]
        return layers[0] if len(layers) == 1 else "+".join(map(str, layers))

    @property
    def length(self) -> float:
        """The signed length of what is added, summed over the layers."""
        return sum(map(self._length, self.directions))

    def _length(self, direction: Direction) -> float:
        if self.project:
            return 0.0
        return float(self.alpha * (direction.residual_norm if self.unit == "relative" else 1.0))

    @property
    def edits(self) -> tuple[Edit, ...]:
        """What a model applies, and the cache is keyed by."""
        return tuple(map(self._edit, self.directions))

    def _edit(self, direction: Direction) -> Edit:
        point = HookPoint(direction.layer)
        if not self.project:
            return add(point, direction.vector * np.float32(self._length(direction)), self.tokens)
        if isinstance(direction, Eraser):
            return erase(point, direction.vector, direction.reader, direction.mean, self.alpha, self.tokens)
        if direction.mean is None:
            raise InterpError(
                f"the {direction.source!r} direction has no mean, and removing it around zero would push every token; "
                "take it again from its activations, or give it one with dataclasses.replace(direction, mean=...)"
            )
        level = float(direction.mean.astype(float) @ direction.vector)
        return project(point, direction.vector, self.alpha, level, self.tokens)


def random_like(direction: Direction, count: int, seed: int) -> list[Direction]:
    """Draw directions uniformly from the sphere. Each adds a vector of the same length at the same alpha.

    An eraser keeps its reader, so each token is moved as far as by the real one, and keeps the concept.
    """
    vectors = np.random.default_rng(seed).standard_normal((count, len(direction.vector)))
    return [
        replace(direction, vector=vector / np.linalg.norm(vector), source="random", _scene_digests=frozenset())
        for vector in vectors
    ]
