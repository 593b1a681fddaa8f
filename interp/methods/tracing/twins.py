"""Matching each control with the voids that it is compared with."""

import warnings
from collections import defaultdict
from dataclasses import dataclass

from interp.core.clips import Clip, ClipSet
from interp.core.errors import InterpError, InterpWarning, listing, require_choice
from interp.core.requirements import require_conditions


@dataclass(frozen=True)
class Twins:
    control: Clip
    void: Clip


def match_twins(clips: ClipSet, differ: str | None) -> list[Twins]:
    """Match by `pair`, or else within a scene the clips that `differ` only in their video or only in their question."""
    require_conditions(clips)
    if differ is not None:
        require_choice("differ", differ, ("video", "question"))
    groups: dict[object, list[Clip]] = defaultdict(list)
    for clip in clips:
        if differ is not None:
            groups[clip.dataset, clip.scene, clip.question if differ == "video" else clip.video].append(clip)
        elif clip.pair:
            groups[clip.dataset, clip.pair].append(clip)
    twins = [
        Twins(control, void)
        for group in groups.values()
        for control in group
        for void in group
        if (control.condition, void.condition) == ("control", "void")
    ]
    wanted = f"of one scene that differ only in their {differ}" if differ else "with one name in the 'pair' column"
    if not twins:
        raise InterpError(f"patching needs a control and a void {wanted}, and these clips have none")
    matched = {clip.id for each in twins for clip in (each.control, each.void)}
    if alone := [clip.id for clip in clips if clip.id not in matched]:
        message = f"{listing(alone, 3)} are left out, since patching needs a control and a void {wanted}"
        warnings.warn(message, InterpWarning, stacklevel=1)
    return twins
