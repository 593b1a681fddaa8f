"""How the datasets' directions lie to each other, and how much of that is noise."""

from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.linalg import eigh
from scipy.sparse.linalg import svds

from interp.core.activations import Activations
from interp.core.arguments import public
from interp.core.clips import ClipSet, shuffled_scenes
from interp.core.duplicates import with_duplicates_together
from interp.core.errors import require_at_least
from interp.core.progress import tracked
from interp.core.requirements import require_both_conditions
from interp.core.wordings import twins_of
from interp.methods.probing.mean_differences import ROUNDING, mean_differences
from interp.stats.folds import fewest_scenes

_FEWEST_SCENES_FOR_A_NULL = 8
# Up to this size, a Gram matrix costs less than the hundreds of iterations that a flat spectrum takes.
_LARGEST_GRAM = 1500


class _Rows(NamedTuple):
    """Directions as `[row, d]`, and their lengths, which are NaN for one that is zero."""

    vectors: np.ndarray
    lengths: np.ndarray


class _Directions(NamedTuple):
    """One dataset's directions at one layer."""

    whole: _Rows
    first_halves: _Rows
    second_halves: _Rows
    shuffled: _Rows


@public
def cosines(acts: Activations, *, splits: int = 200, seed: int = 0) -> pd.DataFrame:
    """Compare every two datasets' directions at every layer, and measure how much of their cosine is noise.

    Args:
        acts: Activations whose datasets each hold controls and voids.
        splits: How many times the scenes are split in half, and how many shuffles give the null.
        seed: Seeds the splits and the shuffles.

    Returns:
        One row for each `layer` and datasets `a` and `b`. `cosine` is NaN where one of the directions is zero.
        `reliability_a` is the mean cosine between a's two halves, and `across_halves` that between one half of a and
        the other half of b, which share no clip. `null_low` and `null_high` hold 95% of the cosines that arise when
        each scene's conditions are swapped or not, at random. A dataset of under 8 scenes has no null.
    """
    acts = twins_of(acts)
    require_both_conditions(acts.clips)
    require_at_least("splits", splits, 1)
    require_at_least("seed", seed, 0)
    acts = with_duplicates_together(acts)
    datasets = acts.clips.column("dataset")
    weights = _contrast_weights(acts.clips, splits, seed)
    has_null = {name: fewest_scenes(acts.clips.where(dataset=name)) >= _FEWEST_SCENES_FOR_A_NULL for name in weights}
    rows = []
    for layer in tracked(range(len(acts)), "Comparing directions"):
        features = acts[layer]
        directions = {name: _directions(features[datasets == name], weights[name], splits) for name in weights}
        reliability = {name: _mean(_cosines(own.first_halves, own.second_halves)) for name, own in directions.items()}
        compared = {}
        for a, b in combinations_with_replacement(directions, 2):
            with_null = a != b and has_null[a] and has_null[b]
            compared[a, b] = compared[b, a] = _compare(directions[a], directions[b], with_null)
        for a, b in product(directions, repeat=2):
            cosine, across_halves, *null = compared[a, b]
            rows.append((layer, a, b, cosine, across_halves, reliability[a], reliability[b], *null))
    figures = ("cosine", "across_halves", "reliability_a", "reliability_b", "null_low", "null_high")
    return pd.DataFrame(rows, columns=["layer", "a", "b", *figures])


@public
def layer_cosines(acts: Activations) -> pd.DataFrame:
    """Compare each dataset's direction at every layer with its direction at every other.

    Args:
        acts: Activations whose datasets each hold controls and voids.

    Returns:
        One row for each `dataset`, `layer_a` and `layer_b`. `cosine` is NaN where one of the directions is zero, and
        between the heads of two layers, whose axes have nothing in common.
    """
    by_layer = [mean_differences(acts, layer) for layer in tracked(range(len(acts)), "Comparing layers")]
    layer_a, layer_b = np.indices((len(acts), len(acts))).reshape(2, -1)
    tables = []
    for name in acts.clips.datasets:
        vectors = np.array([directions[name].vector for directions in by_layer], float)
        vectors /= _lengths(vectors, 0.0)[:, None]
        cosine = (vectors @ vectors.T).clip(-1, 1).ravel()
        if acts.site.whole.component == "heads":
            cosine[layer_a != layer_b] = np.nan
        tables.append(pd.DataFrame({"dataset": name, "layer_a": layer_a, "layer_b": layer_b, "cosine": cosine}))
    return pd.concat(tables, ignore_index=True)


