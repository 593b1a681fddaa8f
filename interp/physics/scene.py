"""What a scene provides."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Float

from interp.core.errors import InterpError, require_choice

DATASETS = ("occlusion", "chaotic", "occlusion_ill_posed", "chaotic_ill_posed", "occlusion_decoy")
"""The datasets that a `Scene` can be in, in the order of a manifest."""

SECONDS = 4
FPS = 6
WALL_GROUP = 3
"""The MuJoCo geom group that is drawn only in a void clip."""
DECOY_GROUP = 4
"""The MuJoCo geom group that is drawn only in a decoy control."""


@dataclass(frozen=True)
class Setup:
    """One draw of a scene: an MJCF model with one camera, and what is asked about it.

    Args:
        xml: The MJCF model. Geoms in group 3 are the void's wall, and those in group 4 are the decoy.
        question: What is asked of the control and of its void.
        ill_posed_question: A question that the control's video cannot answer.
        options: The answers that `question` can have.
        outcome: Reads one of `options` from the last `mujoco.MjData`, or None where the motion settled nothing.
        witnesses: The names of the bodies that must be in view at the end for the answer to be seen.
        velocity: The first entries of `qvel` at the start. The rest are 0.
        cut: How many frames of the motion a chaotic void shows.
        mirrored: Flip the picture left to right.
        synonyms: For any of the options, other words that are accepted for it.
        script: `qpos` at each of the 24 frames, for a scene that is staged and not simulated.
        seen_at: The frame in which a crossed scene's answer is seen. By default the last.
    """

    xml: str
    question: str
    ill_posed_question: str
    options: tuple[str, ...]
    outcome: Callable[[Any], str | None]
    witnesses: tuple[str, ...]
    velocity: tuple[float, ...] = ()
    cut: int = 5
    mirrored: bool = False
    synonyms: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    script: Float[np.ndarray, "frame coordinate"] | None = None
    seen_at: int = -1

    def accepted(self, answer: str) -> str:
        """Write one of the options, with its synonyms, as a manifest's cell."""
        return json.dumps([answer, *self.synonyms[answer]]) if answer in self.synonyms else answer


@dataclass(frozen=True)
class Scene:
    """A type of scene that `interp.generate_pairs` can simulate.

    Args:
        name: Names the scene's clips and videos. It may hold letters, digits, `_` and `-`.
        dataset: `occlusion`, where a wall hides the outcome from the void, or `chaotic`, where the void ends before
            the outcome is settled.
        draw: `draw(rng, hidden)` makes a `Setup`. An occlusion scene is drawn with equal generators for each `hidden`
            from 0 to `len(options) - 1`, which must change only what lies behind the wall. A chaotic scene is always
            drawn with 0.
    """

    name: str
    dataset: str
    draw: Callable[[np.random.Generator, int], Setup]

    def __post_init__(self) -> None:
        require_choice(f"dataset of the scene {self.name!r}:", self.dataset, ("occlusion", "chaotic"))


@dataclass(frozen=True)
class CrossedScene:
    """A scene type with two subjects, and so two questions and two videos. Each video settles just one question.

    Args:
        name: Letters, digits, `_` and `-`. It becomes the clips' `scene_type`.
        dataset: The dataset that its clips belong to.
        draw: `draw(rng, answers, shown)` makes the `Setup` of the video that settles the question about subject
            `shown`, which is 0 or 1. The setup's question, options, outcome and witnesses are that subject's.
            `answers` has, for each subject, the place of its true answer among its options. Every call for one scene
            gets an equal generator. Geoms of group 3 are walls, and are always drawn.
    """

    name: str
    dataset: str
    draw: Callable[[np.random.Generator, tuple[int, int], int], Setup]

    def __post_init__(self) -> None:
        if not self.dataset or self.dataset in DATASETS:
            raise InterpError(f"the dataset of the crossed scene {self.name!r} is {self.dataset!r}; give it a new name")


SceneType = Scene | CrossedScene
