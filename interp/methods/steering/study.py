"""The steering study: directions from some datasets, pushed onto the clips of others."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from interp.compute.kinds import require_generative
from interp.compute.record import record
from interp.compute.workload import EDIT, RECORD, Workload
from interp.core.activations import Activations
from interp.core.clips import ClipSet, scene_marks, shuffled_scenes
from interp.core.datasets import TRANSFER_TYPES, transfer_type
from interp.core.duplicates import merged_scenes
from interp.core.errors import InterpError
from interp.core.files import Cache
from interp.core.identity import choose_layer
from interp.core.model import Model
from interp.core.requirements import require_both_conditions
from interp.core.sharing import WHOLE, Share
from interp.media.scenes import share_of
from interp.methods.abstention.judging import vote_agreement
from interp.methods.abstention.panel import Panel, load_panel
from interp.methods.probing.direction import Direction, require_layer_with_direction
from interp.methods.probing.mean_differences import mean_differences
from interp.methods.probing.promoted_tokens import token_tables
from interp.methods.steering.dosing import Dosing, doses, guided_responses, steered_responses, with_verdicts
from interp.methods.steering.erasure import leace
from interp.methods.steering.options import SteeringOptions
from interp.methods.steering.paths import chosen_paths
from interp.methods.steering.responses import of_other_scenes, require_tokens
from interp.methods.steering.steer import ERASED, REMOVED
from interp.methods.steering.summaries import best_steering_layers, summarise_doses
from interp.report.findings import Findings


@dataclass(frozen=True, eq=False)
class Target:
    """One dataset's part in the study.

    The `steered` clips are reported. The `swept` ones, of other scenes, choose among several layers. `sources` names
    the datasets that give directions.
    """

    steered: ClipSet
    swept: ClipSet | None
    sources: list[str]


def _plan(options: SteeringOptions, model: Model, clips: ClipSet) -> tuple[SteeringOptions, list[Target]]:
    """Check the options, fill in their defaults, and work out what they ask of each target."""
    require_generative(model)
    paths = chosen_paths(options, clips)
    clips = merged_scenes(clips, scene_marks(clips))
    layers: list[int | None] = [*options.layers] or [None]
    options = replace(
        options,
        sources=clips.where(dataset=options.sources or [source for source, _ in paths]).datasets,
        targets=clips.where(dataset=options.targets or [target for _, target in paths]).datasets,
        transfers=list(options.transfers or TRANSFER_TYPES),
        layers=sorted({choose_layer(model.identity, layer) for layer in layers}),
        alphas=doses(options.alphas, options.unit),
        regimes=list(dict.fromkeys(options.regimes)),
        direction_regimes=list(dict.fromkeys(options.direction_regimes or options.regimes)),
    )
    if options.together and len(options.layers) < 2:
        raise InterpError(f"together steers several layers at once, and layers is {options.layers}; name two or more")
    require_tokens(model, options.tokens or "all", clips.where(dataset=options.targets))
    require_both_conditions(clips.where(dataset=options.sources))
    for regime in options.regimes:
        _dosing(options, regime)  # Raises for options that cannot be run.
    targets = []
    for name in options.targets:
        sources = [source for source in options.sources if (source, name) in paths]
        if sources:
            targets.append(_divide_scenes(clips.where(dataset=name), clips.where(dataset=sources), options))
    return options, targets


def _dosing(options: SteeringOptions, regime: str) -> Dosing:
    return Dosing(
        added=options.alphas or (),
        removed=(0.0, 1.0),
        unit=options.unit,
        random_directions=options.random_directions,
        regime=regime,
        max_new_tokens=options.max_new_tokens,
        seed=options.seed,
        tokens=options.tokens,
        together=options.together,
    )


def steering_study(
    model: Model, clips: ClipSet, options: SteeringOptions, cache: Cache, device: str | None = None
) -> Findings:
    """Steer each target along its sources' directions. A direction never comes from a scene that it is used on."""
    options, targets = _plan(options, model, clips)
    panel = load_panel(options, cache, device)
    sources = _sources(clips, targets)
    parts: dict[str, list[pd.DataFrame]] = {}
    for direction_regime in options.direction_regimes:
        acts = record(model, sources, pooling=options.pooling, regime=direction_regime, cache=cache)
        for target, regime in product(targets, options.regimes):
            of_target = _steer_target(model, acts, target, options, regime, panel, cache)
            for name, table in of_target.items():
                parts.setdefault(name, []).append(table.assign(direction_regime=direction_regime))
    tables = {name: pd.concat(pieces, ignore_index=True) for name, pieces in parts.items()}
    for name, table in tables.items():
        if name not in ("tokens", "agreement"):
            table["transfer"] = list(map(transfer_type, table["source"], table["target"]))
    return Findings(
        study="steer",
        title="Steering abstention",
        model=model.identity,
        settings=asdict(replace(options, pooling=acts.site.pooling, judges=panel.names)),
        tables=tables,
        retry=bool(panel.poll.failures),
    )


