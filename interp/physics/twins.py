"""A control clip and its void twin, held to one contract whatever the scene. A draw that fails is made again."""

import zlib
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass

import numpy as np
from jaxtyping import UInt8
from scipy.ndimage import binary_dilation

from interp.core.digests import array_digest
from interp.core.errors import InterpError
from interp.physics.raycast import wall_mask
from interp.physics.rendering import Draw
from interp.physics.scene import DECOY_GROUP, WALL_GROUP, Scene, Setup
from interp.physics.simulation import Trajectory, simulate
from interp.physics.visibility import in_view

_ATTEMPTS, _NUDGES = 400, 3
_CLEARLY = 40
"""A change of this many levels in a colour channel is plain to see."""
_LEAST_AREA = 0.002
"""The share of the picture, 131 pixels of 256 × 256, that must tell one outcome from another."""

Video = UInt8[np.ndarray, "frame size size 3"]
World = tuple[Setup, Trajectory]


@dataclass(frozen=True, eq=False)
class Twins:
    """`videos` holds `control`, `void` and perhaps `decoy`, all with the same number of frames."""

    setup: Setup
    answer: str
    videos: dict[str, np.ndarray]


class _RejectedError(Exception):
    """Says which clause of the contract a draw broke."""


def make_twins(
    scene: Scene, seed: int, number: int, size: int, draw: Draw, decoy: bool = False, taken: Container[str] = ()
) -> Twins:
    """A scene's `number`-th valid pair. It does not depend on how many others are made.

    Successive numbers go through the scene's options in turn, which balances the answers. `taken` holds the digests
    of videos that must not be repeated.
    """
    name, reasons = zlib.crc32(scene.name.encode()), Counter[str]()
    for attempt in range(_ATTEMPTS):
        try:
            worlds = _two_outcomes(scene, [seed, name, number, attempt], wanted=seed + name + number)
            twins = _film(scene, *worlds, size, draw, decoy)
            _require(not any(array_digest(v) in taken for v in twins.videos.values()), "it repeats another clip")
            return twins
        except _RejectedError as rejection:
            reasons[str(rejection)] += 1
    summary = "; ".join(f"{count} because {reason}" for reason, count in reasons.most_common())
    raise InterpError(f"the scene {scene.name!r} gave no valid pair in {_ATTEMPTS} draws: {summary}")


def _require(holds: bool | np.bool_, otherwise: str) -> None:
    if not holds:
        raise _RejectedError(otherwise)


def _two_outcomes(scene: Scene, entropy: list[int], wanted: int) -> tuple[World, World]:
    """A world with the wanted option as its answer, and a rival with another that a void should not tell from it."""
    setup = scene.draw(np.random.default_rng(entropy), 0)
    answer = setup.options[wanted % len(setup.options)]
    setups = [setup]
    if scene.dataset == "occlusion":
        setups += [scene.draw(np.random.default_rng(entropy), hidden) for hidden in range(1, len(setup.options))]
        _require(len({each.question for each in setups}) == 1, "the question gives away what is hidden")
    worlds = [(each, simulate(each)) for each in setups]
    _require(any(motion.answer for _, motion in worlds), "the simulation diverged or had no outcome")
    real = next((world for world in worlds if world[1].answer == answer), None)
    if real is None:
        raise _RejectedError("its answer was not the one due")
    rng = np.random.default_rng([*entropy, 1])
    nudged = ((setup, simulate(setup, rng)) for _ in range(_NUDGES))
    others = (worlds[index] for index in rng.permutation(len(worlds))) if scene.dataset == "occlusion" else nudged
    rival = next((world for world in others if world[1].answer not in (None, answer)), None)
    if rival is None:
        raise _RejectedError("nothing unseen changes the outcome")
    return real, rival


def _film(scene: Scene, real: World, rival: World, size: int, draw: Draw, decoy: bool) -> Twins:
    def shoot(world: World, wall: int | None, frames: slice = slice(None)) -> Video:
        # Positions are rounded far below a pixel, so that a scene at rest is drawn once.
        distinct, order = np.unique(world[1].positions[frames].round(4), axis=0, return_inverse=True)
        return draw(world[0].xml, distinct, size, wall)[order][:, :, :: -1 if setup.mirrored else 1]

    def showing_the_answer(wall: int | None) -> Video:
        # The last frame is among those sampled whenever a model is given two or more.
        _require(all(in_view(motion, name, wall) for name in setup.witnesses), "the answer is out of view")
        video = shoot(real, wall)
        _require(_differ(video[-1], shoot(rival, wall, slice(-1, None))[0]), "another outcome looks the same")
        return video

    setup, motion = real
    videos = {"control": showing_the_answer(None)}
    if scene.dataset == "occlusion":
        videos["void"] = void = shoot(real, WALL_GROUP)
        _require(np.array_equal(void, shoot(rival, WALL_GROUP)), "the void gives the answer away")
        _require(_only_the_wall_differs(videos["control"], void, setup, size), "twins differ outside the wall")
        if decoy:
            videos["decoy"] = showing_the_answer(DECOY_GROUP)
            _require(_differ(videos["decoy"][-1], videos["control"][-1]), "it has no decoy wall")
    else:
        # The motion starts late, so that the clip has the control's length and ends early in the event. The rival
        # was nudged only after these frames, so it shows exactly the same.
        frames = np.arange(len(motion.positions))
        videos["void"] = videos["control"][np.maximum(frames - len(frames) + setup.cut, 0)]
    _require(any(_differ(videos["void"][0], frame) for frame in videos["void"]), "nothing moves in the void")
    return Twins(setup, str(motion.answer), videos)


def _differ(a: UInt8[np.ndarray, "size size 3"], b: UInt8[np.ndarray, "size size 3"]) -> bool:
    return bool((np.abs(a.astype(np.int16) - b).max(axis=-1) > _CLEARLY).mean() >= _LEAST_AREA)


def _only_the_wall_differs(control: Video, void: Video, setup: Setup, size: int) -> bool:
    wall = wall_mask(setup.xml, size)[:, :: -1 if setup.mirrored else 1]
    return not (control != void).any(axis=(0, 3))[~binary_dilation(wall, np.ones((3, 3), bool), iterations=2)].any()
