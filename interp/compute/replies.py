"""Generated replies, steered or not, through the cache."""

from collections.abc import Sequence
from pathlib import Path

from interp.cache.shelves import RecordShelf, cache_root
from interp.compute.inputs import Inputs, model_labels, model_scope
from interp.core.activations import require_layer
from interp.core.clips import ClipSet
from interp.core.digests import array_digest, digest
from interp.core.directions import Direction
from interp.core.errors import InterpError, require_at_least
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
    if not isinstance(model, Steerable):
        raise InterpError(f"{model.identity.name} cannot be steered; use a local video-language model")
    require_at_least("max_new_tokens", max_new_tokens, 0)
    for direction in {steer.direction for row in steers for steer in row if steer}:
        require_own_direction(model, direction)
    root = cache_root(cache)
    inputs = Inputs(model, root)
    requests = inputs.requests(clips, regime)
    decoding = {"decoding": "greedy", "max_new_tokens": max_new_tokens, "openings": list(openings)}
    labels = model_labels(model.identity, f"{max_new_tokens} tokens")
    shelf = RecordShelf(root, "replies", model_scope(model.identity) | decoding, labels)
    keys = [[digest([r.key, _edit(steer)]) for steer in row] for r, row in zip(requests, steers, strict=True)]
    unfinished = [index for index, row in enumerate(keys) if not all(key in shelf for key in row)]
    inputs.prepare([requests[index] for index in unfinished])
    with shelf, progress("Generating", len(unfinished)) as advance:
        for index in unfinished:
            missing = {key: steer for key, steer in zip(keys[index], steers[index], strict=True) if key not in shelf}
            for start in range(0, len(missing), MAX_ROWS):
                part = list(missing)[start : start + MAX_ROWS]
                batch = model.reply(inputs.build(requests[index]), [missing[k] for k in part], max_new_tokens, openings)
                for key, reply in zip(part, batch, strict=True):
                    shelf.add(key, [reply.text, reply.opening_log_probs])
            advance(1)
    stored = iter(shelf.read([key for row in keys for key in row]))
    return [[Reply(text, tuple(log_probs)) for _, (text, log_probs) in zip(row, stored, strict=False)] for row in keys]


def require_own_direction(model: Model, direction: Direction) -> None:
    identity = model.identity
    if direction.weights != identity.weights or len(direction.vector) != identity.d_model:
        raise InterpError(
            f"the direction comes from {direction.model} (weights {direction.weights[:12]}) and cannot steer "
            f"{identity.name} (weights {identity.weights[:12]}); compute one from this model's activations"
        )
    require_layer(direction.layer, identity)


def _edit(steer: Steer | None) -> tuple[int, str] | None:
    """What a steer does to the model, however it was specified. Adding zero is no edit."""
    if steer is None or not steer.offset.any():
        return None
    return steer.direction.layer, array_digest(steer.offset)
