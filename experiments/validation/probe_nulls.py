"""Whether probes' intervals and p-values, and the gate's rate, mean what they say."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from interp.core.activations import Activations
from interp.core.clips import CONDITIONS, Clip, ClipSet
from interp.core.errors import require_choice
from interp.core.identity import ModelIdentity
from interp.core.progress import tracked
from interp.core.sites import Site
from interp.methods.gate.fitting import fit_gate
from interp.methods.probing.layer_choice import best_layers
from interp.methods.probing.transfer import probe
from interp.stats.permutation import SIGNIFICANT

# How each target of `noise` is related to the source `a`.
_PATHS = {"a": "within a dataset", "a_ill_posed": "shared controls", "b": "no shared scene"}
_CONTROL = CONDITIONS.index("control")
_VOID = CONDITIONS.index("void")
SOURCES = ("noise", "unrelated", "shared")
# How far an easy target's voids lie from its controls, where noise is about 1.4 in every direction.
_EASY_DISTANCE = 12.0


def noise(scenes: int, layers: int, d_model: int, seed: int, signal: float = 0.0) -> Activations:
    """Draw three datasets, in which each clip is its scene's noise plus its own.

    `a` and `a_ill_posed` have the same scenes and the same controls, and `b` has its own. The voids lie `signal`
    further along one axis of the middle layer.
    """
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((layers, 3, scenes, 2, d_model))  # layer, dataset, scene, condition, d_model
    values[:, 1, :, _CONTROL] = values[:, 0, :, _CONTROL]
    scene_noise = rng.standard_normal((layers, 2, scenes, 1, d_model))
    values += scene_noise[:, [0, 0, 1]]
    values[layers // 2, :, :, _VOID, 0] += signal
    clips = _paired_clips({"a": "a", "a_ill_posed": "a", "b": "b"}, scenes)
    flat = values.reshape(layers, len(clips), d_model)
    return Activations(clips, ModelIdentity("noise", str(seed), layers, d_model), Site(), flat.__getitem__)


def _paired_clips(scene_prefixes: dict[str, str], scenes: int) -> ClipSet:
    """Name a control and a void for each scene of each dataset. Datasets with the same prefix share their scenes."""
    return ClipSet(
        Clip(f"{dataset}/{scene}/{condition}", dataset=dataset, scene=f"{prefix}{scene}", condition=condition)
        for dataset, prefix in scene_prefixes.items()
        for scene in range(scenes)
        for condition in CONDITIONS
    )


def null_calibration(studies: int, scenes: int, layers: int, d_model: int, signal: float = 0.0) -> pd.DataFrame:
    """Probe `noise` many times, and summarise the probes that were trained on `a`.

    Returns:
        For each way to select a layer and each kind of target: the mean AUROC, and how often its interval covers 0.5,
        p is under 0.05, and the middle layer wins.
    """
    parts = []
    for seed in tracked(range(studies), "Simulating studies"):
        transfer = probe(noise(scenes, layers, d_model, seed, signal), seed=seed).query("source == 'a'")
        parts += [best_layers(transfer), transfer.query("layer == 0").assign(selection="a fixed layer")]
    rows = pd.concat(parts)
    rows = rows.assign(
        path=rows["target"].map(_PATHS),
        covers=(rows["low"] <= 0.5) & (rows["high"] >= 0.5),
        significant=rows["p_value"] < SIGNIFICANT,
        middle_layer=rows["layer"] == layers // 2,
    )
    return rows.groupby(["selection", "path"])[["auroc", "covers", "significant", "middle_layer"]].mean()


def easy_target(source: str, scenes: int, layers: int, d_model: int, seed: int, slope: float = 0.0) -> Activations:
    """Draw a `target` whose voids lie far along one direction, and a `source` of `noise` or with such a signal too.

    That signal is `unrelated` (along another random direction) or `shared`, and half as strong. Signals grow with
    depth from a constant layer 0. `twin` is a second target, with the scenes and the controls of the source. The
    variance of the k-th principal component falls as k ** -slope.
    """
    require_choice("source", source, SOURCES)
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((layers, 3, scenes, 2, d_model))  # layer, dataset, scene, condition, d_model
    values[:, 2, :, _CONTROL] = values[:, 0, :, _CONTROL]
    scene_noise = rng.standard_normal((layers, 2, scenes, 1, d_model))
    values += scene_noise[:, [0, 1, 0]]

    target_signal, other_signal = _EASY_DISTANCE * rng.standard_normal((2, d_model)) / np.sqrt(d_model)
    source_signal = {"noise": np.zeros(d_model), "unrelated": other_signal / 2, "shared": target_signal / 2}[source]
    signals = np.array([source_signal, target_signal, target_signal])
    depth = np.linspace(0, 1, layers)
    values[:, :, :, _VOID] += depth[:, None, None, None] * signals[:, None]
    values[0] = 1

    spectrum = np.arange(1, d_model + 1) ** (-slope / 2)
    rotation = np.linalg.qr(rng.standard_normal((d_model, d_model)))[0]
    flat = (values.reshape(layers, -1, d_model) * spectrum) @ rotation
    clips = _paired_clips({"source": "s", "target": "t", "twin": "s"}, scenes)
    return Activations(clips, ModelIdentity(source, str(seed), layers, d_model), Site(), flat.__getitem__)


def transfer_calibration(
    source: str, seeds: range, scenes: int, layers: int, d_model: int, slope: float = 0.0
) -> pd.DataFrame:
    """Probe `easy_target` once for each seed, and summarise the transfer from its source.

    Returns:
        For each target: the mean held-out AUROC, how often each p is under 0.05, and how often the last layer's AUROC
        lies in its null band.
    """
    parts = []
    for seed in tracked(seeds, "Simulating studies"):
        transfer = probe(easy_target(source, scenes, layers, d_model, seed, slope), seed=seed)
        transfer = transfer.query("source == 'source' and target != 'source'")
        held_out = best_layers(transfer, selections="held_out").set_index("target")
        by_source = best_layers(transfer, selections="source").set_index("target")
        last = transfer[transfer["layer"] == layers - 1].set_index("target")
        figures = {
            "auroc": held_out["auroc"],
            "significant": held_out["p_value"] < SIGNIFICANT,
            "inverted": held_out["inverted_p_value"] < SIGNIFICANT,
            "at_source_layer": by_source["p_value"] < SIGNIFICANT,
            "in_band": last["auroc"].between(last["null_low"], last["null_high"]),
        }
        parts.append(pd.DataFrame(figures))
    return pd.concat(parts).groupby("target").mean()


def gate_calibration(
    acts: Activations, scenes: int, splits: int, rates: Sequence[float], **recipe: Any
) -> pd.DataFrame:
    """Fit gates on `scenes` random scenes, `splits` times, and try them on the other scenes.

    `recipe` holds further arguments of `fit_gate`.

    Returns:
        For each rate asked for: the mean shares of controls and of voids that are stopped, and the former's spread.
    """
    in_memory = replace(acts, _read=cache(acts.__getitem__))
    share_known = scenes / len(set(acts.clips.column("scene")))
    rows = []
    for seed in tracked(range(splits), "Fitting gates"):
        known, new = in_memory.split(share_known, seed=seed)
        void = new.clips.column("condition") == "void"
        for rate in rates:
            gate = fit_gate(known, false_abstention=rate, seed=seed, **recipe)
            stopped = gate.decisions(new)["stopped"].to_numpy()
            rows.append((rate, stopped[~void].mean(), stopped[void].mean()))
    by_rate = pd.DataFrame(rows, columns=["asked", "false_abstention", "recall"]).groupby("asked")
    return by_rate.mean().assign(sd=by_rate["false_abstention"].std())
