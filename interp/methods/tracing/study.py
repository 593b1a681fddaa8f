"""The tracing study: patching, knockout and the lens on a sample of scenes."""

import warnings
from dataclasses import asdict, dataclass
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from interp.compute.kinds import require_transformers
from interp.compute.record import record
from interp.compute.site_choice import choose_tower
from interp.compute.stacks import stack_of
from interp.compute.traces import require_traceable
from interp.compute.workload import COMPLETE, EDIT, RECORD, Workload
from interp.core.accepted import accepted_answers
from interp.core.clips import CONDITIONS, ClipSet, scene_marks, shuffled_scenes
from interp.core.duplicates import merged_scenes
from interp.core.errors import InterpError, require_choice
from interp.core.files import Cache
from interp.core.identity import choose_layer
from interp.core.model import Model
from interp.core.options import MAX_NEW_TOKENS
from interp.core.sharing import Share
from interp.core.sites import ATTENTION_MASK, Stack
from interp.core.tracing import Patch
from interp.methods.probing.direction import Direction
from interp.methods.probing.mean_differences import mean_differences
from interp.methods.steering.responses import of_other_scenes
from interp.methods.tracing.knockout import knockout, knockouts
from interp.methods.tracing.lens import lens_map, logit_lens
from interp.methods.tracing.measures import (
    ANSWER,
    MARGIN,
    own_replies,
    require_a_clean_run,
    require_measures,
    require_true_answers,
)
from interp.methods.tracing.options import TraceOptions
from interp.methods.tracing.patching import METHODS, checked_sides, groups_to_patch, patch, points_to_patch
from interp.methods.tracing.recovery import TooAlikeWarning, gradient_agreement
from interp.methods.tracing.runs import chosen_layers
from interp.methods.tracing.twins import match_twins
from interp.report.findings import Findings

DIRECTION = "direction"


@dataclass(frozen=True, eq=False)
class _Dataset:
    """A dataset's `traced` scenes, and the `others` that give its direction, if one is measured."""

    traced: ClipSet
    others: ClipSet | None


def _plan(model: Model, clips: ClipSet, options: TraceOptions) -> list[_Dataset]:
    """Check the options that need no sizes, and choose the scenes."""
    require_traceable(model)
    choose_tower(model, options.tower)
    checked_sides(options.into)
    choose_layer(model.identity, options.direction_layer)
    for method in options.methods or [""]:
        require_choice("method", method, METHODS)
    for measure in options.measures or [""]:
        require_choice("measure", measure, (ANSWER, MARGIN, DIRECTION))
    if of_the_reply := _of_the_reply(options):
        require_measures(model, of_the_reply, options.regime)
    clips = merged_scenes(clips, scene_marks(clips))
    twins = match_twins(clips, options.differ)
    if ANSWER in options.measures:
        require_true_answers([each.control for each in twins])
    matched = clips.where(id={clip.id for each in twins for clip in (each.control, each.void)})
    return [_divide_scenes(matched.where(dataset=name), options) for name in matched.datasets]


def _of_the_reply(options: TraceOptions) -> list[str]:
    return [measure for measure in dict.fromkeys(options.measures) if measure != DIRECTION]


