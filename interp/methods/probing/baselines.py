"""Probes on inputs that hold no understanding: shuffled labels, pixels, metadata, words and an untrained model."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.core.activations import Activations
from interp.core.arguments import public
from interp.core.clips import ClipSet
from interp.core.errors import InterpError, require_at_least
from interp.methods.probing.fits import LayerFit, fit_layers
from interp.methods.probing.frame_baselines import frame_tables
from interp.methods.probing.layer_choice import best_layers
from interp.methods.probing.metrics import labelled_like, metric_of
from interp.methods.probing.nulls import nulls_for
from interp.methods.probing.predicted import Predicted, probed
from interp.methods.probing.refits import BAND_DRAWS, mean_and_band
from interp.methods.probing.transfer import Transfer
from interp.stats.folds import TransferPath, path_size
from interp.stats.permutation import SIGNIFICANT

SHUFFLED = "shuffled labels"
UNTRAINED = "untrained model"
PIXELS_AND_WORDS = "pixels and words"
_MOST_WORDS = 2000


@public
def probe_baselines(
    acts: Activations,
    *,
    untrained: Activations | None = None,
    predict: str | None = None,
    predict_as: str | None = None,
    classifier: Any = "logistic",
    c: float = 1.0,
    folds: int = 5,
    leave_out: str | None = None,
    draws: int = 1000,
    seed: int = 0,
) -> pd.DataFrame:
    """Run `probe`, with the same options, on inputs that hold no understanding.

    Args:
        acts: Activations from `interp.record` or `interp.read_activations`.
        untrained: The same clips, recorded in the same way by `interp.load(..., untrained_seed=0)`. They give the
            baseline `untrained model`.
        predict: The column to predict, as in `probe`. By default the condition.
        predict_as: `classes` or `number`, as in `probe`.
        classifier: The kind of probe, as in `probe`.
        c: The inverse of the logistic probe's penalty.
        folds: The most folds of a cross-validation by scene. A small dataset gets fewer.
        leave_out: A column, such as `scene_type`, each of whose values is then a fold.
        draws: How many resamplings give an interval, and how many shuffles a p-value, as in `probe`.
        seed: Seeds the folds, the resamplings and the shuffles.

    Returns:
        `probe` tables, one under another, with a `baseline` column. `pixels`, `clip metadata`, `question words` and
        `pixels and words` have only a layer 0, and are left out where the clips have no video or no questions. The
        last has a nonlinear classifier of its own, whatever `classifier` and `c` are, and is left out for a number.
        `untrained model` has every layer. So has `shuffled labels`, with the mean and the 95% range of 200 ridge probes
        refitted on shuffled source labels. Its `held_out_` columns are the same for those probes, each at its own
        chosen layer.
    """
    require_at_least("folds", folds, 2)
    require_at_least("seed", seed, 0)
    if untrained is not None:
        _require_twins(acts, untrained)
    ids = acts.clips.column("id")
    acts, predicted = probed(acts, predict, predict_as)
    if untrained is not None:
        untrained = untrained._subset(np.isin(ids, acts.clips.column("id")))
    transfer = partial(Transfer, acts.clips, predicted, c=c, folds=folds, leave_out=leave_out, draws=draws, seed=seed)
    rivals = _rivals(acts, untrained, predicted, transfer, classifier, seed)
    paths = predicted.paths(acts.clips, folds, seed, leave_out)
    shuffled = ShuffledLabels(acts.clips, predicted, paths, seed)
    fit_layers(acts, paths, [shuffled], "Refitting on shuffled labels")
    return _stacked(rivals | {SHUFFLED: shuffled.table()})


def probe_and_baselines(
    acts: Activations,
    untrained: Activations | None,
    timeless: Sequence[Activations],
    predicted: Predicted,
    classifier: Any,
    seed: int,
    **options: Any,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables of `probe` and `probe_baselines` from one pass, given what `probed` returned."""
    if untrained is not None:
        _require_twins(acts, untrained)
    transfer = partial(Transfer, acts.clips, predicted, seed=seed, **options)
    of_model = transfer(classifier=classifier)
    shuffled = ShuffledLabels(acts.clips, predicted, of_model.paths, seed)
    table = of_model.table_of(acts, shuffled)
    rivals = _rivals(acts, untrained, predicted, transfer, classifier, seed)
    if timeless:
        rivals |= frame_tables(timeless, lambda each: transfer(classifier=classifier).table_of(each))
    return table, _stacked(rivals | {SHUFFLED: shuffled.table()})


def _rivals(
    acts: Activations,
    untrained: Activations | None,
    predicted: Predicted,
    transfer: Callable[..., Transfer],
    classifier: Any,
    seed: int,
) -> dict[str, pd.DataFrame]:
    """Return the table of each baseline that has features of its own. `transfer` takes a classifier."""
    features = {}
    if acts._origin is not None and any(clip.video for clip in acts.clips):
        features = {"pixels": acts._named("pixels"), "clip metadata": acts._named("metadata")}
    if any(clip.question for clip in acts.clips):
        features["question words"] = _word_features(acts.clips)
    tables = {
        name: transfer(classifier=classifier).table_of(_as_layer(acts, values)) for name, values in features.items()
    }
    if "pixels" in features and "question words" in features and predicted.classes:
        from interp.methods.probing.interaction import InteractionClassifier  # scikit-learn is slow to import.

        both = _as_layer(acts, np.hstack([features["pixels"], features["question words"]]))
        nonlinear = InteractionClassifier(features["pixels"].shape[1], seed)
        tables[PIXELS_AND_WORDS] = transfer(classifier=nonlinear).table_of(both)
    if untrained is not None:
        tables[UNTRAINED] = transfer(classifier=classifier).table_of(untrained)
    return tables


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["baseline"]).reset_index("baseline").reset_index(drop=True)


