"""Which clips a probe is fitted on and which it scores, such that no scene is on both sides."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int, Shaped

from interp.core.clips import CONDITIONS, ClipSet, shuffled_scenes
from interp.core.errors import InterpError
from interp.core.requirements import require_both_conditions

_FEWEST_SCENES_IN_A_FOLD = 4


@dataclass(frozen=True, eq=False)
class Split:
    """A plan for scoring some of a target's `rows`, each of which lies in one of the `parts` (the folds).

    The rows of part p are scored by a probe that is fitted on the rows `training[p]`.
    """

    rows: Int[np.ndarray, " scored"]
    parts: Int[np.ndarray, " scored"]
    training: dict[int, Int[np.ndarray, " _"]]


@dataclass(frozen=True, eq=False)
class TransferPath:
    """A source dataset that probes are fitted on, a target dataset that they score, and four ways to split them.

    `whole` scores every target clip. `selection` and `held_out` score a half each, and nothing in `selection` is
    fitted on a scene of `held_out`. `unseen` scores, with one probe, all the clips that it can.
    """

    source: str
    target: str
    source_rows: Int[np.ndarray, " source"]
    whole: Split
    selection: Split
    held_out: Split
    unseen: Split

    @property
    def shares_scenes(self) -> bool:
        return self.unseen is not self.whole


def path_size(path: TransferPath, scenes: Shaped[np.ndarray, " clip"]) -> dict[str, int]:
    """Count the target's clips and scenes that are scored."""
    return {"n": len(path.whole.rows), "scenes": len(set(scenes[path.whole.rows]))}


def plan_paths(
    clips: ClipSet,
    folds: int,
    seed: int,
    leave_out: str | None = None,
    values: Shaped[np.ndarray, " clip"] | None = None,
) -> list[TransferPath]:
    """Plan the path from every dataset to every dataset. With `leave_out`, each value of that column is a fold.

    `values` are what is predicted, by default the condition. Floats are numbers, and anything else names classes, which
    are spread evenly over the folds.
    """
    if values is None:
        require_probeable(clips)
        values = clips.column("condition") == "void"
    planner = _Planner(clips, values, folds, seed, leave_out)
    return [planner.path(source, target) for source in clips.datasets for target in clips.datasets]


def require_probeable(clips: ClipSet) -> None:
    require_both_conditions(clips)
    for dataset in clips.datasets:
        if fewest_scenes(clips.where(dataset=dataset)) < 2:
            raise InterpError(
                f"dataset {dataset!r} has a condition in only one scene; a probe needs controls and voids in at "
                "least two scenes, one to fit on and one to score. Scenes that hold the same input count as one"
            )


def fewest_scenes(clips: ClipSet) -> int:
    """Count the scenes that show the rarer condition."""
    return min(len({clip.scene for clip in clips if clip.condition == condition}) for condition in CONDITIONS)


def scenes_with_contrast(scenes: Shaped[np.ndarray, " clip"], values: Shaped[np.ndarray, " clip"]) -> int:
    """Count the scenes that are left without those that hold only one value, for the value that leaves the fewest.

    With two classes, these are the scenes that show the rarer one.
    """
    held = pd.DataFrame({"scene": scenes, "value": values}).drop_duplicates()
    alone = held.drop_duplicates("scene", keep=False)["value"].value_counts()
    return int(held["scene"].nunique() - max(alone, default=0))


def _groups(clips: ClipSet, leave_out: str | None) -> Shaped[np.ndarray, " clip"]:
    """Name each clip's group, which no fold divides: its scene, or its value of the column `leave_out`."""
    if leave_out is None:
        return clips.column("scene")
    values = clips.column(leave_out)
    value_of_scene: dict[str, str] = {}
    for clip, value in zip(clips, values.tolist(), strict=True):
        if not value or value_of_scene.setdefault(clip.scene, value) != value:
            raise InterpError(f"the scene {clip.scene!r} needs one {leave_out} for all its clips; fill that column in")
    for dataset in clips.datasets:
        if len(set(values[clips.column("dataset") == dataset])) < 2:
            raise InterpError(f"dataset {dataset!r} has only one {leave_out}; leaving it out needs two or more")
    return values