def _divide_scenes(clips: ClipSet, options: TraceOptions) -> _Dataset:
    scenes = shuffled_scenes(clips.column("scene"), clips.column("dataset"), np.random.default_rng(options.seed))
    if DIRECTION not in options.measures:
        return _Dataset(clips.where(scene=scenes[: options.scenes]), None)
    if len(scenes) < 2:
        raise InterpError(f"{clips.datasets[0]!r} has one scene, and its direction must come from another; add scenes")
    count = min(options.scenes, len(scenes) // 2)
    return _Dataset(clips.where(scene=scenes[:count]), clips.where(scene=scenes[count:]))


def _layers(options: TraceOptions, stack: Stack, component: str, model: Model) -> list[int] | None:
    """The layers asked for that this component has. The last is the residual stream's alone."""
    if not options.layers:
        return None
    layers = chosen_layers(options.layers, range(max(model.identity.layers, stack.blocks + 1)), model.identity.name)
    return [layer for layer in layers if layer in stack.layers_with(component)] or layers


def _knocks_out(options: TraceOptions, language: Stack) -> bool:
    """A model whose attention cannot be knocked out is traced without that, unless the options ask for it."""
    return ATTENTION_MASK in language.components or bool(options.paths or options.window)


def _trace(model: Model, dataset: _Dataset, options: TraceOptions, cache: Cache) -> dict[str, pd.DataFrame]:
    clips = dataset.traced
    regime = options.regime
    of_the_reply = _of_the_reply(options)
    tables = {}
    if ANSWER in of_the_reply:
        replies = own_replies(model, list(clips.where(condition="control")), regime, cache)
        tables["control_replies"] = replies.drop(columns="written")
        if not replies["answer_at"].any():  # Other measures, and other datasets, can still be traced.
            of_the_reply.remove(ANSWER)
    measures: list[str | Direction] = [*of_the_reply]
    if dataset.others is not None:
        acts = of_other_scenes(record(model, dataset.others, regime=regime, cache=cache), model, clips, cache)
        measures += mean_differences(acts, layer=choose_layer(model.identity, options.direction_layer)).values()
    if not measures:
        return tables
    patched = stack_of(model, options.tower == "vision", cache)
    language = stack_of(model, False, cache)
    patching = [
        patch(
            model,
            clips,
            tokens=options.tokens or None,
            component=component,
            layers=_layers(options, patched, component, model),
            tower=options.tower,
            measure=measures,
            into=options.into,
            differ=options.differ,
            method=method,
            regime=regime,
            cache=cache,
        )
        for component, method in product(dict.fromkeys(options.components), dict.fromkeys(options.methods))
    ]
    tables["patching"] = pd.concat(patching)
    if _knocks_out(options, language):
        tables["knockout"] = knockout(
            model,
            clips,
            paths=options.paths or None,
            layers=_layers(options, language, ATTENTION_MASK, model),
            window=options.window,
            measure=measures,
            regime=regime,
            cache=cache,
        )
    layers = _layers(options, language, "residual", model)
    lensed = of_the_reply or [MARGIN]
    tables["lens"] = logit_lens(model, clips, layers=layers, measure=lensed, regime=regime, cache=cache)
    return tables


def _twins_to_show(model: Model, clips: ClipSet, options: TraceOptions) -> ClipSet | None:
    """The first control and void that have videos and an answer, if the lens can be mapped over their frames."""
    for each in match_twins(clips, options.differ):
        if each.control.video and each.void.video and each.control.answer and require_traceable(model).has_patch_places:
            return ClipSet([each.control, each.void])
    return None


def _lens_map(model: Model, twins: ClipSet, options: TraceOptions, cache: Cache) -> pd.DataFrame:
    words = accepted_answers(str(twins[0].answer))[:1]
    return lens_map(model, twins, words=words, regime=options.regime, cache=cache)


def trace_study(model: Model, clips: ClipSet, options: TraceOptions, cache: Cache) -> Findings:
    datasets = _plan(model, clips, options)
    parts = [_trace(model, dataset, options, cache) for dataset in datasets]
    names = dict.fromkeys(name for part in parts for name in part)
    tables = {name: pd.concat([part[name] for part in parts if name in part], ignore_index=True) for name in names}
    if "patching" not in tables:
        require_a_clean_run(tables["control_replies"])
    if set(options.methods) == set(METHODS):
        tables["gradient_agreement"] = gradient_agreement(tables["patching"])
    shown = _twins_to_show(model, datasets[0].traced, options)
    if shown is not None:
        tables["lens_map"] = _lens_map(model, shown, options, cache)
    title = "Where the twins part"
    return Findings(
        study="trace", title=title, model=model.identity, settings=asdict(options), tables=tables, clips=shown
    )


def workloads(model: Model, clips: ClipSet, options: TraceOptions) -> list[Workload]:
    """Check the options, and list the passes of the model that the study needs."""
    datasets = _plan(model, clips, options)
    name = model.identity.name
    vision = options.tower == "vision"
    filmed = any(clip.video for clip in clips)
    patched, language = (require_transformers(model).stack(each) for each in (vision, False))
    groups = groups_to_patch(options.tokens or None, vision, model.identity.frames if filmed else 0)
    patches = [
        Patch(point, group)
        for component in options.components or [""]
        for point in points_to_patch(patched, [component], _layers(options, patched, component, model), vision, name)
        for group in groups
    ]
    cuts = []
    if _knocks_out(options, language):
        layers = _layers(options, language, ATTENTION_MASK, model)
        cuts = knockouts(language, options.paths or None, layers, options.window, filmed, name)
    runs = len(cuts) + ("exact" in options.methods) * len(patches) * len(set(options.into)) / len(CONDITIONS)
    work = []
    if shown := _twins_to_show(model, datasets[0].traced, options):
        work.append(Workload(EDIT, shown, options.regime, work=partial(_map_part, options)))
    for dataset in datasets:
        if dataset.others is not None:
            work.append(Workload(RECORD, dataset.others, options.regime, needed_by_all=True))
        # A run recomputes about half of the layers, and half of the tokens.
        trace = partial(_trace_part, dataset.others, options)
        work.append(Workload(EDIT, dataset.traced, options.regime, rows=round(runs / 4) + 1, work=trace))
        if ANSWER in options.measures:
            controls = dataset.traced.where(condition="control")
            work.append(Workload(COMPLETE, controls, options.regime, tokens=MAX_NEW_TOKENS, entropy=(0, 0)))
    return work


def _map_part(options: TraceOptions, model: Model, part: ClipSet, cache: Cache, _: Share) -> None:
    _lens_map(model, part, options, cache)


def _trace_part(
    others: ClipSet | None, options: TraceOptions, model: Model, part: ClipSet, cache: Cache, _: Share
) -> None:
    with warnings.catch_warnings(action="ignore", category=TooAlikeWarning):  # Of this part alone.
        _trace(model, _Dataset(part, others), options, cache)
