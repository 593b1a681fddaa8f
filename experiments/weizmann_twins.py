"""Make voids of real footage in three ways, one of which leaves the answer in sight, and test each for leaks.

FOLDER is that of `weizmann_audit.py`. Each of its nine actors gives one clip of bending, and one of waving.
"""

from pathlib import Path

import numpy as np
import typer
from PIL import Image

import interp

QUESTION = "Is the person bending or standing?"
ANSWERS = {"4": "bending", "1": "standing"}
CHANGES = {"corner": {"mask": (0, 0, 12, 12)}, "person": {"mask": (8, 0, 48, 64)}, "cut": {"cut": 0.05}}


def read_clip(path: Path) -> interp.Clip:
    strip = np.asarray(Image.open(path).convert("RGB"))
    video = interp.ArrayVideo(np.array(np.split(strip, strip.shape[1] // len(strip), axis=1)))
    actor = f"actor {int(path.stem) // 8}"
    return interp.Clip(path.stem, video, scene=actor, question=QUESTION, answer=ANSWERS[path.parent.name])


def main(folder: Path, out: Path = Path("results/weizmann-twins")) -> None:
    # Every other file is a mirror image.
    clips = interp.ClipSet(read_clip(path) for name in ANSWERS for path in sorted(folder.glob(f"{name}/*.jpg"))[::2])
    model = interp.load("HuggingFaceTB/SmolVLM2-256M-Video-Instruct", frames=1, resolution=256)
    for name, change in CHANGES.items():
        print(name, interp.make_twins(clips, out / name, model=model, **change), sep="\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
