"""How often the 95% interval of guided recall over standard recall holds the true ratio, over simulated studies."""

from itertools import product

import numpy as np
import pandas as pd

import interp

STUDIES = 400
RECALLS = ((0.05, 0.4), (0.3, 0.6), (0.5, 0.5))


def simulated_verdicts(
    rng: np.random.Generator, scenes: int, recalls: tuple[float, float], alike: float
) -> pd.DataFrame:
    """Each study is a dataset. `alike` is the share of scenes that are as hard under one regime as under the other."""
    standard, fresh = rng.random((2, STUDIES * scenes))
    guided = np.where(rng.random(len(standard)) < alike, standard, fresh)
    voids = pd.DataFrame(product(range(STUDIES), range(scenes)), columns=["dataset", "id"])
    regimes = [
        voids.assign(regime="standard", abstained=standard < recalls[0]),
        voids.assign(regime="guided", abstained=guided < recalls[1]),
    ]
    return pd.concat(regimes).assign(condition="void", correct=None, flag="")


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for recalls, alike, scenes in product(RECALLS, (0, 0.8), (10, 30, 200)):
        truth = recalls[1] / recalls[0]
        ratios = interp.recall_ratio(simulated_verdicts(rng, scenes, recalls, alike)).query("dataset != 'overall'")
        covered = ((ratios["low"] <= truth) & (truth <= ratios["high"])).mean()
        print(f"recalls {recalls}, {alike:.0%} alike, {scenes} scenes: covered {covered:.1%}", flush=True)
