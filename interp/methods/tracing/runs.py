"""A tidy table of traced runs, which patching, knockout and the lens each summarise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from interp.compute.traces import Trace, traced_outcomes
from interp.core.clips import Clip, ClipSet
from interp.core.errors import InterpError
from interp.core.files import Cache
from interp.core.model import Model
from interp.core.sites import HookPoint, Stack
from interp.core.tracing import Change, Measure
from interp.methods.probing.direction import Direction
from interp.methods.tracing.measures import Measures, answer_at


@dataclass(frozen=True, eq=False)
class Subject:
    """A clip that is traced, with its measures by name, and the twin that it takes activations from, if any."""

    clip: Clip
    measures: Mapping[str, Measure]
    donor: Clip | None = None


def run_table(
    model: Model,
    subjects: Sequence[Subject],
    changes: Sequence[Change],
    regime: str,
    cache: Cache,
    by_gradient: bool = False,
) -> pd.DataFrame:
    """Give a row for each subject, measure and change, which `subject` and `change` number in the order given.

    `value` is the measure under the change and `plain` without it. Where a change cannot be made, `problem` says why.
    """
    traces = [Trace(each.clip, [None, *changes], list(each.measures.values()), each.donor) for each in subjects]
    outcomes = traced_outcomes(model, traces, regime=regime, by_gradient=by_gradient, cache=cache)
    rows = [
        {
            "subject": number,
            "change": change,
            "dataset": subject.clip.dataset,
            "scene": subject.clip.scene,
            "condition": subject.clip.condition,
            "measure": name,
            "answer_at": answer_at(measure),
            "plain": plain.values[place],
            "value": outcome.values[place] if outcome.values else np.nan,
            "top_token": outcome.top_token,
            "problem": outcome.problem,
        }
        for number, (subject, (plain, *changed)) in enumerate(zip(subjects, outcomes, strict=True))
        for place, (name, measure) in enumerate(subject.measures.items())
        for change, outcome in enumerate(changed)
    ]
    return pd.DataFrame(rows)


def answering_clips(clips: ClipSet) -> dict[str, Clip | None]:
    """By id, the clip whose answer is measured: the clip itself, or for a void the control of its pair."""
    controls = {(clip.dataset, clip.pair): clip for clip in clips if clip.pair and clip.condition == "control"}
    return {clip.id: controls.get((clip.dataset, clip.pair)) if clip.condition == "void" else clip for clip in clips}


def lone_subjects(
    model: Model, clips: ClipSet, measures: Sequence[str | Direction], regime: str, cache: Cache
) -> list[Subject]:
    """Make a subject, with no donor, of each clip of which something can be measured."""
    answering = answering_clips(clips)
    taken = Measures(model, measures, clips, [clip for clip in answering.values() if clip], regime, cache)
    subjects = [Subject(clip, taken.of(answering[clip.id])) for clip in clips]
    return [subject for subject in subjects if subject.measures]


def chosen_layers(wanted: Sequence[int] | None, there_are: range, what: str) -> list[int]:
    """Check the layers that are asked for, where -1 is the last. By default they are all."""
    if wanted is None:
        return list(there_are)
    outside = [layer for layer in wanted if not -len(there_are) <= layer < len(there_are)]
    if outside or not wanted:
        raise InterpError(f"layers is {outside or 'empty'}; {what} has layers 0 to {there_are[-1]}")
    return sorted({there_are[layer] for layer in wanted})


def layers_of_component(
    stack: Stack, component: str, wanted: Sequence[int] | None, vision: bool, name: str
) -> list[int]:
    """Check that the layers that are asked for have a component. By default they are all that have it."""
    layers = chosen_layers(wanted, stack.layers(component), f"the {component} of {name}")
    if wanted is None:
        layers = stack.layers_with(component) or layers
    for layer in layers:
        stack.require(HookPoint(layer, component, vision), name)
    return layers


def first_problem(runs: pd.DataFrame) -> str:
    """Say how many of these runs could not be made, and why the first could not."""
    problems = runs["problem"][runs["problem"] != ""]
    return f"{len(problems)} of {len(runs)} left out: {problems.iloc[0]}" if len(problems) else ""
