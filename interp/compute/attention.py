"""Attention weights, through the cache."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from interp.cache.stores import RaggedStore
from interp.compute.cached import Computation, fill
from interp.compute.inputs import Inputs, Request
from interp.compute.keys import model_labels, model_scope
from interp.compute.record_tokens import table_bytes, token_table
from interp.compute.traces import require_traceable
from interp.core.clips import ClipSet
from interp.core.files import Cache, cache_root
from interp.core.model import Model

_SINK = 5


def attention_weights(
    model: Model, clips: ClipSet, tokens: str, regime: str, cache: Cache
) -> Iterator[tuple[pd.DataFrame, Float[np.ndarray, "layer head key"]]]:
    """Yield each clip's table of tokens, with each `sink` marked, and their weights. Only one clip's are in memory."""
    scope = model_scope(model.identity) | {"tokens": tokens}
    store = RaggedStore(cache_root(cache), "attention", scope, model_labels(model.identity, f"from {tokens}"))

    def entries(request: Request) -> tuple[tuple[RaggedStore, str], ...]:
        return tuple((store, f"{request.key} {part}") for part in ("table", "weights"))

    def compute(inputs: Inputs, batch: Sequence[Request]) -> None:
        from interp.models.generative.attention import attended

        (request,) = batch
        own, given = require_traceable(inputs.model), inputs.build(request)
        weights, run = attended(own, given, tokens)
        inputs.require_finite(request, weights, "attention")
        store.add(f"{request.key} weights", weights)
        store.add(f"{request.key} table", table_bytes(own.token_table(given, row=run.rows[0])))

    computation = Computation("Reading attention", [store], entries, compute, regime, one_by_one=True)
    for request in fill(model, clips, cache, computation):
        stored, weights = (store.read(key) for _, key in entries(request))
        table = token_table(json.loads(stored.tobytes()))
        yield table.assign(sink=sinks(table, weights)), weights


def sinks(table: pd.DataFrame, weights: Float[np.ndarray, "layer head key"]) -> Bool[np.ndarray, " key"]:
    """Mark the tokens that in most layers draw over five times the median of their kind. Content does so in only some.

    The question, and the text after it, are never sinks.
    """
    by_layer = pd.DataFrame(weights.mean(axis=1).T)
    typical = by_layer.where(by_layer > 0).groupby(table["kind"].to_numpy()).transform("median")
    is_asking = (table["kind"] == "question").cummax() & table["kind"].isin(["question", "text"])
    return ((by_layer > _SINK * typical).mean(axis=1) > 0.5).to_numpy() & ~is_asking.to_numpy()
