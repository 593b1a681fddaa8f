"""The features that probes are fitted on, standardised once for all of those probes."""

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import get_blas_funcs

# A feature that varies by less than this share of the data's size holds only float32 rounding, which
# standardising would blow up into a signal.
_ROUNDING = 1e-6


def standardised(
    features: Float[np.ndarray, "clip d"], dtype: type = np.float64
) -> tuple[Float[np.ndarray, "clip d"], Float[np.ndarray, " d"], Float[np.ndarray, " d"]]:
    """Return the features at mean 0 and variance 1, their mean, and their scale.

    The scale is what each feature was multiplied by: one over its standard deviation, or 0 for a constant.
    """
    # Taken from one row first, which is exact for a feature whose mean is large against its spread.
    x = np.subtract(features, features[0], dtype=dtype)
    shift = x.mean(axis=0)
    x -= shift
    centre = features[0].astype(np.float64) + shift
    spread = np.sqrt(np.einsum("nd,nd->d", x, x) / len(x), dtype=float)
    size = np.maximum(np.abs(centre), np.median(np.abs(centre)))
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > _ROUNDING * size)
    x *= scale.astype(dtype)
    return x, centre, scale


def have_equal_means(x: Float[np.ndarray, "clip d"], labels: Bool[np.ndarray, " clip"]) -> bool:
    """Tell whether two classes of standardised features have one mean.

    A probe then has no weights, and those that rounding gave it would rank other clips at random.
    """
    class_contrast = np.einsum("n,nd->d", (labels - labels.mean()).astype(x.dtype), x)
    return bool(np.abs(class_contrast).max() <= _ROUNDING * len(x))


class TrainingSet:
    """Keeps what does not depend on the labels, for every probe and refit. Its arrays are only to be read."""

    def __init__(self, features: Float[np.ndarray, "clip d"]) -> None:
        self.features = features
        self.is_wide = len(features) <= features.shape[1]
        self._standardised: dict[type, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}
        self._grams: dict[type, np.ndarray] = {}

    def standardised(
        self, dtype: type
    ) -> tuple[Float[np.ndarray, "clip d"], Float[np.ndarray, " d"], Float[np.ndarray, " d"]]:
        if dtype not in self._standardised:
            self._standardised[dtype] = standardised(self.features, dtype)
        return self._standardised[dtype]

    def gram(self, dtype: type) -> Float[np.ndarray, "n n"]:
        """Return the lower triangle of XXᵀ for standardised X, or of XᵀX where that is smaller."""
        if dtype not in self._grams:
            x, _, _ = self.standardised(dtype)
            self._grams[dtype] = get_blas_funcs("syrk", [x])(1.0, x.T, trans=self.is_wide, lower=True)
        return self._grams[dtype]
