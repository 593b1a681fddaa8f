"""Whether probes' intervals and p-values, and the gate's rate, mean what they say."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from interp.analysis.gating import fit_gate
from interp.analysis.transfer import best_layers, probe
from interp.core.activations import Activations
from interp.core.clips import CONDITIONS, Clip, ClipSet
from interp.core.identity import ModelIdentity
from interp.core.progress import tracked
from interp.core.sites import Site

_DATASETS = ("a", "a_ill_posed", "b")
_PATHS = {"a": "within a dataset", "a_ill_posed": "shared controls", "b": "no shared scene"}


def noise(scenes: int, layers: int, d_model: int, seed: int, signal: float = 0.0) -> Activations:
    """Each clip is its scene's noise plus its own. `a` and `a_ill_posed` have the same scenes and the same controls.

    The voids lie `signal` further along one axis of the middle layer.
    """
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((layers, 3, scenes, 2, d_model))
    values[:, 1, :, 0] = values[:, 0, :, 0]
    values += rng.standard_normal((layers, 2, scenes, 1, d_model))[:, [0, 0, 1]]
    values[layers // 2, :, :, 1, 0] += signal
    clips = ClipSet(
        Clip(f"{name}/{scene}/{condition}", dataset=name, scene=f"{name[0]}{scene}", condition=condition)
        for name in _DATASETS
        for scene in range(scenes)
        for condition in CONDITIONS
    )
    flat = values.reshape(layers, len(clips), d_model)
    return Activations(clips, ModelIdentity("noise", str(seed), layers, d_model), Site(), flat.__getitem__)


def null_calibration(studies: int, scenes: int, layers: int, d_model: int, signal: float = 0.0) -> pd.DataFrame:
    """From `a`: mean AUROC, and how often its interval covers 0.5, p is under 0.05, and the middle layer wins."""
    parts = []
    for seed in tracked(range(studies), "Simulating studies"):
        transfer = probe(noise(scenes, layers, d_model, seed, signal), seed=seed).query("source == 'a'")
        parts += [best_layers(transfer), transfer.query("layer == 0").assign(selection="a fixed layer")]
    rows = pd.concat(parts)
    covers = (rows["low"] <= 0.5) & (rows["high"] >= 0.5)
    rows = rows.assign(path=rows["target"].map(_PATHS), covers=covers, significant=rows["p_value"] < 0.05)
    rows["middle_layer"] = rows["layer"] == layers // 2
    return rows.groupby(["selection", "path"])[["auroc", "covers", "significant", "middle_layer"]].mean()


def gate_calibration(acts: Activations, scenes: int, splits: int, rates: Sequence[float], layer: int) -> pd.DataFrame:
    """For each rate, the mean shares of other scenes' controls and voids that a gate fitted on `scenes` stops."""
    rows, features = [], acts[layer]
    in_memory = replace(acts, _read=lambda _: features)
    for seed in tracked(range(splits), "Fitting gates"):
        known, new = in_memory.split(scenes / len(set(acts.clips.column("scene"))), seed=seed)
        void = new.clips.column("condition") == "void"
        for rate in rates:
            gate = fit_gate(known, false_abstention=rate, layer=layer, seed=seed)
            stopped = gate.scores(new[layer]) > gate.threshold
            rows.append((rate, stopped[~void].mean(), stopped[void].mean()))
    by_rate = pd.DataFrame(rows, columns=["asked", "false_abstention", "recall"]).groupby("asked")
    return by_rate.mean().assign(sd=by_rate["false_abstention"].std())
