"""The readout: its fit on planted numbers, and what it does in a plain PEFT model."""

import numpy as np
import pytest

import interp
from interp.compute.readout import fitted_readout
from interp.core.teaching import FirstTokens

CONDITIONS = ["void", "control", "ordinary"] * 4


def planted(scenes, signal, seed):
    """Margins that are mostly positive and tell little, and inputs whose second feature tells by `signal`."""
    rng = np.random.default_rng(seed)
    void = np.array(CONDITIONS) == "void"
    clips, starts = [], []
    for scene in range(scenes):
        first, later = rng.normal(size=(2, len(void), 300))
        first[:, 0] += 30
        first[:, 1] += signal * void + rng.normal(0, 0.5)
        slopes = rng.uniform(0.8, 1.2, (len(void), 1)) * [2, 0]
        starts.append(FirstTokens(rng.normal(2 + void * bool(signal)), slopes, first, later))
        for at, name in enumerate(CONDITIONS):
            about = {"scene": str(scene), "condition": "void" if name == "void" else "control", "extra": {"kind": name}}
            clips.append(interp.Clip(f"{scene}-{at}", None, question=f"{scene}-{at}?", **about))
    return interp.ClipSet(clips), starts


@pytest.mark.parametrize(("signal", "least_recall"), [(0, 0.0), (6, 0.9)])
def test_the_rate_holds_on_new_scenes_though_the_fit_could_learn_its_own_by_heart(signal, least_recall):
    (reads, writes), _, table = fitted_readout(*planted(40, signal, 0), np.array([5.0, 1.0]), 0.1, seed=0)
    clips, starts = planted(300, signal, 1)
    margins, slopes, first, _ = map(np.concatenate, zip(*starts, strict=True))
    abstains = margins + (first @ reads) * (slopes @ writes) > 0
    void, control, ordinary = (abstains[clips.column("kind") == name].mean() for name in CONDITIONS[:3])
    assert table["controls"][0] > 0.9 and control <= 0.1 and ordinary <= 0.07
    assert void >= least_recall and (signal or void == pytest.approx(control, abs=0.03))
