"""The error contribution score (ECS) and the static bias score (SBS) of every class in every cluster.

A clip *touches* a cluster that holds one of its frames or more. A *cell* is a class together with a cluster that some
of its clips touch. For a cell:

    ECS = accuracy on the class's clips that do not touch the cluster − accuracy on those that do
    SBS = the mean of softmax(z / T)[ŷ] over the cluster's frames from the class's mispredicted clips

where z is the logits of the frame's static repeat, T the temperature, and ŷ the class predicted for the frame's clip.
For multiple-choice questions ŷ is the option that was picked. The `pull` is the same mean with other scenes' frames of
the cluster, less that with frames outside it. A clip's own frames would not do, since they chose ŷ.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Bool, Float, Int, Shaped

from interp.methods.trove.evidence import Evidence, top_k_correct
from interp.methods.trove.significance import SceneCounts, effective_sizes, fisher_p_values, scene_p_values
from interp.stats.intervals import difference_interval
from interp.stats.permutation import SIGNIFICANT

MIN_ECS = MIN_PULL = 0.1
PREVALENCE = (0.15, 0.85)
TOO_RARE_OR_COMMON = "the cluster is in under 15% or over 85% of the class"
_FRAMES_AT_ONCE = 8192
# Shuffling stops once a q-value is this small, as a smaller one would change no verdict.
_SMALLEST_Q = 1e-3
_COLUMNS = [
    "label",
    "cluster",
    "ecs",
    "sbs",
    "score",
    "n_with",
    "n_without",
    "q_value",
    "mistaken_for",
    "n_wrong",
    "ecs_low",
    "ecs_high",
    "accuracy_with",
    "accuracy_without",
    "p_value",
    "sbs_low",
    "sbs_high",
    "reason",
    "scenes_with",
    "scenes_without",
    "scenes_wrong",
    "significant",
]


@dataclass(frozen=True, eq=False)
class _Cells:
    """Each cell's class and cluster, and indices from a frame to its touch, and from a touch to its clip and cell."""

    label: Int[np.ndarray, " cell"]
    cluster: Int[np.ndarray, " cell"]
    frame_touch: Int[np.ndarray, " frame"]
    touch_clip: Int[np.ndarray, " touch"]
    touch_cell: Int[np.ndarray, " touch"]

    def __len__(self) -> int:
        return len(self.label)


def score_clusters(
    evidence: Evidence,
    assignment: Int[np.ndarray, " frame"],
    temperature: float,
    top_k: int,
    prevalence_filter: bool,
    seed: int = 0,
) -> pd.DataFrame:
    """Score every cell, given each frame's cluster, and return a row for each, best first.

    `reason` says why a row is not a bias, and is empty for one that is. A bias is `significant` at q < 0.05, unless
    its errors, or the clips that they are compared with, all come from one scene. The others are leads.
    """
    cells = _find_cells(evidence, assignment)
    correct = top_k_correct(evidence.clip_logits, evidence.right, top_k)
    table = pd.DataFrame(
        {
            "label": np.array(evidence.class_names)[cells.label],
            "cluster": cells.cluster,
            "mistaken_for": _commonest_mistakes(evidence, cells, correct),
            **_error_contribution(evidence, cells, correct, seed),
            **_static_bias(evidence, cells, assignment, correct, temperature),
        }
    )
    table["score"] = table["ecs"] + table["sbs"]
    table["q_value"] = _q_values(table["p_value"].to_numpy())
    table["reason"] = _reasons(table, prevalence_filter)
    several_scenes = (table["scenes_wrong"] > 1) & (table["scenes_without"] > 1)
    table["significant"] = (table["reason"] == "") & (table["q_value"] < SIGNIFICANT) & several_scenes
    if evidence.choices:
        table["significant"] &= table["pull_low"] > 0
    columns = _COLUMNS + ["chance", "pull", "pull_low", "pull_high"] * bool(evidence.choices)
    return table[columns].sort_values("score", ascending=False, kind="stable", ignore_index=True)


def above_chance(
    sbs: Float[np.ndarray, " cell"], chance: float | Float[np.ndarray, " cell"]
) -> Bool[np.ndarray, " cell"]:
    return sbs > chance + 1e-12  # Uniform probabilities must not pass by a rounding error.


def _find_cells(evidence: Evidence, assignment: Int[np.ndarray, " frame"]) -> _Cells:
    touch_clip, touch_cluster, frame_touch = _distinct_pairs(evidence.frame_clip, assignment)
    label, cluster, touch_cell = _distinct_pairs(evidence.labels[touch_clip], touch_cluster)
    return _Cells(label=label, cluster=cluster, frame_touch=frame_touch, touch_clip=touch_clip, touch_cell=touch_cell)


