"""Responses from a local model or an endpoint, through the cache: plain, gated, or under edits."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

from interp.cache.stores import RecordStore
from interp.compute import keys
from interp.compute.cached import Computation, fill
from interp.compute.gating import gated_completions
from interp.compute.inputs import Inputs, Request
from interp.compute.kinds import require_generative
from interp.core.clips import ClipSet
from interp.core.digests import digest
from interp.core.edits import Edit
from interp.core.errors import InterpError, InterpWarning, require_at_least
from interp.core.files import Cache, cache_root
from interp.core.model import OWN_TEMPERATURE, Completion, Decoding, Generates, Model
from interp.models.generative.model import GenerativeModel

_FAILED_BATCHES_IN_A_ROW = 2
_TRIES_FOR_A_FIRST_RESPONSE = 32
_NO_RESPONSE = ("failed", "unanswered")


def completion_store(model: Model, decoding: Decoding, entropy: Sequence[int], cache: Cache) -> RecordStore:
    identity = model.identity
    scope = keys.text_scope(model) | keys.completions_scope(decoding, entropy, model.gate)
    scope |= keys.edited_scope(identity) if model.gate else {}
    detail = f"temperature {decoding.temperature:g}"
    detail += f", top-p {decoding.top_p:g}" if decoding.top_p < 1 else ""
    detail += ", strict JSON" if decoding.json_keys else ""
    return RecordStore(cache_root(cache), "answers", scope, keys.model_labels(identity, detail + model.gate_label))


def completions(
    model: Model,
    clips: ClipSet,
    regime: str,
    decoding: Decoding,
    entropy: Sequence[int],
    cache: Cache,
    alongside: Sequence[str] = (),
) -> list[Completion]:
    """One for each clip. Only finished responses are cached, and the rest are `failed`.

    `entropy` seeds the sampling, where the temperature is above 0. A local model also responds under the regimes
    `alongside`, into the cache, while it has each video at hand.
    """
    if not isinstance(model, Generates):
        raise InterpError(f"{model.identity.name} does not generate text; use a video-language model")
    store = completion_store(model, decoding, entropy, cache)
    completer = _Completer(decoding, entropy, store)
    # An endpoint gains nothing by it, and a gate has yet to be checked against those regimes.
    alongside = alongside if isinstance(model, GenerativeModel) and not model.gate else ()
    computation = Computation("Answering", [store], completer.entries, completer.complete, regime, alongside=alongside)
    requests = fill(model, clips, cache, computation)

    stored = [request.key for request in requests if request.key in store]
    finished = dict(zip(stored, map(keys.read_completion, store.read(stored)), strict=True))
    for note in dict.fromkeys(completion.problem for completion in finished.values()):
        if note:  # It is stored with the response, so that a run from the cache says it too.
            warnings.warn(f"{model.identity.name}: {note}", InterpWarning, stacklevel=4)
    results = completer.failures | finished
    return [results.get(request.key, Completion("", "failed")) for request in requests]


def temperature_label(given: Sequence[Completion]) -> str:
    """What follows the name of a model that did not respond at the temperature asked for."""
    return ", own temperature" if any(OWN_TEMPERATURE in completion.problem for completion in given) else ""


class _Completer:
    """Stores the responses of each batch, and gives up once whole batches keep failing.

    Clips that a server passes over, as its content filter does on every run, stop nothing as long as it has responded
    to others.
    """

    def __init__(self, decoding: Decoding, entropy: Sequence[int], store: RecordStore) -> None:
        self._decoding = decoding
        self._entropy = list(entropy)
        self._store = store
        self._failed_batches = 0
        self._has_responded = False
        self.failures: dict[str, Completion] = {}

    def entries(self, request: Request) -> tuple[tuple[RecordStore, str]]:
        self._has_responded |= request.key in self._store
        return ((self._store, request.key),)

    def complete(self, inputs: Inputs, batch: Sequence[Request]) -> None:
        never_responds = not self._has_responded and len(self.failures) >= _TRIES_FOR_A_FIRST_RESPONSE
        if never_responds or self._failed_batches == _FAILED_BATCHES_IN_A_ROW:
            return
        model, given = inputs.model, list(map(inputs.build, batch))
        assert isinstance(model, Generates)
        # Each clip has a seed of its own, so a sample does not depend on what it is batched with.
        seeds = [int(digest([request.key, self._entropy])[:7], 16) for request in batch]
        delivered: dict[int, Completion] = {}
        with self._store:  # Written after every batch, because an endpoint's responses are paid for.
            try:
                if model.gate and isinstance(model, GenerativeModel):
                    delivered.update(enumerate(gated_completions(model, model.gate, given, self._decoding, seeds)))
                else:
                    model.complete(given, self._decoding, seeds, delivered.__setitem__)
            finally:
                for row, completion in list(delivered.items()):
                    self._keep(batch[row].key, completion)
        all_failed = all(completion.finish == "failed" for completion in delivered.values())
        self._failed_batches = self._failed_batches + 1 if all_failed else 0

    def _keep(self, key: str, completion: Completion) -> None:
        if completion.finish in _NO_RESPONSE:
            self.failures[key] = replace(completion, finish="failed")
        else:
            self._store.add(key, keys.completion_record(completion))
            self._has_responded = True


def edited_responses(
    model: Model,
    clips: ClipSet,
    edits: Mapping[str, Sequence[tuple[Edit, ...]]],
    *,
    regime: str,
    max_new_tokens: int,
    openings: Sequence[str],
    cache: Cache,
) -> list[list[Completion]]:
    """For each clip, a greedy response under each of the `edits` listed for its id, with its `opening_log_probs`."""
    require_generative(model)
    require_at_least("max_new_tokens", max_new_tokens, 0)
    identity = model.identity
    scope = keys.text_scope(model) | keys.edited_responses_scope(max_new_tokens, openings) | keys.edited_scope(identity)
    store = RecordStore(cache_root(cache), "replies", scope, keys.model_labels(identity, f"{max_new_tokens} tokens"))

    def keys_of(request: Request) -> list[str]:
        return [keys.edited_response_key(request.key, each) for each in edits[request.clip.id]]

    def compute(inputs: Inputs, batch: Sequence[Request]) -> None:
        (request,) = batch
        given = inputs.build(request)
        edits_of = dict(zip(keys_of(request), edits[request.clip.id], strict=True))
        for attempt in inputs.batcher.attempts([key for key in edits_of if key not in store]):
            with attempt as part:
                own = [edits_of[key] for key in part]
                responses = require_generative(inputs.model).respond(given, own, max_new_tokens, openings)
                for key, response in zip(part, responses, strict=True):
                    store.add(key, keys.response_record(response))

    def entries(request: Request) -> tuple[tuple[RecordStore, str], ...]:
        return tuple((store, key) for key in keys_of(request))

    requests = fill(model, clips, cache, Computation("Generating", [store], entries, compute, regime, one_by_one=True))
    wanted = list(map(keys_of, requests))
    records = iter(store.read([key for own in wanted for key in own]))
    return [[keys.read_response(next(records)) for _ in own] for own in wanted]
