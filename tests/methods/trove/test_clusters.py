import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score

from interp.methods.trove import kmeans
from interp.methods.trove.clusters import find_clusters, k_sweep, silhouette, unit_rows


def blobs(count=5):
    rng = np.random.default_rng(0)
    kind = np.arange(200) % count
    return (np.eye(8)[kind] + 0.05 * rng.standard_normal((200, 8))) * rng.uniform(0.1, 50, (200, 1)), kind


@given(st.integers(0, 999), st.integers(2, 12))
def test_silhouette_is_scikit_learns(seed, k):
    rng = np.random.default_rng(seed)
    x, assignment = rng.standard_normal((25, 5)), np.concatenate([np.arange(k), rng.integers(0, k, 25 - k)])
    assert silhouette(unit_rows(x), assignment) == pytest.approx(
        silhouette_score(x, assignment, metric="cosine"), abs=1e-5
    )


def test_the_sweep_is_the_papers():
    assert list(k_sweep(2)) == list(range(4, 12)) and list(k_sweep(400)) == [800, 1200, 1600, 2000]


def test_planted_clusters_are_found_whatever_the_lengths_and_order():
    x, kind = blobs()
    found, order = find_clusters(x, range(2, 12), 0), np.random.default_rng(1).permutation(200)
    assert adjusted_rand_score(kind, found.assignment) > 0.9
    np.testing.assert_allclose(found.similarity, (unit_rows(x) * found.centroids[found.assignment]).sum(1), atol=1e-6)
    np.testing.assert_array_equal(find_clusters(x[order], range(2, 12), 0).assignment, found.assignment[order])


@pytest.mark.parametrize(
    ("groups", "largest", "smallest", "d"), [(4, 600, 8, 8), (8, 300, 5, 32), (20, 100, 4, 64), (5, 9000, 40, 16)]
)
def test_clear_groups_of_unequal_sizes_are_found_at_least_as_well_as_by_many_starts(groups, largest, smallest, d):
    rng = np.random.default_rng(groups)
    kind = np.repeat(np.arange(groups), np.geomspace(largest, smallest, groups).astype(int))
    # Real embeddings share a direction, so all the groups lie close together.
    units = unit_rows(np.eye(d)[kind] + (2 + 0.15 * rng.standard_normal((len(kind), d))) / d**0.5)
    many_starts = KMeans(groups, n_init=20, random_state=0).fit(units)
    for seed in range(2):
        found = find_clusters(units, [groups - 1, groups, groups + 2], seed)
        assert adjusted_rand_score(kind, found.assignment) == 1
        assert found.similarity.mean() >= (units @ unit_rows(many_starts.cluster_centers_).T).max(1).mean() - 1e-6


def test_duplicate_rows_leave_no_empty_cluster():
    found = find_clusters(np.eye(3)[np.arange(60) % 3], [8], 0)
    assert np.bincount(found.assignment).tolist() == [20, 20, 20] and len(found.centroids) == 3


def test_faiss_in_its_own_process_gives_the_same_centroids(monkeypatch):
    units = unit_rows(blobs()[0])
    here = kmeans.spherical_kmeans(units, units[:4], 5, 3)
    monkeypatch.setattr(kmeans, "ISOLATE", True)
    np.testing.assert_array_equal(kmeans.spherical_kmeans(units, units[:4], 5, 3), here)
