"""The same probe on inputs that hold no understanding: shuffled labels, pixels, metadata and question words."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.analysis.permutation import shuffled_conditions
from interp.analysis.transfer import best_layers, probe
from interp.core.activations import Activations
from interp.core.arguments import public
from interp.core.clips import CONDITIONS, ClipSet
from interp.core.errors import require_at_least

SHUFFLED = "shuffled labels"
_MOST_WORDS = 2000


@public
def probe_baselines(
    acts: Activations,
    *,
    classifier: Any = "logistic",
    c: float = 1.0,
    folds: int = 5,
    leave_out: str | None = None,
    draws: int = 1000,
    seed: int = 0,
) -> pd.DataFrame:
    """`probe` tables, with the same options, one under another with a `baseline` column.

    `shuffled labels` has every layer. `pixels`, `clip metadata` and `question words` have only a layer 0, and are left
    out where the clips have no video or no questions.
    """
    require_at_least("seed", seed, 0)
    features = {}
    if acts._origin is not None and any(clip.video for clip in acts.clips):
        features = {"pixels": acts._named("pixels"), "clip metadata": acts._named("metadata")}
    if any(clip.question for clip in acts.clips):
        features["question words"] = _words(acts.clips)
    inputs = {name: _as_layer(acts, values) for name, values in features.items()}
    inputs[SHUFFLED] = replace(acts, clips=_shuffled(acts.clips, seed))
    sweep = partial(probe, classifier=classifier, c=c, folds=folds, leave_out=leave_out, draws=draws, seed=seed)
    tables = {name: sweep(each) for name, each in inputs.items()}
    return pd.concat(tables, names=["baseline"]).reset_index("baseline").reset_index(drop=True)


def matching_baselines(transfer: pd.DataFrame, baselines: pd.DataFrame) -> pd.DataFrame:
    """Held-out AUROC of each baseline beside the probe's.

    Where the probe is above 0.5, a baseline `matches` if it is as high, or if it lies in the probe's 95% interval
    while its own interval is clear of chance.
    """
    own = best_layers(transfer).query("selection == 'held_out'")[["source", "target", "auroc", "low"]]
    parts = [best_layers(rows).assign(baseline=name) for name, rows in baselines.groupby("baseline", sort=False)]
    table = pd.concat(parts).query("selection == 'held_out'")[["baseline", "source", "target", "auroc", "low", "high"]]
    table = table.merge(own.rename(columns={"auroc": "probe_auroc", "low": "probe_low"}))
    as_good = (table["auroc"] >= table["probe_auroc"]) | ((table["auroc"] >= table["probe_low"]) & (table["low"] > 0.5))
    return table.assign(matches=as_good & (table["probe_auroc"] > 0.5)).drop(columns="probe_low")


def _as_layer(acts: Activations, values: Float[np.ndarray, "clip d"]) -> Activations:
    """In float64, so that clips which differ only in features of no weight tie."""
    values = values.astype(np.float64)
    return replace(acts, model=replace(acts.model, layers=1, d_model=values.shape[1]), _read=lambda _: values)


def _words(clips: ClipSet) -> Float[np.ndarray, "clip word"]:
    """Which of the commonest words each question holds, and its length."""
    words = [set(re.findall(r"\w+", clip.question.casefold())) for clip in clips]
    counts = Counter(word for own in words for word in own)
    column = {word: at for at, word in enumerate(sorted(counts, key=lambda word: (-counts[word], word))[:_MOST_WORDS])}
    features = np.zeros((len(clips), len(column) + 1), np.float32)
    for row, clip, own in zip(features, clips, words, strict=True):
        row[[column[word] for word in own if word in column]], row[-1] = 1, len(clip.question)
    return features


def _shuffled(clips: ClipSet, seed: int) -> ClipSet:
    void, scenes, rng = clips.column("condition") == "void", clips.column("scene"), np.random.default_rng([seed, 1])
    for dataset in clips.datasets:
        rows = clips.column("dataset") == dataset
        void[rows] = shuffled_conditions(void[rows], scenes[rows], 1, rng)[0]
    return ClipSet(replace(clip, condition=CONDITIONS[int(flag)]) for clip, flag in zip(clips, void, strict=True))
