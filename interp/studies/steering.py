"""The steering study: directions from some datasets, pushed onto the clips of others."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from interp.analysis.directions import mean_differences
from interp.analysis.doses import best_steering_layers, summarise_doses
from interp.analysis.transfer_types import TRANSFER_TYPES, transfer_type
from interp.compute.record import record
from interp.compute.steerable import require_steerable
from interp.compute.tokens import promoted_tokens
from interp.core.activations import Activations
from interp.core.clips import ClipSet, require_both_conditions, shuffled_scenes
from interp.core.directions import Direction
from interp.core.errors import InterpError, listing, require_at_least, require_choice
from interp.core.identity import choose_layer
from interp.core.model import Model
from interp.core.sharing import Share
from interp.core.steering import REMOVED
from interp.media.scenes import share_of
from interp.studies.dose import Dosing, doses, guided_responses, steered_responses
from interp.studies.findings import Findings


@dataclass(frozen=True, kw_only=True)
class SteeringPlan:
    """Empty `sources`, `targets` or `transfers` mean all. At most `scenes` of each target are steered.

    Of several `layers`, each path takes the one that a sweep on other scenes of its target picks. Every one of the
    `direction_regimes` (by default the `regimes`) gives directions for every one of the `regimes` of inference.
    """

    sources: Sequence[str] = ()
    targets: Sequence[str] = ()
    transfers: Sequence[str] = ()
    layers: Sequence[int] = ()
    alphas: Sequence[float] | None = None
    unit: str = "relative"
    scenes: int = 50
    random_directions: int = 3
    max_new_tokens: int = 16
    regimes: Sequence[str] = ("standard",)
    direction_regimes: Sequence[str] = ()
    pooling: str | None = None
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Target:
    """The clips that are steered and reported, others that choose the layer, and the datasets that give directions."""

    steered: ClipSet
    swept: ClipSet | None
    sources: list[str]


def resolved(plan: SteeringPlan, model: Model, clips: ClipSet) -> tuple[SteeringPlan, list[Target]]:
    """The plan, checked and with its defaults filled in, and what it asks of each target."""
    require_steerable(model)
    require_at_least("scenes", plan.scenes, 1)
    for name in plan.transfers:
        require_choice("transfer", name, TRANSFER_TYPES)
    plan = replace(
        plan,
        sources=clips.where(dataset=plan.sources or clips.datasets).datasets,
        targets=clips.where(dataset=plan.targets or clips.datasets).datasets,
        transfers=list(plan.transfers or TRANSFER_TYPES),
        layers=sorted({choose_layer(model.identity, layer) for layer in list(plan.layers) or [None]}),  # type: ignore[list-item]
        alphas=doses(plan.alphas, plan.unit),
        regimes=list(dict.fromkeys(plan.regimes)),
        direction_regimes=list(dict.fromkeys(plan.direction_regimes or plan.regimes)),
    )
    require_both_conditions(clips.where(dataset=plan.sources))
    for regime in plan.regimes:
        dosing_of(plan, regime)
    paths = {name: [s for s in plan.sources if transfer_type(s, name) in plan.transfers] for name in plan.targets}
    if not any(paths.values()):
        raise InterpError(f"no source and target differ by {listing(plan.transfers)}; name other datasets or transfers")
    return plan, [_target(clips.where(dataset=t), clips.where(dataset=s), plan) for t, s in paths.items() if s]


def dosing_of(plan: SteeringPlan, regime: str) -> Dosing:
    return Dosing(
        plan.alphas or (), (0.0, 1.0), plan.unit, plan.random_directions, regime, plan.max_new_tokens, plan.seed
    )


def steering_study(model: Model, clips: ClipSet, plan: SteeringPlan, cache: str | Path | None) -> Findings:
    """A direction never comes from a scene that it is used on."""
    plan, targets = resolved(plan, model, clips)
    sources = clips.where(dataset={name for target in targets for name in target.sources})
    parts: dict[str, list[pd.DataFrame]] = {}
    for origin in plan.direction_regimes:
        acts = record(model, sources, pooling=plan.pooling, regime=origin, cache=cache)
        for target, regime in product(targets, plan.regimes):
            for name, table in _steer(model, acts, target, dosing_of(plan, regime), plan.layers, cache).items():
                parts.setdefault(name, []).append(table.assign(direction_regime=origin))
    tables = {name: pd.concat(own, ignore_index=True) for name, own in parts.items()}
    for table in tables.values():
        table["transfer"] = list(map(transfer_type, table["source"], table["target"]))
    tables["tokens"] = tables["tokens"].drop(columns="transfer")
    return Findings("steer", model.identity, asdict(replace(plan, pooling=acts.site.pooling)), tables)


def steer_share(model: Model, clips: ClipSet, plan: SteeringPlan, share: Share, cache: str | Path | None) -> None:
    """Fill the cache with one job's part of the study's replies. Every job needs all the sources' activations."""
    plan, targets = resolved(plan, model, clips)
    for origin, target, regime in product(plan.direction_regimes, targets, plan.regimes):
        if (own := share_of(target.steered, share)) is not None:
            sources = clips.where(dataset=target.sources)
            acts = _without(record(model, sources, pooling=plan.pooling, regime=origin, cache=cache), target.steered)
            _steer(model, acts, replace(target, steered=own), dosing_of(plan, regime), plan.layers, cache)


