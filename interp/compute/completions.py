"""Plain responses from a local model or an endpoint, through the cache."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from interp.cache.stores import RecordStore
from interp.compute import keys
from interp.compute.editable import gate_label, gate_of
from interp.compute.filling import Computation, Filler
from interp.compute.inputs import Request
from interp.core.clips import ClipSet
from interp.core.digests import digest
from interp.core.errors import InterpError, InterpWarning
from interp.core.files import cache_root
from interp.core.model import OWN_TEMPERATURE, Completion, Decoding, Editable, Generates, Model, ModelInput

_FAILED_BATCHES_IN_A_ROW = 2
_TRIES_FOR_A_FIRST_RESPONSE = 32
_NO_RESPONSE = ("failed", "unanswered")


def completion_store(model: Model, decoding: Decoding, entropy: Sequence[int], root: Path) -> RecordStore:
    gate = gate_of(model)
    identity = model.identity
    scope = keys.text_scope(model) | keys.completions_scope(decoding, entropy, gate)
    detail = f"temperature {decoding.temperature:g}"
    detail += f", top-p {decoding.top_p:g}" if decoding.top_p < 1 else ""
    detail += ", strict JSON" if decoding.json_keys else ""
    return RecordStore(root, "answers", scope, keys.model_labels(identity, detail + gate_label(model)))


def completions(
    model: Model,
    clips: ClipSet,
    regime: str,
    decoding: Decoding,
    entropy: Sequence[int],
    cache: str | Path | None,
    alongside: Sequence[str] = (),
) -> list[Completion]:
    """One for each clip. Only finished responses are cached, and the rest are `failed`.

    `entropy` seeds the sampling, where the temperature is above 0. A local model also responds under the regimes
    `alongside`, into the cache, while it has each video at hand.
    """
    if not isinstance(model, Generates):
        raise InterpError(f"{model.identity.name} does not generate text; use a video-language model")
    root = cache_root(cache)
    store = completion_store(model, decoding, entropy, root)
    # An endpoint gains nothing by it, and a gate has yet to be checked against those regimes.
    if not isinstance(model, Editable) or gate_of(model):
        alongside = ()
    filler = Filler(model, clips, root, regime, alongside=alongside)
    completer = _Completer(model, decoding, entropy, store)
    computation = Computation(
        description="Answering",
        stores=[store],
        entries=lambda request: ((store, request.key),),
        batch_size=model.batch_size,
        compute=completer.complete,
        on_worker=lambda _: partial(
            completions, regime=regime, decoding=decoding, entropy=entropy, cache=root, alongside=alongside
        ),
    )
    filler.fill_on_workers(computation)
    completer.has_responded = any(map(computation.is_done, filler.requests))
    with suppress(_GiveUpError):
        filler.fill(computation)

    stored = [request.key for request in filler.requests if request.key in store]
    finished = dict(zip(stored, map(keys.read_completion, store.read(stored)), strict=True))
    for note in dict.fromkeys(completion.problem for completion in finished.values()):
        if note:  # It is stored with the response, so that a run from the cache says it too.
            warnings.warn(f"{model.identity.name}: {note}", InterpWarning, stacklevel=4)
    results = completer.failures | finished
    return [results.get(request.key, Completion("", "failed")) for request in filler.requests]


def temperature_label(given: Sequence[Completion]) -> str:
    """What follows the name of a model that did not respond at the temperature asked for."""
    return ", own temperature" if any(OWN_TEMPERATURE in completion.problem for completion in given) else ""


class _GiveUpError(Exception):
    """The clips that remain are not worth trying."""


class _Completer:
    """Stores the responses of each batch, and gives up once whole batches keep failing.

    Clips that a server passes over, as its content filter does on every run, stop nothing as long as it has responded
    to others.
    """

    def __init__(self, model: Generates, decoding: Decoding, entropy: Sequence[int], store: RecordStore) -> None:
        self._model = model
        self._decoding = decoding
        self._entropy = list(entropy)
        self._store = store
        self._failed_batches = 0
        self.has_responded = False
        self.failures: dict[str, Completion] = {}

    def complete(self, batch: Sequence[Request], inputs: list[ModelInput]) -> None:
        # Each clip has a seed of its own, so a sample does not depend on what it is batched with.
        seeds = [int(digest([request.key, self._entropy])[:7], 16) for request in batch]
        delivered: dict[int, Completion] = {}
        with self._store:  # Written after every batch, because an endpoint's responses are paid for.
            try:
                self._model.complete(inputs, self._decoding, seeds, delivered.__setitem__)
            finally:
                for row, completion in list(delivered.items()):
                    self._keep(batch[row].key, completion)
        all_failed = all(completion.finish == "failed" for completion in delivered.values())
        self._failed_batches = self._failed_batches + 1 if all_failed else 0
        never_responds = not self.has_responded and len(self.failures) >= _TRIES_FOR_A_FIRST_RESPONSE
        if never_responds or self._failed_batches == _FAILED_BATCHES_IN_A_ROW:
            raise _GiveUpError

    def _keep(self, key: str, completion: Completion) -> None:
        if completion.finish in _NO_RESPONSE:
            self.failures[key] = replace(completion, finish="failed")
        else:
            self._store.add(key, keys.completion_record(completion))
            self.has_responded = True
