"""What a cluster's frames make a model say when each is all that it sees, beside other frames of the same classes."""

import math

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Bool

from interp.methods.trove.audit import Audit
from interp.stats.intervals import difference_interval, effective_trials, rate_interval

LEAST_PULL = 0.3


def touching(audit: Audit, clusters: list[int]) -> Bool[np.ndarray, " clip"]:
    """Mark the clips that have a frame in any of these clusters."""
    return np.isin(audit.sequences["sequence"], audit.clusters["sequence"][audit.clusters["cluster"].isin(clusters)])


def misleading_clusters(audit: Audit) -> pd.DataFrame:
    """Give, by cluster, the `share` of other classes' clips that get its commonest mistake, and that share's `low` end.

    A cluster `misleads` where that is most of them, in more than a scene or so. This needs no clips to compare with,
    so it holds for a feature that has no significant row, or no row at all.
    """
    touches = audit.clusters[["sequence", "cluster"]].drop_duplicates().merge(audit.sequences, on="sequence")
    table = pd.DataFrame(0.0, index=np.unique(touches["cluster"]), columns=["share", "low"])
    for cluster, clips in touches.groupby("cluster"):
        if len(mistakes := clips["prediction"][~clips["correct"]]):
            mistake = mistakes.mode()[0]
            others = clips[clips["label"] != mistake]
            misled = (others["prediction"] == mistake) & ~others["correct"]
            table.loc[cluster] = rate_interval(misled.to_numpy(float), others["scene"].to_numpy(str))[:2]
    return table.assign(misleads=(table["share"] > 0.5) & (table["low"] > LEAST_PULL))


def other_clips(audit: Audit, cluster: int, misleading: pd.DataFrame) -> Bool[np.ndarray, " clip"]:
    """Mark the clips that a cluster is compared with: they touch no cluster that misleads or has a significant bias.

    Beside frames that pull one way, any others seem to pull the other way. So a class with no such clip gives those
    whose clusters surely mislead less than this one, and perhaps none.
    """
    labels = audit.sequences["label"]
    rivals = misleading.query("misleads")
    clean = ~touching(audit, [cluster, *rivals.index, *audit.biases.query("significant")["cluster"]])
    milder = ~touching(audit, [cluster, *rivals.index[rivals["share"] >= misleading["low"][cluster]]])
    return clean | (milder & ~labels.isin(labels[clean]).to_numpy())


def accuracy_lost(audit: Audit, cluster: int, others: Bool[np.ndarray, " clip"], label: str) -> tuple[float, float]:
    """Give a class's accuracy on the `others` less that on its clips that touch the cluster, and that gap's low end."""
    own = (audit.sequences["label"] == label).to_numpy()
    sides = [audit.sequences[own & side] for side in (others, touching(audit, [cluster]))]
    if any(side.empty for side in sides):
        return math.nan, math.nan
    rates = np.array([[side["correct"].mean()] for side in sides])
    trials = [effective_trials(side["scene"].value_counts().to_numpy()) for side in sides]
    low, _ = difference_interval(rates[0], trials[0], rates[1], trials[1])
    return (rates[0] - rates[1]).item(), low.item()


def still_pull(audit: Audit, cluster: int, others: Bool[np.ndarray, " clip"], toward: str) -> dict[str, float]:
    """Measure how much more often the cluster's static repeats are given a class than other frames' are.

    That class's own clips are left out, since their frames may rightly suggest it. The other frames are of the
    `others`, weighted so that both sides have the same true classes. `other_pull` is the strongest pull toward any
    other class.

    A still counts by its prediction, and again by its calibrated probabilities, and the larger pull stands. The first
    misses a class that the model faintly prefers for any still, and the second all classes of a model that is unsure.
    """
    frames = audit.clusters.join(audit.sequences[["label", "scene"]], on="sequence")
    inside = frames[(frames["cluster"] == cluster) & (frames["label"] != toward)]
    outside = frames[others[frames["sequence"]] & frames["label"].isin(inside["label"])]
    inside = inside[inside["label"].isin(outside["label"])].assign(weight=1.0)
    if inside.empty:
        return dict.fromkeys(("pull", "pull_low", "pull_high", "other_pull", "other_pull_low"), math.nan)
    weights = inside["label"].value_counts() / outside["label"].value_counts()
    outside = outside.assign(weight=outside["label"].map(weights))
    logits = audit._still_logits
    target = audit._class_names.index(toward)
    by_prediction = np.eye(logits.shape[1], dtype=np.float32)[logits.argmax(axis=1)]
    by_probability = scipy.special.softmax(logits / audit.temperature, axis=1)
    candidates = [
        np.array([np.average(votes[side["frame"]], axis=0, weights=side["weight"]) for side in (inside, outside)])
        for votes in (by_prediction, by_probability)
    ]
    shares = max(candidates, key=lambda each: each[0, target] - each[1, target]).clip(0, 1)
    pulls = shares[0] - shares[1]
    trials = [effective_trials(side.groupby("scene")["weight"].sum().to_numpy()) for side in (inside, outside)]
    low, high = difference_interval(shares[0], trials[0].repeat(len(pulls)), shares[1], trials[1].repeat(len(pulls)))
    other = max((label for label in range(len(pulls)) if label != target), key=pulls.__getitem__)
    return {
        "pull": float(pulls[target]),
        "pull_low": float(low[target]),
        "pull_high": float(high[target]),
        "other_pull": float(pulls[other]),
        "other_pull_low": float(low[other]),
    }
