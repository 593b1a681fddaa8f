"""Running a setup."""

from dataclasses import dataclass

import mujoco
import numpy as np
from jaxtyping import Float

from interp.core.errors import InterpError
from interp.physics.scene import FPS, SECONDS, Setup

NUDGE = 1e-3
"""The largest nudge, in metres or radians. A pixel of a 256-pixel frame is about eight times as much."""


@dataclass(frozen=True, eq=False)
class Trajectory:
    """A setup's motion and its `answer`, which is None where the simulation diverged or ended without an outcome."""

    model: mujoco.MjModel
    positions: Float[np.ndarray, "frame coordinate"]
    answer: str | None


def simulate(setup: Setup, nudge: np.random.Generator | None = None) -> Trajectory:
    """Run a setup, and keep its positions at each frame.

    With `nudge`, every coordinate is moved by up to `NUDGE` just after the last frame of a chaotic void.
    """
    model = mujoco.MjModel.from_xml_string(setup.xml)
    data = mujoco.MjData(model)
    if setup.script is not None:
        if setup.script.shape != (shape := (SECONDS * FPS, model.nq)):
            raise InterpError(
                f"a scene's script has the shape {setup.script.shape}; its frames and joints need {shape}"
            )
        data.qpos[:] = setup.script[-1]
        mujoco.mj_forward(model, data)
        return Trajectory(model, setup.script, setup.outcome(data))
    data.qvel[: len(setup.velocity)] = setup.velocity
    positions = [data.qpos.copy()]
    for frame in range(1, SECONDS * FPS):
        if nudge is not None and frame == setup.cut:
            mujoco.mj_integratePos(model, data.qpos, nudge.uniform(-NUDGE, NUDGE, model.nv), 1.0)
        mujoco.mj_step(model, data, round(1 / FPS / model.opt.timestep))
        positions.append(data.qpos.copy())
    mujoco.mj_forward(model, data)
    # A diverged simulation resets itself and carries on; only these counters show it.
    diverged = data.warning.number.any()
    return Trajectory(model, np.array(positions), answer=None if diverged else setup.outcome(data))
