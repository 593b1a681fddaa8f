"""Training an adapter, beside a plain PEFT loop. Both sides have the frames' features before the clock starts."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import peft
import torch
from harness import Workload, close
from model_workloads import RESOLUTION, SCRATCH, SMOLVLM, distinct_videos
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForImageTextToText

import interp
from interp.compute.teaching import Lessons, rate_share, train
from interp.core.teaching import Aim, Training
from interp.core.wordings import PRESUPPOSING
from interp.models.training.lessons import TOP_TOKENS
from interp.models.training.student import Student

TRAINING = Training(first_block=14, rank=8, epochs=2, learning_rate=1.5e-3, void_weight=0.5, seed=0)
BATCH = 8


def teaching() -> Iterator[Workload]:
    """One crossed scene, with as many questions as `interp cross --questions 6` gives a photo for training."""
    model = interp.load(SMOLVLM, frames=1, resolution=RESOLUTION)
    questions = [each.format(object=noun) for each in PRESUPPOSING[::8] for noun in ("dog", "chair")]
    clips = interp.ClipSet(
        interp.Clip(f"{photo.id}-{at}", photo.video, question=question, scene="one")
        for photo in distinct_videos(2, frames=1)
        for at, question in enumerate(questions)
    )
    prepared = Path(SCRATCH.name, "teaching")
    said = interp.ask(model, clips, max_new_tokens=16, cache=prepared)["response"]
    aims = [Aim("hold", text) if at % 3 else Aim("abstain") for at, text in enumerate(said)]

    def ours(cache: str) -> list[float]:
        shutil.copytree(prepared, cache, dirs_exist_ok=True)
        lessons = Lessons(model, clips, aims, "standard", TRAINING.first_block, cache)
        lessons.prepare()
        student = Student(model._runtime, TRAINING, TRAINING.first_block)
        return train(student, lessons, lessons.steps(TRAINING.epochs, TRAINING.seed), Path(cache), Path(cache, "state"))

    inputs = [interp.inputs(model, clip) for clip in clips]
    with torch.no_grad():
        features = {
            video: model._module.get_image_features(own["pixel_values"]).pooler_output[0]
            for video, own in {clip.video: own for clip, own in zip(clips, inputs, strict=True)}.items()
        }
    replies = model._adapter.tokenise_openings([aim.reply for aim in aims])

    def loop() -> list[float]:
        base = AutoModelForImageTextToText.from_pretrained(SMOLVLM, dtype="float32")
        blocks = range(TRAINING.first_block, len(base.model.text_model.layers))
        targets = rf".*text_model\.layers\.({'|'.join(map(str, blocks))})\..*(o_proj|down_proj)"
        torch.manual_seed(TRAINING.seed)
        tuned = peft.get_peft_model(base, peft.LoraConfig(r=8, lora_alpha=16, target_modules=targets))
        weights = [each for each in tuned.parameters() if each.requires_grad]
        optimiser = torch.optim.AdamW(weights, weight_decay=0.0)

        def logits(rows: range) -> list[torch.Tensor]:
            texts = [torch.cat([inputs[at]["input_ids"][0], torch.tensor(replies[at])]) for at in rows]
            first = min(inputs[at]["input_ids"].shape[1] for at in rows) - 1
            ids = pad_sequence(texts, batch_first=True)
            seen = {"image": SimpleNamespace(pooler_output=[features[clips[at].video] for at in rows])}
            given = {"mm_encoder_outputs": seen, "use_cache": False, "logits_to_keep": ids.shape[1] - first}
            every = tuned(input_ids=ids, **given).logits
            ends = [len(text) - first for text in texts]
            return [own[end - len(replies[at]) - 1 : end] for own, end, at in zip(every, ends, rows, strict=True)]

        def loss(at: int, own: torch.Tensor) -> torch.Tensor:
            after = own.softmax(-1)
            if aims[at].kind == "abstain":
                stop = max(model._stop_tokens, key=lambda token: before[at][-1, token])
                return -TRAINING.void_weight * after[range(len(after)), [*replies[at], stop]].log().sum()
            top = before[at].topk(TOP_TOKENS).indices
            p, q = (torch.cat([x.gather(1, top), x.scatter(1, top, 0).sum(1, True)], 1) for x in (before[at], after))
            return (p * (p / q).log()).sum()

        batches = [range(at, at + BATCH) for at in range(0, len(clips), BATCH)]
        with torch.no_grad():  # Once, and not in every epoch.
            before = [own.softmax(-1) for rows in batches for own in logits(rows)]
        losses = np.zeros(TRAINING.epochs)
        for step in range(TRAINING.epochs):
            for rows in batches:
                total = sum(map(loss, rows, logits(rows))) / len(clips)
                total.backward()
                losses[step] += total.item()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimiser.param_groups[0]["lr"] = TRAINING.learning_rate * rate_share(step, TRAINING.epochs)
            optimiser.step()
            optimiser.zero_grad()
        return losses.tolist()

    yield Workload("teach 24 questions about 2 photos, 2 epochs", 3, ours, loop, close(1e-2))
