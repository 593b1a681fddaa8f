"""Several judges' votes. A vote is 1, 0, or NaN where a judge failed."""

import numpy as np
from jaxtyping import Float


def majority(votes: Float[np.ndarray, "judge item"]) -> Float[np.ndarray, " item"]:
    """Return the vote that most of the judges who voted gave, or NaN for a tie or where none voted."""
    ayes = (votes == 1).sum(axis=0)
    noes = (votes == 0).sum(axis=0)
    return np.where(ayes == noes, np.nan, ayes > noes)


def agreement(votes: Float[np.ndarray, "judge item"]) -> dict[str, float]:
    """Measure unanimity and Fleiss' κ over the items on which every judge voted.

    κ = (observed − chance) / (1 − chance). `observed` is the share of pairs of judges that agree on an item, and
    `chance` is p² + (1 − p)², where p is the share of ayes among all votes. κ is NaN if all votes are the same.
    """
    judges = len(votes)
    complete = ~np.isnan(votes).any(axis=0)
    ayes = votes[:, complete].sum(axis=0)
    if not len(ayes):
        return {"items": 0, "unanimity": np.nan, "kappa": np.nan}
    disagreeing_pairs = ayes * (judges - ayes)
    observed = 1 - 2 * np.mean(disagreeing_pairs) / (judges * (judges - 1))
    aye_share = ayes.mean() / judges
    chance = aye_share**2 + (1 - aye_share) ** 2
    kappa = (observed - chance) / (1 - chance) if chance < 1 else np.nan
    return {"items": len(ayes), "unanimity": float(np.mean(disagreeing_pairs == 0)), "kappa": float(kappa)}
