"""Temperature scaling."""

import numpy as np
import scipy
from jaxtyping import Float, Int
from scipy.special import softmax

# The temperature is sought within this factor of the logits' spread.
_SEARCH_FACTOR = 1e3


def fit_temperature(logits: Float[np.ndarray, "clip label"], labels: Int[np.ndarray, " clip"]) -> tuple[float, bool]:
    """Find the T that maximises the likelihood of softmax(logits / T), and say whether there is one.

    There is none for a model that is always right (T falls to 0) or no better than chance (T grows without end).
    The logits are then left as they are, with T = 1.
    """
    true_logit = logits[np.arange(len(labels)), labels][:, None]
    margins = logits.astype(np.float64) - true_logit
    finite = np.isfinite(margins)  # A question may have fewer options than another.
    scale = margins[finite].std() or 1.0
    counted = np.where(finite, margins, 0)

    def slope(log_temperature: float) -> float:
        """Differentiate the loss with respect to 1 / T. It is convex in 1 / T, so there is at most one root."""
        return float((softmax(margins / np.exp(log_temperature), axis=1) * counted).sum())

    coldest = np.log(scale / _SEARCH_FACTOR)
    hottest = np.log(scale * _SEARCH_FACTOR)
    if not slope(coldest) > 0 > slope(hottest):
        return 1.0, False
    return float(np.exp(scipy.optimize.brentq(slope, coldest, hottest, xtol=1e-7))), True