def _distinct_pairs(
    first: Int[np.ndarray, " row"], second: Int[np.ndarray, " row"]
) -> tuple[Int[np.ndarray, " pair"], Int[np.ndarray, " pair"], Int[np.ndarray, " row"]]:
    """Return both members of each distinct pair, in sorted order, and the number of each row's pair."""
    base = int(second.max()) + 1
    codes, row_pair = np.unique(first * base + second, return_inverse=True)
    return codes // base, codes % base, row_pair


def _error_contribution(
    evidence: Evidence, cells: _Cells, correct: Bool[np.ndarray, " clip"], seed: int
) -> dict[str, Shaped[np.ndarray, " cell"]]:
    """Compute each cell's counts, its ECS with an interval, and its p-value."""
    labels = evidence.labels
    n_with = np.bincount(cells.touch_cell)
    n_without = np.bincount(labels)[cells.label] - n_with
    right_with = np.bincount(cells.touch_cell[correct[cells.touch_clip]], minlength=len(cells))
    right_without = np.bincount(labels[correct], minlength=labels.max() + 1)[cells.label] - right_with
    n_wrong = n_with - right_with

    # Row 0 is for the clips that touch the cluster, and row 1 for those that do not.
    sizes = np.stack([n_with, np.where(n_without > 0, n_without, np.nan)])
    accuracies = np.stack([right_with, right_without]) / sizes

    # These hold as they are for a class with one clip a scene. The loop corrects them, and `sizes`, for the others.
    p_values = fisher_p_values(accuracies, sizes)
    scenes_with = n_with.copy()
    scenes_without = n_without.copy()
    scenes_wrong = n_wrong.copy()
    for label in _classes_with_shared_scenes(evidence):
        own = cells.label == label
        counts = _count_by_scene(evidence, cells, correct, label)
        scenes_with[own] = np.count_nonzero(counts.clips_with, axis=0)
        scenes_without[own] = np.count_nonzero(counts.clips_without, axis=0)
        scenes_wrong[own] = np.count_nonzero(counts.errors_with, axis=0)
        sizes[0, own] = effective_sizes(counts.clips_with, counts.errors_with)
        sizes[1, own] = effective_sizes(counts.clips_without, counts.errors_without)
        # Shuffles alone mislead where the cluster's scenes are unusually small, or an outcome is rare within them.
        floor = fisher_p_values(accuracies[:, own], sizes[:, own])
        p_values[own] = scene_p_values(counts, floor, _SMALLEST_Q / len(cells), np.random.default_rng(seed))

    accuracy_with, accuracy_without = accuracies
    low, high = difference_interval(accuracy_without, sizes[1], accuracy_with, sizes[0])
    return {
        "n_with": n_with,
        "n_without": n_without,
        "n_wrong": n_wrong,
        "ecs": np.round(accuracy_without - accuracy_with, 12),  # So that 0.8 - 0.7 does not exceed 0.1.
        "ecs_low": low,
        "ecs_high": high,
        "accuracy_with": accuracy_with,
        "accuracy_without": accuracy_without,
        "p_value": p_values,
        "scenes_with": scenes_with,
        "scenes_without": scenes_without,
        "scenes_wrong": scenes_wrong,
    }


def _classes_with_shared_scenes(evidence: Evidence) -> list[int]:
    scene_label, _, clip_scene = _distinct_pairs(evidence.labels, evidence.scene_numbers)
    return np.unique(scene_label[np.bincount(clip_scene) > 1]).tolist()


def _count_by_scene(evidence: Evidence, cells: _Cells, correct: Bool[np.ndarray, " clip"], label: int) -> SceneCounts:
    own_clips = np.flatnonzero(evidence.labels == label)
    own_cells = np.flatnonzero(cells.label == label)
    own_touches = evidence.labels[cells.touch_clip] == label
    rows = np.searchsorted(own_clips, cells.touch_clip[own_touches])
    columns = np.searchsorted(own_cells, cells.touch_cell[own_touches])
    touches = np.zeros((len(own_clips), len(own_cells)), bool)
    touches[rows, columns] = True
    return SceneCounts(evidence.scene_numbers[own_clips], ~correct[own_clips], touches)


def _q_values(p_values: Float[np.ndarray, " cell"]) -> Float[np.ndarray, " cell"]:
    """Adjust the p-values by Benjamini and Hochberg's method, over all the cells that have one."""
    tested = ~np.isnan(p_values)
    q_values = np.full(len(p_values), np.nan)
    if tested.any():
        q_values[tested] = scipy.stats.false_discovery_control(p_values[tested])
    return q_values


