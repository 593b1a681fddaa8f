"""Greedy responses under edits, through the cache."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from interp.cache.stores import RecordStore
from interp.compute import keys
from interp.compute.batching import Batcher
from interp.compute.editable import require_editable
from interp.compute.filling import Computation, Filler
from interp.compute.inputs import Request
from interp.compute.remote import Work
from interp.core.clips import ClipSet
from interp.core.edits import Intervention
from interp.core.errors import require_at_least
from interp.core.files import cache_root
from interp.core.model import Model, ModelInput, Response

# Every row holds its own copy of the prompt's keys and values, so very many edits are run in parts.
_MOST_ROWS = 32


def edited_responses(
    model: Model,
    clips: ClipSet,
    edits: Mapping[str, Sequence[Intervention]],
    *,
    regime: str,
    max_new_tokens: int,
    openings: Sequence[str],
    cache: str | Path | None,
) -> list[list[Response]]:
    """For each clip, a response under each of the `edits` listed for its id. One clip's edits run as one batch.

    Each response also has the log-probability of starting with each of the `openings`.
    """
    editable = require_editable(model)
    require_at_least("max_new_tokens", max_new_tokens, 0)
    root = cache_root(cache)
    identity = model.identity
    scope = keys.text_scope(model) | keys.edited_responses_scope(max_new_tokens, openings)
    store = RecordStore(root, "replies", scope, keys.model_labels(identity, f"{max_new_tokens} tokens"))
    batcher = Batcher(_MOST_ROWS)

    def keys_of(request: Request) -> list[str]:
        return [keys.edited_response_key(request.key, edit) for edit in edits[request.clip.id]]

    def compute(batch: Sequence[Request], inputs: list[ModelInput]) -> None:
        (request,), (model_input,) = batch, inputs
        edit_of = dict(zip(keys_of(request), edits[request.clip.id], strict=True))

        def respond(part: Sequence[str]) -> None:
            responses = editable.respond(model_input, [edit_of[key] for key in part], max_new_tokens, openings)
            for key, response in zip(part, responses, strict=True):
                store.add(key, keys.response_record(response))

        batcher.run([key for key in edit_of if key not in store], respond)

    def on_worker(part: ClipSet) -> Work:
        own = {clip.id: edits[clip.id] for clip in part}
        return partial(
            edited_responses, edits=own, regime=regime, max_new_tokens=max_new_tokens, openings=openings, cache=root
        )

    computation = Computation(
        description="Generating",
        stores=[store],
        entries=lambda request: tuple((store, key) for key in keys_of(request)),
        batch_size=1,
        compute=compute,
        on_worker=on_worker,
    )
    filler = Filler(model, clips, root, regime)
    filler.fill_on_workers(computation)
    filler.fill(computation)
    wanted = [keys_of(request) for request in filler.requests]
    records = iter(store.read([key for own in wanted for key in own]))
    return [[keys.read_response(next(records)) for _ in own] for own in wanted]
