"""Probes over tokens, which find for themselves where in a prompt the model tells void from control."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from interp.compute.record_tokens import record_tokens
from interp.core.activations import Activations
from interp.core.clips import ClipSet
from interp.core.duplicates import with_duplicates_together
from interp.core.errors import require_at_least
from interp.core.files import Cache
from interp.core.model import Model
from interp.core.nouns import filled
from interp.core.progress import tracked
from interp.core.token_activations import TokenActivations, word_at
from interp.core.wordings import twins_of
from interp.methods.probing.classifiers import require_positive
from interp.methods.probing.layer_choice import best_layers
from interp.report.sections import in_words
from interp.stats.auroc import scene_auroc
from interp.stats.bags import Bags, fit_bags
from interp.stats.folds import Split, path_size, plan_paths
from interp.stats.logistic import LinearProbe

_DEPTHS = (0.45, 0.55, 0.65, 0.75, 0.85)


def record_words(model: Model, clips: ClipSet, regime: str, cache: Cache, layer: int | None = None) -> TokenActivations:
    """Record the question's tokens and the last one, at `layer` or at five. Every layer would take too long to fit."""
    layers = [max(round(depth * (model.identity.layers - 1)), 1) for depth in _DEPTHS] if layer is None else [layer]
    return record_tokens(model, clips, layers=layers, regime=regime, tokens="question+last", cache=cache)


def bags_of(acts: Activations | TokenActivations, layer: int) -> Bags:
    """A pooled clip is a bag of one."""
    if isinstance(acts, Activations):
        return Bags(acts[layer], np.ones(len(acts.clips), int))
    return Bags(acts[layer], acts.table.groupby("id", sort=False).size().to_numpy())


def words_at(acts: TokenActivations, places: Sequence[int]) -> list[str]:
    """The word of one token of each clip. A visual token's is empty."""
    texts = acts.table.groupby("id", sort=False)["text"].agg(list)
    return [own[place] and word_at(own, place) for own, place in zip(texts, places, strict=True)]


class _Fits:
    """One layer's probes, each fitted once, however many splits use it."""

    def __init__(self, bags: Bags, void: Bool[np.ndarray, " clip"], c: float) -> None:
        self._bags = bags
        self._void = void
        self._c = c
        self._probes: dict[bytes, LinearProbe] = {}

    def of_tokens(self, split: Split) -> list[Float[np.ndarray, " _"]]:
        """Score each token of each of a split's rows."""
        tokens = self._bags.split()
        return [
            self._probe(split.training[part]).scores(tokens[row])
            for row, part in zip(split.rows, split.parts, strict=True)
        ]

    def _probe(self, rows: Int[np.ndarray, " row"]) -> LinearProbe:
        if rows.tobytes() not in self._probes:
            keep = np.isin(np.arange(len(self._void)), rows)
            self._probes[rows.tobytes()] = fit_bags(self._bags[keep], self._void[keep], self._c)
        return self._probes[rows.tobytes()]


def probe_tokens(
    acts: TokenActivations, c: float, folds: int, leave_out: str | None, draws: int, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give `probe`'s table, with no p-values, and each clip's score and word under its own dataset's probes."""
    for name, value, least in (("folds", folds, 2), ("draws", draws, 0), ("seed", seed, 0)):
        require_at_least(name, value, least)
    require_positive(c)
    acts = twins_of(with_duplicates_together(acts))
    clips = acts.clips
    void, scenes = clips.column("condition") == "void", clips.column("scene")
    paths = plan_paths(clips, folds, seed, leave_out)

    def figure(fits: _Fits, split: Split, draws: int) -> tuple[float, float, float]:
        if not len(split.rows):
            return np.nan, np.nan, np.nan
        scores = np.array([each.max() for each in fits.of_tokens(split)])
        return scene_auroc(scores, void[split.rows], scenes[split.rows], seed, split.parts, draws)

    rows, by_clip = [], []
    for layer in tracked(acts.layers, "Probing tokens"):
        fits = _Fits(bags_of(acts, layer), void, c)
        scored: dict[int, np.ndarray] = {}
        for path in paths:
            row: dict[str, object] = {"source": path.source, "target": path.target, "layer": layer}
            row.update(zip(("auroc", "low", "high"), figure(fits, path.whole, draws), strict=True))
            row["selection_auroc"] = figure(fits, path.selection, 0)[0]
            names = ("held_out_auroc", "held_out_low", "held_out_high")
            row.update(zip(names, figure(fits, path.held_out, draws), strict=True))
            rows.append(row | path_size(path, scenes) | {"shares_scenes": path.shares_scenes})
            if path.source == path.target:
                scored.update(zip(path.whole.rows.tolist(), fits.of_tokens(path.whole), strict=True))
        own = acts._subset(np.isin(np.arange(len(clips)), list(scored)))
        scores = [scored[row] for row in sorted(scored)]
        words = words_at(own, [int(each.argmax()) for each in scores])
        by_clip.append(own.clips.table.assign(layer=layer, score=[each.max() for each in scores], word=words))
    untested = dict.fromkeys(("p_value", "layer_p_value", "inverted_p_value", "null_low", "null_high"), np.nan)
    table = pd.DataFrame(rows).assign(**untested, tied=False).sort_values(["source", "target"], kind="stable")
    return table.reset_index(drop=True), pd.concat(by_clip, ignore_index=True)


def word_tables(
    acts: TokenActivations, c: float, folds: int, leave_out: str | None, draws: int, seed: int
) -> dict[str, pd.DataFrame]:
    """The probe study's tables: the sweep, its best layers, and each clip's word at its own dataset's layer."""
    transfer, scores = probe_tokens(acts, c, folds, leave_out, draws, seed)
    best = best_layers(transfer, selections="held_out")[["source", "target", "layer", "auroc", "low", "high"]]
    chosen = best.query("source == target")[["target", "layer"]].rename(columns={"target": "dataset"})
    return {"word_transfer": transfer, "word_layers": best, "word_scores": scores.merge(chosen)}


def telling_words(scored: pd.DataFrame) -> str:
    """Say which words gave these clips their scores."""
    counts = scored["word"].value_counts().head(5)
    commonest = in_words(f'"{word}" ({count})' for word, count in counts.items())
    named = scored[scored["object"] != ""] if "object" in scored else scored[:0]
    if named.empty:
        return f"The commonest words to give the score are {commonest}."
    names = (filled("{object} {objects}", noun).casefold().split() for noun in named["object"])
    share = np.mean([word.casefold() in name for word, name in zip(named["word"], names, strict=True)])
    return f"In {share:.0%} of them the score comes from the object's name. The commonest words are {commonest}."