def _static_bias(
    evidence: Evidence,
    cells: _Cells,
    assignment: Int[np.ndarray, " frame"],
    correct: Bool[np.ndarray, " clip"],
    temperature: float,
) -> dict[str, Float[np.ndarray, " cell"]]:
    """Compute each cell's SBS and its chance level, and for questions its pull."""
    wrong_frames = np.flatnonzero(~correct[evidence.frame_clip])
    wrong_clips = evidence.frame_clip[wrong_frames]
    belief = partial(_softmax_at, columns=evidence.predictions[wrong_clips], temperature=temperature)
    mean = partial(_cell_means, evidence, cells, wrong_frames)
    probabilities = belief(evidence.frame_logits, wrong_frames)
    sbs, margin = mean(probabilities)
    scores = {"sbs": sbs, "sbs_low": np.clip(sbs - margin, 0, 1), "sbs_high": np.clip(sbs + margin, 0, 1)}
    if evidence.choices:
        swapped = evidence.choices.swapped(wrong_frames, assignment)
        inside, outside = (belief(logits, np.arange(len(wrong_frames))) for logits in swapped)
        pull, margin = mean(inside - outside)
        scores |= {"pull": pull, "pull_low": pull - margin, "pull_high": pull + margin}
    return scores | {"chance": mean(evidence.chance[wrong_clips])[0]}


def _cell_means(
    evidence: Evidence, cells: _Cells, frames: Int[np.ndarray, " row"], values: Float[np.ndarray, " row"]
) -> tuple[Float[np.ndarray, " cell"], Float[np.ndarray, " cell"]]:
    """Average some frames' values, and give half of a t interval in which one scene's frames are one observation."""
    # A group is the part of a cell that lies in one scene.
    _, group_cell, touch_group = _distinct_pairs(evidence.scene_numbers[cells.touch_clip], cells.touch_cell)
    frame_group = touch_group[cells.frame_touch[frames]]
    group_sums = np.bincount(frame_group, weights=values, minlength=len(group_cell))
    group_frames = np.bincount(frame_group, minlength=len(group_cell))

    counts = np.bincount(group_cell, weights=group_frames)
    counts[counts == 0] = np.nan
    means = np.bincount(group_cell, weights=group_sums) / counts

    scenes = np.bincount(group_cell, weights=group_frames > 0)
    freedom = np.where(scenes > 1, scenes - 1, np.nan)
    residuals = group_sums - means[group_cell] * group_frames
    standard_error = np.sqrt(np.bincount(group_cell, weights=residuals**2) * scenes / freedom) / counts
    distinct, inverse = np.unique(freedom, return_inverse=True)  # Quantiles are slow, so each is computed once.
    return means, scipy.special.stdtrit(distinct, 0.975)[inverse] * standard_error


def _softmax_at(
    logits: Float[np.ndarray, "frame label"],
    rows: Int[np.ndarray, " row"],
    columns: Int[np.ndarray, " row"],
    temperature: float,
) -> Float[np.ndarray, " row"]:
    """Compute softmax(logits / temperature)[rows, columns] in blocks, so that memory stays small."""
    probabilities = np.empty(len(rows))
    for start in range(0, len(rows), _FRAMES_AT_ONCE):
        part = slice(start, start + _FRAMES_AT_ONCE)
        block = logits[rows[part]].astype(np.float64)
        block -= block.max(axis=1, keepdims=True)
        block /= temperature
        np.exp(block, out=block)
        probabilities[part] = block[np.arange(len(block)), columns[part]] / block.sum(axis=1)
    return probabilities


def _commonest_mistakes(
    evidence: Evidence, cells: _Cells, correct: Bool[np.ndarray, " clip"]
) -> Shaped[np.ndarray, " cell"]:
    """Name the class that each cell's wrong clips are most often taken for. A tie goes to the earlier class."""
    wrong = ~correct[cells.touch_clip]
    mistakes = pd.DataFrame(
        {"cell": cells.touch_cell[wrong], "predicted": evidence.predicted_names.codes[cells.touch_clip[wrong]]}
    )
    counts = mistakes.value_counts(sort=False).sort_index()
    commonest = counts.sort_values(ascending=False, kind="stable").reset_index().drop_duplicates("cell")
    names = np.full(len(cells), "", object)
    names[commonest["cell"]] = np.array(evidence.predicted_names.categories, object)[commonest["predicted"]]
    return names.astype(str)


def _reasons(table: pd.DataFrame, prevalence_filter: bool) -> Shaped[np.ndarray, " cell"]:
    """Give the first reason that each row is not a bias. Users filter on these values, so their wording is fixed."""
    failures = {
        "every sequence of the class touches the cluster": table["n_without"] == 0,
        "no sequence of the class in the cluster is mispredicted": table["n_wrong"] == 0,
        f"ECS is not above {MIN_ECS}": table["ecs"] <= MIN_ECS,
        "SBS is not above chance": ~above_chance(table["sbs"].to_numpy(), table["chance"].to_numpy()),
    }
    if "pull" in table:
        failures["frames outside the cluster suggest the wrong option nearly as much"] = table["pull"] <= MIN_PULL
    if prevalence_filter:
        prevalence = table["n_with"] / (table["n_with"] + table["n_without"])
        failures[TOO_RARE_OR_COMMON] = ~prevalence.between(*PREVALENCE)
    return np.select([np.asarray(failed) for failed in failures.values()], list(failures), "")
