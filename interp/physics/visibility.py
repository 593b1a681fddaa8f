"""Whether the camera can see a body."""

import mujoco
import numpy as np

from interp.physics.raycast import visible_groups
from interp.physics.simulation import Trajectory

_WELL_INSIDE = 0.92  # The share of the way from the picture's centre to its edge.


def in_view(trajectory: Trajectory, name: str, wall: int | None, frame: int = -1) -> bool:
    """Say whether a body is seen in a frame: its centre is well inside the picture, with nothing before it."""
    model = trajectory.model
    data = mujoco.MjData(model)
    data.qpos[:] = trajectory.positions[frame]
    mujoco.mj_forward(model, data)
    ray = data.body(name).xipos - data.cam_xpos[0]
    across, up, back = ray @ data.cam_xmat[0].reshape(3, 3)
    half_view = np.tan(np.radians(model.cam_fovy[0]) / 2)
    if max(abs(across), abs(up)) > _WELL_INSIDE * -back * half_view:
        return False
    hit = np.full(1, -1, np.int32)
    mujoco.mj_ray(model, data, data.cam_xpos[0], ray, visible_groups(wall), flg_static=True, bodyexclude=-1, geomid=hit)
    return bool(hit[0] >= 0 and model.geom_bodyid[hit[0]] == model.body(name).id)
