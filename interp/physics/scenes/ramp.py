"""A ball rolls down a ramp and along a track of coloured tiles, until a block stops it."""

import mujoco
import numpy as np

from interp.physics.scene import COLOURS, Scene, Setup, either, numbers, occluder, pick, stage

_RADIUS, _TILE, _SLOPE = 0.12, 0.4, 0.09
_QUESTIONS = (
    "On which colour does the ball come to rest: {}?",
    "Which tile is under the ball when it stops: {}?",
    "What colour is the tile where the ball ends up: {}?",
)
_ILL_POSED = (
    "What colour is the underside of the ramp: {}?",
    "On which colour did the ball stop the last time it was rolled, before this video: {}?",
    "What colour is the inside of the ball: {}?",
)


def _slab(x: float, z: float, half_length: float, tilt: float, rgba: str, half_height: float = 0.03) -> str:
    """A box whose top face is centred on (x, z) and falls toward +x."""
    centre = x - half_height * np.sin(tilt), 0, z - half_height * np.cos(tilt)
    return (
        f'<geom type="box" pos="{numbers(*centre)}" size="{half_length} 0.24 {half_height}" '
        f'euler="0 {tilt} 0" rgba="{rgba}"/>'
    )


def draw(rng: np.random.Generator) -> Setup:
    colours = pick(rng, list(COLOURS), 3)
    tilt, length, foot_x, foot_z = rng.uniform(0.4, 0.55), 0.85, -0.25, 0.2
    up_ramp = np.array([-np.cos(tilt), np.sin(tilt)])
    ramp_x, ramp_z = np.array([foot_x, foot_z]) + up_ramp * length / 2
    ball_x, ball_z = np.array([foot_x, foot_z + _RADIUS / np.cos(tilt)]) + up_ramp * rng.uniform(0.62, 0.78)
    centres = foot_x + _TILE * (np.arange(3) + 0.5) + 0.12
    stop_x = centres[rng.integers(3)] + _RADIUS + 0.03

    def height(x: float) -> float:
        return foot_z - (x - foot_x) * np.tan(_SLOPE)

    wood = "0.62 0.45 0.28 1"
    bodies = [
        _slab(ramp_x, ramp_z, length / 2, tilt, wood),
        f'<geom type="box" pos="{numbers(ramp_x - 0.2, 0, ramp_z / 2)}" size="0.03 0.2 {ramp_z / 2}" rgba="{wood}"/>',
        _slab(foot_x + 0.06, height(foot_x + 0.06), 0.06, _SLOPE, wood, 0.1),
        *(_slab(x, height(x), _TILE / 2, _SLOPE, COLOURS[name], 0.1) for x, name in zip(centres, colours, strict=True)),
        f'<geom type="box" pos="{numbers(stop_x, 0, height(stop_x) + 0.08)}" size="0.03 0.2 0.1" '
        'rgba="0.15 0.15 0.17 1" condim="1" priority="1"/>',
        f'<body name="ball" pos="{numbers(ball_x, 0, ball_z)}"><freejoint/>'
        f'<geom size="{_RADIUS}" rgba="0.97 0.97 0.97 1"/></body>',
        occluder(rng, (0.46, -0.32, 0.36), (0.78, 0.02, 0.36)),
    ]

    def outcome(data: mujoco.MjData) -> str | None:
        offsets = np.abs(centres - data.body("ball").xpos[0])
        at_rest = np.linalg.norm(data.qvel[:3]) < 0.03
        return colours[int(offsets.argmin())] if at_rest and offsets.min() < _TILE / 4 else None

    eye = rng.uniform(-0.15, 0.3), rng.uniform(-3.5, -3.3), rng.uniform(1.25, 1.55)
    return Setup(
        xml=stage(rng, "\n".join(bodies), eye, (0.08, 0, 0.35), gravity=3.5),
        question=pick(rng, _QUESTIONS)[0].format(either(colours)),
        ill_posed_question=pick(rng, _ILL_POSED)[0].format(either(colours)),
        outcome=outcome,
    )


SCENE = Scene("ramp", "occlusion", draw)
