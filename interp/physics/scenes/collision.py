"""A ball runs toward two standing blocks. Hidden: which of them is in its lane."""

from typing import Any

import numpy as np

from interp.physics.scene import Scene, Setup
from interp.physics.stagecraft import (
    COLOURS,
    GHOST,
    WHITE,
    WOOD,
    ball,
    body,
    geom,
    pick,
    stage,
    viewpoint,
    walls,
    wording,
)

_RADIUS, _HEIGHT = 0.16, 0.4
_QUESTIONS = (
    "Which block does the ball knock over: {}?",
    "Which block is lying down at the end: {}?",
    "What colour is the block that the ball hits: {}?",
)
_ILL_POSED = (
    "Which block was made first: {}?",
    "Which block has a label on its far side: {}?",
    "Which block belongs to the person who rolled the ball: {}?",
)


def draw(rng: np.random.Generator, hidden: int) -> Setup:
    colours, eye = pick(rng, list(COLOURS), 2), viewpoint(rng, 2.7, 1.9)
    places = rng.uniform(0.12, 0.2), rng.uniform(0.4, 0.46)
    parts = [
        ball((-0.85, 0, _RADIUS), _RADIUS, WHITE, 'condim="1" priority="1" mass="1.5"'),
        geom("box", (0, 0, 0.001), (1.0, 0.2, 0.001), WOOD, GHOST),
        walls(rng, eye, (-0.36, -0.2, 0), (0.95, 0.58, 0.46)),
    ]
    hinge = '<joint axis="0 1 0" range="0 1.57"/>'
    for number, (x, name) in enumerate(zip(places, colours, strict=True)):
        block = geom("box", (-0.05, 0, _HEIGHT / 2), (0.05, 0.11, _HEIGHT / 2), COLOURS[name], 'mass="1"')
        parts.append(body(name, (x, 0 if number == hidden else 0.45, 0.005), block, joints=hinge))

    def outcome(data: Any) -> str | None:
        fallen = np.flatnonzero(data.qpos[2:] > 1.4)
        return colours[fallen[0]] if len(fallen) == 1 else None

    xml, velocity = stage(rng, parts, eye, (0, 0.1, 0.2), gravity=4.0), (rng.uniform(0.65, 0.85), 0)
    questions = wording(rng, _QUESTIONS, colours), wording(rng, _ILL_POSED, colours)
    return Setup(xml, *questions, tuple(colours), outcome, tuple(colours), velocity, mirrored=rng.random() < 0.5)


SCENE = Scene("collision", "occlusion", draw)
