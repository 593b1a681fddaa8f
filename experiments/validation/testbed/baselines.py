"""Other ways to rank frames by how likely they are to show what harms a class.

The three that work on whole clips are fitted as published, then rank every clip, of any class, so that they
can reach all the frames that show a feature. Each clip's frames follow in time order.
"""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import logsumexp, softmax
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from interp.methods.trove.clusters import find_clusters, nearest_centroids, unit_rows
from interp.methods.trove.evidence import Evidence

_DOMINO_COMPONENTS = 25
_DOMINO_WEIGHT = 10.0  # Of the label and the prediction, against the embedding.
_DOMINO_STEPS = 30


def baseline_rankings(
    evidence: Evidence, embeddings: Float[np.ndarray, "clip d"], label: int, temperature: float, seed: int
) -> dict[str, Int[np.ndarray, " frame"]]:
    """Rank the frames by each method, the most suspect first. `embeddings` are those of the real clips."""
    units = unit_rows(embeddings)
    in_class = evidence.labels == label
    wrong = evidence.predictions != evidence.labels
    probabilities = softmax(evidence.clip_logits.astype(float) / temperature, axis=1)
    frame_rankings = {
        "Random": np.random.default_rng(seed).permutation(len(evidence.frame_clip)),
        "Confidence": _most_confident(evidence.frame_logits.astype(float) / temperature),
    }
    clip_rankings = {
        "George": _george(units, in_class, wrong, seed),
        "Domino": _domino(units, evidence.labels, probabilities, label, seed),
        "Distilling Failures": _distilling_failures(units, in_class, wrong, seed),
    }
    for method, clips in clip_rankings.items():
        clip_rank = np.argsort(clips)
        frame_rankings[method] = np.argsort(clip_rank[evidence.frame_clip], kind="stable")
    return frame_rankings


def _most_confident(logits: Float[np.ndarray, "frame label"]) -> Int[np.ndarray, " frame"]:
    """Rank by the log odds against the top class, which stay distinct where its probability rounds to 1."""
    ordered = np.sort(logits, axis=1)
    return np.argsort(logsumexp(ordered[:, :-1], axis=1) - ordered[:, -1], kind="stable")


def _george(
    units: Float[np.ndarray, "clip d"], in_class: Bool[np.ndarray, " clip"], wrong: Bool[np.ndarray, " clip"], seed: int
) -> Int[np.ndarray, " clip"]:
    """Cluster the class's clips; the cluster with the lowest accuracy comes first (Sohoni et al., 2020)."""
    clustering = find_clusters(units[in_class], range(2, 11), seed)
    error_rate = np.bincount(clustering.assignment, wrong[in_class]) / np.bincount(clustering.assignment)
    cluster, similarity = nearest_centroids(units, clustering.centroids)
    return np.lexsort((-similarity, cluster, -error_rate[cluster]))


def _distilling_failures(
    units: Float[np.ndarray, "clip d"], in_class: Bool[np.ndarray, " clip"], wrong: Bool[np.ndarray, " clip"], seed: int
) -> Int[np.ndarray, " clip"]:
    """Fit a linear SVM that tells the class's errors from its successes (Jain et al., 2023)."""
    if len(set(wrong[in_class])) < 2:
        return np.argsort(~in_class, kind="stable")
    standardised = unit_rows(StandardScaler().fit_transform(units))
    svm = LinearSVC(class_weight="balanced", random_state=seed).fit(standardised[in_class], wrong[in_class])
    return np.argsort(-svm.decision_function(standardised), kind="stable")


def _domino(
    units: Float[np.ndarray, "clip d"],
    labels: Int[np.ndarray, " clip"],
    probabilities: Float[np.ndarray, "clip label"],
    label: int,
    seed: int,
) -> Int[np.ndarray, " clip"]:
    """Fit a mixture over embedding, label and prediction by EM (Eyuboglu et al., 2022).

    Components start as cells of the confusion matrix. The one that holds most of the class's errors comes first.
    """
    rng = np.random.default_rng(seed)
    classes = probabilities.shape[1]
    x = PCA(min(32, *units.shape), random_state=seed).fit_transform(units).astype(float)
    truth = np.eye(classes)[labels]
    cells = np.arange(max(_DOMINO_COMPONENTS, classes**2)) % classes**2
    jitter = rng.uniform(0, 1e-3, (len(x), len(cells)))
    responsibilities = truth[:, cells // classes] * probabilities[:, cells % classes] + jitter
    responsibilities /= responsibilities.sum(axis=1, keepdims=True)
    for _ in range(_DOMINO_STEPS):
        # M step: each component has a diagonal Gaussian, and a distribution over labels and over predictions.
        mass = responsibilities.sum(axis=0)[:, None] + 1e-9
        mean = responsibilities.T @ x / mass
        precision = 1 / (np.maximum(responsibilities.T @ x**2 / mass - mean**2, 0) + 1e-6)
        label_shares = responsibilities.T @ truth / mass
        prediction_shares = responsibilities.T @ probabilities / mass
        # E step, in log likelihoods.
        constant = np.log(mass[:, 0]) + (np.log(precision) - mean**2 * precision).sum(axis=1) / 2
        by_embedding = constant + x @ (mean * precision).T - x**2 @ precision.T / 2
        by_class = truth @ np.log(label_shares + 1e-9).T + probabilities @ np.log(prediction_shares + 1e-9).T
        joint = by_embedding + _DOMINO_WEIGHT * by_class
        responsibilities = softmax(joint, axis=1)
    errors_held = mass[:, 0] * label_shares[:, label] * (1 - prediction_shares[:, label])
    component = joint.argmax(axis=1)
    return np.lexsort((-responsibilities.max(axis=1), component, -errors_held[component]))
