"""What directions do to a model, through the cache."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from interp.cache.shelves import RecordShelf
from interp.compute.batching import Batcher
from interp.compute.inputs import Inputs, Request, model_labels, model_scope
from interp.compute.remote import fill_on_workers
from interp.core.activations import require_layer
from interp.core.clips import ClipSet
from interp.core.digests import array_digest, digest
from interp.core.directions import Direction
from interp.core.errors import InterpError, listing, require_at_least
from interp.core.files import cache_root
from interp.core.identity import ModelIdentity
from interp.core.model import Model, Reply, Steerable
from interp.core.progress import tracked
from interp.core.steering import Steer

# Every row holds its own copy of the prompt's keys and values, so very many doses are run in parts.
MAX_ROWS = 32


def replies(
    model: Model,
    clips: ClipSet,
    steers: Sequence[Sequence[Steer | None]],
    *,
    regime: str,
    max_new_tokens: int,
    openings: Sequence[str],
    cache: str | Path | None,
) -> list[list[Reply]]:
    """For each clip, a greedy reply under each of its steers. The steers of one clip run as one batch."""
    steerable = require_steerable(model)
    require_at_least("max_new_tokens", max_new_tokens, 0)
    directions = {steer.direction for row in steers for steer in row if steer}
    root, identity = cache_root(cache), model.identity
    for direction in directions:
        require_own_direction(identity, direction)
    decoding = {"decoding": "greedy", "max_new_tokens": max_new_tokens, "openings": list(openings)}
    labels = model_labels(identity, f"{max_new_tokens} tokens")
    shelf = RecordShelf(root, "replies", model_scope(identity) | decoding, labels)

    def keys_of(row: int, request: Request) -> list[str]:
        return [digest([request.key, steer and steer.key]) for steer in steers[row]]

    def stored(row: int, request: Request) -> bool:
        return all(key in shelf for key in keys_of(row, request))

    task = partial(replies, regime=regime, max_new_tokens=max_new_tokens, openings=openings, cache=root)
    fill_on_workers(
        "Generating",
        model,
        clips,
        root,
        (regime, None),
        stored,
        lambda rows: partial(task, steers=[steers[r] for r in rows]),
    )
    shelf.refresh()
    inputs = Inputs(model, root)
    requests = inputs.requests(clips, regime)
    for direction in directions:
        _require_other_scenes(direction, requests)
    keys = {request.clip.id: keys_of(row, request) for row, request in enumerate(requests)}
    steer_of = {
        key: steer for own, row in zip(keys.values(), steers, strict=True) for key, steer in zip(own, row, strict=True)
    }
    unfinished, batcher = inputs.prepare([r for row, r in enumerate(requests) if not stored(row, r)]), Batcher(MAX_ROWS)

    def generate(request: Request, part: Sequence[str]) -> None:
        given = steerable.reply(inputs.build(request), [steer_of[key] for key in part], max_new_tokens, openings)
        for key, reply in zip(part, given, strict=True):
            shelf.add(key, [reply.text, reply.opening_log_probs])

    with shelf:
        for request in tracked(unfinished, "Generating"):
            batcher.run(
                [key for key in dict.fromkeys(keys[request.clip.id]) if key not in shelf], partial(generate, request)
            )
    found = dict(zip(steer_of, shelf.read(list(steer_of)), strict=True))
    return [[Reply(found[key][0], tuple(found[key][1])) for key in own] for own in keys.values()]


def _require_other_scenes(direction: Direction, requests: Sequence[Request]) -> None:
    if seen := [request.clip.id for request in requests if request.mark in direction._marks]:
        raise InterpError(
            f"the {direction.source!r} direction was taken from the scenes of {listing(seen, 3)}, so steering them "
            "would flatter it; take it from other scenes, with acts.split()"
        )


def promoted_tokens(
    model: Model, direction: Direction, *, count: int = 10, cache: str | Path | None = None
) -> pd.DataFrame:
    """The `count` tokens whose logits a direction raises most, and those that it lowers most.

    The direction goes straight through the final norm and the unembedding, so what later blocks would make of it is
    left out. `logit` is relative to the mean over the vocabulary.
    """
    steerable = require_steerable(model)
    require_own_direction(model.identity, direction)
    require_at_least("count", count, 1)
    require_nonzero(direction)
    shelf = RecordShelf(cache_root(cache), "tokens", model_scope(model.identity), model_labels(model.identity))
    if (key := digest([array_digest(direction.vector), count])) not in shelf:
        with shelf:
            shelf.add(key, steerable.promoted(direction, count))
    table = pd.DataFrame(shelf.read([key])[0], columns=["token", "logit"])
    half = len(table) // 2
    about = {"source": direction.source, "layer": direction.layer, "effect": np.repeat(["raised", "lowered"], half)}
    return pd.DataFrame(about | {"rank": np.tile(np.arange(1, half + 1), 2)}).join(table)


def require_steerable(model: Model) -> Steerable:
    if not isinstance(model, Steerable):
        raise InterpError(f"{model.identity.name} cannot be steered or gated; use a local generative model")
    if model.alteration is not None:
        raise InterpError(f"this {model.identity.name} is gated; pass the model that interp.load returned")
    return model


def require_nonzero(direction: Direction) -> None:
    if not direction.norm:
        raise InterpError(
            f"controls and voids of {direction.source!r} do not differ at layer {direction.layer}, so they give no "
            "direction; choose a later layer"
        )


def require_own_direction(identity: ModelIdentity, direction: Direction) -> None:
    if direction.weights != identity.weights or len(direction.vector) != identity.d_model:
        raise InterpError(
            f"the direction comes from {direction.model} (weights {direction.weights[:12]}) and cannot steer "
            f"{identity.name} (weights {identity.weights[:12]}); compute one from this model's activations"
        )
    require_layer(direction.layer, identity)
