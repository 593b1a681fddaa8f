"""Scoring a ranking of frames against the planted feature."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from interp.methods.trove.audit import Audit
from interp.methods.trove.scores import MIN_ECS, above_chance


def precisions(ranking: Int[np.ndarray, " ranked"], shows_feature: Bool[np.ndarray, " frame"]) -> dict[str, float]:
    """Give the percentage of a ranking's first 10, 25, 100 and R frames that show the feature.

    R is the number of frames that show it. Places that a short ranking leaves empty count as misses.
    """
    depths = {"P@10": 10, "P@25": 25, "P@100": 100, "R-precision": int(shows_feature.sum())}
    return {name: 100 * int(shows_feature[ranking[:depth]].sum()) / depth for name, depth in depths.items()}


def trove_rankings(audit: Audit, label: str) -> dict[str, Int[np.ndarray, " _"]]:
    """Rank the frames of the clusters reported for a class: by TRoVe, and by each of its two scores alone."""
    cells = audit.candidates[audit.candidates["label"] == label]
    confident = above_chance(cells["sbs"].to_numpy(), audit._chance)
    return {
        "TRoVe": _ranked_frames(audit, cells[cells["reason"] == ""], "score"),
        "ECS only": _ranked_frames(audit, cells[cells["ecs"] > MIN_ECS], "ecs"),
        "SBS only": _ranked_frames(audit, cells[confident], "sbs"),
    }


def _ranked_frames(audit: Audit, cells: pd.DataFrame, score: str) -> Int[np.ndarray, " ranked"]:
    # Ties go by cluster number. The table's own order would let the other score break them.
    ranked = cells[["cluster", score]].merge(audit.clusters, on="cluster")
    return ranked.sort_values([score, "cluster", "similarity"], ascending=[False, True, False])["frame"].to_numpy()
