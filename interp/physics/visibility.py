"""Whether the camera can see a body."""

import mujoco
import numpy as np

from interp.physics.raycast import visible_groups
from interp.physics.simulation import Trajectory


def in_view(trajectory: Trajectory, name: str, wall: int | None) -> bool:
    """On the last frame, the body's centre is well inside the picture, and a ray toward it meets that body first."""
    model, data = trajectory.model, mujoco.MjData(trajectory.model)
    data.qpos[:] = trajectory.positions[-1]
    mujoco.mj_forward(model, data)
    ray = data.body(name).xipos - data.cam_xpos[0]
    across, up, back = ray @ data.cam_xmat[0].reshape(3, 3)
    if max(abs(across), abs(up)) > -0.92 * back * np.tan(np.radians(model.cam_fovy[0]) / 2):
        return False
    hit = np.full(1, -1, np.int32)
    mujoco.mj_ray(model, data, data.cam_xpos[0], ray, visible_groups(wall), 1, -1, hit)
    return bool(hit[0] >= 0 and model.geom_bodyid[hit[0]] == model.body(name).id)
