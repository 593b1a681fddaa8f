"""Ridge regression on standardised features."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Shaped
from scipy.linalg import cho_factor, cho_solve, get_blas_funcs

from interp.stats.training import TrainingSet

# A smaller penalty fits the noise where clips are about as many as features. A larger one leaves the strongest
# components in every refit, which costs power on a spectrum as steep as a model's.
_PENALTY_PER_FEATURE = 0.05


def ridge_weights(
    features: Float[np.ndarray, "clip d"],
    labels: Shaped[np.ndarray, "draw clip"],
    c: float = 1.0,
    dtype: type = np.float32,
) -> Float[np.ndarray, "d draw"]:
    """Fit a ridge probe to each row y of `labels`: the w that minimises ‖y − Xw − b‖² + λ‖w‖² / c on standardised X.

    The weights that are returned apply to unstandardised features.
    """
    return _Ridge(TrainingSet(features), c, dtype).weights(labels)


def ridge_scorer(training: TrainingSet, others: Float[np.ndarray, "row d"]) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function from `[draw, clip]` labels to `[draw, row]` scores: `others` times their `ridge_weights`."""
    ridge = _Ridge(training, 1.0, np.float32)
    others = others.astype(np.float32, copy=False)
    if not training.is_wide:
        return lambda labels: ridge.gemm(1.0, ridge.weights(labels), others.T, trans_a=True)
    # Scores are linear in the labels. With that matrix, no refit has to pass through the features.
    hat = ridge.solve(ridge.gemm(1.0, ridge.x.T, (others * ridge.scale).T, trans_a=True))
    return lambda labels: ridge.gemm(1.0, ridge.centred(labels), hat, trans_a=True)


class _Ridge:
    """One factorisation, for any labels. As in the logistic solver, products go through SciPy's BLAS."""

    def __init__(self, training: TrainingSet, c: float, dtype: type) -> None:
        self.x, _, scale = training.standardised(dtype)
        self.scale = scale.astype(self.x.dtype)
        self.gemm = get_blas_funcs("gemm", [self.x])
        self._is_wide = training.is_wide
        gram = training.gram(dtype).copy("F")
        varying_features = max(int(np.count_nonzero(scale)), 1)
        gram.flat[:: len(gram) + 1] += _PENALTY_PER_FEATURE * varying_features / c
        self._factor = cho_factor(gram, lower=True, overwrite_a=True, check_finite=False)

    def solve(self, right: Float[np.ndarray, "n k"]) -> Float[np.ndarray, "n k"]:
        return cho_solve(self._factor, right, check_finite=False)

    def centred(self, labels: Shaped[np.ndarray, "draw clip"]) -> Float[np.ndarray, "clip draw"]:
        return (labels - labels.mean(axis=1, keepdims=True)).T.astype(self.x.dtype)

    def weights(self, labels: Shaped[np.ndarray, "draw clip"]) -> Float[np.ndarray, "d draw"]:
        y = self.centred(labels)
        weights = self.gemm(1.0, self.x.T, self.solve(y)) if self._is_wide else self.solve(self.gemm(1.0, self.x.T, y))
        weights *= self.scale[:, None]
        return weights
