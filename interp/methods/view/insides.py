"""What the page holds of the inside of each clip: maps over its tokens, and attention beside its knockouts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.compute.looks import Look, looks
from interp.compute.stacks import stack_of
from interp.compute.traces import Trace, traced_outcomes
from interp.core.accepted import accepted_answers
from interp.core.clips import Clip, ClipSet
from interp.core.errors import InterpError, listing
from interp.core.files import Cache
from interp.core.sites import ATTENTION_MASK
from interp.methods.tracing.attention import attended_groups, cut_from, windows_of
from interp.methods.view.listing import reply_measure
from interp.methods.view.packing import packed
from interp.methods.view.probes import Probes
from interp.models.generative.model import GenerativeModel

MOST_WEIGHTS = 400_000
"""Of a clip with more attention weights than this, the page keeps only the mean over heads."""
_WINDOWS = 4
_LEAST_WEIGHT = 2.0**-20


def lens_words(rows: pd.DataFrame) -> list[str]:
    """For some twins: the last word of the true answer, and of each reply."""
    texts = [*(text for answer in rows["answer"] for text in accepted_answers(answer)[:1]), *rows["response"]]
    return list(dict.fromkeys(word.casefold() for text in texts for word in re.findall(r"\w+", text)[-1:]))


def require_scores(scores: Mapping[str, pd.DataFrame], clips: ClipSet) -> None:
    for name, table in scores.items():
        if not isinstance(table, pd.DataFrame) or not {"id", "position", "score"} <= set(table):
            raise InterpError(f"the scores {name!r} must be a table with the columns id, position and score")
        if table.duplicated(list(table.filter(["id", "layer", "position"]))).any():
            raise InterpError(f"the scores {name!r} have several rows for one token; give one, or add a layer column")
        if not table["id"].isin(clips.column("id")).any():
            raise InterpError(
                f"the scores {name!r} are of {listing(table['id'].unique(), 3)}, and of none of these clips"
            )


def insides(
    model: GenerativeModel,
    clips: ClipSet,
    responses: Mapping[str, str],
    words: Mapping[str, Sequence[str]],
    probes: Probes | None,
    scores: Mapping[str, pd.DataFrame],
    regime: str,
    cache: Cache,
) -> Iterator[dict[str, Any]]:
    """Yield each clip's part of the page. `view.js` reads these fields."""
    stack = stack_of(model, False, cache)
    windows = windows_of(stack, None, model.identity.name, _WINDOWS) if ATTENTION_MASK in stack.components else []
    found = list(looks(model, clips, words, probes.weights if probes else {}, regime, cache))
    grouped = [
        {name: own for name, own in attended_groups(look.tokens).items() if name.startswith(("frame", "question"))}
        for look in found
    ]
    traces = [
        Trace(clip, [None, *(cut_from(name, "last", window) for window in windows for name in groups)], [measure])
        for clip, groups in zip(clips, grouped, strict=True)
        if (measure := reply_measure(responses[clip.id]))
    ]
    effects = _effects(model, traces, regime, cache)
    for clip, look, groups in zip(clips, found, grouped, strict=True):
        tokens, weights, drawn = look.tokens, look.arrays["attention"], look.arrays["drawn"].astype(int)
        shares = weights @ np.transpose([*groups.values(), tokens["sink"]])
        if weights.size > MOST_WEIGHTS:
            weights, shares = weights.mean(axis=1, keepdims=True), shares.mean(axis=1, keepdims=True)
        vocabulary, tops = np.unique(look.texts["top"], return_inverse=True)
        maps = {f"lens: {word}": look.arrays["lens"][..., at] for at, word in enumerate(words[clip.id])}
        maps |= {"probe": look.arrays["probe"]} if probes else {}
        yield {
            "tokens": tokens.iloc[drawn].astype(object).where(tokens.notna(), None).to_dict("list"),
            "attention": packed(np.log2(weights[..., drawn].clip(_LEAST_WEIGHT)), step=1 / 3),
            "groups": list(groups),
            "shares": packed(shares, step=2e-4),
            "windows": windows,
            "cuts": np.reshape(effects.get(clip.id, []), (-1, len(groups))).round(3),
            "maps": {name: packed(values) for name, values in maps.items()},
            "scores": {name: packed(own) for name, own in _scores_of(clip, look, scores, stack.blocks + 1)},
            "vocabulary": vocabulary.tolist(),
            "top": packed(tops.reshape(-1, len(drawn)), step=1),
            "said": look.texts["said"],
            "chances": look.arrays["chances"].astype(float).round(4).tolist(),
        }


def _effects(model: GenerativeModel, traces: Sequence[Trace], regime: str, cache: Cache) -> dict[str, list[float]]:
    """By clip id, how much each knockout changes the log-probability of the reply."""
    outcomes = traced_outcomes(model, traces, regime=regime, cache=cache) if traces else []
    return {
        trace.clip.id: [each.values[0] - plain.values[0] if each.values else np.nan for each in cut]
        for trace, (plain, *cut) in zip(traces, outcomes, strict=True)
    }


def _scores_of(
    clip: Clip, look: Look, scores: Mapping[str, pd.DataFrame], layers: int
) -> Iterator[tuple[str, Float[np.ndarray, "layer token"]]]:
    """Yield a user's scores at the tokens that are drawn: a row for each layer, or one for them all."""
    for name, table in scores.items():
        if (own := table[table["id"] == clip.id]).empty:
            continue
        layer = own.get("layer", pd.Series(0))
        if not (_are_of(own, look.tokens) and layer.between(0, layers - 1).all()):
            raise InterpError(
                f"the scores {name!r} are not of the layers and tokens that clip {clip.id!r} has here; use the model, "
                "frames and regime that they were made with"
            )
        values = np.full((layers if "layer" in own else 1, len(look.tokens)), np.nan)
        values[own.get("layer", 0), own["position"]] = own["score"]
        yield name, values[:, look.arrays["drawn"].astype(int)]


def _are_of(scores: pd.DataFrame, tokens: pd.DataFrame) -> bool:
    """Whether all that the rows say of their tokens is true of these. A CSV file may have lost a blank text."""
    if not scores["position"].isin(tokens["position"]).all():
        return False
    stated = scores.filter(["kind", "text", "frame", "row", "column"]).reset_index(drop=True)
    actual = tokens.iloc[scores["position"]][stated.columns].reset_index(drop=True)
    return bool((stated.isna() | stated.astype(object).fillna("").eq(actual.astype(object).fillna(""))).all(axis=None))
