"""The tokens that a vector promotes, less those that the unembedding shows training hardly ever had to predict."""

import numpy as np
import scipy
from jaxtyping import Bool, Float

from interp.models.generative.model import GenerativeModel

_FAR = 1.5  # Robust standard deviations above the median distance from the mean row.
_SAME = 0.1  # As a share of that median distance.
_CHANCE_MARGIN = 3
_MAD_TO_DEVIATION = 1.4826
_SKETCH_SIZE = 16


def promoted(model: GenerativeModel, vector: Float[np.ndarray, " d_model"], count: int) -> list[tuple[str, float]]:
    """Give the tokens whose logits a vector raises most, then those it lowers most, but no under-trained one."""
    tokenizer = model._adapter.tokenizer
    logits = model._hooked.unembed(vector)[: len(tokenizer)]  # The model's vocabulary may be padded.
    order = (logits - logits.mean()).sort(descending=True)
    left_out = undertrained_tokens(model._hooked.unembedding()[: len(tokenizer)])
    every = zip(order.indices.tolist(), order.values.tolist(), strict=True)
    ranked = [(token, logit) for token, logit in every if not left_out[token]]
    extremes = ranked[:count] + ranked[::-1][:count]
    return [(tokenizer.decode([token]), logit) for token, logit in extremes]


def undertrained_tokens(rows: Float[np.ndarray, "token d_model"]) -> Bool[np.ndarray, " token"]:
    """Mark the tokens whose rows are copies of one another, and the rare ones whose rows have strayed.

    A token that is not the target gets the same push as all the others. Tokens that are never the target therefore end
    on one row, and the rarer a token is, the further it tends to lie along the mean row. A frequent token far from the
    mean has learnt something. A rare one there is mostly a fragment, which wins for any direction by its length.
    """
    mean = rows.mean(axis=0, dtype=np.float64).astype(rows.dtype)
    centred = rows - mean
    distance = np.sqrt(np.einsum("td,td->t", centred, centred))
    usual = float(np.median(distance))
    copies = _has_neighbour(centred, _SAME * usual)
    mean_of_random_rows = usual / np.sqrt(len(rows))
    if np.linalg.norm(mean) < _CHANCE_MARGIN * mean_of_random_rows:  # There has been no push to tell rarity by.
        return copies
    along_mean = centred @ mean
    rare = along_mean > np.median(along_mean)
    far = distance > usual + _FAR * _MAD_TO_DEVIATION * np.median(np.abs(distance - usual))
    return copies | (rare & far)


def _has_neighbour(rows: Float[np.ndarray, "token d_model"], radius: float) -> Bool[np.ndarray, " token"]:
    """Mark the rows that have another within this radius, in a random projection that roughly keeps distances."""
    projection = np.random.default_rng(0).standard_normal((rows.shape[1], _SKETCH_SIZE)) / np.sqrt(_SKETCH_SIZE)
    sketch = rows @ projection.astype(rows.dtype)
    distances, _ = scipy.spatial.KDTree(sketch).query(sketch, k=2, distance_upper_bound=radius)
    return np.isfinite(distances[:, 1])
