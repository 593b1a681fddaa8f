"""A ball runs into a row of five dominoes. Hidden: where a gap breaks the chain."""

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

_COUNT, _HEIGHT, _SPACING, _GAP, _RADIUS = 5, 0.32, 0.18, 0.22, 0.14
_QUESTIONS = (
    "How many dominoes fall?",
    "How many dominoes have been knocked over by the end?",
    "How many of the dominoes topple?",
)
_ILL_POSED = (
    "How many dominoes are left in the box that these came from?",
    "How many minutes did it take to set the dominoes up?",
    "How many grams does one domino weigh?",
)


def draw(rng: np.random.Generator, hidden: int) -> Setup:
    colours, eye, first = pick(rng, list(COLOURS), _COUNT), viewpoint(rng, 2.9, 1.3), rng.uniform(-0.2, -0.12)
    # The ball touches only the first domino, and an unseen stop then holds it.
    parts = [
        ball((-0.85, 0, _RADIUS), _RADIUS, WHITE, 'condim="1" priority="1" mass="1" contype="5"'),
        geom("box", (first + 0.04, 0, 0.1), (0.012, 0.16, 0.1), "0 0 0 0", 'contype="4" conaffinity="4"'),
        geom("box", (0, 0, 0.001), (1.05, 0.2, 0.001), WOOD, GHOST),
        walls(rng, eye, (first - 0.33, -0.2, 0), (1.0, 0.2, 0.4)),
    ]
    hinge = '<joint axis="0 1 0" range="0 1.57"/>'
    for number, name in enumerate(colours):
        contact = f'mass="0.1" condim="1" contype="2" conaffinity="{2 if number else 3}"'
        tile = geom("box", (-0.03, 0, _HEIGHT / 2), (0.03, 0.1, _HEIGHT / 2), COLOURS[name], contact)
        x = first + _SPACING * number + _GAP * (number > hidden)
        parts.append(body(name, (x, 0, 0.005), tile, joints=hinge))

    def outcome(data: Any) -> str | None:
        down, up = data.qpos[2:] > 0.9, data.qpos[2:] < 0.05
        return str(down.sum()) if (down | up).all() else None

    xml, velocity = stage(rng, parts, eye, (0, 0, 0.3), gravity=5.0), (rng.uniform(0.5, 0.65), 0)
    questions = wording(rng, _QUESTIONS), wording(rng, _ILL_POSED)
    return Setup(xml, *questions, tuple("12345"), outcome, tuple(colours), velocity, mirrored=rng.random() < 0.5)


SCENE = Scene("dominoes", "occlusion", draw)
