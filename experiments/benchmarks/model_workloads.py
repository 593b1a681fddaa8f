"""Workloads that run a model. Both sides have their weights loaded before the clock starts."""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from harness import Workload, close
from transformers import AutoModel, AutoProcessor

import interp
from interp.core.model import Model
from interp.core.regimes import prompt_text
from interp.methods.abstention.rules.verdicts import ABSTAINING_OPENINGS

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from plain import Plain  # The plain script that the tests hold every fast path to.

SMOLVLM = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
XCLIP = "microsoft/xclip-base-patch32"
FRAMES = 2
RESOLUTION = 512  # The model's own.
LAYER = 16  # interp's default.
AT_LENGTH = "{question} Explain your reasoning in detail."  # So that responses use all their tokens.
ALPHAS = np.linspace(0, 0.4, 9).tolist()
SCRATCH = tempfile.TemporaryDirectory()


@cache
def pairs(count: int) -> interp.ClipSet:
    return interp.generate_pairs(count, cache=SCRATCH.name)


@cache
def smolvlm(frames: int = FRAMES, resolution: int = RESOLUTION, dtype: str = "float32") -> Model:
    """Give the model with its weights loaded, which recording one clip brings about."""
    model = interp.load(SMOLVLM, frames=frames, resolution=resolution, dtype=dtype)
    interp.record(model, pairs(1)[:1], cache=SCRATCH.name)
    return model


@cache
def plain(frames: int = FRAMES, resolution: int = RESOLUTION) -> Plain:
    return Plain(SMOLVLM, frames, resolution)


def distinct_videos(count: int, frames: int = FRAMES) -> interp.ClipSet:
    """Make clips of noise, so that no two frames are the same."""
    videos = np.random.default_rng(count).integers(0, 256, (count, frames, 256, 256, 3), np.uint8)
    return interp.ClipSet(
        interp.Clip(str(n), interp.ArrayVideo(video), question=f"What happens in clip {n}?")
        for n, video in enumerate(videos)
    )


def dosing() -> Iterator[Workload]:
    model = smolvlm()
    script = plain()
    acts = interp.record(model, pairs(1).where(dataset="occlusion_ill_posed"), cache=SCRATCH.name)
    direction = interp.mean_differences(acts, LAYER)["occlusion_ill_posed"]
    clips = pairs(1).where(dataset="chaotic", condition="control")
    text = prompt_text(AT_LENGTH, clips[0].question)[0]
    phrases = script.tokenizer(
        [f" {each}" for each in ABSTAINING_OPENINGS], padding=True, padding_side="right", return_tensors="pt"
    )

    def margin(inputs: Any) -> float:
        """Compute the log-odds of abstaining, in one pass over the prompt and one over all the phrases."""
        first = script.model(**inputs, use_cache=True, logits_to_keep=1)
        first.past_key_values.batch_repeat_interleave(len(phrases.input_ids))
        rest = script.model(input_ids=phrases.input_ids[:, :-1], past_key_values=first.past_key_values).logits
        steps = torch.cat([first.logits.expand(len(rest), -1, -1), rest], dim=1).log_softmax(-1)
        log_p = (steps.gather(2, phrases.input_ids[..., None])[..., 0] * phrases.attention_mask).sum(1).logsumexp(0)
        return float(log_p - torch.log1p(-log_p.exp()))

    def each_dose(measure: Any) -> list[Any]:
        inputs = script.inputs(clips[0], text)
        results = []
        for alpha in ALPHAS:
            with script.steered(LAYER, alpha * direction.residual_norm * direction.vector):
                results.append(measure(inputs))
        return results

    def ours(cache: str, tokens: int) -> Any:
        options = {"alphas": ALPHAS, "random_directions": 0, "guided": False, "max_new_tokens": tokens, "cache": cache}
        return interp.dose_response(model, clips, direction, regime=AT_LENGTH, **options)

    yield Workload(
        "dose response, 9 doses, 16 new tokens",
        4,
        lambda cache: ours(cache, 16)["example"].tolist(),
        lambda: each_dose(lambda inputs: script.generate(inputs, 16)),
        np.testing.assert_equal,
    )
    yield Workload(
        "the same, margin only", 6, lambda cache: ours(cache, 0)["margin"], lambda: each_dose(margin), close(1e-3)
    )


def guarding() -> Iterator[Workload]:
    """The gate stops nothing here, so both sides generate."""
    guard = interp.guard(replace(interp.guard().gate, threshold=np.inf))
    script = Plain(guard.gate.model.name, 1)
    clips = distinct_videos(3, 1)
    guard(distinct_videos(1, 1)[0].video, "What is this?", max_new_tokens=1)

    def ours(_: str) -> list[str]:
        vars(guard.model._runtime).pop("prefixes", None)
        return [guard(clip.video, "Describe this at length.", max_new_tokens=32).response for clip in clips]

    text = prompt_text("standard", "Describe this at length.")[0]
    yield Workload(
        "a guard on 3 new photos, 32 new tokens",
        0.95,
        ours,
        lambda: [script.generate(script.inputs(clip, text), 32) for clip in clips],
        np.testing.assert_equal,
    )


def static_repeats() -> Iterator[Workload]:
    model = interp.load(XCLIP)
    clips = interp.generate_actions(3, cache=SCRATCH.name)
    module = AutoModel.from_pretrained(XCLIP).requires_grad_(False)
    processor = AutoProcessor.from_pretrained(XCLIP)
    names = ["bouncing", "rolling"]
    interp.record(model, clips[:1], classes=names, templates=["{}"], cache=SCRATCH.name)
    texts = processor.tokenizer(names, padding=True, return_tensors="pt")

    def repeated(frame: np.ndarray) -> np.ndarray:
        pixels = processor.image_processor([frame] * 8, return_tensors="pt").pixel_values
        return module(**texts, pixel_values=pixels, output_hidden_states=True).logits_per_video[0].numpy()

    def ours(cache: str) -> np.ndarray:
        return interp.record(model, clips.static_repeats(8), classes=names, templates=["{}"], cache=cache).logits

    yield Workload(
        "static repeats, X-CLIP, 8 frames",
        7,
        ours,
        lambda: [repeated(frame) for clip in clips for frame in clip.video.sample(8).pixels],
        close(1e-4),
    )
