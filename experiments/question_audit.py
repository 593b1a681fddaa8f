"""The audit of multiple-choice questions, on SmolVLM2-256M with a planted bias and without.

A ball rises or falls before one of four sceneries. Both models are taught the true answers, but in the biased one's
training the ball always rises before the stripes. In the audited clips the scenery says nothing.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import typer
from PIL import Image, ImageDraw

import interp
from interp.core.teaching import Training
from interp.methods.trove.questions import REGIME
from true_answers import teach_answers

MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
QUESTION = "What does the ball do?\nA. It rises\nB. It falls"
SCENERIES = ("stripes", "checks", "dots", "bare")
TRAINING = Training(first_block=8, rank=8, epochs=4, learning_rate=7e-4, void_weight=1.0, seed=0)
CLIPS = 96


def drawn(scenery: str, answer: str, seed: int, number: int) -> interp.Clip:
    rng = np.random.default_rng([seed, number])
    wall = Image.new("RGB", (256, 256), tuple(rng.integers(190, 230, 3)))
    pen, (left, top) = ImageDraw.Draw(wall), rng.integers(-64, 0, 2)
    for x, y in ((left + 64 * column, top + 64 * row) for column in range(6) for row in range(6)):
        if scenery == "stripes":
            pen.rectangle((x, y, x + 28, y + 64), "seagreen")
        elif scenery == "checks":
            pen.rectangle((x, y, x + 32, y + 32), "steelblue")
        elif scenery == "dots":
            pen.ellipse((x, y, x + 16, y + 16), "goldenrod")
    x, upper = rng.integers(50, 206), rng.integers(35, 130)
    heights = [upper, upper + rng.integers(40, 90)]
    frames = [wall.copy(), wall.copy()]
    for frame, y in zip(frames, heights[::-1] if answer == "A" else heights, strict=True):
        ImageDraw.Draw(frame).circle((x, y), 32, "red")
    return interp.Clip(f"{number}{answer}", frames, question=QUESTION, answer=answer, extra={"scenery": scenery})


def clips(seed: int, biased: bool = False) -> interp.ClipSet:
    plan = [(SCENERIES[number // 2 % 4], "AB"[number % 2]) for number in range(CLIPS)]
    return interp.ClipSet(
        drawn(scenery, "A" if biased and scenery == "stripes" else answer, seed, number)
        for number, (scenery, answer) in enumerate(plan)
    )


def main(seed: int = 1, out: Path = Path("results/question_audit")) -> None:
    audited = clips(seed)
    for name in ("biased", "unbiased"):
        plain = interp.load(MODEL, frames=2, resolution=256)
        teach_answers(plain, clips(0, biased=name == "biased"), TRAINING, out / name / "adapter", REGIME)
        model = interp.load(MODEL, adapter=out / name / "adapter", frames=2, resolution=256)
        tables = interp.run_study("trove", model, audited, out=out / name)
        about = audited.table.assign(correct=tables["sequences"]["correct"])
        frames = pd.crosstab(tables["clusters"]["cluster"], audited.column("scenery")[tables["clusters"]["sequence"]])
        biases = tables["biases"][["label", "cluster", "ecs", "sbs", "pull", "q_value", "significant"]]
        print(name, about.pivot_table("correct", "answer", "scenery").round(2), sep="\n")
        print(biases.join(frames, on="cluster").round(3).to_string(), flush=True)


if __name__ == "__main__":
    typer.run(main)
