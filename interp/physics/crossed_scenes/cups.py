"""Three balls roll into a box, run down chutes inside it, and fall into coloured cups, under gravity.

One ball is never asked about. It lands in plain view too, so that an answer has to find the ball that was named.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from interp.physics.crossed_scenes.props import BLACK, PLAIN_COLOURS, box, wall
from interp.physics.scene import CrossedScene, Setup
from interp.physics.stagecraft import COLOURS, WHITE, WOOD, body, geom, pick, stage, viewpoint

_QUESTIONS = (
    "What colour is the cup that the {subject} ball lands in?",
    "Name the colour of the cup that catches the {subject} ball.",
    "The {subject} ball falls into a cup. What colour is that cup?",
)
_BALLS = {"white": WHITE, "black": BLACK, "purple": COLOURS["purple"]}
_RADIUS = 0.18
_DEPTH = 0.22
_RIM, _BOX_BOTTOM, _BOX_TOP = 0.36, 0.85, 1.6
_HALF_HOLE = 0.3
_START = 0.85
_SPEED, _CRAWL = 0.7, 0.11
_PLANAR = '<joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/>'


def _touching(balls: Sequence[int]) -> str:
    """Attributes of a smooth geom that only these balls touch."""
    return f'contype="0" conaffinity="{sum(2**ball for ball in balls)}" condim="1"'


def _cup(middle: float, half_width: float, colour: str) -> list[str]:
    """A shallow cup, over whose rim most of a ball shows."""
    left, right, rgba, solid = middle - half_width, middle + half_width, COLOURS[colour], _touching(range(3))
    sides = [box((x - 0.015, -_DEPTH, 0), (x + 0.015, _DEPTH, _RIM), rgba, solid) for x in (left, right)]
    ends = [box((left, y - 0.015, 0), (right, y + 0.015, _RIM), rgba) for y in (-_DEPTH, _DEPTH)]
    return [*sides, *ends, box((left, -_DEPTH, 0), (right, _DEPTH, _RIM - 0.08), rgba, solid)]


def _chute(ball: int, cup: float) -> list[str]:
    """Inside the box: a slope from under the hole, and a stop that drops the ball over its cup."""
    way, solid = np.sign(cup), f'{_touching([ball])} group="5"'
    top, bottom = np.array([-0.35 * way, 0, _BOX_TOP - 0.45]), np.array([cup - 0.23 * way, 0, _BOX_BOTTOM + 0.02])
    ends = " ".join(map(str, [*top, *bottom]))
    stops = [
        box((x, -0.1, _RIM), (x + side * 0.1, 0.1, height), WOOD, solid)
        for x, side, height in ((cup + 0.2 * way, way, _BOX_TOP - 0.2), (cup - 0.21 * way, -way, _BOX_BOTTOM - 0.03))
    ]
    back = box((-0.33 * way, -0.1, _BOX_BOTTOM), (-0.43 * way, 0.1, _BOX_TOP - 0.05), WOOD, solid)
    return [f'<geom type="capsule" fromto="{ends}" size="0.01" {solid}/>', *stops, back]


def _machine(colours: Sequence[str], cups: Sequence[float], sides: Sequence[int]) -> list[str]:
    """The box, and each ball with its chute. The last ball starts over the hole, and the others on their `sides`."""
    parts = [box((-1.15, -_DEPTH - 0.01, _BOX_BOTTOM), (1.15, -_DEPTH, _BOX_TOP), WOOD)]
    for ball, (colour, cup, side) in enumerate(zip(colours, cups, [*sides, 0], strict=True)):
        round_ = geom(
            "sphere", (0, 0, 0), (_RADIUS,), _BALLS[colour], f'contype="{2**ball}" conaffinity="0" condim="1"'
        )
        parts += [
            body(f"ball{ball}", (side * _START, 0, _BOX_TOP + _RADIUS), round_, joints=_PLANAR),
            *_chute(ball, cup),
        ]
    for side in (-1, 1):
        shelf = (side * _HALF_HOLE, -_DEPTH, _BOX_TOP - 0.02), (side * 1.15, _DEPTH, _BOX_TOP)
        parts.append(box(*shelf, WOOD, _touching(range(3))))
    return parts


def _landing(ball: int, cups: dict[str, float]) -> Callable[[Any], str | None]:
    def outcome(data: Any) -> str | None:
        x, _, z = data.body(f"ball{ball}").xpos
        is_held = abs(z - (_RIM - 0.08 + _RADIUS)) < 0.02
        return next((colour for colour, middle in cups.items() if is_held and abs(x - middle) < 0.2), None)

    return outcome


def _scene(name: str, dataset: str, walled: bool) -> CrossedScene:
    def draw(rng: np.random.Generator, answers: tuple[int, int], shown: int) -> Setup:
        balls, colours, (form,) = pick(rng, list(_BALLS), 3), pick(rng, PLAIN_COLOURS, 4), pick(rng, _QUESTIONS)
        eye, shade = viewpoint(rng, 3.05, 1.3), rng.uniform(0.35, 0.55)
        sides, halves = rng.permutation([-1, 1]).tolist(), rng.permutation([-1, 1])
        speeds = _SPEED * rng.uniform(0.9, 1.1, 2)
        if walled:  # Each subject has the two cups of one half.
            cups = [dict(zip(colours[2 * at :], halves[at] * np.array([0.27, 0.79]), strict=False)) for at in (0, 1)]
        else:
            cups = [dict(zip(colours, (-0.5, 0.5), strict=False))] * 2
            speeds[1 - shown] = _CRAWL
        ends = [list(cups[subject].values())[answers[subject]] for subject in (0, 1)]
        parts = _machine(balls, [*ends, list(cups[shown].values())[1 - answers[shown]]], sides)
        for colour, middle in (cups[0] | cups[1]).items():
            parts += _cup(middle, 0.235 if walled else 0.33, colour)
        if walled:
            low, high = sorted([0.02 * halves[1 - shown], 1.05 * halves[1 - shown]])
            parts.append(wall(eye, (low, -_DEPTH - 0.02, _RIM - 0.1), (high, 0.1, _BOX_BOTTOM + 0.05), shade))
        return Setup(
            xml=stage(rng, parts, eye, (0, 0, 0.98), gravity=9.8),
            question=form.format(subject=balls[shown]),
            ill_posed_question="",
            options=tuple(cups[shown]),
            outcome=_landing(shown, cups[shown]),
            witnesses=(f"ball{shown}",),
            velocity=(-sides[0] * speeds[0], 0, -sides[1] * speeds[1]),
        )

    return CrossedScene(name, dataset, draw)


SCENES = [_scene("walled_cups", "hidden_landing", walled=True), _scene("late_ball", "unfinished_landing", walled=False)]
