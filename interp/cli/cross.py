"""`interp cross`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import interp
from interp.cli import options as o


def cross(
    annotations: Annotated[Path, Argument(help="COCO JSON, YOLO's data.yaml or labels, VOC files, or a table.")],
    images: Annotated[Path | None, Option(help="The pictures' folder.  [default: the annotations']")] = None,
    out: o.Out = None,
    wordings: Annotated[Path | None, Option(help="A file of your own questions, one a line, with {object}.")] = None,
    questions: Annotated[int, Option(help="Wordings for each scene, and ordinary questions for each picture.")] = 4,
    scenes: Annotated[int | None, Option(help="The most scenes to make.  [default: all]")] = None,
    masks: Annotated[bool, Option(help="Also hide objects under masks, where there are boxes.")] = True,
    seed: o.Seed = 0,
) -> None:
    """Make crossed twins and ordinary questions from annotations of what pictures show.

    Example: interp cross instances.json --images photos --out crossed
    """
    from interp.media.text import read_text

    folder = o.output_folder(out, "cross")
    own = None if wordings is None else [line for line in read_text(wordings).splitlines() if line.strip()]
    clips = interp.cross_annotations(
        annotations, folder, images=images, wordings=own, questions=questions, scenes=scenes, masks=masks, seed=seed
    )
    print(clips.table.value_counts(["kind", "condition"], sort=False).to_string(), file=sys.stderr)
    print(f"Annotations miss things. Check {folder / 'sheet.png'} and its later pages.", file=sys.stderr)
    print(folder / "manifest.csv")
