"""Putting a cluster into words: a phrase is chosen on some scenes, and checked on others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Bool, Float

from interp.compute.kinds import require_contrastive
from interp.compute.record import Recording
from interp.compute.texts import text_embeddings
from interp.core.errors import InterpError, listing, require_at_least
from interp.core.files import Cache
from interp.core.model import Model
from interp.methods.abstention.asking import ask
from interp.methods.abstention.responses import split_reasoning
from interp.methods.trove.audit import Audit
from interp.methods.trove.clusters import unit_rows
from interp.methods.trove.stills import sample_frames, shortage, shuffled_frames, still_clips
from interp.methods.trove.vocabulary import VOCABULARY
from interp.stats.auroc import auroc_interval
from interp.stats.intervals import bootstrap_weights

_LOWEST_AUROC = 0.6
# A phrase fits when it is among this share of the nearest phrases, for this share of the frames.
_NEAREST_PHRASES = 0.05
_FITTED_FRAMES = 0.75
_LUCK = 0.01  # The chance that one of the vocabulary's phrases, all unrelated, has a gap that passes.
_RUNNERS_UP = 3
_DRAWS = 1000
_QUESTION = "Say in one sentence which objects are in this picture, and what is in the background."
_CAPTIONED_FRAMES = 3
_MOST_TOKENS = 48
_MOST_WORDS = 5
_MOST_CHARACTERS = 48
# A caption is cut at punctuation, and at the words that stand between the things that it names.
_BETWEEN_THINGS = re.compile(
    r"[^\w\s'-]|\n|(?<![\w-])(?:"
    r"in front of|on top of|next to|set against|and|or|but|with|in|on|at|by|to|from|near|behind|beside|under|above|"
    r"over|against|around|there|it|this|that|which|while|is|are|has|have|shows?|showing|features?|featuring|depicts?|"
    r"contains?|includes?|including|appears?|(?:the |an? )?(?:image|picture|video|frame|scene)s?(?: of)?"
    r")(?![\w-])"
)
_SAYS_NOTHING = {"", "a", "an", "the", "the background", "the foreground", "the objects"}


@dataclass(frozen=True)
class _Name:
    """A row of the result, less its cluster."""

    name: str = ""
    name_auroc: float = np.nan
    name_low: float = np.nan
    name_high: float = np.nan
    runners_up: str = ""
    name_note: str = ""


def name_clusters(
    audit: Audit,
    clusters: Sequence[int],
    namer: Model,
    *,
    phrases: Sequence[str] | None = None,
    captioner: Model | None = None,
    seed: int = 0,
    cache: Cache = None,
) -> pd.DataFrame:
    """Find the phrase that sets each cluster's frames apart, and keep it if it holds on other scenes.

    Args:
        audit: From `interp.find_static_biases`.
        clusters: Values of its `cluster` column.
        namer: A contrastive model or an encoder, which scores phrases against frames.
        phrases: What a name is chosen from. By default the built-in vocabulary, which is the yardstick either way.
        captioner: A generative model. What it says of a cluster's frames is added to that cluster's phrases.
        seed: Decides which frames are sampled, and the bootstrap.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        A row for each distinct `cluster`. `name_auroc`, from `name_low` to `name_high`, is that of the best phrase on
        the scenes that did not choose it. Where there is no `name`, `name_note` says why. `runners_up` are unchecked.
    """
    require_contrastive(namer)
    require_at_least("seed", seed, 0)
    offered = list(VOCABULARY) if phrases is None else _checked_phrases(phrases)
    wanted = list(dict.fromkeys(map(int, clusters)))
    known = sorted(audit.clusters["cluster"].unique().tolist())
    if unknown := [cluster for cluster in wanted if cluster not in known]:
        raise InterpError(f"the audit has no cluster {listing(unknown)}; choose from 0 to {known[-1]}")

    frames = shuffled_frames(audit, seed)
    names = []
    for cluster in wanted:
        sample = sample_frames(audit, frames, cluster)
        if note := shortage(sample):
            names.append(_Name(name_note=note))
            continue
        choosing = sample[sample["inside"] & ~sample["checks"]]
        captioned = [] if captioner is None else caption_phrases(audit, choosing, captioner, cache)
        candidates = list(dict.fromkeys([*offered, *captioned]))
        stills = Recording(namer, still_clips(audit, sample), cache).output("embedding")
        cosines = _cosines(stills, namer, [*candidates, *VOCABULARY], cache)
        names.append(_choose_and_check(sample, candidates, cosines, seed))
    table = pd.DataFrame(map(vars, names), columns=[field.name for field in fields(_Name)])
    table.insert(0, "cluster", np.array(wanted, int))
    return table


def _checked_phrases(phrases: Sequence[str]) -> list[str]:
    if isinstance(phrases, str):
        raise InterpError(f"phrases is the one text {phrases!r}; give a list of phrases")
    tidied = [" ".join(phrase.split()) for phrase in phrases if phrase.strip()]
    if not tidied:
        raise InterpError("phrases holds no text; give at least one, or leave it out for the built-in vocabulary")
    return tidied


def _cosines(
    stills: Float[np.ndarray, "frame d"], namer: Model, phrases: list[str], cache: Cache
) -> Float[np.ndarray, "frame phrase"]:
    template = namer.templates[0]  # Every further template would cost as much again.
    texts = text_embeddings(namer, [template.replace("{}", phrase) for phrase in phrases], cache)
    if texts.shape[1] != stills.shape[1]:
        raise InterpError(
            f"embed_videos gives {stills.shape[1]} numbers and embed_texts {texts.shape[1]}; they must agree"
        )
    lengths = np.linalg.norm(texts.astype(float), axis=1)
    lengths[lengths == 0] = 1  # An encoder may give zeros for words that it does not know.
    # Rounded, so that a matrix product's last bits cannot part two texts that have one embedding.
    return (unit_rows(stills).astype(float) @ texts.T / lengths).round(9)


@dataclass(frozen=True, eq=False)
class _Standing:
    """How each candidate does on some frames, beside the phrases of the vocabulary.

    `gap` is its mean cosine with the cluster's frames, less that with the others. `unrelated_gap` is what the luckiest
    of a vocabulary of unrelated phrases could reach. `fits` says that it is true of most of the cluster's frames.
    """

    gap: Float[np.ndarray, " candidate"]
    unrelated_gap: float
    fits: Bool[np.ndarray, " candidate"]


def _standing(cosines: Float[np.ndarray, "frame phrase"], inside: Bool[np.ndarray, " frame"]) -> _Standing:
    """The columns of `cosines` are the candidates, and then the vocabulary."""
    candidates = cosines.shape[1] - len(VOCABULARY)
    gap = cosines[inside].mean(axis=0) - cosines[~inside].mean(axis=0)
    # Most of the vocabulary has nothing to do with any one cluster, so its median and spread are those of no relation.
    spread = scipy.stats.median_abs_deviation(gap[candidates:], scale="normal")
    unrelated_gap = np.median(gap[candidates:]) + spread * scipy.special.ndtri(1 - _LUCK / len(VOCABULARY))
    # Frame by frame, because a mean would pass a phrase that is true of only half of a mixed cluster.
    near_enough = np.quantile(cosines[inside, candidates:], 1 - _NEAREST_PHRASES, axis=1, keepdims=True)
    fits = (cosines[inside, :candidates] > near_enough).mean(axis=0) >= _FITTED_FRAMES
    return _Standing(gap[:candidates], float(unrelated_gap), fits)


def _choose_and_check(
    sample: pd.DataFrame, candidates: list[str], cosines: Float[np.ndarray, "frame phrase"], seed: int
) -> _Name:
    inside = sample["inside"].to_numpy(bool)
    checks = sample["checks"].to_numpy(bool)
    choosing = _standing(cosines[~checks], inside[~checks])
    best, *others = np.lexsort([-choosing.gap, ~choosing.fits])
    phrase = candidates[best]

    checking = _standing(cosines[checks], inside[checks])
    scenes = sample["scene"].to_numpy(str)[checks]
    weights = bootstrap_weights(scenes, _DRAWS, np.random.default_rng(seed))
    auroc, low, high = auroc_interval(
        cosines[checks, best], inside[checks], np.zeros(len(scenes), int), scenes, weights
    )
    if not low >= _LOWEST_AUROC:
        failure = f"does not tell the cluster from other frames (its AUROC may be under {_LOWEST_AUROC})"
    elif not checking.fits[best]:
        failure = "fits too few of the cluster's frames"
    elif not checking.gap[best] > checking.unrelated_gap:
        failure = "sets the cluster apart no further than an unrelated phrase could"
    else:
        failure = ""
    return _Name(
        name="" if failure else phrase,
        name_auroc=auroc,
        name_low=low,
        name_high=high,
        runners_up="; ".join(candidates[other] for other in others[:_RUNNERS_UP]),
        name_note=f"on other scenes the best phrase, {phrase!r}, {failure}" if failure else "",
    )


def caption_phrases(audit: Audit, rows: pd.DataFrame, captioner: Model, cache: Cache) -> list[str]:
    """Have the first few of these frames described, and list the things that the descriptions name."""
    clips = still_clips(audit, rows.head(_CAPTIONED_FRAMES), _QUESTION)
    responses = ask(captioner, clips, regimes=["{question}"], max_new_tokens=_MOST_TOKENS, cache=cache)
    return [phrase for response in responses["response"] for phrase in phrases_in(split_reasoning(response)[1])]


def phrases_in(caption: str) -> list[str]:
    parts = (" ".join(part.split()).strip("-' ") for part in _BETWEEN_THINGS.split(caption.lower()))
    return [
        part
        for part in parts
        if part not in _SAYS_NOTHING and len(part.split()) <= _MOST_WORDS and len(part) <= _MOST_CHARACTERS
    ]
