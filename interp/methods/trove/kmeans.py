"""Spherical k-means with faiss, started from Ward's clustering of a sample."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy
from jaxtyping import Float

# On macOS, faiss and torch each bring an OpenMP runtime and cannot share a process.
ISOLATE = sys.platform == "darwin"
_SAMPLED_A_CLUSTER = 8
_SAMPLED = (2048, 8192)  # The fewest rows and the most. Ward's time and memory grow with their square.


def ward_starts(units: Float[np.ndarray, "row d"], ks: Sequence[int], seed: int) -> list[Float[np.ndarray, "_ d"]]:
    """Give, for each k, the means of up to k groups of a sample of the unit rows. One tree serves every k.

    Random starts fall in the large groups, and k-means never moves one across to a small group. Ward's method joins
    whichever two groups add least to k-means' own loss, so a small group that lies apart keeps a start of its own.
    """
    size = np.clip(_SAMPLED_A_CLUSTER * max(ks), *_SAMPLED)
    sample = units[np.random.default_rng(seed).permutation(len(units))[:size]]
    cosines = scipy.spatial.distance.squareform(sample @ sample.T, checks=False)
    tree = scipy.cluster.hierarchy.ward(np.sqrt(2 - 2 * cosines.clip(max=1)))
    cuts = (scipy.cluster.hierarchy.fcluster(tree, k, "maxclust") for k in ks)
    return [np.stack([sample[cut == group].mean(axis=0) for group in np.unique(cut)]) for cut in cuts]


def spherical_kmeans(
    units: Float[np.ndarray, "row d"], starts: Float[np.ndarray, "start d"], k: int, seed: int
) -> Float[np.ndarray, "k d"]:
    """Find k unit centroids for rows that already have unit length. Random rows make up for too few `starts`."""
    if not ISOLATE:
        return _train(units, starts, k, seed)
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder) / "rows.npy", Path(folder) / "centroids.npy"
        np.save(paths[0], units)
        np.save(paths[1], starts)
        subprocess.run([sys.executable, "-P", "-m", __name__, *paths, str(k), str(seed)], check=True)
        return np.load(paths[1])


def _train(
    units: Float[np.ndarray, "row d"], starts: Float[np.ndarray, "start d"], k: int, seed: int
) -> Float[np.ndarray, "k d"]:
    import faiss

    kmeans = faiss.Kmeans(
        units.shape[1],
        k,
        spherical=True,
        seed=seed % 2**31,
        min_points_per_centroid=1,
        # faiss trains on a sample too, which for a small k would miss a small group.
        max_points_per_centroid=max(256, _SAMPLED[1] // k),
    )
    kmeans.train(units, init_centroids=starts)
    return np.asarray(kmeans.centroids)


if __name__ == "__main__":
    # The centroids replace the starts in their file.
    rows_file, centroids_file, k_text, seed_text = sys.argv[1:]
    np.save(centroids_file, _train(np.load(rows_file), np.load(centroids_file), int(k_text), int(seed_text)))
