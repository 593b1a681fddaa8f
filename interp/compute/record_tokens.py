"""`interp.record_tokens`.

A clip's entry in the store lists its tokens and the parts of its prompt. Each part has an array for each layer, so the
questions about one video share that video's arrays.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, UInt8

from interp.cache.stores import RaggedStore
from interp.compute.cached import Computation, fill
from interp.compute.inputs import Inputs, Request, marks_for, uncached_input
from interp.compute.keys import joins_scope, model_labels, model_scope
from interp.compute.kinds import require_transformers
from interp.compute.site_choice import choose_any_site, is_large, state_size
from interp.compute.stacks import stack_of
from interp.core.arguments import public
from interp.core.clips import ClipSet
from interp.core.errors import InterpError
from interp.core.files import Cache, cache_root
from interp.core.model import Model
from interp.core.sites import HookPoint, Stack
from interp.core.token_activations import TokenActivations, widened

_PLACE = dict.fromkeys(("frame", "last_frame", "row", "column"), "Int64")
_MOST_TOKENS_A_FRAME = 4096


@public
def record_tokens(
    model: Model,
    clips: ClipSet,
    *,
    component: str = "residual",
    layers: Sequence[int] | None = None,
    tower: str | None = None,
    regime: str = "standard",
    tokens: str = "all",
    cache: Cache = None,
) -> TokenActivations:
    """Single tokens' activations, with a table of what each token is. Only what the cache lacks is computed.

    Args:
        model: From `interp.load`.
        clips: The clips to show it. A warning states the size first, if it is 1 GB or more.
        component: `residual`, `attention`, `mlp`, `heads` or `head:K`.
        layers: The layers to keep, where -1 is the last. By default all.
        tower: `language` or `vision`. By default a generative model's language tower.
        regime: `standard`, `guided`, `json`, `raw`, or a prompt that holds `{question}`.
        tokens: The token group to keep, as in `interp.record`.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        `TokenActivations`, whose `table` gives each token's clip `id`, `position` and `kind`, and its `text`, or its
        `frame`, `last_frame`, `row` and `column`.
    """
    site = choose_any_site(model, clips, None, component, tokens, tower)
    require_transformers(model)
    tokens = site.tokens or "all"
    identity = model.identity
    feeds_language = site.tower != model.sites[0].tower
    stack = stack_of(model, feeds_language, cache)
    numbers = _layer_numbers(stack, component, layers)
    points = [HookPoint(layer, component, feeds_language) for layer in numbers]
    for point in points:
        stack.require(point, identity.name)
    scope = model_scope(identity) | {"site": str(site)} | joins_scope(model, points[0])
    store = RaggedStore(cache_root(cache), "token-activations", scope, model_labels(identity, f"each of {site}"))

    def listed(key: str) -> Any:
        return json.loads(store.read(key).tobytes())

    def entries(request: Request) -> tuple[tuple[RaggedStore, str], ...]:
        parts = listed(f"{request.key} parts") if f"{request.key} parts" in store else []
        own = [f"{request.key} parts", f"{request.key} table"]
        return tuple((store, key) for key in (*own, *(f"{part} {layer}" for part in parts for layer in numbers)))

    def compute(inputs: Inputs, batch: Sequence[Request]) -> None:
        found = require_transformers(inputs.model).read_tokens(list(map(inputs.build, batch)), points, tokens)
        for request, (table, pieces) in zip(batch, found, strict=True):
            if table.empty:
                raise InterpError(f"clip {request.clip.id!r} has no token in {tokens!r}; choose others")
            names = [name or f"{request.key} {number}" for number, (name, _) in enumerate(pieces)]
            for name, (_, arrays) in zip(names, pieces, strict=True):
                for layer, values in zip(numbers, arrays, strict=True):
                    if (key := f"{name} {layer}") not in store:
                        inputs.require_finite(request, values, f"layer {layer}")
                        store.add(key, values)
            store.add(f"{request.key} table", table_bytes(table))
            store.add(f"{request.key} parts", np.frombuffer(json.dumps(names).encode(), np.uint8))

    computation = Computation("Recording tokens", [store], entries, compute, regime, pixels=site.tower == "vision")
    if tokens in ("all", "visual"):
        _state_size(Inputs(model, cache), clips, computation, len(points), stack.width(component))
    key_of = {request.clip.id: request.key for request in fill(model, clips, cache, computation)}
    parts_of = {name: listed(f"{key} parts") for name, key in key_of.items()}
    width = max(store.read(f"{parts_of[clips[0].id][-1]} {layer}").shape[1] for layer in numbers)

    def read(name: str, layer: int) -> Float[np.ndarray, "token d"]:
        values = np.concatenate([store.read(f"{part} {layer}") for part in parts_of[name]])
        return widened(values, width, stack.parts(component))

    table = token_table([[name, *row] for name, key in key_of.items() for row in listed(f"{key} table")], "id")
    depth = len(stack.layers(component))
    return TokenActivations(
        clips, table, identity, site, numbers, depth, width, read, regime, marks_for(model, clips, cache)
    )


def table_bytes(table: pd.DataFrame) -> UInt8[np.ndarray, " byte"]:
    """A table of tokens as it is stored: its rows, in JSON."""
    return np.frombuffer(table.to_json(orient="values").encode(), np.uint8)


def token_table(rows: list[list[Any]], *first_columns: str) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=[*first_columns, "position", "kind", "text", *_PLACE]).astype(_PLACE)


def _state_size(inputs: Inputs, clips: ClipSet, computation: Computation, layers: int, width: int) -> None:
    """Say what the missing videos will take, if that is much. The first stands for all."""
    if not is_large(4 * layers * width * len(clips) * _MOST_TOKENS_A_FRAME * (inputs.identity.frames or 1)):
        return
    known = zip(clips, inputs.known_requests(clips, computation.regime), strict=True)
    if missing := {clip.video or clip.id: clip for clip, request in known if not computation.is_done(request)}:
        first = uncached_input(inputs.model, next(iter(missing.values())), computation.regime)
        count = len(missing) * len(require_transformers(inputs.model).token_table(first, computation.pixels))
        state_size(4 * layers * width * count, f"{count:,} tokens at {layers} layers", "give fewer clips or layers")


def _layer_numbers(stack: Stack, component: str, layers: Sequence[int] | None) -> tuple[int, ...]:
    known = stack.layers(component)
    if layers is None:
        return tuple(known)
    if not layers or not all(-len(known) <= layer < len(known) for layer in layers):
        raise InterpError(f"layers is {list(layers)}; this tower has its {component} at layers 0 to {known[-1]}")
    return tuple(sorted({known[layer] for layer in layers}))