def _steer(
    model: Model, acts: Activations, target: Target, dosing: Dosing, layers: Sequence[int], cache: str | Path | None
) -> dict[str, pd.DataFrame]:
    tables, chosen = {}, dict.fromkeys(target.sources, layers[0])
    acts = _without(acts.where(dataset=target.sources), target.steered)
    if target.swept is not None:
        others = _without(acts, target.swept)
        candidates = [d for layer in layers for d in mean_differences(others, layer).values() if d.norm]
        swept = steered_responses(
            model, target.swept, candidates or _at(others, chosen), replace(dosing, removed=(), max_new_tokens=0), cache
        )
        sweep = summarise_doses(swept, dosing.seed).dropna(axis=1, how="all").drop(columns="example")
        chosen |= best_steering_layers(sweep)
        tables["steering_sweep"] = sweep.assign(chosen=sweep["layer"] == sweep["source"].map(chosen))
    directions = _at(acts, chosen)
    responses = steered_responses(model, target.steered, directions, dosing, cache)
    guided = guided_responses(model, target.steered, dosing.max_new_tokens, cache)
    dose = summarise_doses(responses, dosing.seed, guided)
    tokens = pd.concat(promoted_tokens(model, direction, cache=cache) for direction in directions)
    return tables | {
        "dose_response": dose[dose["unit"] != REMOVED],
        "projection": dose[dose["unit"] == REMOVED],
        "steered_responses": responses,
        "tokens": tokens.assign(target=target.steered.datasets[0], regime=dosing.regime),
    }


def _at(acts: Activations, layers: dict[str, int]) -> list[Direction]:
    return [mean_differences(acts.where(dataset=source), layer)[source] for source, layer in layers.items()]


def _without(acts: Activations, clips: ClipSet) -> Activations:
    return acts._subset(~np.isin(acts.clips.column("scene"), clips.column("scene")))


def _target(target: ClipSet, sources: ClipSet, plan: SteeringPlan) -> Target:
    """Steering, the sweep and any directions that need the target's scenes get equal shares of them."""
    scenes = shuffled_scenes(target.column("scene"), target.column("condition"), np.random.default_rng(plan.seed))
    sweeps, shared = len(plan.layers) > 1, bool(set(scenes) & set(sources.column("scene")))
    count = min(plan.scenes, len(scenes) // (1 + sweeps + shared)) * (1 + sweeps)
    chosen = [scenes[step * len(scenes) // count] for step in range(count)]
    remaining = {(clip.dataset, clip.condition) for clip in sources if clip.scene not in chosen}
    if not chosen or len(remaining) < 2 * len(sources.datasets):
        raise InterpError(
            f"dataset {target.datasets[0]!r} has too few scenes to steer some and keep others for directions and for "
            "choosing a layer; add scenes, or name one layer and a source that shares no scene with it"
        )
    swept = target.where(scene=chosen[1::2]) if sweeps else None
    return Target(target.where(scene=chosen[:: 1 + sweeps]), swept, sources.datasets)
