"""Which clips a probe is fitted on and which it scores, such that no scene is on both sides."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Int, Shaped

from interp.core.clips import CONDITIONS, ClipSet, require_both_conditions, shuffled_scenes
from interp.core.errors import InterpError

WHOLE = -1
"""The fold of clips that are scored by a probe fitted on the whole source."""


@dataclass(frozen=True, eq=False)
class Path:
    """One source and one target. A target clip of fold f is scored by a probe fitted on the source's other folds.

    `held_out` marks the half of the target's scenes that takes no part in choosing a layer.
    """

    source: str
    target: str
    source_rows: Int[np.ndarray, " source"]
    source_folds: Int[np.ndarray, " source"]
    target_rows: Int[np.ndarray, " target"]
    target_folds: Int[np.ndarray, " target"]
    held_out: Bool[np.ndarray, " target"]

    def training_rows(self, fold: int) -> Int[np.ndarray, " training"]:
        return self.source_rows[self.source_folds != fold]


def plan_paths(clips: ClipSet, folds: int, seed: int) -> list[Path]:
    """Every source with every target. Where the two share no scene, the whole source is used."""
    require_probeable(clips)
    datasets, scenes, conditions = clips.column("dataset"), clips.column("scene"), clips.column("condition")
    rows = {name: np.flatnonzero(datasets == name) for name in clips.datasets}
    paths = []
    for source, own in rows.items():
        # A small dataset gets fewer folds: in a tiny fold most comparisons are between twins, an easier task.
        count = min(folds, max(2, _fewest_scenes(clips[own]) // 4))
        fold_of = _deal(scenes[own], conditions[own], count, seed)
        source_folds = np.array([fold_of[scene] for scene in scenes[own]])
        for target, other in rows.items():
            shared = np.isin(scenes[other], scenes[own])
            target_folds = np.full(len(other), WHOLE)
            if shared.any():
                known = fold_of | _deal(scenes[other][~shared], conditions[other][~shared], count, seed)
                target_folds = np.array([known[scene] for scene in scenes[other]])
            half_of = _deal(scenes[other], np.char.add(target_folds.astype(str), conditions[other]), 2, seed + 1)
            held_out = np.array([half_of[scene] == 1 for scene in scenes[other]])
            paths.append(Path(source, target, own, source_folds, other, target_folds, held_out))
    return paths


def require_probeable(clips: ClipSet) -> None:
    require_both_conditions(clips)
    for dataset in clips.datasets:
        if _fewest_scenes(clips.where(dataset=dataset)) < 2:
            raise InterpError(
                f"dataset {dataset!r} has a condition in only one scene; a probe needs controls and voids in at "
                "least two scenes, one to fit on and one to score"
            )


def _fewest_scenes(clips: ClipSet) -> int:
    return min(len({clip.scene for clip in clips if clip.condition == condition}) for condition in CONDITIONS)


def _deal(
    scenes: Shaped[np.ndarray, " clip"], strata: Shaped[np.ndarray, " clip"], hands: int, seed: int
) -> dict[str, int]:
    order = shuffled_scenes(scenes, strata, np.random.default_rng(seed))
    return {scene: place % hands for place, scene in enumerate(order)}