def matching_baselines(transfer: pd.DataFrame, baselines: pd.DataFrame) -> pd.DataFrame:
    """Set the held-out figure of each baseline beside the probe's, and say whether it `matches`.

    Where the probe is above chance, a baseline matches if it is as high, or if it lies in the probe's 95% interval
    while its own interval is clear of chance. Shuffled labels match where the probe's p-value does not rule them out.
    """
    metric = metric_of(transfer)
    name, probe_name = metric.column, f"probe_{metric.column}"
    of_probe = best_layers(transfer, selections="held_out")[["source", "target", name, "low", "p_value"]]
    of_baselines = pd.concat(
        best_layers(rows, selections="held_out").assign(baseline=baseline)
        for baseline, rows in baselines.groupby("baseline", sort=False)
    )
    table = of_baselines[["baseline", "source", "target", name, "low", "high"]]
    table = table.merge(of_probe.rename(columns={name: probe_name, "low": "probe_low"}))
    as_high = table[name] >= table[probe_name]
    in_interval = (table[name] >= table["probe_low"]) & (table["low"] > metric.chance)
    not_ruled_out = table["p_value"] >= SIGNIFICANT
    as_good = (as_high | in_interval).mask(table["baseline"] == SHUFFLED, not_ruled_out)
    table = table.assign(matches=as_good & (table[probe_name] > metric.chance))
    return labelled_like(table.drop(columns=["probe_low", "p_value"]), transfer)


def _require_twins(acts: Activations, untrained: Activations) -> None:
    """Raise unless the two differ in their weights, and in nothing else that is known of them."""

    def facts(each: Activations) -> dict[str, object]:
        known = {"clips": each.clips.column("id").tolist(), "shape": each.shape}
        if acts._origin is None or untrained._origin is None or each._origin is None:
            return known
        return known | {
            "pooling": each.site,
            "frames or prompts": each._origin.keys.tolist(),
            "resolution": each.model.resolution,
        }

    of_untrained = facts(untrained)
    for name, value in facts(acts).items():
        if of_untrained[name] != value:
            raise InterpError(f"acts and untrained differ in their {name}; record the same clips in the same way")
    if acts._origin is not None and untrained.model.weights == acts.model.weights:
        raise InterpError("acts and untrained come from the same weights; use interp.load(..., untrained_seed=0)")


def _as_layer(acts: Activations, values: Float[np.ndarray, "clip d"]) -> Activations:
    """Return activations of the same clips whose only layer is `values`."""
    values = values.astype(np.float64)  # So that clips which differ only in features of no weight tie.
    return replace(acts, model=replace(acts.model, layers=1, d_model=values.shape[1]), _read=lambda _: values)


def _word_features(clips: ClipSet) -> Float[np.ndarray, "clip word"]:
    """Mark which of the commonest words each question holds. The last column is the question's length."""
    questions = [set(re.findall(r"\w+", clip.question.casefold())) for clip in clips]
    counts = Counter(word for words in questions for word in words)
    commonest = sorted(counts, key=lambda word: (-counts[word], word))[:_MOST_WORDS]
    column_of = {word: column for column, word in enumerate(commonest)}
    features = np.zeros((len(clips), len(commonest) + 1), np.float32)
    for row, clip, words in zip(features, clips, questions, strict=True):
        row[[column_of[word] for word in words if word in column_of]] = 1
        row[-1] = len(clip.question)
    return features


class ShuffledLabels:
    """Collects that baseline's table."""

    def __init__(self, clips: ClipSet, predicted: Predicted, paths: Sequence[TransferPath], seed: int) -> None:
        self._scenes = clips.column("scene")
        self._predicted = predicted
        self._splits = {path: (path.whole, path.selection, path.held_out) for path in paths}
        figured = {split for splits in self._splits.values() for split in splits}
        self._new_refits = partial(nulls_for(clips, predicted, BAND_DRAWS, seed).refits, figured, set())
        self._refits = self._new_refits()
        self._figures: list[list[list[np.ndarray]]] = []  # [layer, path, split, shuffle]

    def add_fit(self, fit: LayerFit) -> None:
        self._refits.add_fit(fit)

    def end_layer(self, features: Float[np.ndarray, "clip d"]) -> None:
        self._figures.append([[self._refits.figures(split) for split in splits] for splits in self._splits.values()])
        self._refits = self._new_refits()

    def table(self) -> pd.DataFrame:
        predicted = self._predicted
        name = predicted.metric.column
        tables = []
        for (whole, selection, held_out), path in zip(
            np.moveaxis(np.array(self._figures), 0, 2), self._splits, strict=True
        ):
            table = pd.DataFrame({"source": path.source, "target": path.target, "layer": range(len(whole))})
            table[[name, "low", "high"]] = [mean_and_band(of_layer) for of_layer in whole]
            table[f"selection_{name}"] = np.nan  # Each shuffle has a layer of its own, so there is none to choose.
            chosen_layers = np.nan_to_num(selection).argmax(axis=0)
            at_chosen = held_out[chosen_layers, np.arange(BAND_DRAWS)]
            table[[f"held_out_{name}", "held_out_low", "held_out_high"]] = mean_and_band(at_chosen)
            tables.append(table.assign(p_value=np.nan, **path_size(path, self._scenes)))
        table = pd.concat(tables, ignore_index=True)
        return table if predicted.is_condition else table.assign(predict=predicted.column, metric=predicted.metric.key)
