"""Labelled clips for a static-bias audit: a ball bounces or rolls, and the scenery says nothing about which."""

from pathlib import Path

import numpy as np
import pandas as pd

from interp.core.digests import digest
from interp.core.files import publish
from interp.core.progress import tracked
from interp.media.video import write_lossless
from interp.physics.raycast import cast
from interp.physics.scene import FPS, Setup
from interp.physics.simulation import simulate
from interp.physics.stagecraft import COLOURS, GHOST, Numbers, ball, geom, pick, stage, viewpoint

ACTIONS = ("bouncing_a_ball", "rolling_a_ball")
SCENERIES = ("hoop", "pins", "lawn")
_RADIUS = 0.16


def _prop(kind: str, position: Numbers, size: Numbers, rgba: str) -> str:
    return geom(kind, position, size, rgba, GHOST)


def _scenery(name: str, rng: np.random.Generator) -> list[str]:
    x, white = rng.uniform(-0.5, 0.5), "0.97 0.97 0.97 1"
    if name == "lawn":
        props = [_prop("box", (0, 0, 0), (9, 9, 0.002), "0.2 0.55 0.18 1")]
        for tree, y in zip(x + np.array([-1.3, 0.1, 1.4]), rng.uniform(2, 3.5, 3), strict=True):
            props += [_prop("cylinder", (tree, y, 0.4), (0.08, 0.4), "0.4 0.27 0.15 1")]
            props += [_prop("sphere", (tree, y, 1.15), (0.5,), "0.1 0.42 0.14 1")]
        return props
    props = [_prop("box", (0, 0, 0), (9, 9, 0.002), "0.82 0.6 0.35 1")]
    if name == "hoop":
        ring = [(x + 0.2 * np.cos(a), 1.25 + 0.2 * np.sin(a), 1.3) for a in np.linspace(0, 2 * np.pi, 40)]
        return [
            *props,
            _prop("cylinder", (x, 1.6, 0.75), (0.04, 0.75), "0.2 0.2 0.22 1"),
            _prop("box", (x, 1.5, 1.55), (0.5, 0.02, 0.33), white),
            _prop("box", (x, 1.47, 1.45), (0.18, 0.01, 0.13), "0.8 0.15 0.1 1"),
            *(_prop("sphere", point, (0.022,), "0.95 0.4 0.05 1") for point in ring),
        ]
    for row in range(3):
        for pin in x + 0.36 * (np.arange(row + 1) - row / 2):
            y = 0.9 + 0.3 * row
            props += [_prop("ellipsoid", (pin, y, 0.2), (0.1, 0.1, 0.26), white)]
            props += [_prop("cylinder", (pin, y, 0.47), (0.042, 0.03), "0.8 0.1 0.1 1")]
            props += [_prop("ellipsoid", (pin, y, 0.56), (0.058, 0.058, 0.085), white)]
    return props


def draw_action(action: str, scenery: str, rng: np.random.Generator) -> Setup:
    side, bouncing = rng.choice([-1, 1]), action == ACTIONS[0]
    start = side * rng.uniform(0.7, 0.95), rng.uniform(-0.2, 0.2), rng.uniform(0.9, 1.3) if bouncing else _RADIUS
    thrown = ball(start, _RADIUS, COLOURS[pick(rng, list(COLOURS))[0]], 'priority="1" condim="1" solref="-4000 -3"')
    xml = stage(rng, [thrown, *_scenery(scenery, rng)], viewpoint(rng, 3.2, 1.25), (0, 0.5, 0.65), gravity=4.5)
    return Setup(xml, "", "", ACTIONS, lambda _: action, ("ball",), (-side * rng.uniform(0.3, 0.45), 0))


def write_actions(folder: Path, clips: int, seed: int, size: int) -> Path:
    """Write `clips` videos of eight frames, going through every action in every scenery, and return the manifest."""
    rows = []
    for number in tracked(range(clips), "Simulating actions"):
        action, scenery = ACTIONS[number % len(ACTIONS)], SCENERIES[number // len(ACTIONS) % len(SCENERIES)]
        setup = draw_action(action, scenery, np.random.default_rng([seed, number]))
        name = f"{seed}-{number:04d}"
        video = f"videos/{name}-{digest([setup.xml, setup.velocity, size])[:8]}.mp4"
        if not (folder / video).is_file():
            write_lossless(folder / video, cast(setup.xml, simulate(setup).positions[::3], size, None), FPS // 3)
        rows.append({"id": name, "video": video, "label": action, "scenery": scenery})
    publish(folder / "manifest.csv", pd.DataFrame(rows).to_csv(index=False))
    return folder / "manifest.csv"
