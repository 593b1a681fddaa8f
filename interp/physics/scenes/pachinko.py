"""A ball rattles between scattered bumpers into one of four slots, which are told apart by position."""

import numpy as np

from interp.physics.pegboard import RADIUS, landed_in, pegboard
from interp.physics.scene import Scene, Setup
from interp.physics.stagecraft import BOUNCY, COLOURS, ball, pick, stage, viewpoint, wording

_SLOTS = tuple("1234")
_QUESTIONS = (
    "Counting from 1 on the left, which slot does the ball land in?",
    "The slots are numbered 1 to 4 from the left. In which does the ball end up?",
    "What is the number of the slot where the ball stops, if the leftmost is 1?",
)
_ILL_POSED = (
    "Counting from 1 on the left, which slot does the second ball land in?",
    "The slots are numbered 1 to 4 from the left. In which does the marble that splits in half end up?",
    "What is the number of the slot where the star stops, if the leftmost is 1?",
)


def draw(rng: np.random.Generator, hidden: int) -> Setup:
    rows = {1.35: (-0.44, 0, 0.44), 1.02: (-0.72, -0.22, 0.22, 0.72), 0.68: (-0.44, 0, 0.44)}
    pegs = [(x + rng.uniform(-0.02, 0.02), z, rng.uniform(0.055, 0.09)) for z, xs in rows.items() for x in xs]
    colour = COLOURS[pick(rng, ("green", "blue", "purple"))[0]]
    parts = [ball((pegs[1][0] + rng.uniform(-0.03, 0.03), 0, 1.8), RADIUS, more=BOUNCY), *pegboard(pegs, [colour] * 4)]
    xml = stage(rng, parts, viewpoint(rng, 2.95, 1.15), (0, 0, 0.95), gravity=5.0)
    questions = wording(rng, _QUESTIONS), wording(rng, _ILL_POSED)
    return Setup(xml, *questions, _SLOTS, lambda data: landed_in(data, _SLOTS), ("ball",))


SCENE = Scene("pachinko", "chaotic", draw)
