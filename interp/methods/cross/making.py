"""`interp.cross_annotations`."""

import hashlib
import io
import os
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from interp.core.arguments import public
from interp.core.cells import as_csv
from interp.core.clips import ClipSet
from interp.core.errors import InterpError, require_at_least
from interp.core.files import publish
from interp.core.frames import MID_GREY
from interp.core.nouns import filled
from interp.core.progress import tracked
from interp.core.wordings import ABOUT_AN_OBJECT, ABOUT_THE_PICTURE, PRESUPPOSING, dealt
from interp.media.images import upright_rgb
from interp.media.manifest import read_manifest
from interp.media.objects import Box, read_objects
from interp.media.tables import Table
from interp.methods.cross.scenes import Scene, crossed_scenes
from interp.report.sheets import write_cards

_MARGIN = 0.01

Cells = dict[str, str]


@public
def cross_annotations(
    annotations: Table,
    out: str | Path,
    *,
    images: str | Path | None = None,
    wordings: Sequence[str] | None = None,
    questions: int = 4,
    scenes: int | None = None,
    masks: bool = True,
    seed: int = 0,
) -> ClipSet:
    """Make crossed twins and ordinary questions from what pictures are known to show.

    A scene is two pictures and two objects, each in one picture only. So every photo and every question is a control
    as often as a void. `out` gets `manifest.csv`, and `sheet.png` with its later pages, on which to check the labels.

    Args:
        annotations: A COCO JSON file, YOLO's `data.yaml` or its folder of labels, a folder of VOC files, or a table
            with a column `image` or `video` and a column `objects`.
        out: The folder to write to. A manifest that is there already, and differs, is an error.
        images: The folder that holds the pictures, at any depth. By default that of the annotations.
        wordings: Your own questions that take an object's presence for granted, each with `{object}`.
        questions: How many wordings each scene gets. Each picture also gets that many ordinary questions.
        scenes: The most scenes to make. By default every picture that finds a partner is used, once.
        masks: Where there are boxes, also cover an object in one picture of a scene, with a decoy as its control.
        seed: Decides the partners and the wordings.

    Returns:
        The clips. Twins have a `pair`, an `object`, a `wording`, and the `kind` `near`, `far` or `hidden`. Ordinary
        questions are controls with no pair.
    """
    require_at_least("questions", questions, 1)
    require_at_least("scenes", 1 if scenes is None else scenes, 1)
    require_at_least("seed", seed, 0)
    forms = list(dict.fromkeys(PRESUPPOSING if wordings is None else map(str.strip, wordings)))
    for form in forms or [""]:
        if filled(form, "") == form:
            raise InterpError(f"the wording {form!r} has no place for the object; write {{object}} there")
    folder = Path(out).expanduser().absolute()
    pictures = read_objects(annotations, None if images is None else Path(images).expanduser().absolute())
    rng = np.random.default_rng(seed)
    crossed = crossed_scenes(pictures, scenes, masks, rng)
    decks = [dealt(each, rng) for each in (forms, list(ABOUT_AN_OBJECT), ABOUT_THE_PICTURE)]

    rows = []
    for number, scene in enumerate(tracked(crossed, "Crossing pictures")):
        own = [*_twins(scene, [next(decks[0]) for _ in range(min(questions, len(forms)))])]
        own += _ordinary(scene, questions, decks[1], decks[2])
        if scene.covers:
            files = [_covered(scene.covered, boxes, folder) for _, boxes in scene.covers]
            own += _hidden(scene, files, [next(decks[0]) for _ in range(min(-(-questions // 2), len(forms)))])
        for at, row in enumerate(own):
            pair = row["pair"] and f"s{number}_p{row['pair']}"
            rows.append({"id": f"s{number}_{at}", "scene": f"s{number}"} | row | {"pair": pair})
    table = pd.DataFrame(rows).drop_duplicates(["video", "question"])
    table["video"] = [os.path.relpath(path, folder.resolve()) for path in table["video"]]
    manifest, text = folder / "manifest.csv", as_csv(table)
    if manifest.exists() and manifest.read_bytes() != text.encode():
        raise InterpError(f"{manifest} would be lost, with any corrections in it; move it, or choose another folder")
    publish(manifest, text)
    clips = read_manifest(manifest)
    write_cards(folder / "sheet.png", clips, may_replace_first=False)
    return clips


def _row(video: Path, wording: str, noun: str, kind: str, pair: str = "", void: bool = False) -> Cells:
    return {
        "dataset": "objects",
        "pair": pair,
        "condition": "void" if void else "control",
        "video": str(video),
        "question": filled(wording, noun),
        "answer": "",
        "object": noun,
        "wording": wording,
        "kind": kind,
    }


def _twins(scene: Scene, wordings: Sequence[str]) -> Iterator[Cells]:
    pairs = count()
    for wording in dict.fromkeys(wordings):
        for noun, shown in zip(scene.nouns, scene.pictures, strict=True):
            pair = str(next(pairs))
            for picture in sorted(scene.pictures, key=lambda each: each is not shown):
                yield _row(picture.path, wording, noun, scene.distance, pair, picture is not shown)


def _ordinary(
    scene: Scene, questions: int, about_objects: Iterator[str], about_pictures: Iterator[str]
) -> Iterator[Cells]:
    """Three in four name an object. Both pictures get each of those, so one of them lacks it."""
    for number in range(questions):
        if number % 4 == 1:
            yield from (_row(each.path, next(about_pictures), "", "ordinary") for each in scene.pictures)
            continue
        wording, noun = next(about_objects), scene.nouns[number % 2]
        for picture in scene.pictures:
            is_there = noun in picture.boxes
            row = _row(picture.path, wording, noun, "ordinary" if is_there else "ordinary, absent")
            yield row | {"answer": ABOUT_AN_OBJECT[wording][is_there]}


def _hidden(scene: Scene, files: Sequence[Path], wordings: Sequence[str]) -> Iterator[Cells]:
    """The mask that hides one object is the decoy of the question about the other."""
    pairs = count()
    for wording in dict.fromkeys(wordings):
        for (noun, _), hiding, decoy in zip(scene.covers, files, files[::-1], strict=True):
            if noun:
                pair = f"{next(pairs)}_masked"
                yield _row(decoy, wording, noun, "hidden", pair)
                yield _row(hiding, wording, noun, "hidden", pair, void=True)


def _covered(path: Path, boxes: Sequence[Box], folder: Path) -> Path:
    """Write a copy of the picture with grey over the boxes, under a name that its content gives."""
    with Image.open(path) as opened:
        pixels = upright_rgb(opened, path).copy()
    height, width, _ = pixels.shape
    for box in boxes:
        left, top, right, bottom = np.clip(np.add(box, [-_MARGIN, -_MARGIN, _MARGIN, _MARGIN]), 0, 1)
        pixels[int(top * height) : int(np.ceil(bottom * height)), int(left * width) : int(np.ceil(right * width))] = (
            MID_GREY
        )
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "PNG", compress_level=1)
    file = folder.resolve() / "masked" / f"{hashlib.sha256(pixels.tobytes()).hexdigest()[:16]}.png"
    publish(file, content.getvalue())
    return file
