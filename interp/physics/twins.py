"""A control clip and its void twin, from one simulation."""

import zlib
from dataclasses import dataclass

import numpy as np
from jaxtyping import UInt8

from interp.physics.rendering import Draw
from interp.physics.scene import Scene, Setup
from interp.physics.simulation import Trajectory, simulate

_ATTEMPTS = 100


@dataclass(frozen=True, eq=False)
class Twins:
    """Both have the same number of frames, so length and timestamps say nothing about the condition."""

    control: UInt8[np.ndarray, "frame size size 3"]
    void: UInt8[np.ndarray, "frame size size 3"]


def settled_draw(scene: Scene, seed: int, number: int) -> tuple[Setup, Trajectory]:
    """The scene's `number`-th draw that has an outcome. It does not depend on how many others are made."""
    rng = np.random.default_rng([seed, zlib.crc32(scene.name.encode()), number])
    for _ in range(_ATTEMPTS):
        setup = scene.draw(rng)
        trajectory = simulate(setup)
        if trajectory is not None and (setup.unsettled is None or trajectory.unsettled_frames > 1):
            return setup, trajectory
    raise RuntimeError(f"the scene {scene.name!r} gave no outcome in {_ATTEMPTS} draws")


def film(setup: Setup, trajectory: Trajectory, size: int, draw: Draw) -> Twins:
    """An occluded void shows the wall. A chaotic void starts its motion later, and so ends before the outcome."""
    # Positions are rounded far below a pixel, so that a body at rest is drawn once.
    distinct, frames = np.unique(trajectory.positions.round(4), axis=0, return_inverse=True)
    control = draw(setup.xml, distinct, size, False)[frames]
    if setup.unsettled is None:
        return Twins(control, draw(setup.xml, distinct, size, True)[frames])
    delay = len(control) - trajectory.unsettled_frames
    return Twins(control, control[np.maximum(np.arange(len(control)) - delay, 0)])
