"""The error contribution score (ECS) and the static bias score (SBS) of every class in every cluster."""

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Bool, Float, Int

from interp.analysis.intervals import difference_interval
from interp.trove.evidence import Evidence, top_k_correct

MIN_ECS = 0.1
PREVALENCE = (0.15, 0.85)
_BLOCK = 8192


def score_clusters(
    evidence: Evidence, assignment: Int[np.ndarray, " frame"], temperature: float, top_k: int, prevalence_filter: bool
) -> pd.DataFrame:
    """One row for each class and each cluster that its sequences touch, best first.

    `reason` says why a row is not a bias, and is empty for one that is.
    """
    clusters, labels, sequence = int(assignment.max()) + 1, evidence.labels, evidence.frame_sequence
    correct = top_k_correct(evidence.sequence_logits, labels, top_k)
    given = evidence.sequence_logits.argmax(axis=1)
    # A touch is a sequence together with a cluster that holds some of its frames; a cell is a class and a cluster.
    touches, touch_of = np.unique(sequence * clusters + assignment, return_inverse=True)
    touching = touches // clusters
    cells, cell_of = np.unique(labels[touching] * clusters + touches % clusters, return_inverse=True)
    label = cells // clusters

    n_with, right_with = np.bincount(cell_of), np.bincount(cell_of[correct[touching]], minlength=len(cells))
    n_without = np.bincount(labels)[label] - n_with
    right_without = np.bincount(labels[correct], minlength=labels.max() + 1)[label] - right_with
    table = pd.DataFrame({"label": np.array(evidence.class_names)[label], "cluster": cells % clusters})
    table = table.assign(n_with=n_with, n_without=n_without, n_wrong=n_with - right_with)
    table = table.assign(**_error_contribution(right_with, n_with, right_without, n_without))

    wrong = np.flatnonzero(~correct[sequence])
    confidence = _probability(evidence.frame_logits, wrong, given[sequence[wrong]], temperature)
    sums, counts = (np.bincount(touch_of[wrong], each, len(touches)) for each in (confidence, None))
    table = table.assign(**_static_bias(sums.astype(float), counts, cell_of))

    failed = ~correct[touching]
    votes = pd.DataFrame({"cell": cell_of[failed], "given": given[touching[failed]]}).value_counts(sort=False)
    commonest = votes.sort_index().sort_values(ascending=False, kind="stable").reset_index().drop_duplicates("cell")
    instead = np.full(len(cells), "", object)
    instead[commonest["cell"]] = np.array(evidence.class_names, object)[commonest["given"]]

    table = table.assign(score=table["ecs"] + table["sbs"], mistaken_for=instead.astype(str))
    table["reason"] = _reasons(table, len(evidence.class_names), prevalence_filter)
    leading = ["label", "cluster", "ecs", "sbs", "score", "n_with", "n_without", "q_value", "mistaken_for"]
    table = table[[*leading, *table.columns.drop(leading)]]
    return table.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def _error_contribution(
    right_with: Int[np.ndarray, " cell"],
    n_with: Int[np.ndarray, " cell"],
    right_without: Int[np.ndarray, " cell"],
    n_without: Int[np.ndarray, " cell"],
) -> dict[str, Float[np.ndarray, " cell"]]:
    """ECS with its interval, Fisher's one-sided exact p-value, and Benjamini and Hochberg's q over all cells."""
    defined = n_without > 0
    without = np.where(defined, n_without, np.nan)
    accuracy_with, accuracy_without = right_with / n_with, right_without / without
    low, high = difference_interval(accuracy_without, without, accuracy_with, n_with)
    counts = np.stack([right_with, n_with + n_without, right_with + right_without, n_with])[:, defined]
    distinct, inverse = np.unique(counts, axis=1, return_inverse=True)
    p_value, q_value = np.full((2, len(n_with)), np.nan)
    if defined.any():
        p_value[defined] = scipy.stats.hypergeom.cdf(*distinct).clip(0, 1)[inverse]
        q_value[defined] = scipy.stats.false_discovery_control(p_value[defined])
    return {
        "ecs": np.round(accuracy_without - accuracy_with, 12),  # So that 0.8 - 0.7 does not exceed 0.1.
        "ecs_low": low,
        "ecs_high": high,
        "accuracy_with": accuracy_with,
        "accuracy_without": accuracy_without,
        "p_value": p_value,
        "q_value": q_value,
    }


def _probability(
    logits: Float[np.ndarray, "frame label"],
    rows: Int[np.ndarray, " row"],
    columns: Int[np.ndarray, " row"],
    temperature: float,
) -> Float[np.ndarray, " row"]:
    result = np.empty(len(rows))
    for start in range(0, len(rows), _BLOCK):
        part = slice(start, start + _BLOCK)
        block = logits[rows[part]].astype(np.float64)
        block -= block.max(axis=1, keepdims=True)
        np.exp(np.divide(block, temperature, out=block), out=block)
        result[part] = block[np.arange(len(block)), columns[part]] / block.sum(axis=1)
    return result


def _static_bias(
    sums: Float[np.ndarray, " touch"], counts: Int[np.ndarray, " touch"], cell_of: Int[np.ndarray, " touch"]
) -> dict[str, Float[np.ndarray, " cell"]]:
    """A mean over frames, with a t interval in which the frames of one sequence count as one observation."""
    frames, sequences = np.bincount(cell_of, counts), np.bincount(cell_of, counts > 0)
    frames[frames == 0] = np.nan
    sbs = np.bincount(cell_of, sums) / frames
    freedom = np.where(sequences > 1, sequences - 1, np.nan)
    error = np.sqrt(np.bincount(cell_of, (sums - sbs[cell_of] * counts) ** 2) * sequences / freedom) / frames
    distinct, inverse = np.unique(freedom, return_inverse=True)
    half = scipy.special.stdtrit(distinct, 0.975)[inverse] * error
    return {"sbs": sbs, "sbs_low": np.clip(sbs - half, 0, 1), "sbs_high": np.clip(sbs + half, 0, 1)}


def above_chance(sbs: Float[np.ndarray, " cell"], classes: int) -> Bool[np.ndarray, " cell"]:
    return sbs > 1 / classes + 1e-12


def _reasons(table: pd.DataFrame, classes: int, prevalence_filter: bool) -> np.ndarray:
    share = table["n_with"] / (table["n_with"] + table["n_without"])
    tests = {
        "every sequence of the class touches the cluster": table["n_without"] == 0,
        "no sequence of the class in the cluster is mispredicted": table["n_wrong"] == 0,
        f"ECS is not above {MIN_ECS}": table["ecs"] <= MIN_ECS,
        "SBS is not above chance": ~above_chance(table["sbs"].to_numpy(), classes),
        "the cluster is in under 15% or over 85% of the class": prevalence_filter & ~share.between(*PREVALENCE),
    }
    return np.select([np.asarray(failed) for failed in tests.values()], list(tests), "")
