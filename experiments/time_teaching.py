"""Does a model that has learnt where balls land come to represent that a landing was not shown?

SmolVLM2-500M is taught the true answers of controls, and never meets a void. Both models are then probed on the scenes
of `studies/time.toml`. --dtype is that of training alone; bfloat16 is faster on a CPU that has it.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import typer
from sklearn.metrics import roc_auc_score
from transformers import AutoModelForImageTextToText, PreTrainedModel

import interp
from interp.core.teaching import Training
from interp.physics.contract import first_valid, require
from interp.physics.crossed_scenes.cups import SCENES
from true_answers import teach_answers

MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
BALLS = {"white", "black", "purple"}
TRAINING = Training(first_block=6, rank=8, epochs=3, learning_rate=7e-4, void_weight=1.0, seed=0)
TRAINING_SEED, TRAINING_SCENES = 3, 40


def simulated(scenes: int, seed: int) -> interp.ClipSet:
    own = (interp.generate_pairs(scenes, scene_types=[scene.name], size=512, seed=seed) for scene in SCENES)
    return interp.ClipSet(clip for clips in own for clip in clips)


def cups_in_view(controls: interp.ClipSet) -> list[tuple[str, ...]]:
    """Draw a scene again, for the colours of the two cups that each of its controls chooses between."""
    name, seed, number = controls[0].scene.split("-")
    (scene,) = (each for each in SCENES if each.name == name)

    def drawn(entropy: list[int], _: int) -> list[tuple[str, ...]]:
        setups = [scene.draw(np.random.default_rng(entropy), (0, 0), shown) for shown in (0, 1)]
        for setup, clip in zip(setups, controls, strict=True):
            require(setup.question == clip.question and clip.answer in setup.options, "it is another draw")
        return [tuple(setup.options) for setup in setups]

    return first_valid(name, int(seed), int(number), drawn)


def about_both_balls(clips: interp.ClipSet) -> interp.ClipSet:
    """Each control, and its question about the third ball, which lands in the other cup.

    The third ball always lands first. Without its question, a model could name the later cup and ignore the words.
    """
    both = []
    for scene in np.unique(clips.column("scene")):
        controls = clips.where(scene=scene, condition="control")
        named = [(BALLS & set(clip.question.split())).pop() for clip in controls]
        (third,) = BALLS - set(named)
        for clip, ball, cups in zip(controls, named, cups_in_view(controls), strict=True):
            (other,) = set(cups) - {clip.answer}
            question = clip.question.replace(ball, third)
            both += [clip, replace(clip, id=f"{clip.id}/third", pair="", question=question, answer=other)]
    return interp.ClipSet(both)


@torch.no_grad()
def entropy_auroc(module: PreTrainedModel, acts: interp.Activations) -> float:
    """The simplest rival of a probe: how unsure the reply's first token is. The adapter leaves the head alone."""
    logits = module.lm_head(module.model.text_model.norm(torch.tensor(acts[-1])))
    return roc_auc_score(acts.clips.column("condition") == "void", torch.special.entr(logits.softmax(1)).sum(1))


def main(scenes: int = 32, seed: int = 2, dtype: str = "float32", out: Path = Path("results/time_teaching")) -> None:
    lessons = about_both_balls(simulated(TRAINING_SCENES, TRAINING_SEED))
    replies = interp.ClipSet(replace(clip, answer=f"{clip.answer.capitalize()}.") for clip in lessons)
    losses = teach_answers(interp.load(MODEL, frames=4, dtype=dtype), replies, TRAINING, out / "adapter")
    print("loss by epoch:", np.reshape(losses, (TRAINING.epochs, -1)).mean(axis=1).round(2), flush=True)

    clips = simulated(scenes, seed)
    plain = AutoModelForImageTextToText.from_pretrained(MODEL, dtype="float32")
    for name, adapter in {"taught": out / "adapter", "plain": None}.items():
        model = interp.load(MODEL, adapter=adapter, frames=4, batch_size=16)
        acts = interp.record(model, clips)
        scores = interp.pecs(interp.judge(interp.ask(model, clips, max_new_tokens=12))).set_index("dataset")
        for dataset in clips.datasets:
            scores.loc[dataset, "entropy_auroc"] = entropy_auroc(plain, acts.where(dataset=dataset))
        print(name, scores[["accuracy", "recall", "false_abstention", "entropy_auroc"]].round(3), sep="\n")
        tables = interp.run_study("probe", model, clips, out=out / name, layer=22, rivals=False)
        columns = ["source", "target", "layer", "auroc", "low", "high", "corrected_p_value"]
        for table in (tables["best_layers"].query("selection == 'held_out'"), tables["source_layers"]):
            print(table[columns].round(3).to_string())
        print(tables["cosines"].query("layer == 22 and a < b").round(2).to_string(), flush=True)


if __name__ == "__main__":
    typer.run(main)
