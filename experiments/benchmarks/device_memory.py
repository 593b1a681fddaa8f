"""The peak device memory of each method on Qwen3-VL-8B at 16 frames of 720p, projected from two shorter prompts.

The model has the real one's widths and depth. Its weights are random, and each block has those of one of four. On the
simulated device, matrix products and attention allocate their results and compute nothing, and attention keeps only
what a fused kernel keeps. With `--device cuda` everything is real, and torch's allocator is what is read.
"""

import gc
import sys
import tempfile
import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import transformers as hf
import typer

import interp
from interp.compute.teaching import Lessons
from interp.core.model import Model
from interp.core.progress import unreported
from interp.core.sites import Site
from interp.core.teaching import Aim, Training
from interp.models.hooks.blocks import BlockPaths
from interp.models.hooks.hooked import Traced
from interp.models.training.student import Student

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from tiny_families import qwen

VISUAL_TOKENS = 5760
TEXT = {"hidden_size": 4096, "intermediate_size": 12288, "num_attention_heads": 32, "num_key_value_heads": 8}
TEXT |= {"head_dim": 128, "num_hidden_layers": 36, "vocab_size": 151936}
VISION = {"depth": 27, "hidden_size": 1152, "intermediate_size": 4304, "num_heads": 16, "out_hidden_size": 4096}
DISTINCT_BLOCKS = 4
SIDE = 8  # The pixels of a token's side, in the tests' processor.
GIGABYTE = 1e9


def built(folder: Path, device: str) -> tuple[Model, float]:
    """Give the model, and the bytes of the real one's weights."""
    config, processor = qwen("3")
    config.text_config.update(TEXT)
    config.text_config.rope_parameters["mrope_section"] = [24, 20, 20]
    config.vision_config.update(VISION | {"deepstack_visual_indexes": [8, 16, 24]})
    processor.video_processor.size = {"shortest_edge": 64, "longest_edge": 2**24}
    config.save_pretrained(folder)
    processor.save_pretrained(folder)
    (folder / "model.safetensors").touch()
    few = deepcopy(config)
    few.text_config.num_hidden_layers = DISTINCT_BLOCKS
    few.text_config.initializer_range = few.vision_config.initializer_range = 0.02
    module = hf.AutoModelForImageTextToText.from_config(few, dtype=torch.bfloat16).requires_grad_(False).to(device)
    language = module.model.language_model
    for number in range(DISTINCT_BLOCKS, TEXT["num_hidden_layers"]):
        source = language.layers[number % DISTINCT_BLOCKS]
        block = deepcopy(source, {id(each): each for each in (*source.parameters(), source.self_attn.config)})
        block.self_attn.layer_idx = number
        language.layers.append(block)
    language.config.num_hidden_layers = module.config.text_config.num_hidden_layers = len(language.layers)
    model = interp.load(folder, frames=2, dtype="bfloat16")
    model._runtime.hooked = Traced(
        module.eval(), BlockPaths("model.language_model.layers", "model.language_model.norm")
    )
    return model, sum(each.nbytes for _, each in module.named_parameters(remove_duplicate=False))


