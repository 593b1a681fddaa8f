"""The viewer's pass, through the cache."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float
from safetensors.numpy import load, save

from interp.cache.stores import RaggedStore
from interp.compute.attention import sinks
from interp.compute.cached import Computation, fill
from interp.compute.inputs import Inputs, Request
from interp.compute.keys import model_labels, model_scope
from interp.compute.record_tokens import table_bytes, token_table
from interp.compute.traces import require_traceable
from interp.core.clips import ClipSet
from interp.core.digests import array_digest, digest
from interp.core.files import Cache, cache_root
from interp.core.model import Model


@dataclass(frozen=True, eq=False)
class Look:
    """What `models.generative.looks.look` gives, with each `sink` marked in the table of `tokens`."""

    tokens: pd.DataFrame
    arrays: dict[str, Float[np.ndarray, "..."]]
    texts: dict[str, list[list[str]]]


def looks(
    model: Model,
    clips: ClipSet,
    words: Mapping[str, Sequence[str]],
    probes: Mapping[str, Float[np.ndarray, "layer weight"]],
    regime: str,
    cache: Cache,
) -> Iterator[Look]:
    """Yield one for each clip, with the `words` and any `probes` that are listed under its id."""
    store = RaggedStore(cache_root(cache), "looks", model_scope(model.identity), model_labels(model.identity))
    names = {clip.id: [words[clip.id], clip.id in probes and array_digest(probes[clip.id])] for clip in clips}

    def entries(request: Request) -> tuple[tuple[RaggedStore, str]]:
        return ((store, digest([request.key, names[request.clip.id]])),)

    def compute(inputs: Inputs, batch: Sequence[Request]) -> None:
        from interp.models.generative.looks import look

        (request,) = batch
        model, name = require_traceable(inputs.model), request.clip.id
        table, arrays, texts = look(model, inputs.build(request), words[name], probes.get(name))
        for part, values in arrays.items():
            inputs.require_finite(request, values, part)
        parts = {part: np.ascontiguousarray(values) for part, values in arrays.items()}
        parts |= {"table": table_bytes(table), "texts": np.frombuffer(json.dumps(texts).encode(), np.uint8)}
        store.add(entries(request)[0][1], np.frombuffer(save(parts), np.uint8))

    computation = Computation("Looking inside", [store], entries, compute, regime, one_by_one=True)
    for request in fill(model, clips, cache, computation):
        arrays = load(store.read(entries(request)[0][1]).tobytes())
        rows, texts = (json.loads(arrays.pop(part).tobytes()) for part in ("table", "texts"))
        table = token_table(rows)
        yield Look(table.assign(sink=sinks(table, arrays["attention"])), arrays, texts)
