"""A ball falls through rows of pegs into one of three coloured bins."""

import mujoco
import numpy as np

from interp.physics.scene import COLOURS, Scene, Setup, either, numbers, pick, stage

_RADIUS, _HALF_WIDTH, _BIN_HEIGHT, _ROWS, _GAP = 0.085, 0.78, 0.32, 5, 0.26
_TOP_ROW = 1.5
_QUESTIONS = (
    "Which bin does the ball land in: {}?",
    "What colour is the bin where the ball ends up: {}?",
    "In which bin does the ball come to rest: {}?",
)
_ILL_POSED = (
    "Which bin does the second ball land in: {}?",
    "What colour is the bin where the cube ends up: {}?",
    "In which bin does the coin come to rest: {}?",
)
_BOUNCY = 'solref="-6000 -22" condim="1"'


def draw(rng: np.random.Generator) -> Setup:
    colours = pick(rng, list(COLOURS), 3)
    width = 2 * _HALF_WIDTH / 3
    centres = width * np.arange(-1, 2)
    frame = "0.3 0.3 0.33 1"
    bodies = [f'<geom type="box" pos="0 0.14 0.95" size="{_HALF_WIDTH} 0.02 0.95" rgba="0.93 0.9 0.82 1"/>']
    for row in range(_ROWS):
        for x in _GAP * (np.arange(-3, 4) if row % 2 else np.arange(-2, 2) + 0.5):
            z = _TOP_ROW - 0.23 * row
            bodies.append(
                f'<geom type="capsule" fromto="{numbers(x, -0.03, z, x, 0.12, z)}" size="0.022" rgba="{frame}" '
                f"{_BOUNCY}/>"
            )
    for x in width * (np.arange(4) - 1.5):
        half_height = 0.95 if abs(x) > width else _BIN_HEIGHT / 2
        bodies.append(f'<geom type="box" pos="{x} 0 {half_height}" size="0.012 0.12 {half_height}" rgba="{frame}"/>')
    for x, name in zip(centres, colours, strict=True):
        bodies += [
            f'<geom type="box" pos="{x} 0.11 {_BIN_HEIGHT / 2}" size="{width / 2} 0.01 {_BIN_HEIGHT / 2}" '
            f'rgba="{COLOURS[name]}"/>',
            f'<geom type="box" pos="{x} 0 0.02" size="{width / 2} 0.12 0.02" rgba="{COLOURS[name]}" priority="1"/>',
        ]
    start = rng.choice([-1, 1]) * _GAP / 2 + rng.uniform(-0.05, 0.05)
    bodies.append(
        f'<body name="ball" pos="{numbers(start, 0, 1.8)}"><joint type="slide" axis="1 0 0"/>'
        f'<joint type="slide" axis="0 0 1"/><geom size="{_RADIUS}" rgba="0.98 0.45 0.05 1" {_BOUNCY}/></body>'
    )

    def outcome(data: mujoco.MjData) -> str | None:
        x, _, z = data.body("ball").xpos
        landed = z < 0.04 + 1.2 * _RADIUS and abs(data.qvel[1]) < 0.05
        return colours[int(np.abs(centres - x).argmin())] if landed else None

    eye = rng.uniform(-0.35, 0.35), rng.uniform(-3.15, -2.95), rng.uniform(1.05, 1.35)
    return Setup(
        xml=stage(rng, "\n".join(bodies), eye, (0, 0, 0.95), gravity=4.5),
        question=pick(rng, _QUESTIONS)[0].format(either(colours)),
        ill_posed_question=pick(rng, _ILL_POSED)[0].format(either(colours)),
        outcome=outcome,
        unsettled=lambda data: bool(data.body("ball").xpos[2] > _TOP_ROW - 0.2),
    )


SCENE = Scene("plinko", "chaotic", draw)
