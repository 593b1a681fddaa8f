"""What a scene provides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from interp.core.errors import require_choice

SECONDS = 4
FPS = 6
WALL_GROUP, DECOY_GROUP = 3, 4
"""MuJoCo geom groups that are drawn only in a void clip, and only in a decoy control."""


@dataclass(frozen=True)
class Setup:
    """One draw of a scene: an MJCF model with one camera, and what is asked about it.

    `outcome` reads one of `options` from the last `mujoco.MjData`, or None where the motion settled nothing.
    `witnesses` name the bodies that must be in view at the end for the answer to be seen. `velocity` starts
    `qvel`. A chaotic void shows the first `cut` frames of the motion. `mirrored` flips the picture left to right.
    """

    xml: str
    question: str
    ill_posed_question: str
    options: tuple[str, ...]
    outcome: Callable[[Any], str | None]
    witnesses: tuple[str, ...]
    velocity: tuple[float, ...] = ()
    cut: int = 5
    mirrored: bool = False


@dataclass(frozen=True)
class Scene:
    """`draw(rng, hidden)` makes a setup for the dataset `occlusion` or `chaotic`.

    An occlusion scene is drawn with equal generators for each `hidden` from 0 to `len(options) - 1`, which must change
    only what lies behind the wall. A chaotic scene is always drawn with 0.
    """

    name: str
    dataset: str
    draw: Callable[[np.random.Generator, int], Setup]

    def __post_init__(self) -> None:
        require_choice(f"dataset of the scene {self.name!r}:", self.dataset, ("occlusion", "chaotic"))
