"""Recording. Both sides have their weights loaded before the clock starts, and ours has no keys and values kept."""

import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from harness import Workload, close
from jaxtyping import Float
from model_workloads import SCRATCH, Plain, distinct_videos, pairs, plain, smolvlm
from nnsight import NNsight

import interp
from interp.core.model import Model
from interp.core.regimes import CHAT_REGIMES, prompt_text

COLOURS = ("red", "green", "blue", "yellow")
QUESTIONS = (
    "Where does the {} ball come to rest?",
    "Is there a {} cube on the left?",
    "How many {} things fall?",
    "Which way does the {} object roll after the collision?",
)


def recorded(
    model: Model, clips: interp.ClipSet, regimes: tuple[str, ...], cache: str
) -> Float[np.ndarray, "regime layer clip d"]:
    vars(model._runtime).pop("prefixes", None)
    return np.array([interp.record(model, clips, regime=regime, cache=cache) for regime in regimes])


def under_three_regimes(name: str, target: float, model: Model, script: Plain, clips: interp.ClipSet) -> Workload:
    traced = NNsight(script.model)

    def trace(clip: interp.Clip, regime: str) -> torch.Tensor:
        tower = traced.model.text_model
        seen = []
        with traced.trace(**script.inputs(clip, prompt_text(regime, clip.question)[0]), logits_to_keep=1):
            for layer in (*tower.layers, tower.norm):
                seen.append(layer.input[0, -1])
        return torch.stack(seen)

    return Workload(
        name,
        target,
        partial(recorded, model, clips, CHAT_REGIMES),
        lambda: np.array([np.stack([trace(clip, regime) for clip in clips], axis=1) for regime in CHAT_REGIMES]),
        close(1e-4),
    )


def recording() -> Iterator[Workload]:
    yield under_three_regimes("record 4 datasets × 3 regimes", 4, smolvlm(), plain(), pairs(1))


def crossed() -> Iterator[Workload]:
    clips = interp.generate_pairs(2, preset="crossed", cache=SCRATCH.name)
    name = f"record the crossed datasets ({len(clips)} clips) × 3 regimes"
    yield under_three_regimes(name, 10, smolvlm(4, 256), plain(4, 256), clips)


def distinct() -> Iterator[Workload]:
    yield one_prompt_a_video(4, 2, 512)
    yield one_prompt_a_video(8, 4, 256)
    yield one_prompt_a_video(16, 1, 256)


def one_prompt_a_video(count: int, frames: int, resolution: int) -> Workload:
    model = smolvlm(frames, resolution)
    script = plain(frames, resolution)
    clips = distinct_videos(count, frames)

    def forward(clip: interp.Clip) -> torch.Tensor:
        inputs = script.inputs(clip, prompt_text("standard", clip.question)[0])
        states = script.model(**inputs, output_hidden_states=True, logits_to_keep=1).hidden_states
        return torch.stack([state[0, -1] for state in states[:-1]])  # The last is after the final norm.

    return Workload(
        f"record one prompt for each of {count} videos, {frames} × {resolution} px",
        1.3,
        lambda cache: recorded(model, clips, ("standard",), cache)[0, :-1],
        lambda: np.stack([forward(clip) for clip in clips], axis=1),
        close(1e-4),
    )


def bfloat16() -> Iterator[Workload]:
    """It runs only where the processor has bfloat16. Elsewhere it could take hours."""
    if "avx512_bf16" in Path("/proc/cpuinfo").read_text():
        clips = distinct_videos(4, 2)
        half, full = (
            partial(recorded, smolvlm(2, 512, each), clips, ("standard",)) for each in ("bfloat16", "float32")
        )

        def in_float32() -> Float[np.ndarray, "regime layer clip d"]:
            with tempfile.TemporaryDirectory() as cache:
                return full(cache)

        yield Workload("record 4 videos in bfloat16, against float32", 1, half, in_float32, close(0.1))


