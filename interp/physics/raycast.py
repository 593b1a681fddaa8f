"""Drawing without OpenGL: one ray a pixel, lit by the scene's first light. There are no shadows."""

import mujoco
import numpy as np
from jaxtyping import Float, UInt8

from interp.physics.scene import OCCLUDER_GROUP


def cast(
    xml: str, positions: Float[np.ndarray, "frame coordinate"], size: int, occluded: bool
) -> UInt8[np.ndarray, "frame size size 3"]:
    model = mujoco.MjModel.from_xml_string(xml)
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    offsets = ((np.arange(size) + 0.5) / size * 2 - 1) * np.tan(np.radians(model.cam_fovy[0]) / 2)
    across, up = np.meshgrid(offsets, -offsets)
    rays = np.stack([across, up, -np.ones_like(up)], axis=-1).reshape(-1, 3) @ data.cam_xmat[0].reshape(3, 3).T
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    groups = np.ones(mujoco.mjNGROUP, np.uint8)
    groups[OCCLUDER_GROUP] = occluded
    geoms, distances, normals = np.empty(len(rays), np.int32), np.empty(len(rays)), np.empty_like(rays)
    headlight = model.vis.headlight
    frames = np.empty((len(positions), size, size, 3), np.uint8)
    for frame, position in zip(frames, positions, strict=True):
        data.qpos[:] = position
        mujoco.mj_forward(model, data)
        eye = data.cam_xpos[0]
        mujoco.mj_multiRay(
            model, data, eye, rays.ravel(), groups, 1, -1, geoms, distances, normals.ravel(), len(rays), 1e3
        )
        light = (
            headlight.ambient
            + headlight.diffuse * np.abs(np.einsum("pk,pk->p", normals, rays))[:, None]
            + model.light_diffuse[0] * np.maximum(-normals @ data.light_xdir[0], 0)[:, None]
        )
        colours = np.where(geoms[:, None] >= 0, model.geom_rgba[geoms, :3] * light, 0)
        frame[:] = np.round(255 * colours.clip(0, 1)).reshape(size, size, 3)
    return frames
