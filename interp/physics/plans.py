"""Which pairs to make."""

import re
import runpy
from collections.abc import Sequence
from pathlib import Path

from interp.core.errors import InterpError, listing, require_at_least, require_choice
from interp.physics.crossed_scenes import CROSSED_SCENES, PRESETS
from interp.physics.scene import CrossedScene, SceneType
from interp.physics.scenes import SCENES

_PAPER_OCCLUSION = 202
_PAPER_CHAOTIC = {"pachinko": 50, "plinko": 50, "seesaw": 200, "dice": 200}
_DEFAULT_PAIRS = 50

# Each pair is a scene and the pair's number within that scene.
Plan = Sequence[tuple[SceneType, int]]


def plan_pairs(
    pairs: int | None, preset: str | None, scenes: Sequence[str | Path | SceneType] | None
) -> list[tuple[SceneType, int]]:
    """List the pairs of videos that these arguments of `generate_pairs` ask for."""
    if preset is not None:
        require_choice("preset", preset, ("paper", *PRESETS))
    if preset == "paper":
        if pairs is not None or scenes:
            raise InterpError("a preset fixes the scenes and the number of pairs; leave those out")
        chaotic = [(SCENES[name], number) for name, count in _PAPER_CHAOTIC.items() for number in range(count)]
        return [*_in_turn(list(SCENES.values()), "occlusion", _PAPER_OCCLUSION), *chaotic]
    pairs = _DEFAULT_PAIRS if pairs is None else pairs
    require_at_least("pairs", pairs, 1)
    chosen = [_resolve_scene(scene) for scene in scenes or (PRESETS[preset] if preset else SCENES)]
    _require_compatible(chosen, only_crossed=preset is not None)
    datasets = dict.fromkeys(["occlusion", "chaotic", *(scene.dataset for scene in chosen)])
    return [job for dataset in datasets for job in _in_turn(chosen, dataset, pairs)]


def _require_compatible(scenes: Sequence[SceneType], only_crossed: bool) -> None:
    names = [scene.name for scene in scenes]
    if len(set(names)) < len(names) or not all(re.fullmatch(r"[\w-]+", name) for name in names):
        raise InterpError(f"the scenes are named {listing(names)}; give each its own name, of letters and digits")
    uncrossed = [scene.name for scene in scenes if not isinstance(scene, CrossedScene)]
    if only_crossed and uncrossed:
        raise InterpError(f"{listing(uncrossed)} cannot be crossed; give a CrossedScene, or leave the preset out")


def _in_turn(scenes: Sequence[SceneType], dataset: str, pairs: int) -> list[tuple[SceneType, int]]:
    """Plan one dataset's pairs, which go through its scenes in turn."""
    own = [scene for scene in scenes if scene.dataset == dataset]
    if not own:
        return []
    return [(own[index % len(own)], index // len(own)) for index in range(pairs)]


def _resolve_scene(scene: str | Path | SceneType) -> SceneType:
    """Take a scene, a built-in scene's name, or the path of a Python file that defines `SCENE`."""
    if isinstance(scene, SceneType):
        return scene
    scene = str(scene)
    if not scene.endswith(".py"):
        built_in: dict[str, SceneType] = {**SCENES, **CROSSED_SCENES}
        if scene not in built_in:
            raise InterpError(f"unknown scene {scene!r}; choose from {listing(built_in, len(built_in))}")
        return built_in[scene]
    found = runpy.run_path(scene).get("SCENE") if Path(scene).is_file() else None
    if not isinstance(found, SceneType):
        raise InterpError(f"{scene} is missing or does not define SCENE = interp.Scene(...); see docs/extend.md")
    return found