class _Planner:
    """Deals groups of clips into folds. In its private methods, `source` and `target` are row numbers.

    A source's folds depend on that source alone, so that all its targets share its probes.
    """

    def __init__(
        self, clips: ClipSet, values: Shaped[np.ndarray, " clip"], folds: int, seed: int, leave_out: str | None
    ) -> None:
        self._most_folds = None if leave_out else folds
        self._seed = seed
        self._groups = _groups(clips, leave_out)
        self._datasets = clips.column("dataset")
        self._values = values
        self._strata = np.zeros(len(values), int) if values.dtype.kind == "f" else values
        self._contrasts: dict[bytes, int] = {}
        self._by_scene = _Planner(clips, values, folds, seed, None) if leave_out else self

    def path(self, source_name: str, target_name: str) -> TransferPath:
        source = np.flatnonzero(self._datasets == source_name)
        target = np.flatnonzero(self._datasets == target_name)
        whole = self._split(source, target)
        source_half, target_half = self._deal(source, target, 2)
        choosing = target[target_half == 0]
        reported = target[target_half == 1]
        if self._in_source(target, source).any():
            fitting = source[source_half == 0]
            selection = self._split(fitting, choosing)
            if not len(selection.rows):  # This half has one kind of scene, so there is none to leave out.
                selection = self._by_scene._split(fitting, choosing)
            held_out = self._one_probe(fitting, reported)
            unseen = held_out
        else:
            selection = self._one_probe(source, choosing)
            held_out = self._one_probe(source, reported)
            unseen = whole
        return TransferPath(
            source_name, target_name, source, whole=whole, selection=selection, held_out=held_out, unseen=unseen
        )

    def _split(self, source: Int[np.ndarray, " source"], target: Int[np.ndarray, " target"]) -> Split:
        """Cross-validate, or use one probe on the whole source where the two share no group."""
        if not self._in_source(target, source).any():
            return self._one_probe(source, target)
        source_folds, target_folds = self._deal(source, target, self._fold_count(source))
        training = {fold: source[source_folds != fold] for fold in set(target_folds.tolist())}
        return self._usable(Split(target, target_folds, training))

    def _fold_count(self, source: Int[np.ndarray, " source"]) -> int:
        groups = self._groups[source]
        if self._most_folds is None:
            return len(set(groups))
        if (key := source.tobytes()) not in self._contrasts:
            self._contrasts[key] = scenes_with_contrast(groups, self._values[source])
        # A small dataset gets fewer folds: in a tiny fold most comparisons are between twins, an easier task.
        return min(self._most_folds, max(2, self._contrasts[key] // _FEWEST_SCENES_IN_A_FOLD))

    def _one_probe(self, source: Int[np.ndarray, " source"], target: Int[np.ndarray, " target"]) -> Split:
        return self._usable(Split(target, np.zeros(len(target), int), {0: source}))

    def _usable(self, split: Split) -> Split:
        """Drop the parts that have nothing to score, or only one value to be fitted on."""
        training = {
            part: rows
            for part, rows in split.training.items()
            if part in split.parts and len(set(self._values[rows].tolist())) >= 2
        }
        keep = np.isin(split.parts, list(training))
        return Split(split.rows[keep], split.parts[keep], training)

    def _in_source(
        self, target: Int[np.ndarray, " target"], source: Int[np.ndarray, " source"]
    ) -> Bool[np.ndarray, " target"]:
        return np.isin(self._groups[target], self._groups[source])

    def _deal(
        self, source: Int[np.ndarray, " source"], target: Int[np.ndarray, " target"], fold_count: int
    ) -> tuple[Int[np.ndarray, " source"], Int[np.ndarray, " target"]]:
        """Return the fold of each source row and of each target row. A group that both hold has one fold."""
        fold_of: dict[str, int] = {}
        target_only = target[~self._in_source(target, source)]
        for rows in (source, target_only):
            rng = np.random.default_rng([self._seed, fold_count])
            for place, group in enumerate(shuffled_scenes(self._groups[rows], self._strata[rows], rng)):
                fold_of[group] = place % fold_count
        source_folds = np.array([fold_of[group] for group in self._groups[source].tolist()], int)
        target_folds = np.array([fold_of[group] for group in self._groups[target].tolist()], int)
        return source_folds, target_folds
