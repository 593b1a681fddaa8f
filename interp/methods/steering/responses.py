"""Responses under steers, with the checks that keep their results honest."""

import warnings
from collections.abc import Collection, Sequence

import numpy as np

from interp.compute.completions import edited_responses
from interp.compute.inputs import marks_for
from interp.compute.kinds import require_generative
from interp.core.activations import Activations
from interp.core.clips import ClipSet
from interp.core.errors import InterpError, InterpWarning, listing
from interp.core.files import Cache
from interp.core.model import Completion, Model
from interp.core.seen import is_seen, remembered, require_unseen
from interp.core.sites import numbered, token_groups
from interp.methods.probing.direction import Direction, require_own_direction
from interp.methods.steering.steer import Steer

_PREDICTING_GROUPS = {"last", "prompt", "reply", "all"}
"""Those that always hold a token at which some of the response is predicted."""


def responses_to_steers(
    model: Model,
    clips: ClipSet,
    steers: Sequence[Sequence[Steer | None]],
    *,
    regime: str,
    max_new_tokens: int,
    openings: Sequence[str],
    cache: Cache,
) -> list[list[Completion]]:
    """Return, for each clip, a greedy response under each of its steers. None leaves the model alone."""
    every = [steer for of_clip in steers for steer in of_clip if steer]
    check_steers(model, every)
    for tokens in {steer.tokens for steer in every}:
        require_tokens(model, tokens, clips)
    require_other_scenes(model, {direction for steer in every for direction in steer.directions}, clips, cache)
    edits = {
        clip.id: [steer.edits if steer and steer.alpha else () for steer in of_clip]
        for clip, of_clip in zip(clips, steers, strict=True)
    }
    return edited_responses(
        model, clips, edits, regime=regime, max_new_tokens=max_new_tokens, openings=openings, cache=cache
    )


def check_steers(model: Model, steers: Collection[Steer]) -> None:
    """Raise unless the steers fit the model, and warn of those that cannot do what they seem to."""
    generative = require_generative(model)
    identity = model.identity
    directions = {direction for steer in steers for direction in steer.directions}
    for direction in directions:
        require_own_direction(identity, direction)
    _warn_of_shared_blocks(generative.shared_blocks, {direction.layer for direction in directions}, identity.name)
    for tokens in {steer.tokens for steer in steers}:
        require_tokens(model, tokens)
    last_layer = identity.layers - 1
    for tokens in {steer.tokens for steer in steers for each in steer.directions if each.layer == last_layer}:
        if _PREDICTING_GROUPS.isdisjoint(token_groups(tokens)):
            message = (
                f"no attention follows layer {last_layer}, so an edit there of the tokens {tokens!r} reaches the "
                "response only if they include the prompt's last; steer an earlier layer"
            )
            warnings.warn(message, InterpWarning, stacklevel=1)


def require_tokens(model: Model, tokens: str, clips: ClipSet | None = None) -> None:
    """Refuse a token group that does not exist, or that is empty in any of the clips, where it would steer nothing."""
    identity = model.identity
    for group in token_groups(tokens):
        frame = numbered("frame", group)
        if group != "visual" and frame is None:
            continue
        if not identity.frames or (frame or 0) >= identity.frames:
            given = f"frames 0 to {identity.frames - 1}" if identity.frames else "no frames"
            raise InterpError(f"there are no tokens {group!r} to steer; {identity.name} is given {given}")
        if without := [clip.id for clip in clips or () if clip.video is None]:
            raise InterpError(f"{listing(without, 3)}: there is no video, so no tokens {group!r}; steer other tokens")


def require_other_scenes(model: Model, directions: Collection[Direction], clips: ClipSet, cache: Cache) -> None:
    """Raise if a direction was taken from the scene of any of these clips."""
    if fitted := [direction for direction in directions if direction._scene_digests]:
        marks = marks_for(model, clips, cache)
        for direction in fitted:
            require_unseen(f"the {direction.source!r} direction", clips, marks, direction._scene_digests)


def of_other_scenes(acts: Activations, model: Model, clips: ClipSet, cache: Cache) -> Activations:
    """Keep the activations that may give a direction for these clips."""
    seen = is_seen(acts.clips, acts._marks, remembered(marks_for(model, clips, cache)))
    return acts._subset(~seen & ~np.isin(acts.clips.column("scene"), clips.column("scene")))


def _warn_of_shared_blocks(shared: range, layers: Collection[int], name: str) -> None:
    for layer in sorted(layer for layer in layers if layer in shared):
        message = (
            f"from block {shared.start} on, {name} reuses the keys and values of earlier blocks, so an edit at layer "
            f"{layer} reaches the response only through the last prompt token and the response's own; to change how "
            f"the video and the question are read, steer below layer {shared.start}"
        )
        warnings.warn(message, InterpWarning, stacklevel=1)
