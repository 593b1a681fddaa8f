"""Whether a generative model's class depends on how long the names are: drawn shapes, by shape and by colour."""

from itertools import product

import numpy as np
import pandas as pd
import typer
from PIL import Image, ImageDraw

import interp

COLOURS = {"red": (210, 30, 30), "green": (30, 160, 50), "blue": (30, 60, 210)}
SHORT = {"shape": ["circle", "square", "triangle"], "colour": list(COLOURS)}
LONG = "a plain {} one on a pale background"


def drawn(shape: str, colour: str, rng: np.random.Generator) -> interp.ArrayVideo:
    picture = Image.new("RGB", (128, 128), tuple(rng.integers(225, 256, 3)))
    draw = ImageDraw.Draw(picture)
    (x, y), side = rng.integers(5, 50, 2), rng.integers(45, 70)
    if shape == "triangle":
        draw.polygon([(x, y + side), (x + side, y + side), (x + side / 2, y)], COLOURS[colour])
    else:
        (draw.ellipse if shape == "circle" else draw.rectangle)((x, y, x + side, y + side), COLOURS[colour])
    return interp.ArrayVideo(np.array([picture] * 2))


def main(seed: int = 1) -> None:
    rng = np.random.default_rng(seed)
    truth = pd.DataFrame(2 * list(product(*SHORT.values())), columns=list(SHORT))
    clips = interp.ClipSet(interp.Clip(str(row), drawn(*kind, rng)) for row, kind in enumerate(truth.to_numpy()))
    model = interp.load("HuggingFaceTB/SmolVLM2-256M-Video-Instruct", frames=2, resolution=256, dtype="float32")
    rows = []
    for (task, short), is_long in product(SHORT.items(), ([0, 0, 0], [1, 1, 1], [1, 0, 0], [0, 1, 1])):
        names = [LONG.format(name) if long else name for name, long in zip(short, is_long, strict=True)]
        chosen = interp.record(model, clips, classes=names).logits.argmax(axis=1)
        right = (np.array(short)[chosen] == truth[task]).sum()
        rows.append((task, sum(is_long), right, np.array(is_long)[chosen].sum(), len(clips)))
    print(pd.DataFrame(rows, columns=["task", "long names", "right", "given a long name", "clips"]).to_string())


if __name__ == "__main__":
    typer.run(main)
