"""The linear system of one Newton step of logistic regression: (I + WK)·Δa + w·Δb = r, with ΣΔa = 0.

K = XXᵀ is the clips' kernel, and W = diag(w) holds their curvatures. Every matrix product goes through SciPy's BLAS, as
the factorisations do. NumPy's has a thread pool of its own, and going back and forth between the two is slower than one
thread.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.linalg import cho_factor, cho_solve, cholesky, get_blas_funcs
from scipy.linalg.blas import dgemm, dgemv, dsymv, dsyrk, dtrsm

Step = tuple[Float[np.ndarray, " clip"], float]

# With fewer clips, a factorisation is quicker than conjugate gradients.
_FEWEST_CLIPS_TO_ITERATE = 600
_CLIPS_PER_COMPONENT = 16
_FEWEST_COMPONENTS = 64
_MOST_ITERATIONS = 60
# The squared error that is left in a step, as a share of its squared length, both in the Hessian's norm.
_STEP_ERROR = 1e-3


class WideKernel:
    """Solves the system for no more clips than features, given the lower triangle of K."""

    def __init__(self, gram: Float[np.ndarray, "clip clip"]) -> None:
        self._gram = gram
        self._gram_float64 = gram.astype(np.float64, copy=False)
        self._sketch = _Sketch(gram) if len(gram) >= _FEWEST_CLIPS_TO_ITERATE else None

    def times(self, v: Float[np.ndarray, " clip"]) -> Float[np.ndarray, " clip"]:
        return dsymv(1.0, self._gram_float64, v, lower=True)

    def step(self, w: Float[np.ndarray, " clip"], r: Float[np.ndarray, " clip"]) -> Step:
        # Divided by w, the system is (K + W⁻¹)·Δa + Δb = r / w: symmetric, and only its diagonal ever changes.
        if self._sketch is not None:
            if step := self._conjugate_gradients(w, r, self._sketch.inverse(1 / w)):
                return step
            self._sketch = None
        return _with_sum_zero(_solve_shifted(self._gram.copy("F"), 1 / w, np.stack([r / w, np.ones(len(w))], axis=1)))

    def _conjugate_gradients(
        self, w: Float[np.ndarray, " clip"], r: Float[np.ndarray, " clip"], inverse: Callable[[np.ndarray], np.ndarray]
    ) -> Step | None:
        """Return the step, or None if it is slow to come. `inverse` is the preconditioner."""
        symv = get_blas_funcs("symv", [self._gram])
        slope_a, slope_b = symv(1.0, self._gram, r, lower=True), r.sum()
        per_unit_b = inverse(np.ones(len(w)))
        per_unit_b /= per_unit_b.sum()
        step_a, step_b, left = np.zeros(len(w)), 0.0, r / w
        direction, last_size = np.zeros(len(w)), np.inf
        for _ in range(_MOST_ITERATIONS):
            # The intercept takes up as much of what is left as makes the next direction sum to 0.
            shift = float(per_unit_b @ left)
            step_b += shift
            left -= shift
            # The left side bounds the step's squared error, and its squared length is how fast the objective falls.
            if (w * left) @ left <= _STEP_ERROR * (step_a @ slope_a + step_b * slope_b):
                return step_a - step_a.sum() * per_unit_b, step_b
            towards = inverse(left)
            if (size := towards @ left) <= 0:  # Only rounding is left.
                break
            direction, last_size = towards + size / last_size * direction, size
            image = symv(1.0, self._gram, direction, lower=True) + direction / w
            length = size / (direction @ image)
            step_a += length * direction
            left -= length * image
        return None


class _Sketch:
    """K as LLᵀ plus a diagonal, where L holds its strongest components, by Nyström's method.

    Those components are what makes conjugate gradients slow, and the rest of the spectrum is narrow.
    """

    def __init__(self, gram: Float[np.ndarray, "clip clip"]) -> None:
        shape = max(len(gram) // _CLIPS_PER_COMPONENT, _FEWEST_COMPONENTS), len(gram)
        tests = np.random.default_rng(0).standard_normal(shape, gram.dtype).T
        images = get_blas_funcs("symm", [gram])(1.0, gram, tests, lower=True).astype(np.float64)
        # K may have a low rank, and rounding then makes it indefinite.
        rounding = 10 * np.finfo(gram.dtype).eps * float(np.trace(gram))
        self._components = _whitened(images, dgemm(1.0, tests, images + rounding * tests, trans_a=True))
        self._rest = np.maximum(gram.diagonal() - np.einsum("nk,nk->n", self._components, self._components), 0)

    def inverse(self, shift: Float[np.ndarray, " clip"]) -> Callable[[np.ndarray], np.ndarray]:
        """Return the function that multiplies by the inverse of the sketch plus diag(shift), by Woodbury's identity."""
        diagonal = self._rest + shift
        scaled = self._components / diagonal[:, None]
        core = dgemm(1.0, self._components, scaled, trans_a=True)
        half = _whitened(scaled, core + np.eye(len(core)))
        return lambda v: v / diagonal - dgemv(1.0, half, dgemv(1.0, half, v, trans=True))


class TallKernel:
    """Solves the system for more clips than features, without forming K."""

    def __init__(self, x: Float[np.ndarray, "clip d"]) -> None:
        self._x = x

    def times(self, v: Float[np.ndarray, " clip"]) -> Float[np.ndarray, " clip"]:
        return dgemv(1.0, self._x.T, dgemv(1.0, self._x.T, v), trans=1)

    def step(self, w: Float[np.ndarray, " clip"], r: Float[np.ndarray, " clip"]) -> Step:
        # By Woodbury's identity, (I + WXXᵀ)⁻¹ = I − WX(I + XᵀWX)⁻¹Xᵀ.
        right = np.stack([r, w], axis=1)
        weighted_gram = dsyrk(1.0, (np.sqrt(w)[:, None] * self._x).T, lower=True)
        solved = _solve_shifted(weighted_gram, 1.0, dgemm(1.0, self._x.T, right))
        return _with_sum_zero(right - w[:, None] * dgemm(1.0, self._x.T, solved, trans_a=1))


def _with_sum_zero(solutions: Float[np.ndarray, "clip 2"]) -> Step:
    """Return the step, given Δa where Δb is 0, and what each unit of Δb takes from it."""
    at_fixed_b, per_unit_b = solutions.T
    step_b = float(at_fixed_b.sum() / per_unit_b.sum())
    return at_fixed_b - step_b * per_unit_b, step_b


def _whitened(columns: Float[np.ndarray, "clip k"], core: Float[np.ndarray, "k k"]) -> Float[np.ndarray, "clip k"]:
    """Return H such that HHᵀ = columns · core⁻¹ · columnsᵀ."""
    return dtrsm(1.0, cholesky(core, check_finite=False), columns, side=1)


def _solve_shifted(
    matrix: Float[np.ndarray, "n n"], shift: Float[np.ndarray, " n"] | float, right: Float[np.ndarray, "n k"]
) -> Float[np.ndarray, "n k"]:
    """Solve (matrix + diag(shift))·X = right. Only the lower triangle is read, and the matrix is overwritten."""
    matrix.flat[:: len(matrix) + 1] += shift
    factor = cho_factor(matrix, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, right.astype(matrix.dtype), check_finite=False).astype(np.float64)
