"""Clustering embeddings by cosine, with the number of clusters chosen by silhouette."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array

from interp.core.errors import InterpError
from interp.core.progress import tracked
from interp.methods.trove.kmeans import spherical_kmeans, ward_starts

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Clustering:
    """The best clustering of some rows, and the silhouette of every k that was tried.

    Clusters are numbered from the largest. `similarity` is each row's cosine with its centroid.
    """

    centroids: Float[np.ndarray, "cluster d"]
    assignment: Int[np.ndarray, " row"]
    similarity: Float[np.ndarray, " row"]
    silhouettes: dict[int, float]


def k_sweep(classes: int) -> range:
    """List the ks to try for Y classes: from 2Y to below 6Y, in steps of Y, or of 1 for two classes."""
    return range(2 * classes, 6 * classes, 1 if classes == 2 else classes)


def usable_ks(ks: Sequence[int], rows: int) -> list[int]:
    """Keep the ks that can have a silhouette, which needs more rows than clusters."""
    if rows <= min(ks):
        raise InterpError(
            f"there are {rows} frames, too few for {min(ks)} clusters; add clips or ask for fewer clusters"
        )
    return [k for k in ks if k < rows]


def find_clusters(embeddings: Float[np.ndarray, "row d"], ks: Sequence[int], seed: int) -> Clustering:
    """Run spherical k-means for each k, and keep the clustering with the best silhouette, less any empty cluster."""
    usable = usable_ks(ks, len(embeddings))
    units = unit_rows(embeddings)
    # Samples depend on the order of the rows, so they are put in an order that depends only on their values.
    sorting_direction = np.random.default_rng(0).standard_normal(units.shape[1])
    order = np.argsort(np.einsum("nd,d->n", units, sorting_direction))
    original_order = np.argsort(order)
    units = units[order]

    silhouettes: dict[int, float] = {}
    best = None
    best_silhouette = -np.inf
    for k, starts in zip(tracked(usable, "Clustering"), ward_starts(units, usable, seed), strict=True):
        centroids = spherical_kmeans(units, starts, k, seed)
        nearest, similarity = nearest_centroids(units, centroids)
        sizes = np.bincount(nearest)
        largest_first = np.argsort(-sizes, kind="stable")
        occupied = largest_first[: np.count_nonzero(sizes)]
        assignment = np.argsort(largest_first)[nearest]
        silhouettes[k] = silhouette(units, assignment) if len(occupied) > 1 else -np.inf
        if silhouettes[k] > best_silhouette:
            best_silhouette = silhouettes[k]
            best = (centroids[occupied], assignment[original_order], similarity[original_order])
    if best is None:
        raise InterpError("every frame has the same embedding, so there are no clusters; try another layer")
    return Clustering(*best, silhouettes=silhouettes)


def unit_rows(embeddings: Float[np.ndarray, "row d"]) -> Float[np.ndarray, "row d"]:
    """Scale each row to length 1, in float32, with no larger copy on the way."""
    lengths = np.sqrt(np.einsum("nd,nd->n", embeddings, embeddings, dtype=np.float64))
    if not lengths.all():
        raise InterpError(f"the embedding of frame {lengths.argmin()} is all zeros and has no direction; drop it")
    return np.divide(embeddings, lengths[:, None], out=np.empty(embeddings.shape, np.float32), casting="same_kind")


def nearest_centroids(
    units: Float[np.ndarray, "row d"], centroids: Float[np.ndarray, "cluster d"]
) -> tuple[Int[np.ndarray, " row"], Float[np.ndarray, " row"]]:
    """Find each unit row's nearest centroid, and its cosine with it."""
    nearest = []
    similarity = []
    for _, cosines in _products_in_blocks(units, centroids):
        nearest.append(cosines.argmax(axis=1))
        similarity.append(cosines.max(axis=1))
    return np.concatenate(nearest), np.concatenate(similarity)


def silhouette(units: Float[np.ndarray, "row d"], assignment: Int[np.ndarray, " row"]) -> float:
    """Compute the exact mean cosine silhouette, in O(rows · clusters · d).

    A row's silhouette is (between − within) / max(between, within), where `within` is its mean distance to the other
    rows of its cluster and `between` its mean distance to the nearest other cluster. It is 0 for a row that is alone.
    A row's mean distance to a cluster is 1 − its product with the cluster's mean, so no pair of rows is needed.
    """
    sizes = np.bincount(assignment)
    members = csr_array((np.ones(len(units), units.dtype), (assignment, np.arange(len(units)))))
    cluster_means = (members @ units) / sizes[:, None].astype(units.dtype)
    total = 0.0
    for block, products in _products_in_blocks(units, cluster_means):
        rows = np.arange(len(products))
        own = assignment[block]
        # The mean of a row's own cluster includes the row itself, at distance 0.
        within = np.maximum(1 - products[rows, own], 0) * sizes[own] / np.maximum(sizes[own] - 1, 1)
        products[rows, own] = -np.inf
        between = np.maximum(1 - products.max(axis=1), 0)
        scale = np.maximum(within, between)
        counted = (sizes[own] > 1) & (scale > 0)
        total += float(((between - within)[counted] / scale[counted]).sum())
    return total / len(units)


def _products_in_blocks(
    units: Float[np.ndarray, "row d"], others: Float[np.ndarray, "other d"]
) -> Iterator[tuple[slice, np.ndarray]]:
    for start in range(0, len(units), _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        yield block, units[block] @ others.T
