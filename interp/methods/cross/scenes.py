"""Choosing which two pictures make a scene, which objects they are asked about, and what is masked."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, islice, product
from pathlib import Path

import numpy as np
from PIL import Image

from interp.core.errors import InterpError
from interp.core.nouns import GROUP_OF, lookalikes
from interp.media.objects import Annotated, Box, area

_LEAST_AREA = 0.02
"""An object is asked about only if one of its boxes has this share of the picture."""
_MOST_MASKED = 0.4
_MOST_OVERLAP = 0.1
_PARTNERS_TRIED = 200
_EXIF_ORIENTATION = 0x0112
_GRID = 100

Cover = tuple[str, Sequence[Box]]
"""An object, and the boxes that hide it. A decoy that hides nothing has no object."""


@dataclass(frozen=True, eq=False)
class Scene:
    """Each of two `nouns` is in its own picture, and not in the other. `covers` are none, or two of one picture."""

    pictures: tuple[Annotated, Annotated]
    nouns: tuple[str, str]
    distance: str
    covered: Path
    covers: Sequence[Cover]


def crossed_scenes(
    pictures: Sequence[Annotated], most: int | None, masks: bool, rng: np.random.Generator
) -> list[Scene]:
    """Pair the pictures off. Scenes are near and far in turn, as far as can be, and prefer the least used objects."""
    stated = {noun: group for picture in pictures for noun, group in picture.groups.items()}
    # Some tools give every class the same group.
    groups = GROUP_OF | (
        {noun: group for noun, group in stated.items() if group} if len({*stated.values()}) > 2 else {}
    )
    clear = {picture: _clear_nouns(picture) for picture in pictures}
    present = {picture: set().union(*map(lookalikes, picture.boxes)) for picture in pictures}
    waiting = dict.fromkeys(pictures[at] for at in rng.permutation(len(pictures)) if clear[pictures[at]])
    used = Counter[str]()
    scenes: list[Scene] = []
    while waiting and len(scenes) != most:
        first = next(iter(waiting))
        del waiting[first]
        options = [
            (second, (one, other), "near" if groups.get(one, one) == groups.get(other, other) else "far")
            for second in islice(waiting, _PARTNERS_TRIED)
            for one, other in product(clear[first], clear[second])
            if one not in present[second] and other not in present[first]
        ]
        if not options:
            continue
        wanted = "near" if 2 * used["near scenes"] <= len(scenes) else "far"
        second, nouns, distance = min(options, key=lambda each: (each[2] != wanted, sum(used[n] for n in each[1])))
        del waiting[second]
        used.update([*nouns, f"{distance} scenes"])
        maskable = [(each.path, _covers(each, clear[each])) for each in (first, second) if masks]
        covered, covers = max(
            maskable, key=lambda each: sum(bool(noun) for noun, _ in each[1]), default=(first.path, ())
        )
        scenes.append(Scene((first, second), nouns, distance, covered, covers))
    if not scenes:
        raise InterpError(
            f"no two of the {len(pictures)} pictures each show clearly an object that the other lacks; add others"
        )
    return scenes


def _clear_nouns(picture: Annotated) -> list[str]:
    return sorted(
        noun
        for noun, boxes in picture.boxes.items()
        if noun and noun not in picture.unclear and (not boxes or max(map(area, boxes)) >= _LEAST_AREA)
    )


def _covers(picture: Annotated, clear: Sequence[str]) -> Sequence[Cover]:
    """Find two objects, either of which can be masked while the other stays in view. Or else one, and a decoy."""
    alone = [noun for noun in clear if picture.boxes[noun] and lookalikes(noun) & picture.boxes.keys() == {noun}]
    covers: list[Cover] = [(noun, picture.boxes[noun]) for noun in alone]
    covers = [each for each in covers if _painted(each[1]).mean() <= _MOST_MASKED]
    if not covers or _is_turned(picture.path):
        return ()
    mirrored = [
        ((noun, boxes), ("", [flip(box) for box in boxes]))
        for noun, boxes in covers
        for flip in (lambda b: (1 - b[2], b[1], 1 - b[0], b[3]), lambda b: (b[0], 1 - b[3], b[2], 1 - b[1]))
    ]
    for one, other in (*combinations(covers, 2), *mirrored):
        first, second = _painted(one[1]), _painted(other[1])
        if (first & second).sum() <= _MOST_OVERLAP * min(first.sum(), second.sum()):
            return one, other
    return ()


def _painted(boxes: Sequence[Box]) -> np.ndarray:
    grid = np.zeros((_GRID, _GRID), bool)
    for left, top, right, bottom in np.clip(np.multiply(boxes, _GRID), 0, _GRID).round().astype(int):
        grid[top:bottom, left:right] = True
    return grid


def _is_turned(path: Path) -> bool:
    """Tools differ on whether a box is of the stored picture or the upright one, so such a picture is not masked."""
    with Image.open(path) as image:
        return image.getexif().get(_EXIF_ORIENTATION, 1) != 1
