"""TRoVe from arrays: scoring alone, then a whole audit at the size of Kinetics-400 against its own faiss calls."""

import resource
import time
from unittest.mock import patch

import faiss
import numpy as np
from array_workloads import audit_arrays

import interp
from interp.methods.trove.evidence import checked_evidence
from interp.methods.trove.scores import score_clusters

rng = np.random.default_rng(0)
small = audit_arrays(5000, 100, 8)
evidence, assignment, times = checked_evidence(tuple(small["class_names"]), small), rng.integers(0, 500, 40_000), []
for _ in range(5):
    started = time.perf_counter()
    score_clusters(evidence, assignment, 1.0, 1, False)
    times.append(time.perf_counter() - started)
print(f"scoring 5,000 x 8 frames, 100 classes, 500 clusters: {np.median(times):.2f} s", flush=True)

in_faiss, train = [], faiss.Kmeans.train


def timed_train(kmeans: faiss.Kmeans, rows: np.ndarray, **starts: np.ndarray) -> None:
    started = time.perf_counter()
    train(kmeans, rows, **starts)
    in_faiss.append(time.perf_counter() - started)


large = audit_arrays(20_000, 400, 768)
started = time.perf_counter()
with patch.object(faiss.Kmeans, "train", timed_train):
    interp.audit_arrays(large)
total, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
print(f"20,000 x 8 frames, 400 classes, d = 768: {total:.0f} s, {total / sum(in_faiss):.2f} x faiss, {peak:.2f} GB")
