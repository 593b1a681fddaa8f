"""Clips of two moments, on a stage that is otherwise empty. Their bodies are placed by a script.

A clip has four equal parts, and the moments fill two in a row, which differ from scene to scene. So four evenly spaced
frames show both, and no one place in the clip holds the answers.
"""

from collections.abc import Sequence

import numpy as np

from interp.physics.crossed_scenes.props import PLAIN_COLOURS, colour_of, solid, two_shapes
from interp.physics.scene import FPS, SECONDS, CrossedScene, Setup
from interp.physics.stagecraft import COLOURS, GHOST, body, pick, stage, viewpoint

_ORDER_QUESTIONS = (
    "What colour is the object that appears after the {subject}?",
    "Name the colour of the object that comes after the {subject}.",
    "After the {subject}, another object appears. What colour is it?",
)
_CHANGE_QUESTIONS = (
    "What colour does the {subject} turn?",
    "Name the colour that the {subject} changes to.",
    "The {subject} changes colour. What is its new colour?",
)
_PARTS = 4
_UNDERGROUND = -5.0

Thing = tuple[str, str, float]
"""A shape, its colour, and how far to the right it stands."""


def _setup(
    rng: np.random.Generator, moments: Sequence[Sequence[Thing]], radius: float, question: str, options: list[str]
) -> Setup:
    """The answer is the colour of the second moment's first thing."""
    start = int(rng.integers(_PARTS - 1))
    part_of_frame = np.arange(SECONDS * FPS) * _PARTS // (SECONDS * FPS)
    bodies, script = [], []
    for moment, things in enumerate(moments):
        for at, (shape, colour, across) in enumerate(things):
            name = f"thing{moment}{at}"
            drawn = solid(shape, (0, 0, 0), radius, COLOURS[colour], f'name="{name}" {GHOST}')
            height = 0.8 * radius if shape == "cube" else radius
            bodies.append(body(name, (across, 0, height), drawn, joints='<joint type="slide" axis="0 0 1"/>'))
            script.append(np.where(part_of_frame == start + moment, 0, _UNDERGROUND))
    return Setup(
        xml=stage(rng, bodies, viewpoint(rng, 3.0, 1.1), (0, 0, 0.5), gravity=0),
        question=question,
        ill_posed_question="",
        options=tuple(options),
        outcome=colour_of("thing10"),
        witnesses=("thing10",),
        mirrored=rng.random() < 0.5,
        script=np.transpose(script),
        seen_at=int(np.argmax(part_of_frame == start + 1)),
    )


def _order(rng: np.random.Generator, answers: tuple[int, int], shown: int) -> Setup:
    """One shape follows another. The clip does not show what follows the second."""
    shapes, options, (form,) = two_shapes(rng), pick(rng, PLAIN_COLOURS, 3), pick(rng, _ORDER_QUESTIONS)
    own_colours, across = rng.choice(options, 2), rng.uniform(-0.3, 0.3, 2)
    first = shapes[shown], own_colours[shown], across[shown]
    second = shapes[1 - shown], options[answers[shown]], across[1 - shown]
    return _setup(rng, [[first], [second]], 0.55, form.format(subject=shapes[shown]), options)


def _change(rng: np.random.Generator, answers: tuple[int, int], shown: int) -> Setup:
    """Of two shapes, one changes colour. In any frame, each has every colour equally often."""
    shapes, options, (form,) = two_shapes(rng), pick(rng, PLAIN_COLOURS, 3), pick(rng, _CHANGE_QUESTIONS)
    steady_colours, steps, across = rng.choice(options, 2), rng.integers(1, 3, 2), rng.permutation([-0.5, 0.5])
    steady = shapes[1 - shown], steady_colours[1 - shown], across[1 - shown]
    before, after = options[(answers[shown] + steps[shown]) % 3], options[answers[shown]]
    moments = [[(shapes[shown], colour, across[shown]), steady] for colour in (before, after)]
    return _setup(rng, moments, 0.4, form.format(subject=shapes[shown]), options)


SCENES = [CrossedScene("sequence", "order", _order), CrossedScene("recolouring", "state_change", _change)]
