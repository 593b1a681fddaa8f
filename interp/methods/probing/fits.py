"""The order of a sweep's work: each layer is read once, and each training set prepared once for all its probes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from jaxtyping import Float, Int, Shaped
from xxhash import xxh3_128_digest

from interp.core.activations import Activations
from interp.core.progress import tracked
from interp.stats.folds import Split, TransferPath
from interp.stats.ridge import ridge_scorer
from interp.stats.training import TrainingSet


@dataclass(frozen=True, eq=False)
class Part:
    """One part of a path's split: its `rows`, and their `places` among the split's."""

    path: TransferPath
    split: Split
    rows: Int[np.ndarray, " row"]
    places: Int[np.ndarray, " row"]


class Fit(NamedTuple):
    """The rows of one training set, and the parts of each path that its probes score."""

    training: Int[np.ndarray, " training"]
    parts: dict[TransferPath, list[Part]]


def plan_fits(splits: Iterable[tuple[TransferPath, Split]]) -> list[Fit]:
    """Group the parts of these splits by the rows that they are fitted on."""
    fits: dict[bytes, Fit] = {}
    for path, split in splits:
        for part, training in split.training.items():
            fit = fits.setdefault(training.tobytes(), Fit(training, {}))
            places = np.flatnonzero(split.parts == part)
            fit.parts.setdefault(path, []).append(Part(path, split, split.rows[places], places))
    return list(fits.values())


class LayerFit:
    """A `Fit` at one layer. `scored` holds each target's distinct rows, and `columns` each part's places among them.

    Equal rows are scored once, and so tie: a matrix product can give them unequal last digits.
    """

    def __init__(self, fit: Fit, features: Float[np.ndarray, "clip d"], first_equal: Int[np.ndarray, " clip"]) -> None:
        self.rows = fit.training
        self.training = TrainingSet(features[fit.training])
        self.columns: dict[Part, np.ndarray] = {}
        self._targets: list[slice] = []
        scored: list[int] = []
        for parts in fit.parts.values():
            distinct = np.unique(first_equal[np.concatenate([part.rows for part in parts])])
            self.columns |= {part: len(scored) + np.searchsorted(distinct, first_equal[part.rows]) for part in parts}
            self._targets.append(slice(len(scored), len(scored) + len(distinct)))
            scored += distinct.tolist()
        self.scored = features[scored]

    def ridge_scores(self, labels: Shaped[np.ndarray, "draw training"]) -> Float[np.ndarray, "draw scored"]:
        """Return the scores of a ridge probe fitted to each row of labels, less a constant for each target."""
        return self._ridge(labels)

    @cached_property
    def _ridge(self) -> Callable[[np.ndarray], np.ndarray]:
        # Taken from one row, so that float32 is spent on the differences.
        differences = np.empty(self.scored.shape, np.float32)
        for target in self._targets:
            np.subtract(self.scored[target], self.scored[target.start], out=differences[target])
        return ridge_scorer(self.training, differences)


def layer_fits(fits: Iterable[Fit], features: Float[np.ndarray, "clip d"]) -> Iterator[LayerFit]:
    """Yield the fits at one layer, one at a time, since each holds copies of its features."""
    first: dict[bytes, int] = {}
    digests = map(xxh3_128_digest, np.ascontiguousarray(features))
    first_equal = np.array([first.setdefault(digest, row) for row, digest in enumerate(digests)])
    return (LayerFit(fit, features, first_equal) for fit in fits)


@runtime_checkable
class Collector(Protocol):
    """Makes a table from every fit of every layer."""

    def add_fit(self, fit: LayerFit) -> None: ...

    def end_layer(self, features: Float[np.ndarray, "clip d"]) -> None: ...


def fit_layers(acts: Activations, paths: Sequence[TransferPath], collectors: Sequence[Collector], doing: str) -> None:
    """Give each collector every fit of these paths, a layer at a time."""
    fits = plan_fits((path, split) for path in paths for split in (path.whole, path.selection, path.held_out))
    for layer in tracked(range(len(acts)), doing):
        features = acts[layer]
        for fit in layer_fits(fits, features):
            for collector in collectors:
                collector.add_fit(fit)
        for collector in collectors:
            collector.end_layer(features)
