"""Probes on columns that the activations know nothing of, where the clips of a scene are related."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from interp.core.activations import Activations
from interp.media.arrays import read_activations
from interp.methods.probing.layer_choice import best_layers
from interp.methods.probing.metrics import metric_of
from interp.methods.probing.transfer import probe
from interp.stats.permutation import SIGNIFICANT

_CLIPS = 6
_NAMES = np.array(list("abcd"))
_SHARES = (0.4, 0.3, 0.2, 0.1)

DESIGNS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "classes by scene": lambda rng, n: rng.permutation(np.resize(list("aaabbccd"), n)).repeat(_CLIPS),
    "classes in runs in a scene": lambda rng, n: rng.choice(_NAMES, 2 * n, p=_SHARES).repeat(_CLIPS // 2),
    "one odd clip in a scene": lambda _, n: np.tile(_NAMES[(np.arange(_CLIPS) == 0).astype(int)], n),
    "number by scene": lambda rng, n: rng.lognormal(size=n).repeat(_CLIPS),
    "number drifts in a scene": lambda _, n: np.tile(np.arange(_CLIPS) + 0.5, n),
}
"""Each gives the column for n scenes."""


def related_clips(design: str, scenes: int, layers: int, d: int, seed: int) -> Activations:
    """Return activations that wander from each scene's own starting point, with an unrelated column `y`."""
    rng = np.random.default_rng(seed)
    walks = rng.standard_normal((layers, scenes, _CLIPS, d)).cumsum(axis=2)
    values = (walks + 2 * rng.standard_normal((layers, scenes, 1, d))).reshape(layers, -1, d)
    scene = np.arange(scenes).repeat(_CLIPS)
    columns = {"dataset": np.full(len(scene), "null"), "scene": scene, "y": DESIGNS[design](rng, scenes)}
    return read_activations({"activations": values, **columns})


def column_nulls(studies: int, scenes: int = 32, layers: int = 2, d: int = 16, seed: int = 0) -> pd.DataFrame:
    """Return, for each design, the share of studies that are significant, and of intervals that hold chance."""
    rows = []
    for design in DESIGNS:
        for number in range(seed, seed + studies):
            table = probe(related_clips(design, scenes, layers, d, number), predict="y", draws=200, seed=number)
            best, chance = best_layers(table).iloc[0], metric_of(table).chance
            rows.append(
                {
                    "design": design,
                    "significant": best["p_value"] < SIGNIFICANT,
                    "held_out_covers": best["low"] <= chance <= best["high"],
                    "sweep_covers": ((table["low"] <= chance) & (chance <= table["high"])).mean(),
                }
            )
    return pd.DataFrame(rows).groupby("design", sort=False).mean().reset_index()
