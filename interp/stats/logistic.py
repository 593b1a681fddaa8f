"""L2 logistic regression by Newton's method."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import expit, logit

from interp.stats.newton_steps import TallKernel, WideKernel
from interp.stats.training import TrainingSet, have_equal_means

_MAX_STEPS = 100
_SHORTEST_STEP = 1e-9
_STEP_GROWTH = 1.3
# The Hessian's condition number can reach c × clips × d / 4. Up to here, float32 can factorise it.
_MOST_FOR_FLOAT32 = 2**24
# Rounding in the Gram matrix moves the log-odds in proportion to c: in float32, by about 0.01 at most up to here.
_MOST_C_FOR_FLOAT32 = 1.0


@dataclass(frozen=True, eq=False)
class LinearProbe:
    """A fitted probe, whose log-odds are `(x - centre) @ weights + intercept` for unstandardised x."""

    centre: Float[np.ndarray, " d"]
    weights: Float[np.ndarray, " d"]
    intercept: float

    def scores(self, features: Float[np.ndarray, "clip d"]) -> Float[np.ndarray, " clip"]:
        # Rounded, because a sum can give equal rows unequal last digits, and they must tie.
        return np.round(np.einsum("nd,d->n", features, self.weights) - self.centre @ self.weights + self.intercept, 10)


def fit_logistic(
    features: Float[np.ndarray, "clip d"] | TrainingSet, labels: Bool[np.ndarray, " clip"], c: float
) -> LinearProbe:
    """Standardise, then minimise ½‖w‖² + c·Σ log-loss with a free intercept, as scikit-learn does.

    The optimum is w = Xᵀa with one coefficient a clip, so each step solves a system of size min(clips, d).
    """
    training = features if isinstance(features, TrainingSet) else TrainingSet(features)
    well_conditioned = c <= _MOST_C_FOR_FLOAT32 and c * training.features.size <= _MOST_FOR_FLOAT32
    in_float32 = training.features.dtype == np.float32 and training.is_wide and well_conditioned
    dtype = np.float32 if in_float32 else np.float64
    x, centre, scale = training.standardised(dtype)
    if have_equal_means(x, labels):
        return LinearProbe(centre, np.zeros_like(centre), float(logit(labels.mean())))
    kernel = WideKernel(training.gram(dtype)) if training.is_wide else TallKernel(x)
    coefficients, intercept = _newton(kernel, labels.astype(np.float64), c, tolerance=1e-7 if in_float32 else 1e-8)
    return LinearProbe(centre, np.einsum("n,nd->d", coefficients, x) * scale, intercept)


class _Point(NamedTuple):
    """A solution, or a step between two: the coefficients a, their product Ka with K = XXᵀ, and the intercept b."""

    a: np.ndarray
    ka: np.ndarray
    b: float

    def moved(self, step: "_Point", length: float) -> "_Point":
        return _Point(self.a + length * step.a, self.ka + length * step.ka, self.b + length * step.b)


def _newton(
    kernel: WideKernel | TallKernel, y: Float[np.ndarray, " clip"], c: float, tolerance: float
) -> tuple[Float[np.ndarray, " clip"], float]:
    """Return the optimum's coefficients a, one for each clip, and its intercept."""
    objective = partial(_objective, y, c)
    point = _Point(a=np.zeros(len(y)), ka=np.zeros(len(y)), b=float(np.log(y.mean() / (1 - y.mean()))))
    value = objective(point)
    for _ in range(_MAX_STEPS):
        p = expit(point.ka + point.b)
        curvature = c * np.maximum(p * (1 - p), 1e-12)
        # At the optimum a = c(y - p) and Σa = 0. Linearised: (I + WK)·Δa + W·Δb = c(y - p) - a, with ΣΔa = 0.
        step_a, step_b = kernel.step(curvature, c * (y - p) - point.a)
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
