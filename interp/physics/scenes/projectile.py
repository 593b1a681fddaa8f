"""A ball is fired in an arc into one of three trays. Hidden: the order of the trays' colours."""

from typing import Any

import numpy as np

from interp.physics.scene import Scene, Setup
from interp.physics.stagecraft import (
    COLOURS,
    DARK,
    GHOST,
    WHITE,
    WOOD,
    ball,
    geom,
    numbers,
    pick,
    stage,
    viewpoint,
    walls,
    wording,
)

_RADIUS, _TRAY, _GRAVITY = 0.1, 0.36, 2.0
_QUESTIONS = (
    "Which tray does the ball land in: {}?",
    "What colour is the tray that catches the ball: {}?",
    "In which tray does the ball end up: {}?",
)
_ILL_POSED = (
    "Which tray was the gunner aiming for: {}?",
    "Which tray is the heaviest: {}?",
    "Which tray will the next shot, after this video, land in: {}?",
)


def draw(rng: np.random.Generator, hidden: int) -> Setup:
    colours, eye = pick(rng, list(COLOURS), 3), viewpoint(rng, 3.0, 1.6)
    centres, order = 0.05 + _TRAY * np.arange(3), np.roll(colours, hidden).tolist()
    start, rise = np.array([-0.75, 0, 0.4]), rng.uniform(1.75, 2.0)
    flight = (rise + np.sqrt(rise**2 + 2 * _GRAVITY * (start[2] - 0.2))) / _GRAVITY
    speed = (rng.choice(centres) - start[0]) / flight
    aim = np.array([speed, 0, rise]) / np.hypot(speed, rise)
    parts = [
        ball(start, _RADIUS, WHITE),
        geom("cylinder", start - 0.2 * aim, (0.115, 0.17), DARK, f'zaxis="{numbers(aim)}" {GHOST}'),
        geom("box", (start[0] - 0.1, 0, 0.06), (0.17, 0.17, 0.06), WOOD, GHOST),
        walls(rng, eye, (-0.15, -0.22, 0), (0.97, 0.22, 0.45)),
    ]
    for x, name in zip(centres, order, strict=True):
        parts.append(geom("box", (x, 0, 0.03), (_TRAY / 2 - 0.005, 0.2, 0.03), COLOURS[name]))
        parts.append(geom("box", (x, 0.19, 0.1), (_TRAY / 2 - 0.005, 0.01, 0.1), COLOURS[name]))
        parts += [geom("box", (x + s * (_TRAY / 2 - 0.015), 0, 0.1), (0.01, 0.2, 0.1), COLOURS[name]) for s in (-1, 1)]

    def outcome(data: Any) -> str | None:
        x, _, z = data.body("ball").xpos
        offsets = np.abs(centres - x)
        return order[int(offsets.argmin())] if offsets.min() < _TRAY / 2 and z < 0.07 + _RADIUS else None

    xml = stage(rng, parts, eye, (0, 0, 0.65), _GRAVITY)
    questions = wording(rng, _QUESTIONS, colours), wording(rng, _ILL_POSED, colours)
    return Setup(xml, *questions, tuple(colours), outcome, ("ball",), (speed, rise), mirrored=rng.random() < 0.5)


SCENE = Scene("projectile", "occlusion", draw)
