"""Patching, beside a loop of hooked forward passes. Both sides have the frames' features before the clock starts."""

import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from harness import Workload, close
from model_workloads import SCRATCH, SMOLVLM, Plain

import interp
from interp.core.regimes import prompt_text
from interp.methods.tracing.measures import written_answer

FRAMES = 3
RESOLUTION = 256
GROUPS = ["visual", "question", "last"]


def patching() -> Iterator[Workload]:
    warnings.filterwarnings("ignore", ".* too alike")  # One scene gives no interval, and only effects are compared.
    model = interp.load(SMOLVLM, frames=FRAMES, resolution=RESOLUTION)
    script = Plain(SMOLVLM, FRAMES, RESOLUTION)
    scenes = interp.generate_pairs(1, scene_types=["hidden_floor"], cache=SCRATCH.name)
    twins = scenes.where(pair=scenes[0].pair)
    control, void = (twins.where(condition=condition)[0] for condition in ("control", "void"))
    prepared = Path(SCRATCH.name, "patching")
    reply = interp.ask(model, twins, cache=prepared).set_index("id")["response"][control.id]
    answer = written_answer(control.question, str(control.answer), reply)
    text, lead_in = (script.tokenizer(f" {each}".rstrip()).input_ids for each in (answer.texts[0], answer.given))

    def with_features(clip: interp.Clip) -> dict:
        inputs = script.inputs(clip, prompt_text("standard", clip.question)[0])
        features = script.model.get_image_features(inputs["pixel_values"], inputs["pixel_attention_mask"])
        ids = torch.cat([inputs["input_ids"], torch.tensor([text[:-1]], dtype=torch.long)], dim=1)
        return {"input_ids": ids, "mm_encoder_outputs": {"image": features}, "use_cache": False}

    of_control, of_void = with_features(control), with_features(void)
    kinds = interp.record_tokens(model, twins[:1], layers=[0]).table["kind"]
    places = [kinds.index[kinds == "patch"].tolist(), kinds.index[kinds == "question"].tolist(), [len(kinds) - 1]]

    def log_prob() -> float:
        scored = text[len(lead_in) :]
        logits = script.model(**of_void, logits_to_keep=len(scored)).logits[0]
        return float(logits.log_softmax(-1)[range(len(scored)), scored].sum())

    def loop() -> np.ndarray:
        donor = torch.from_numpy(script.residuals(of_control))
        patched = []
        for group in places:
            for layer, module in enumerate(script.layers):

                def replace(_: object, args: tuple, group: list[int] = group, layer: int = layer) -> None:
                    args[0][0, group] = donor[layer, group]

                with module.register_forward_pre_hook(replace):
                    patched.append(log_prob())
        return np.array(patched) - log_prob()

    def ours(cache: str) -> np.ndarray:
        shutil.copytree(prepared, cache, dirs_exist_ok=True)
        return interp.patch(model, twins, tokens=GROUPS, cache=cache)["effect"].to_numpy()

    yield Workload("patch 3 token groups at 31 layers", 5, ours, loop, close(1e-3))
