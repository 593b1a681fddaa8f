"""Which pairs to make."""

import re
import runpy
from collections.abc import Sequence
from pathlib import Path

from interp.core.errors import InterpError, listing, require_at_least, require_choice
from interp.physics.scene import Scene
from interp.physics.scenes import SCENES

_PAPER_OCCLUSION, _PAPER_CHAOTIC = 202, {"pachinko": 50, "plinko": 50, "seesaw": 200, "dice": 200}
_PAIRS = 50


def plan_pairs(
    pairs: int | None, preset: str | None, scenes: Sequence[str | Path | Scene] | None
) -> list[tuple[Scene, int]]:
    """Each pair as a scene and its number within that scene. A dataset's pairs go through its scenes in turn."""
    if preset is not None:
        require_choice("preset", preset, ("paper",))
        if pairs is not None or scenes:
            raise InterpError("a preset fixes the scenes and the number of pairs; leave those out")
        chaotic = [(SCENES[name], number) for name, count in _PAPER_CHAOTIC.items() for number in range(count)]
        return _in_turn(list(SCENES.values()), "occlusion", _PAPER_OCCLUSION) + chaotic
    pairs = _PAIRS if pairs is None else pairs
    require_at_least("pairs", pairs, 1)
    chosen = [_scene(scene) for scene in scenes or SCENES]
    names = [scene.name for scene in chosen]
    if len(set(names)) < len(names) or not all(re.fullmatch(r"[\w-]+", name) for name in names):
        raise InterpError(f"the scenes are named {listing(names)}; give each its own name, of letters and digits")
    return _in_turn(chosen, "occlusion", pairs) + _in_turn(chosen, "chaotic", pairs)


def _in_turn(scenes: Sequence[Scene], dataset: str, pairs: int) -> list[tuple[Scene, int]]:
    own = [scene for scene in scenes if scene.dataset == dataset]
    return [(own[index % len(own)], index // len(own)) for index in range(pairs if own else 0)]


def _scene(scene: str | Path | Scene) -> Scene:
    """A scene, a built-in scene's name, or the path of a Python file that defines `SCENE`."""
    if isinstance(scene, Scene):
        return scene
    scene = str(scene)
    if not scene.endswith(".py"):
        require_choice("scene", scene, SCENES)
        return SCENES[scene]
    found = runpy.run_path(scene).get("SCENE") if Path(scene).is_file() else None
    if not isinstance(found, Scene):
        raise InterpError(f"{scene} is missing or does not define SCENE = interp.Scene(...); see docs/scenes.md")
    return found