def questions() -> Iterator[Workload]:
    model = smolvlm(6, 256)
    video = distinct_videos(1, 6)[0].video
    texts = [question.format(colour) for question in QUESTIONS for colour in COLOURS]
    clips = interp.ClipSet(interp.Clip(text, video, question=text) for text in texts)
    encoded = Path(SCRATCH.name, "questions")
    interp.record(model, clips[:1], regime="guided", cache=encoded)

    def with_frames_encoded(asked: interp.ClipSet, cache: str) -> Float[np.ndarray, "layer d"]:
        shutil.copytree(encoded, cache, dirs_exist_ok=True)
        return recorded(model, asked, ("standard",), cache)[0, :, 0]

    def one() -> Float[np.ndarray, "layer d"]:
        with tempfile.TemporaryDirectory() as cache:
            return with_frames_encoded(clips[:1], cache)

    name = "16 questions about one encoded video, against one"
    yield Workload(name, 1 / 4, partial(with_frames_encoded, clips), one, close(1e-4))


def lone_prompt() -> Iterator[Workload]:
    """Both sides have the frames' features, so the language model is what is timed."""
    model, script = smolvlm(6, 256), plain(6, 256)
    clips = distinct_videos(1, 6)
    encoded = Path(SCRATCH.name, "lone")
    interp.record(model, clips, regime="guided", cache=encoded)
    inputs = dict(script.inputs(clips[0], prompt_text("standard", clips[0].question)[0]))
    pixels = {name: inputs.pop(name) for name in ("pixel_values", "pixel_attention_mask")}
    inputs["mm_encoder_outputs"] = {"image": script.model.get_image_features(**pixels)}

    def ours(cache: str) -> Float[np.ndarray, "layer d"]:
        shutil.copytree(encoded, cache, dirs_exist_ok=True)
        return recorded(model, clips, ("standard",), cache)[0, :-1, 0]

    def one_pass() -> torch.Tensor:
        states = script.model(**inputs, output_hidden_states=True, logits_to_keep=1).hidden_states
        return torch.stack([state[0, -1] for state in states[:-1]])

    yield Workload("a lone prompt about an encoded video, 6 × 256 px", 0.95, ours, one_pass, close(1e-4))


def every_token() -> Iterator[Workload]:
    model = smolvlm(4, 256)
    clips = interp.generate_pairs(2, preset="crossed", cache=SCRATCH.name)
    encoded = Path(SCRATCH.name, "tokens")
    interp.record(model, clips, regime="guided", cache=encoded)

    def ours(cache: str) -> Float[np.ndarray, "clip d"]:
        shutil.copytree(encoded, cache, dirs_exist_ok=True)
        vars(model._runtime).pop("prefixes", None)
        acts = interp.record_tokens(model, clips, cache=cache)
        return acts[-1][acts.table.drop_duplicates("id", keep="last").index]

    def pooled() -> Float[np.ndarray, "clip d"]:
        with tempfile.TemporaryDirectory() as cache:
            shutil.copytree(encoded, cache, dirs_exist_ok=True)
            return recorded(model, clips, ("standard",), cache)[0, -1]

    name = f"every token of {len(clips)} crossed clips at every layer, against a recording"
    yield Workload(name, 1 / 1.5, ours, pooled, close(1e-4))


def asking() -> Iterator[Workload]:
    model, script = smolvlm(4, 256), plain(4, 256)
    clips = interp.generate_pairs(1, preset="crossed", cache=SCRATCH.name)

    def ours(cache: str) -> list[str]:
        vars(model._runtime).pop("prefixes", None)
        return interp.ask(model, clips, max_new_tokens=16, cache=cache)["response"].tolist()

    def generated(batch: interp.ClipSet) -> list[str]:
        rows = [script.inputs(clip, prompt_text("standard", clip.question)[0]) for clip in batch]
        ids = [row["input_ids"][0] for row in rows]
        inputs = dict(script.tokenizer.pad({"input_ids": ids}, padding_side="left", return_tensors="pt"))
        inputs |= {name: torch.cat([row[name] for row in rows]) for name in ("pixel_values", "pixel_attention_mask")}
        output = script.model.generate(**inputs, max_new_tokens=16, do_sample=False, use_cache=True)
        texts = script.tokenizer.batch_decode(output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return [text.strip() for text in texts]

    def in_batches() -> list[str]:
        return [text for start in range(0, len(clips), 8) for text in generated(clips[start : start + 8])]

    name = f"ask {len(clips)} crossed clips, 4 × 256 px, 16 new tokens"
    yield Workload(name, 1.5, ours, in_batches, np.testing.assert_equal)