def methods(model: Model, tokens: int) -> dict[str, Callable[[], object]]:
    """Each fills a batch of the default size, with two frames that make this many visual tokens."""
    videos = np.random.default_rng(0).integers(0, 256, (8, 2, 16 * SIDE, tokens // 16 * SIDE, 3), np.uint8)
    clips = [
        interp.Clip(str(at), video, question="Is it a cat?", pair=str(at // 2), condition=("control", "void")[at % 2])
        for at, video in enumerate(videos)
    ]
    ids = interp.inputs(model, clips[0])["input_ids"]
    assert (ids == model._module.config.video_token_id).sum() == tokens
    vector = np.full(4096, 1 / 64, np.float32)
    direction = interp.Direction(vector, 1.0, 1.0, 20, Site(), "a", model.identity)
    gate = interp.Gate(vector, 0.0, 1e9, 0.1, 9, 20, Site(), "standard", model.identity)
    doses = {"alphas": [0.1], "random_directions": 6, "guided": False, "max_new_tokens": 3, "cache": False}
    traced = {"measure": "margin", "cache": False}

    def teach() -> None:
        """Sixteen questions share a row, from a quarter of the way up."""
        asked = interp.ClipSet(replace(clips[0], id=str(at), question=f"{at}: is it a cat?") for at in range(16))
        lessons = Lessons(model, asked, [Aim("hold", "It is a cat.")] * 16, "standard", 9, False)
        lessons.prepare()
        with (
            patch.object(model._runtime, "load_module", lambda: (model._module, model._hooked.paths)),
            patch("interp.models.training.student.MOST_SAVED_TOKENS", 0),  # As at the length that is projected to.
        ):
            forwards = [block.forward for block in model._module.model.language_model.layers]
            student = Student(model._runtime, Training(9, 8, 1, 1e-3, 0.5, 0), 9)
            student.add_gradients(map(lessons.read, lessons.groups), 16)
            student.step(1.0)
            student._peft.unload()
            for block, forward in zip(model._module.model.language_model.layers, forwards, strict=True):
                block.forward = forward

    return {
        "record": lambda: interp.record(model, clips, cache=False),
        "record_tokens": lambda: interp.record_tokens(model, clips[:2], cache=False),
        "ask, gated": lambda: interp.ask(interp.gated(model, gate), clips, max_new_tokens=3, cache=False),
        "dose_response": lambda: interp.dose_response(model, clips[0], direction, **doses),
        "patch": lambda: interp.patch(model, clips[:2], tokens="visual", layers=range(8), **traced),
        "patch, by gradient": lambda: interp.patch(model, clips[:2], method="gradient", **traced),
        "patch, by gradient, every head": lambda: interp.patch(
            model, clips[:2], component="heads", method="gradient", **traced
        ),
        "patch, vision tower": lambda: interp.patch(model, clips[:2], tower="vision", layers=range(8), **traced),
        "knockout": lambda: interp.knockout(model, clips[0], paths="visual>question", layers=range(8), **traced),
        "attention": lambda: interp.attention(model, clips[0], tokens="question", cache=False),
        "logit_lens": lambda: interp.logit_lens(model, clips[0], layers=range(8), **traced),
        "lens_map": lambda: interp.lens_map(model, clips[0], words="red", cache=False),
        "teach": teach,
    }


class FusedAttention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, query: Any, key: Any, value: Any, mask: Any) -> Any:
        output = torch.zeros_like(query)
        context.save_for_backward(query, key, value, mask, output)
        return output

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return *map(torch.zeros_like, context.saved_tensors[:3]), None


def simulated_peak() -> Callable[[Callable[[], object]], float]:
    from simulated_device import KERNELS, STATS

    def product(*matrices: Any) -> Any:
        return matrices[-1].new_zeros(len(matrices[-2]), matrices[-1].shape[1])

    KERNELS.update({torch.ops.aten.mm.default: product, torch.ops.aten.addmm.default: product})
    torch.nn.functional.scaled_dot_product_attention = lambda query, key, value, attn_mask=None, **_: (
        FusedAttention.apply(query, key, value, attn_mask)
    )

    def peak(work: Callable[[], object]) -> float:
        before = STATS.peak = STATS.live
        work()
        return STATS.peak - before

    return peak


def cuda_peak(work: Callable[[], object]) -> float:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    work()
    return torch.cuda.max_memory_allocated() - before


def main(device: str = "sim", short: int = 256, long: int = 512, only: list[str] | None = None) -> None:
    peak = simulated_peak() if device == "sim" else cuda_peak
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, unreported():
        model, weights = built(Path(folder), f"{device}:0")
        print(f"The weights take {weights / GIGABYTE:.1f} GB.\n")
        print(f"| method | beside the weights, {short} visual tokens | {long} | projected in all, {VISUAL_TOKENS:,} |")
        print("|---|---|---|---|")
        by_length = [methods(model, tokens) for tokens in (short, long)]
        for name in only or by_length[0]:
            peaks = []
            for each in by_length:
                for kept in ("prefixes", "adapter"):
                    vars(model._runtime).pop(kept, None)
                gc.collect()
                peaks.append(peak(each[name]))
            projected = weights + peaks[1] + (peaks[1] - peaks[0]) * (VISUAL_TOKENS - long) / (long - short)
            cells = (f"{size / GIGABYTE:.2f} GB" for size in peaks)
            print(f"| {name} | {' | '.join(cells)} | {projected / GIGABYTE:.0f} GB |", flush=True)


if __name__ == "__main__":
    typer.run(main)
