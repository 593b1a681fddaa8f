"""TRoVe from arrays: scoring alone, then a whole audit at the size of Kinetics-400 against its own faiss calls."""

import resource
import time
from unittest.mock import patch

import faiss
import numpy as np

import interp
from interp.trove.evidence import checked_evidence
from interp.trove.scores import score_clusters

rng = np.random.default_rng(0)


def arrays(sequences: int, classes: int, d: int) -> dict[str, np.ndarray]:
    """Eight frames a sequence, scattered around their scene, and a model that is often wrong."""
    labels, frame_sequence = np.arange(sequences) % classes, np.repeat(np.arange(sequences), 8)
    logits = rng.standard_normal((sequences, classes), np.float32)
    logits[np.arange(sequences), labels] += 3
    embeddings = rng.standard_normal((8 * sequences, d), np.float32)
    scenes = rng.standard_normal((3 * classes, d), np.float32)[rng.integers(0, 3 * classes, sequences)]
    embeddings.reshape(sequences, 8, d)[:] += scenes[:, None]
    return {
        "class_names": np.arange(classes).astype(str),
        "labels": labels,
        "sequence_logits": logits,
        "frame_embeddings": embeddings,
        "frame_logits": rng.standard_normal((8 * sequences, classes), np.float32),
        "frame_sequence": frame_sequence,
    }


small = arrays(5000, 100, 8)
evidence, assignment, times = checked_evidence(tuple(small["class_names"]), small), rng.integers(0, 500, 40_000), []
for _ in range(5):
    started = time.perf_counter()
    score_clusters(evidence, assignment, 1.0, 1, False)
    times.append(time.perf_counter() - started)
print(f"scoring 5,000 x 8 frames, 100 classes, 500 clusters: {np.median(times):.2f} s", flush=True)

in_faiss, train = [], faiss.Kmeans.train


def timed_train(kmeans: faiss.Kmeans, rows: np.ndarray) -> None:
    started = time.perf_counter()
    train(kmeans, rows)
    in_faiss.append(time.perf_counter() - started)


large = arrays(20_000, 400, 768)
started = time.perf_counter()
with patch.object(faiss.Kmeans, "train", timed_train):
    interp.audit_arrays(large)
total, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
print(f"20,000 x 8 frames, 400 classes, d = 768: {total:.0f} s, {total / sum(in_faiss):.2f} x faiss, {peak:.2f} GB")
