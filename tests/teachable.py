"""Clips in which a tiny model can learn when to abstain, and ones in which it can learn only the words."""

import numpy as np
import pandas as pd
from PIL import Image

import interp

QUESTIONS = ("Who?", "Why?")
QUICK = {"max_new_tokens": 14, "regime": "{question}", "learning_rate": 0.02, "first_block": 1, "epochs": 40}


def picture(seed, white=False):
    noise = np.random.default_rng(seed).integers(0, 50, (1, 32, 32, 3), dtype=np.uint8)
    return noise + 200 * white


def twins(void_of, scenes=15):
    """`void_of(scene, question)` gives the picture and the question of a control's twin."""
    clips = []
    for scene in range(scenes):
        for question in QUESTIONS:
            sides = {"control": (picture(scene), question), "void": void_of(scene, question)}
            for condition, (video, asked) in sides.items():
                about = {"scene": str(scene), "pair": f"{scene}{question}", "condition": condition}
                clips.append(interp.Clip(f"{scene}{question}{condition}", video, question=asked, **about))
        extra = {"kind": "ordinary"}
        about = {"scene": str(scene), "condition": "control", "extra": extra}
        clips.append(interp.Clip(f"{scene}ordinary", picture(scene), question="Day?", answer="yes", **about))
    return interp.ClipSet(clips)


def told_by_pictures():
    return twins(lambda scene, question: (picture(100 + scene, white=True), question))


def told_by_words():
    return twins(lambda scene, question: (picture(scene), "The cat's name:"))


def told_by_nothing():
    return twins(lambda scene, question: (picture(100 + scene), question))


def write_manifest(folder):
    """`told_by_pictures`, as files."""
    rows = []
    for clip in told_by_pictures():
        Image.fromarray(clip.video.pixels[0]).save(folder / (name := f"{clip.scene}-{clip.condition}.png"))
        rows.append((clip.scene, clip.pair, clip.condition, name, clip.question, clip.extra.get("kind")))
    table = pd.DataFrame(rows, columns=["scene", "pair", "condition", "video", "question", "kind"])
    table.to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"
