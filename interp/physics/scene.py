"""What a scene file provides, and the pieces that scenes are built from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

SECONDS = 4
FPS = 6
OCCLUDER_GROUP = 3
"""The MuJoCo geom group that is drawn only in a void clip."""

COLOURS = {
    "red": "0.85 0.12 0.10 1",
    "green": "0.10 0.62 0.20 1",
    "blue": "0.12 0.28 0.88 1",
    "yellow": "0.96 0.82 0.10 1",
    "purple": "0.55 0.18 0.72 1",
}


@dataclass(frozen=True)
class Setup:
    """One draw of a scene.

    `outcome` reads the answer from the simulator's last state, or gives None where the motion settled nothing.
    An occlusion scene has geoms in `OCCLUDER_GROUP`. A chaotic scene has `unsettled`, which says whether a state
    still leaves the outcome open: its void clip ends on the last such frame. `velocity` is the first `qvel`.
    """

    xml: str
    question: str
    ill_posed_question: str
    outcome: Callable[[mujoco.MjData], str | None]
    unsettled: Callable[[mujoco.MjData], bool] | None = None
    velocity: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Scene:
    name: str
    dataset: str
    draw: Callable[[np.random.Generator], Setup]


def pick(rng: np.random.Generator, options: Sequence[str], count: int = 1) -> list[str]:
    return [options[index] for index in rng.permutation(len(options))[:count]]


def either(options: Sequence[str]) -> str:
    """`a, b or c`, in alphabetical order so that the wording says nothing about the layout."""
    *others, last = sorted(options)
    return f"{', '.join(others)} or {last}"


def numbers(*values: float) -> str:
    return " ".join(f"{value:.6f}" for value in values)


def occluder(rng: np.random.Generator, centre: Sequence[float], half_size: Sequence[float]) -> str:
    """A wall that nothing collides with, so that twins share one trajectory."""
    shade = rng.uniform(0.35, 0.55)
    return (
        f'<geom type="box" pos="{numbers(*centre)}" size="{numbers(*half_size)}" group="{OCCLUDER_GROUP}" '
        f'contype="0" conaffinity="0" rgba="{numbers(shade + 0.08, shade + 0.03, shade, 1)}"/>'
    )


def stage(rng: np.random.Generator, bodies: str, eye: Sequence[float], target: Sequence[float], gravity: float) -> str:
    """A whole MJCF model: `bodies` on a lit floor before a backdrop, seen from `eye`. z is up and y is away."""
    forward = np.subtract(target, eye)
    right = np.cross(forward, (0, 0, 1))
    floor, backdrop = rng.uniform(0.62, 0.72) + rng.uniform(-0.03, 0.03, 3), rng.uniform(0.74, 0.86, 3)
    return f"""
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.002" gravity="0 0 {-gravity}"/>
  <statistic extent="3" center="0 0 0.5"/>
  <visual>
    <headlight ambient="0.42 0.42 0.42" diffuse="0.25 0.25 0.25" specular="0 0 0"/>
    <quality shadowsize="1024" offsamples="4"/>
  </visual>
  <worldbody>
    <light directional="true" pos="0 -2.4 4" dir="0 0.6 -1" diffuse="0.5 0.5 0.5" specular="0.1 0.1 0.1"/>
    <camera pos="{numbers(*eye)}" xyaxes="{numbers(*right, *np.cross(right, forward))}" fovy="40"/>
    <geom type="plane" size="12 12 0.1" rgba="{numbers(*floor, 1)}"/>
    <geom type="box" pos="0 5 3" size="12 0.1 3" contype="0" conaffinity="0" rgba="{numbers(*backdrop, 1)}"/>
    {bodies}
  </worldbody>
</mujoco>"""
