"""L2 logistic regression by Newton's method."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import cho_factor, cho_solve, get_blas_funcs
from scipy.linalg.blas import dgemm, dgemv, dsymv, dsyrk
from scipy.special import expit, logit

_MAX_STEPS = 100
_SHORTEST_STEP = 1e-9
_STEP_GROWTH = 1.3
# The Hessian's condition number can reach c × clips × d / 4. Up to here, float32 can factorise it.
_MOST_FOR_FLOAT32 = 2**24
# Rounding in the Gram matrix moves the log-odds in proportion to c: in float32, by about 0.01 at most up to here.
_MOST_C_FOR_FLOAT32 = 1.0
# A feature that varies by less than this share of the data's size holds only float32 rounding, which
# standardising would blow up into a signal.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class LinearProbe:
    """A fitted probe, whose log-odds are `(x - centre) @ weights + intercept` for unstandardised x."""

    centre: Float[np.ndarray, " d"]
    weights: Float[np.ndarray, " d"]
    intercept: float

    def scores(self, features: Float[np.ndarray, "clip d"]) -> Float[np.ndarray, " clip"]:
        # Rounded, because a sum can give equal rows unequal last digits, and they must tie.
        return np.round(np.einsum("nd,d->n", features, self.weights) - self.centre @ self.weights + self.intercept, 10)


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


def fit_logistic(features: Float[np.ndarray, "clip d"], labels: Bool[np.ndarray, " clip"], c: float) -> LinearProbe:
    """Standardise, then minimise ½‖w‖² + c·Σ log-loss with a free intercept, as scikit-learn does.

    The optimum is w = Xᵀa with one coefficient a clip, so each step solves a system of size min(clips, d).
    """
    well_conditioned = c <= _MOST_C_FOR_FLOAT32 and c * features.size <= _MOST_FOR_FLOAT32
    wide = len(features) <= features.shape[1]
    in_float32 = features.dtype == np.float32 and wide and well_conditioned
    x, centre, scale = standardised(features, np.float32 if in_float32 else np.float64)
    if have_equal_means(x, labels):
        return LinearProbe(centre, np.zeros_like(centre), float(logit(labels.mean())))
    coefficients, intercept = _newton(x, labels.astype(np.float64), c)
    return LinearProbe(centre, np.einsum("n,nd->d", coefficients, x) * scale, intercept)


class _Point(NamedTuple):
    """A solution, or a step between two: the coefficients a, their product Ka with K = XXᵀ, and the intercept b."""

    a: np.ndarray
    ka: np.ndarray
    b: float

    def moved(self, step: "_Point", length: float) -> "_Point":
        return _Point(self.a + length * step.a, self.ka + length * step.ka, self.b + length * step.b)


def _newton(
    x: Float[np.ndarray, "clip d"], y: Float[np.ndarray, " clip"], c: float
) -> tuple[Float[np.ndarray, " clip"], float]:
    """Return the optimum's coefficients a, one for each clip, and its intercept."""
    kernel = _WideKernel(x) if len(x) <= x.shape[1] else _TallKernel(x)
    tolerance = 1e-7 if x.dtype == np.float32 else 1e-8
    objective = partial(_objective, y, c)
    point = _Point(a=np.zeros(len(y)), ka=np.zeros(len(y)), b=float(np.log(y.mean() / (1 - y.mean()))))
    value = objective(point)
    for _ in range(_MAX_STEPS):
        p = expit(point.ka + point.b)
        curvature = c * np.maximum(p * (1 - p), 1e-12)
        # At the optimum a = c(y - p) and Σa = 0. Linearised: (I + WK)·Δa + W·Δb = c(y - p) - a, with ΣΔa = 0.
        residual = c * (y - p) - point.a
        at_fixed_b, per_unit_b = kernel.solve(curvature, np.stack([residual, curvature], axis=1)).T
        step_b = float(at_fixed_b.sum() / per_unit_b.sum())
        step_a = at_fixed_b - step_b * per_unit_b
        point, lower = _line_search(objective, point, value, _Point(step_a, kernel.times(step_a), step_b))
        if value - lower <= tolerance * lower:
            return point.a, point.b
        value = lower
    raise ArithmeticError(f"logistic regression did not converge in {_MAX_STEPS} Newton steps")


