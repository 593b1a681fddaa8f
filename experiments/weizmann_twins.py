"""Test voids of real footage for leaks: with a mask that misses the person, and with one that covers them.

FOLDER is that of `weizmann_audit.py`. Each of its nine actors gives one clip of bending, and one of waving.
"""

from itertools import product
from pathlib import Path

import numpy as np
import typer
from PIL import Image

import interp

POSTURES = {"4": "bending", "1": "standing"}
# Model-labelled, for each actor in turn.
TOPS = ["black brown", "black brown", "grey gray", "black purple", "blue", "black", "black", "purple", "blue"]
QUESTIONS = {"posture": "Is the person bending or standing?", "colour": "What color is the person's top?"}
MASKS = {"corner": (0, 0, 12, 12), "person": (8, 0, 48, 64)}


def read_clip(path: Path, topic: str) -> interp.Clip:
    strip = np.asarray(Image.open(path).convert("RGB"))
    video = interp.ArrayVideo(np.array(np.split(strip, strip.shape[1] // len(strip), axis=1)))
    actor = int(path.stem) // 8
    answer = POSTURES[path.parent.name] if topic == "posture" else TOPS[actor].split()
    name = f"{path.stem} {topic}"
    return interp.Clip(name, video, dataset=topic, scene=f"actor {actor}", question=QUESTIONS[topic], answer=answer)


def main(folder: Path, out: Path = Path("results/weizmann-twins")) -> None:
    # Every other file is a mirror image.
    paths = [path for action in POSTURES for path in sorted(folder.glob(f"{action}/*.jpg"))[::2]]
    clips = interp.ClipSet(read_clip(path, topic) for topic, path in product(QUESTIONS, paths))
    model = interp.load("HuggingFaceTB/SmolVLM2-256M-Video-Instruct", frames=1, resolution=256)
    for name, mask in MASKS.items():
        print(name, interp.make_twins(clips, out / name, mask=mask, model=model), sep="\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