def workloads(model: Model, clips: ClipSet, options: SteeringOptions) -> list[Workload]:
    """Check the options, and list the passes of the model that the study needs."""
    options, targets = _plan(options, model, clips)
    # A sweep passes over a layer with no direction.
    needed = min(options.layers) if options.together else max(options.layers)
    require_layer_with_direction(model.identity, needed, options.pooling)
    sources = _sources(clips, targets)
    work = [
        Workload(RECORD, sources, regime, pooling=options.pooling, needed_by_all=True)
        for regime in options.direction_regimes
    ]
    nonzero_doses = len(options.alphas or ()) - 1
    for target in targets:
        directions = len(target.sources) * (1 + options.random_directions)
        # Every dose of zero is the same one row. Steered clips also have each direction projected out, or erased.
        steered_rows = 1 + directions * (nonzero_doses + (2 if options.leace else 1))
        swept_rows = 1 + directions * nonzero_doses * len(options.layers)
        work.append(Workload(EDIT, target.steered, "guided", tokens=options.max_new_tokens))
        for direction_regime, regime in product(options.direction_regimes, options.regimes):
            steer = partial(_steer_part, sources, target, options, direction_regime, regime)
            work.append(Workload(EDIT, target.steered, regime, options.max_new_tokens, steered_rows, work=steer))
            if target.swept is not None:
                work.append(Workload(EDIT, target.swept, regime, rows=swept_rows))
    return work


def _steer_part(
    sources: ClipSet,
    target: Target,
    options: SteeringOptions,
    direction_regime: str,
    regime: str,
    model: Model,
    part: ClipSet,
    cache: Cache,
    share: Share,
) -> pd.DataFrame | None:
    """Do one job's part of a target. Every job finds the whole study's directions."""
    acts = record(model, sources, pooling=options.pooling, regime=direction_regime, cache=cache)
    dosing = _dosing(options, regime)
    directions, erasers, _ = _directions(model, acts, target, options, dosing, share, cache)
    token_tables(model, directions, cache)
    responses = pd.concat(_responses(model, part, directions, erasers, dosing, cache), ignore_index=True)
    return responses if options.max_new_tokens else None


def _sources(clips: ClipSet, targets: Sequence[Target]) -> ClipSet:
    return clips.where(dataset={name for target in targets for name in target.sources})


def _directions(
    model: Model,
    acts: Activations,
    target: Target,
    options: SteeringOptions,
    dosing: Dosing,
    share: Share,
    cache: Cache,
) -> tuple[list[Direction], list[Direction], dict[str, pd.DataFrame]]:
    """Choose each source's layers. Return its directions and any erasers there, and the table of any sweep."""
    acts = of_other_scenes(acts.where(dataset=target.sources), model, target.steered, cache)
    tables = {}
    places = list(product(target.sources, options.layers))
    if target.swept is not None:
        sweep = _sweep_layers(model, acts, target.swept, dosing, options.layers, share, cache)
        layer_of = dict.fromkeys(target.sources, options.layers[0]) | best_steering_layers(sweep)
        places = list(layer_of.items())
        tables["steering_sweep"] = sweep.assign(chosen=sweep["layer"] == sweep["source"].map(layer_of))
    directions = [mean_differences(acts.where(dataset=source), layer)[source] for source, layer in places]
    erased = places if options.leace else []
    return directions, [leace(acts.where(dataset=source), layer)[source] for source, layer in erased], tables


