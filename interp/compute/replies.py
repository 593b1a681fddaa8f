"""What directions do to a model, through the cache."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from interp.cache.shelves import RecordShelf, cache_root
from interp.compute.inputs import Inputs, model_labels, model_scope
from interp.core.activations import require_layer
from interp.core.clips import ClipSet
from interp.core.digests import array_digest, digest
from interp.core.directions import Direction
from interp.core.errors import InterpError, listing, require_at_least
from interp.core.model import Model, Reply, Steerable
from interp.core.progress import progress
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
    for direction in directions:
        require_own_direction(model, direction)
    root = cache_root(cache)
    inputs = Inputs(model, root)
    requests = inputs.requests(clips, regime)
    for direction in directions:
        if seen := [request.clip.id for request in requests if request.mark in direction._marks]:
            raise InterpError(
                f"the {direction.source!r} direction was taken from the scenes of {listing(seen, 3)}, so steering them "
                "would flatter it; take it from other scenes, with acts.split()"
            )
    decoding = {"decoding": "greedy", "max_new_tokens": max_new_tokens, "openings": list(openings)}
    labels = model_labels(model.identity, f"{max_new_tokens} tokens")
    shelf = RecordShelf(root, "replies", model_scope(model.identity) | decoding, labels)
    keys = [[digest([r.key, steer and steer.key]) for steer in row] for r, row in zip(requests, steers, strict=True)]
    unfinished = [index for index, row in enumerate(keys) if not all(key in shelf for key in row)]
    inputs.prepare([requests[index] for index in unfinished])
    with shelf, progress("Generating", len(unfinished)) as advance:
        for index in unfinished:
            missing = {key: steer for key, steer in zip(keys[index], steers[index], strict=True) if key not in shelf}
            for start in range(0, len(missing), MAX_ROWS):
                part = list(missing)[start : start + MAX_ROWS]
                batch = steerable.reply(
                    inputs.build(requests[index]), [missing[k] for k in part], max_new_tokens, openings
                )
                for key, reply in zip(part, batch, strict=True):
                    shelf.add(key, [reply.text, reply.opening_log_probs])
            advance(1)
    stored = iter(shelf.read([key for row in keys for key in row]))
    return [[Reply(text, tuple(log_probs)) for _, (text, log_probs) in zip(row, stored, strict=False)] for row in keys]


def promoted_tokens(
    model: Model, direction: Direction, *, count: int = 10, cache: str | Path | None = None
) -> pd.DataFrame:
    """The `count` tokens whose logits a direction raises most, and those that it lowers most.

    The direction goes straight through the final norm and the unembedding, so what later blocks would make of it is
    left out. `logit` is relative to the mean over the vocabulary.
    """
    steerable = require_steerable(model)
    require_own_direction(model, direction)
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


def require_own_direction(model: Model, direction: Direction) -> None:
    identity = model.identity
    if direction.weights != identity.weights or len(direction.vector) != identity.d_model:
        raise InterpError(
            f"the direction comes from {direction.model} (weights {direction.weights[:12]}) and cannot steer "
            f"{identity.name} (weights {identity.weights[:12]}); compute one from this model's activations"
        )
    require_layer(direction.layer, identity)
