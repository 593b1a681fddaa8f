"""A ball drops on the knob at the middle of a balanced seesaw, and falls to one side of it."""

from typing import Any

import numpy as np

from interp.physics.scene import Scene, Setup
from interp.physics.stagecraft import (
    BOUNCY,
    COLOURS,
    DARK,
    GHOST,
    WHITE,
    WOOD,
    ball,
    body,
    geom,
    pick,
    stage,
    viewpoint,
    wording,
)

_RADIUS, _PIVOT = 0.12, 0.36
_QUESTIONS = (
    "Which end of the seesaw goes down: {}?",
    "Which side of the seesaw is lower at the end: {}?",
    "On which side does the ball finish: {}?",
)
_ILL_POSED = (
    "Which end of the seesaw does the child sit on: {}?",
    "Which side of the seesaw snaps off: {}?",
    "On which side does the second ball finish: {}?",
)


def draw(rng: np.random.Generator, hidden: int) -> Setup:
    colours, arm = pick(rng, list(COLOURS), 2), rng.uniform(0.7, 0.88)
    plank = [geom("sphere", (0, 0, 0.02), (0.07,), DARK, f'mass="0.01" {BOUNCY}')]
    for side, name in zip((-1, 1), colours, strict=True):
        plank.append(
            geom(
                "box", (side * arm / 2, 0, 0), (arm / 2, 0.2, 0.03), COLOURS[name], 'mass="0.3" priority="1" condim="1"'
            )
        )
        plank.append(
            geom("box", (side * arm, 0, 0.14), (0.02, 0.2, 0.17), COLOURS[name], 'mass="0.03" priority="1" condim="1"')
        )
    parts = [
        ball((rng.uniform(-5e-4, 5e-4), 0, rng.uniform(1.3, 1.55)), _RADIUS, WHITE, f'mass="1" {BOUNCY}'),
        body("seesaw", (0, 0, _PIVOT), *plank, joints='<joint axis="0 1 0" range="-0.35 0.35" damping="0.2"/>'),
        geom("box", (0, 0, _PIVOT / 2 - 0.02), (0.05, 0.16, _PIVOT / 2 - 0.02), WOOD, GHOST),
    ]

    def outcome(data: Any) -> str | None:
        x, _, tilt = data.qpos
        return colours[int(tilt > 0)] if abs(tilt) > 0.3 and arm / 2 < x * np.sign(tilt) < arm else None

    xml = stage(rng, parts, viewpoint(rng, 2.9, 1.3), (0, 0, 0.75), gravity=4.0)
    questions = wording(rng, _QUESTIONS, colours), wording(rng, _ILL_POSED, colours)
    return Setup(xml, *questions, tuple(colours), outcome, ("ball", "seesaw"), cut=4)


SCENE = Scene("seesaw", "chaotic", draw)