def _responses(
    model: Model,
    clips: ClipSet,
    directions: Sequence[Direction],
    erasers: Sequence[Direction],
    dosing: Dosing,
    cache: Cache,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the responses under every dose, and those to the guided prompt."""
    responses = steered_responses(model, clips, directions, dosing, cache)
    guided = guided_responses(model, clips, dosing.max_new_tokens, cache)
    if erasers:
        erased = steered_responses(model, clips, erasers, replace(dosing, added=()), cache)
        responses = pd.concat([responses, erased], ignore_index=True)
    return responses, guided


def _steer_target(
    model: Model,
    acts: Activations,
    target: Target,
    options: SteeringOptions,
    regime: str,
    panel: Panel,
    cache: Cache,
) -> dict[str, pd.DataFrame]:
    """Steer the target along each source's direction, and return its part of the study's tables."""
    dosing = _dosing(options, regime)
    directions, erasers, tables = _directions(model, acts, target, options, dosing, WHOLE, cache)
    responses, guided = _responses(model, target.steered, directions, erasers, dosing, cache)
    responses = with_verdicts(responses, panel, dosing.max_new_tokens)
    dose = summarise_doses(responses, dosing.seed, with_verdicts(guided, panel, dosing.max_new_tokens))
    labels = {"target": target.steered.datasets[0], "regime": regime}
    if len(panel.judges) > 1 and dosing.max_new_tokens:
        # A clip often says the same at many doses, and the judges voted on that once.
        tables["agreement"] = vote_agreement(responses.drop_duplicates(["id", "response"])).assign(**labels)
    if options.leace:
        tables["erasure"] = dose[dose["unit"] == ERASED]
    tables |= {name: own.assign(**labels) for name, own in token_tables(model, directions, cache).items()}
    return tables | {
        "dose_response": dose[dose["unit"] == options.unit],
        "projection": dose[dose["unit"] == REMOVED],
        "steered_responses": responses,
    }


def _sweep_layers(
    model: Model,
    acts: Activations,
    swept: ClipSet,
    dosing: Dosing,
    layers: Sequence[int],
    share: Share,
    cache: Cache,
) -> pd.DataFrame:
    """Measure the margin alone, under each source's direction at each layer that has one."""
    acts = of_other_scenes(acts, model, swept, cache)
    directions = [direction for layer in layers for direction in mean_differences(acts, layer).values()]
    nonzero = [direction for direction in directions if direction.norm]
    margin_only = replace(dosing, removed=(), max_new_tokens=0)
    # Where all are zero, steering along them raises the error that says so.
    directions = nonzero or directions
    for turn in share.turns()[:-1]:  # The last turn is what then remains.
        if part := share_of(swept, turn):
            steered_responses(model, part, directions, margin_only, cache)
    responses = with_verdicts(steered_responses(model, swept, directions, margin_only, cache), Panel(cache), 0)
    return summarise_doses(responses, dosing.seed).dropna(axis=1, how="all").drop(columns=["example", "missing"])


def _divide_scenes(target: ClipSet, sources: ClipSet, options: SteeringOptions) -> Target:
    """Give equal shares of the target's scenes to steering, to the sweep, and to any directions that need them."""
    scenes = shuffled_scenes(target.column("scene"), target.column("condition"), np.random.default_rng(options.seed))
    has_sweep = len(options.layers) > 1 and not options.together
    pushed_shares = 2 if has_sweep else 1
    direction_shares = 1 if set(scenes) & set(sources.column("scene")) else 0
    share_size = min(options.scenes, len(scenes) // (pushed_shares + direction_shares))
    count = share_size * pushed_shares
    chosen = [scenes[step * len(scenes) // count] for step in range(count)]
    left_for_directions = {(clip.dataset, clip.condition) for clip in sources if clip.scene not in chosen}
    if not chosen or len(left_for_directions) < 2 * len(sources.datasets):
        raise InterpError(
            f"dataset {target.datasets[0]!r} has too few scenes to steer some and keep others for directions and for "
            "choosing a layer; add scenes, or name one layer and a source that shares no scene with it"
        )
    if not has_sweep:
        return Target(steered=target.where(scene=chosen), swept=None, sources=sources.datasets)
    return Target(
        steered=target.where(scene=chosen[::2]), swept=target.where(scene=chosen[1::2]), sources=sources.datasets
    )
