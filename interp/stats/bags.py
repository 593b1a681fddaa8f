"""A linear probe over tokens, which finds by itself the token that tells. A clip's score is that of its highest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from interp.stats.logistic import LinearProbe, fit_logistic
from interp.stats.training import standardised

_MOST_STEPS = 300
_SHARE_OF_C = 0.01
"""A probe that may choose its token overfits sooner. This share did best on held-out photos and wordings."""


@dataclass(frozen=True, eq=False)
class Bags:
    """The tokens of some clips, one clip's after another's. `sizes` counts each clip's, which has at least one."""

    values: Float[np.ndarray, "token d"]
    sizes: Int[np.ndarray, " clip"]

    @cached_property
    def starts(self) -> Int[np.ndarray, " clip"]:
        return np.cumsum(self.sizes) - self.sizes

    def __getitem__(self, keep: Bool[np.ndarray, " clip"]) -> "Bags":
        return Bags(self.values[np.repeat(keep, self.sizes)], self.sizes[keep])

    def split(self) -> list[Float[np.ndarray, "_ _"]]:
        return np.split(self.values, self.starts[1:])

    @property
    def means(self) -> Float[np.ndarray, "clip d"]:
        return np.add.reduceat(self.values, self.starts, dtype=float) / self.sizes[:, None]

    def scores(self, probe: LinearProbe) -> Float[np.ndarray, " clip"]:
        return np.maximum.reduceat(probe.scores(self.values), self.starts)


def fit_bags(bags: Bags, labels: Bool[np.ndarray, " clip"], c: float = 1.0) -> LinearProbe:
    """Standardise, then minimise ½‖w‖² + c/100 · Σ log-loss, where a clip's log-odds are log Σ exp(w·x + b).

    That is a smooth maximum over its tokens, so the fit can move from one token to another. Clips that have one token
    each get `fit_logistic`, with all of `c`.
    """
    if (bags.sizes == 1).all():
        return fit_logistic(bags.values, labels, c)
    c *= _SHARE_OF_C
    x, centre, scale = standardised(bags.values)
    x = x.astype(np.float32, copy=False)

    def objective(point: Float[np.ndarray, " weight"]) -> tuple[float, Float[np.ndarray, " weight"]]:
        weights, intercept = point[:-1], point[-1]
        of_tokens = x @ weights.astype(np.float32) + intercept
        odds = np.logaddexp.reduceat(of_tokens, bags.starts)
        errors = scipy.special.expit(odds) - labels
        slopes = c * np.repeat(errors, bags.sizes) * np.exp(of_tokens - np.repeat(odds, bags.sizes))
        loss = c * (np.logaddexp(0, odds) - labels * odds).sum() + weights @ weights / 2
        return float(loss), np.append(slopes.astype(np.float32) @ x + weights, slopes.sum())

    options = {"maxiter": _MOST_STEPS, "ftol": 1e-6}
    found = scipy.optimize.minimize(objective, np.zeros(x.shape[1] + 1), jac=True, method="L-BFGS-B", options=options).x
    return LinearProbe(centre, found[:-1] * scale, float(found[-1]))
