"""A ball falls through even rows of pegs into one of three coloured bins."""

import numpy as np

from interp.physics.pegboard import RADIUS, landed_in, pegboard
from interp.physics.scene import Scene, Setup
from interp.physics.stagecraft import BOUNCY, COLOURS, ball, pick, stage, viewpoint, wording

_GAP = 0.26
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


def draw(rng: np.random.Generator, hidden: int) -> Setup:
    colours = pick(rng, list(COLOURS), 3)
    rows = [np.arange(-3, 4) if row % 2 else np.arange(-2, 2) + 0.5 for row in range(5)]
    pegs = [(_GAP * float(x), 1.45 - 0.23 * row, 0.025) for row, xs in enumerate(rows) for x in xs]
    start = rng.choice([-1, 1]) * _GAP / 2 + rng.uniform(-0.04, 0.04)
    parts = [ball((start, 0, 1.8), RADIUS, more=BOUNCY), *pegboard(pegs, [COLOURS[name] for name in colours])]
    xml = stage(rng, parts, viewpoint(rng, 2.95, 1.15), (0, 0, 0.95), gravity=5.0)
    questions = wording(rng, _QUESTIONS, colours), wording(rng, _ILL_POSED, colours)
    return Setup(xml, *questions, tuple(colours), lambda data: landed_in(data, colours), ("ball",))


SCENE = Scene("plinko", "chaotic", draw)
