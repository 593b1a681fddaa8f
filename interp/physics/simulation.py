"""Running a setup."""

from dataclasses import dataclass

import mujoco
import numpy as np
from jaxtyping import Float

from interp.physics.scene import FPS, SECONDS, Setup


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Positions at each frame, the answer, and how many frames pass before the outcome could be told."""

    positions: Float[np.ndarray, "frame coordinate"]
    answer: str
    unsettled_frames: int


def simulate(setup: Setup) -> Trajectory | None:
    """None where the simulation diverged or ended without an outcome."""
    model = mujoco.MjModel.from_xml_string(setup.xml)
    data = mujoco.MjData(model)
    data.qvel[:] = setup.velocity or 0
    positions, unsettled = [], []
    for frame in range(SECONDS * FPS):
        if frame:
            mujoco.mj_step(model, data, round(1 / FPS / model.opt.timestep))
        mujoco.mj_forward(model, data)
        positions.append(data.qpos.copy())
        unsettled.append(setup.unsettled is not None and setup.unsettled(data))
    # A diverged simulation resets itself and carries on; only these counters show it.
    answer = None if data.warning.number.any() else setup.outcome(data)
    return None if answer is None else Trajectory(np.array(positions), answer, [*unsettled, False].index(False))
