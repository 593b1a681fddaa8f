"""Patched, knocked-out and lensed runs, through the cache."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from interp.cache.stores import RecordStore
from interp.compute import keys
from interp.compute.batching import Batcher
from interp.compute.cached import Computation, fill
from interp.compute.inputs import Inputs, Request
from interp.compute.kinds import require_generative
from interp.core.clips import Clip, ClipSet
from interp.core.files import Cache, cache_root
from interp.core.model import Model
from interp.core.tracing import Change, Measure, Outcome, Patch
from interp.models.generative.model import GenerativeModel


@dataclass(frozen=True, eq=False)
class Trace:
    """Runs of one clip: one for each of `changes`, in all of which the `measures` are taken."""

    clip: Clip
    changes: Sequence[Change]
    measures: Sequence[Measure]
    donor: Clip | None = None


def require_traceable(model: Model) -> GenerativeModel:
    return require_generative(model, "be traced")


def _store(model: Model, kind: str, cache: Cache) -> RecordStore:
    identity = model.identity
    scope = keys.model_scope(identity) | (keys.edited_scope(identity) if kind == "traces" else {})
    return RecordStore(cache_root(cache), kind, scope, keys.model_labels(identity))


def traced_outcomes(
    model: Model, traces: Sequence[Trace], *, regime: str, by_gradient: bool = False, cache: Cache
) -> list[list[Outcome]]:
    """For each trace, the outcome of each of its changes. `by_gradient` estimates those of patches to first order."""
    require_traceable(model)
    store = _store(model, "traces", cache)
    traces_of: dict[str, list[Trace]] = defaultdict(list)
    for trace in traces:
        traces_of[trace.clip.id].append(trace)
    donors = [trace.donor for trace in traces if trace.donor]
    requests = Inputs(model, cache).requests(_distinct(donors), regime) if donors else []
    donor_of = {request.clip.id: request for request in requests}
    patches = {change for trace in traces for change in trace.changes if isinstance(change, Patch)}
    joins: dict[Change, keys.Scope] = {patch: keys.joins_scope(model, patch.point) for patch in patches}
    known: dict[Trace, dict[Change, list[str]]] = {}

    def keys_of(trace: Trace, request: Request) -> dict[Change, list[str]]:
        def made(how: object) -> dict[Change, list[str]]:
            donor = donor_of[trace.donor.id].key if trace.donor else ""
            return {
                each: keys.outcome_keys(
                    request.key, donor, each, trace.measures, {"by_gradient": how, **joins.get(each, {})}
                )
                for each in (None, *trace.changes)
            }

        if trace not in known:
            known[trace] = (
                made("with gradients on") | _sound_estimates(store, made(True)) if by_gradient else made(False)
            )
        return known[trace]

    def entries(request: Request) -> tuple[tuple[RecordStore, str], ...]:
        by_change = (own for trace in traces_of[request.clip.id] for own in keys_of(trace, request).values())
        return tuple((store, key) for own in by_change for key in own)

    def compute(inputs: Inputs, batch: Sequence[Request]) -> None:
        from interp.models.generative.tracer import Tracer

        (request,) = batch
        for trace in traces_of[request.clip.id]:
            wanted = keys_of(trace, request)
            missing = [change for change, own in wanted.items() if not all(key in store for key in own)]
            if not missing:
                continue
            donor = inputs.build(donor_of[trace.donor.id]) if trace.donor else None
            # All the changes, so that the tracer knows whether the inputs are pixels.
            tracer = Tracer(
                require_traceable(inputs.model), inputs.build(request), donor, trace.changes, trace.measures
            )
            outcomes: dict[Change, Outcome] = {None: tracer.plain}
            changes = [change for change in missing if change is not None]
            # Estimates are all made in one row, so only memory limits them.
            for attempt in (Batcher(inputs.model, len(changes)) if by_gradient else inputs.batcher).attempts(changes):
                with attempt as part:
                    outcomes.update(zip(part, tracer.outcomes(part, by_gradient), strict=True))
            for change, outcome in outcomes.items():
                for key, record in zip(wanted[change], keys.outcome_records(outcome, len(trace.measures)), strict=True):
                    store.add(key, record)

    pixels = any(patch.point.vision for patch in patches)
    computation = Computation("Tracing", [store], entries, compute, regime, one_by_one=True, pixels=pixels)
    request_of = {each.clip.id: each for each in fill(model, _distinct([t.clip for t in traces]), cache, computation)}
    wanted = [[keys_of(trace, request_of[trace.clip.id])[change] for change in trace.changes] for trace in traces]
    records = iter(store.read([key for of_trace in wanted for own in of_trace for key in own]))
    return [[keys.read_outcome([next(records) for _ in own]) for own in of_trace] for of_trace in wanted]


def _sound_estimates(store: RecordStore, earlier: dict[Change, list[str]]) -> dict[Change, list[str]]:
    """Of the keys of interp 0.2.0, those whose estimates had gradients. A call with none stored only zero effects."""
    stored = {change: own for change, own in earlier.items() if all(key in store for key in own)}
    if None not in stored:
        return {}
    records = iter(store.read([key for own in stored.values() for key in own]))
    values = {change: [next(records)[0] for _ in own] for change, own in stored.items()}
    moved = [change for change in stored if None not in values[change] and values[change] != values[None]]
    sound = {store.shard_of(stored[change][0]) for change in moved}
    return {change: own for change, own in stored.items() if store.shard_of(own[0]) in sound}


def _distinct(clips: Sequence[Clip]) -> ClipSet:
    return ClipSet({clip.id: clip for clip in clips}.values())


def lens_maps(
    model: Model, clips: ClipSet, words: Mapping[str, Sequence[str]], regime: str, cache: Cache
) -> list[pd.DataFrame]:
    """For each clip, the logit lens at its patches, for the `words` listed under its id."""
    require_traceable(model)
    store = _store(model, "lens-maps", cache)

    def key_of(request: Request) -> str:
        return keys.lens_map_key(request.key, words[request.clip.id])

    def compute(inputs: Inputs, batch: Sequence[Request]) -> None:
        from interp.models.generative.patch_lens import lens_at_patches

        (request,) = batch
        table = lens_at_patches(require_traceable(inputs.model), inputs.build(request), words[request.clip.id])
        store.add(key_of(request), table.to_dict("list"))

    computation = Computation(
        "Mapping the lens",
        [store],
        lambda each: ((store, key_of(each)),),
        compute,
        regime,
        one_by_one=True,
        pixels=True,
    )
    return list(map(pd.DataFrame, store.read(list(map(key_of, fill(model, clips, cache, computation))))))