@public
def principal_components(acts: Activations, layer: int) -> pd.DataFrame:
    """Place each clip on one layer's first two principal components.

    Args:
        acts: The activations of the clips.
        layer: The layer to read.

    Returns:
        One row for each clip, with `pc1` and `pc2`, and the share of the variance that each holds (`share1`, `share2`).
    """
    x = acts[layer].astype(np.float64)
    floor = ROUNDING * np.linalg.norm(x)
    x -= x.mean(axis=0)
    scores = np.zeros((len(x), 2))
    if np.linalg.norm(x) > floor:
        leading = _leading_scores(x)
        scores[:, : leading.shape[1]] = leading
        # A component's sign is arbitrary, so its most extreme clip is put on the positive side.
        scores *= np.where(scores.max(axis=0) >= -scores.min(axis=0), 1, -1)
    shares = (scores**2).sum(axis=0) / max((x**2).sum(), np.finfo(float).tiny)
    table = pd.DataFrame({name: acts.clips.column(name) for name in ("id", "dataset", "condition")})
    return table.assign(layer=layer % len(acts), pc1=scores[:, 0], pc2=scores[:, 1], share1=shares[0], share2=shares[1])


def _leading_scores(x: Float[np.ndarray, "clip d"]) -> Float[np.ndarray, "clip component"]:
    """Project centred rows on their first two principal components, or on the only one."""
    size = min(x.shape)
    if size > _LARGEST_GRAM:
        left, values, _ = svds(x, 2, random_state=0)
        return (left * values)[:, np.argsort(-values)]
    wide = size == len(x)
    squares, vectors = eigh(x @ x.T if wide else x.T @ x, subset_by_index=(max(size - 2, 0), size - 1))
    return (vectors * np.sqrt(squares.clip(0)) if wide else x @ vectors)[:, ::-1]


def _contrast_weights(clips: ClipSet, splits: int, seed: int) -> dict[str, Float[np.ndarray, "subset _"]]:
    """Return, for each dataset, rows of weights on its clips that give mean void − mean control.

    The rows are in the order of `_Directions`: the whole dataset, each first half, each second half, each shuffle.
    """
    scenes = clips.column("scene")
    datasets = clips.column("dataset")
    conditions = clips.column("condition")
    rng = np.random.default_rng(seed)
    strata = np.char.add(datasets, conditions)
    first_half = np.array([np.isin(scenes, shuffled_scenes(scenes, strata, rng)[::2]) for _ in range(splits)])
    everything = np.ones_like(first_half)
    included = np.vstack([everything[:1], first_half, ~first_half, everything])

    _, scene_of = np.unique(scenes, return_inverse=True)
    swapped_scenes = rng.integers(0, 2, (splits, scene_of.max() + 1), bool)
    void = np.tile(conditions == "void", (len(included), 1))
    void[-splits:] ^= swapped_scenes[:, scene_of]

    weights = {}
    for name in clips.datasets:
        voids = (included & void)[:, datasets == name]
        controls = (included & ~void)[:, datasets == name]
        with np.errstate(invalid="ignore"):  # A subset that lacks a condition has no direction, and gets NaN.
            contrast = voids / voids.sum(axis=1, keepdims=True) - controls / controls.sum(axis=1, keepdims=True)
        weights[name] = contrast.astype(np.float32)
    return weights


def _directions(
    features: Float[np.ndarray, "clip d"], weights: Float[np.ndarray, "subset clip"], splits: int
) -> _Directions:
    floor = ROUNDING * np.sqrt(np.vecdot(features, features)).mean()
    # Taken from one row first, so that float32 is spent on the differences.
    centred = (features - features[0]).astype(np.float32, copy=False)
    centred -= centred.mean(axis=0)
    vectors = np.split(weights @ centred, [1, 1 + splits, 1 + 2 * splits])
    return _Directions(*(_Rows(each, _lengths(each, floor)) for each in vectors))


def _compare(a: _Directions, b: _Directions, with_null: bool) -> tuple[float, float, float, float]:
    """Return the cosine, that across halves, and the two ends of the null."""
    across = np.concatenate([_cosines(a.first_halves, b.second_halves), _cosines(a.second_halves, b.first_halves)])
    null = _cosines(a.shuffled, b.shuffled) if with_null else np.empty(0)
    null_low, null_high = np.percentile(null, [2.5, 97.5]) if len(null) else (np.nan, np.nan)
    return _mean(_cosines(a.whole, b.whole)), _mean(across), null_low, null_high


def _lengths(vectors: Float[np.ndarray, "row d"], floor: float | np.floating) -> Float[np.ndarray, " row"]:
    """Return each row's length, or NaN for one no longer than `floor`."""
    lengths = np.sqrt(np.vecdot(vectors, vectors), dtype=np.float64)
    return np.where(lengths > floor, lengths, np.nan)


def _cosines(a: _Rows, b: _Rows) -> Float[np.ndarray, " defined"]:
    """Return the cosine of each two rows, leaving out those that are NaN."""
    values = np.vecdot(a.vectors, b.vectors) / (a.lengths * b.lengths)
    return values[~np.isnan(values)].clip(-1, 1)


def _mean(values: Float[np.ndarray, " value"]) -> float:
    return float(values.mean()) if len(values) else np.nan
