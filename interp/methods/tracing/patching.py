"""`interp.patch`: run a clip with its twin's activations at one place, and see how much of the twin comes back."""

from collections.abc import Sequence

import pandas as pd

from interp.compute.stacks import stack_of
from interp.compute.traces import require_traceable
from interp.core.arguments import public
from interp.core.clips import CONDITIONS, ClipSet
from interp.core.errors import InterpError, require_choice
from interp.core.files import Cache
from interp.core.model import Model
from interp.core.sites import ATTENTION_MASK, COMPONENTS, TOWERS, HookPoint, Stack
from interp.core.tracing import Patch
from interp.methods.probing.direction import Direction
from interp.methods.tracing.measures import Measures
from interp.methods.tracing.recovery import summarise_patches
from interp.methods.tracing.runs import Subject, layers_of_component, run_table
from interp.methods.tracing.twins import match_twins

METHODS = ("exact", "gradient")
_TOKENS = ("visual", "question", "suffix", "last", "reply")


@public
def patch(
    model: Model,
    clips: ClipSet,
    *,
    tokens: Sequence[str] | None = None,
    component: str | Sequence[str] = "residual",
    layers: Sequence[int] | None = None,
    tower: str = "language",
    measure: str | Direction | Sequence[str | Direction] = "answer",
    into: str | Sequence[str] = "void",
    differ: str | None = None,
    method: str = "exact",
    regime: str = "standard",
    cache: Cache = None,
) -> pd.DataFrame:
    """Run each void with its control's activations at one layer and token group, for every layer and group in turn.

    Args:
        model: A local generative model.
        clips: Controls and their voids.
        tokens: One token group or several: `visual`, `question`, `suffix`, `last`, `prompt`, `reply`, `all`, `frame:K`,
            or groups joined as in `last+reply`. `frames` stands for each frame in turn. By default `visual`,
            `question`, `suffix`, `last` and `reply`, or in the vision tower `all`.
        component: One or several of `residual`, `attention`, `mlp` and `head:K`. `heads` stands for each head in turn.
        layers: The layers to patch, one at a time. By default all that have the component.
        tower: `language` or `vision`.
        measure: One or several of `answer` (the log-probability of the control's answer, as the model writes it,
            for the controls that it gets right), `margin` (the log-odds that the reply opens by abstaining) and a
            `Direction` from other scenes (the last token's component along it, at its layer).
        into: The twin that is patched: `void`, `control` for the reverse, or both.
        differ: `video` or `question` matches the clips of a scene that differ only in that. By default the `pair`
            column matches them.
        method: `exact`, or `gradient`, which estimates every patch to first order from one backward pass.
        regime: `standard`, `guided`, `raw`, or a prompt that holds `{question}`.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        A row for each dataset, measure, twin, component, token group and layer. `recovered` is the mean `effect` of the
        patch over the mean `gap` from the patched twin to the other, so 0 is no change and 1 is the other twin. `low`
        and `high` bound it, and `n` counts the twins. `note` says where twins cannot be aligned or are too alike.
        Answers at the reply's `start`, and those that come `later`, have rows of their own, which `answer_at` names.
    """
    require_traceable(model)
    require_choice("method", method, METHODS)
    require_choice("tower", tower, TOWERS)
    sides = checked_sides(listed(into))
    twins = match_twins(clips, differ)
    vision = tower == "vision"
    groups = groups_to_patch(tokens, vision, model.identity.frames if any(clip.video for clip in clips) else 0)
    points = points_to_patch(stack_of(model, vision, cache), listed(component), layers, vision, model.identity.name)
    patches = [Patch(point, group) for group in groups for point in points]
    taken = Measures(model, listed(measure), clips, [each.control for each in twins], regime, cache)
    subjects = []
    for each in twins:
        donors = {"void": each.control, "control": each.void}
        if measures := taken.of(each.control):
            subjects += [Subject(getattr(each, side), measures, donors[side]) for side in sides]
    runs = run_table(model, subjects, patches, regime, cache, by_gradient=method == "gradient")
    # A donor's own values, which are what a patch can recover. Only the plain runs of this table are used.
    donors_alone = [Subject(subject.donor, subject.measures) for subject in subjects if subject.donor]
    of_donors = run_table(model, donors_alone, [None], regime, cache).set_index(["subject", "measure"])["plain"]
    runs = runs.join(of_donors.rename("donor"), on=["subject", "measure"])
    return summarise_patches(runs, patches).assign(tower=tower, method=method)


def listed(given: str | Direction | Sequence) -> list:
    return [given] if isinstance(given, str | Direction) else list(given)


def checked_sides(into: Sequence[str]) -> list[str]:
    for side in into or [""]:
        require_choice("twin to patch into:", side, CONDITIONS)
    return list(dict.fromkeys(into))


def groups_to_patch(tokens: Sequence[str] | None, vision: bool, frames: int | None) -> list[str]:
    if tokens is None:
        return ["all"] if vision else [group for group in _TOKENS if frames or group != "visual"]
    if not tokens or ("frames" in tokens and not frames):
        raise InterpError(f"tokens is {list(tokens)}; name a token group, and 'frames' only for clips with a video")
    each_frame = [f"frame:{frame}" for frame in range(frames or 0)]
    return list(dict.fromkeys(each for group in tokens for each in (each_frame if group == "frames" else [group])))


def points_to_patch(
    stack: Stack, components: Sequence[str], layers: Sequence[int] | None, vision: bool, name: str
) -> list[HookPoint]:
    points = []
    for component in components or [""]:
        if component == ATTENTION_MASK:
            require_choice("component", component, COMPONENTS)
        parts = [f"head:{head}" for head in range(stack.heads)] if component == "heads" else [component]
        own_layers = layers_of_component(stack, component, layers, vision, name)
        points += [HookPoint(layer, part, vision) for layer in own_layers for part in parts]
    return list(dict.fromkeys(points))
