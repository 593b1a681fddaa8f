"""Two videos crossed with two questions, so that each video and each question is once a control and once a void."""

import math
from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from interp.core.digests import array_digest
from interp.physics.contract import Video, World, first_valid, require, visibly_differ
from interp.physics.rendering import Render
from interp.physics.scene import WALL_GROUP, CrossedScene
from interp.physics.simulation import simulate
from interp.physics.visibility import in_view

SUBJECTS = ("a", "b")
"""The names of a scene's two subjects, in its files and its clips' ids."""


@dataclass(frozen=True, eq=False)
class Crossing:
    """A valid crossed scene. The video of each of the `SUBJECTS` settles that one's question, and not the other's."""

    questions: dict[str, str]
    answers: dict[str, str]
    videos: dict[str, np.ndarray]


def make_crossing(
    scene: CrossedScene, seed: int, number: int, size: int, render: Render, taken: Container[str] = ()
) -> Crossing:
    """Make a scene type's `number`-th valid scene. `taken` holds the digests of videos that must not be repeated.

    Successive numbers go through every combination of the two answers' places among their options.
    """

    def attempt(entropy: list[int], turn: int) -> Crossing:
        crossing = _Draw(scene, entropy, size, render).checked(turn)
        require(not any(array_digest(video) in taken for video in crossing.videos.values()), "it repeats another clip")
        return crossing

    return first_valid(scene.name, seed, number, attempt)


class _Draw:
    """One draw of a scene, in the worlds that its subjects' possible answers give."""

    def __init__(self, scene: CrossedScene, entropy: list[int], size: int, render: Render) -> None:
        self._scene = scene
        self._entropy = entropy
        self._size = size
        self._render = render
        first, second = (scene.draw(np.random.default_rng(entropy), (0, 0), shown) for shown in (0, 1))
        self._option_counts = len(first.options), len(second.options)
        self._mirrored = first.mirrored

    def checked(self, turn: int) -> Crossing:
        first_count, second_count = self._option_counts
        # Both answers advance together, so each is balanced in a short run too.
        answers = turn % first_count, (turn + turn // math.lcm(first_count, second_count)) % second_count
        worlds = [self._world(answers, shown) for shown in (0, 1)]
        require(worlds[0].setup.question != worlds[1].setup.question, "its two questions are the same")
        require(_same_stage(*worlds), "its two videos differ in their camera or scenery")
        videos = [self._video(world) for world in worlds]
        for shown, (world, video) in enumerate(zip(worlds, videos, strict=True)):
            self._require_settled(world, video, answers, shown)
            self._require_other_unsettled(video, answers, shown)
        return Crossing(
            questions={name: world.setup.question for name, world in zip(SUBJECTS, worlds, strict=True)},
            answers={
                name: world.setup.accepted(str(world.motion.answer))
                for name, world in zip(SUBJECTS, worlds, strict=True)
            },
            videos=dict(zip(SUBJECTS, videos, strict=True)),
        )

    def _require_settled(self, world: World, video: Video, answers: tuple[int, int], shown: int) -> None:
        """The video is a control for the subject that it shows."""
        require(world.motion.answer == world.setup.options[answers[shown]], "its answer was not the one due")
        frame = world.setup.seen_at % len(video)
        seen = all(in_view(world.motion, name, WALL_GROUP, frame) for name in world.setup.witnesses)
        require(seen, "the answer is out of view")
        for other_answers in self._alternatives(answers, shown):
            rival = self._world(other_answers, shown)
            require(rival.setup.question == world.setup.question, "the question gives away its answer")
            require(rival.motion.answer not in (None, world.motion.answer), "nothing unseen changes the outcome")
            (rival_ending,) = self._video(rival, slice(frame, frame + 1))
            require(visibly_differ(video[frame], rival_ending), "another outcome looks the same")
        require(any(visibly_differ(video[0], each) for each in video), "nothing moves")

    def _require_other_unsettled(self, video: Video, answers: tuple[int, int], shown: int) -> None:
        """The video is a void for the other subject: it is the same whatever that one's answer is."""
        for other_answers in self._alternatives(answers, 1 - shown):
            rival_video = self._video(self._world(other_answers, shown))
            require(np.array_equal(video, rival_video), "the void gives the answer away")

    def _alternatives(self, answers: tuple[int, int], subject: int) -> list[tuple[int, int]]:
        """The answers, with one subject's replaced by each of its other options."""
        others = [option for option in range(self._option_counts[subject]) if option != answers[subject]]
        require(bool(others), "a question has only one option")
        return [(option, answers[1]) if subject == 0 else (answers[0], option) for option in others]

    def _world(self, answers: tuple[int, int], shown: int) -> World:
        setup = self._scene.draw(np.random.default_rng(self._entropy), answers, shown)
        return World(setup, simulate(setup))

    def _video(self, world: World, frames: slice = slice(None)) -> Video:
        return world.video(self._render, self._size, WALL_GROUP, self._mirrored, frames)


def _same_stage(a: World, b: World) -> bool:
    """Whether two worlds have the same camera, lights and fixed scenery, and so differ only in bodies and walls."""

    def stage(world: World) -> list[np.ndarray]:
        model = world.motion.model
        fixed = (model.geom_bodyid == 0) & (model.geom_group < WALL_GROUP)
        geoms = model.geom_type, model.geom_pos, model.geom_quat, model.geom_size, model.geom_rgba
        camera = model.cam_pos, model.cam_quat, model.cam_fovy
        headlight = model.vis.headlight
        lights = model.light_pos, model.light_dir, model.light_diffuse, headlight.ambient, headlight.diffuse
        return [*(values[fixed] for values in geoms), *camera, *lights]

    return all(map(np.array_equal, stage(a), stage(b)))