def _line_search(
    objective: Callable[[_Point], float], start: _Point, value: float, step: _Point
) -> tuple[_Point, float]:
    """Return a point along the step and its objective, or the start and its `value` if none is as low."""
    length = 1.0
    while (best := objective(start.moved(step, length))) > value:
        length /= 2
        if length < _SHORTEST_STEP:
            return start, value
    # Where the classes are separable a Newton step is much too short, and trying longer ones is nearly free.
    while (further := objective(start.moved(step, _STEP_GROWTH * length))) < best:
        length *= _STEP_GROWTH
        best = further
    return start.moved(step, length), best


def _objective(y: Float[np.ndarray, " clip"], c: float, point: _Point) -> float:
    penalty = point.a @ point.ka / 2
    log_loss = np.logaddexp(0, (1 - 2 * y) * (point.ka + point.b)).sum()
    return float(penalty + c * log_loss)


# In both kernels every product goes through SciPy's BLAS, as the factorisation does. NumPy's has a thread pool of its
# own, and going back and forth between the two is slower than one thread.
class _WideKernel:
    """Computes K·v and (I + diag(w)·K)⁻¹·V, where K = XXᵀ, for no more clips than features."""

    def __init__(self, x: Float[np.ndarray, "clip d"]) -> None:
        self.gram = get_blas_funcs("syrk", [x])(1.0, x.T, trans=1)
        self.gram_float64 = self.gram.astype(np.float64, copy=False)
        self.scratch = np.empty_like(self.gram)

    def times(self, v: Float[np.ndarray, " clip"]) -> Float[np.ndarray, " clip"]:
        return dsymv(1.0, self.gram_float64, v)

    def solve(self, w: Float[np.ndarray, " clip"], v: Float[np.ndarray, "clip k"]) -> Float[np.ndarray, "clip k"]:
        # (I + WK)⁻¹ = (K + W⁻¹)⁻¹ W⁻¹, which leaves only a diagonal to change at each step.
        np.copyto(self.scratch, self.gram)
        return _solve_shifted(self.scratch, 1 / w, v / w[:, None])


class _TallKernel:
    """Computes the same as `_WideKernel` for more clips than features, without forming K."""

    def __init__(self, x: Float[np.ndarray, "clip d"]) -> None:
        self.x = x

    def times(self, v: Float[np.ndarray, " clip"]) -> Float[np.ndarray, " clip"]:
        return dgemv(1.0, self.x.T, dgemv(1.0, self.x.T, v), trans=1)

    def solve(self, w: Float[np.ndarray, " clip"], v: Float[np.ndarray, "clip k"]) -> Float[np.ndarray, "clip k"]:
        # By Woodbury's identity, (I + WXXᵀ)⁻¹ = I − WX(I + XᵀWX)⁻¹Xᵀ.
        weighted_gram = dsyrk(1.0, (np.sqrt(w)[:, None] * self.x).T)
        solved = _solve_shifted(weighted_gram, 1.0, dgemm(1.0, self.x.T, v))
        return v - w[:, None] * dgemm(1.0, self.x.T, solved, trans_a=1)


def _solve_shifted(
    matrix: Float[np.ndarray, "n n"], shift: Float[np.ndarray, " n"] | float, right: Float[np.ndarray, "n k"]
) -> Float[np.ndarray, "n k"]:
    """Solve (matrix + diag(shift))·X = right. Only the upper triangle is read, and the matrix is overwritten."""
    matrix.flat[:: len(matrix) + 1] += shift
    factor = cho_factor(matrix, overwrite_a=True, check_finite=False)
    return cho_solve(factor, right.astype(matrix.dtype), check_finite=False).astype(np.float64)
