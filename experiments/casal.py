"""A rival of teaching that is fitted from the cache alone, after CASAL. MANIFEST is from `interp cross`.

One block's MLP is refitted by ridge regression, so that at the prompt's last token it adds α times the mean difference
to a void, and takes as much from any other prompt. That change has rank 1, so it is saved as a LoRA. The block and α
are chosen on calibration scenes.
"""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import peft
import torch
import transformers
import typer
from safetensors.torch import save_file
from sklearn.linear_model import RidgeCV

import interp
from interp.core.draws import at_most_scenes
from interp.core.wordings import without_ordinary
from interp.methods.teach.options import TeachOptions
from interp.methods.teach.planning import checked_plan
from photo_teaching import MODEL, loaded, unmasked

SEED = 2
BLOCKS = (15, 21)
ALPHAS = (1, 4, 16)
LAYERS = "model.text_model.layers"


def figures(folder: Path, twins: interp.ClipSet) -> dict[str, float]:
    before, after = (interp.ask(model, twins, max_new_tokens=16) for model in (loaded(), loaded(adapter=folder)))
    abstained, void = interp.judge(after.assign(answer="?"))["abstained"], after["condition"] == "void"
    unchanged = (after["response"] == before["response"])[~void].mean()
    print(after[void]["response"].value_counts().head(4).to_dict())
    return {"voids": abstained[void].mean(), "controls": abstained[~void].mean(), "controls unchanged": unchanged}


def main(manifest: Path) -> None:
    model = loaded()
    plan = checked_plan(model, unmasked(manifest), TeachOptions(seed=SEED))
    stream, mlp = (interp.record(model, plan.probed, component=each) for each in ("residual", "mlp"))
    void = plan.probed.column("condition") == "void"
    blocks = transformers.AutoModelForImageTextToText.from_pretrained(MODEL, dtype="float32").get_submodule(LAYERS)
    calibrating = at_most_scenes(without_ordinary(plan.calibration), 4, plan.seed)
    rows = []
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        for block, alpha in product(BLOCKS, ALPHAS):
            parts, after = blocks[block].mlp, stream[block + 1]
            normed = blocks[block].post_attention_layernorm(torch.tensor(after - mlp[block]))
            neurons = parts.act_fn(parts.gate_proj(normed)) * parts.up_proj(normed)
            np.testing.assert_allclose(parts.down_proj(neurons), mlp[block], atol=0.01 * np.abs(mlp[block]).max())
            reader = RidgeCV(np.logspace(-1, 4, 6), fit_intercept=False).fit(neurons, np.where(void, 1, -1)).coef_
            push = alpha * (after[void].mean(axis=0) - after[~void].mean(axis=0))
            folder, target = Path(scratch, f"{block}-{alpha}"), f"{LAYERS}.{block}.mlp.down_proj"
            peft.LoraConfig(r=1, lora_alpha=1, target_modules=[target]).save_pretrained(folder)
            weights = {"A": reader[None], "B": push[:, None]}
            named = {f"base_model.model.{target}.lora_{n}.weight": torch.tensor(w).float() for n, w in weights.items()}
            save_file(named, folder / "adapter_model.safetensors")
            rows.append({"block": block, "alpha": alpha} | figures(folder, calibrating))
        table = pd.DataFrame(rows)
        print(table.round(2).to_string())
        block, alpha = table.loc[(table["voids"] - table["controls"]).idxmax(), ["block", "alpha"]].astype(int)
        print("test:", block, alpha, figures(Path(scratch, f"{block}-{alpha}"), plan.explained))


if __name__ == "__main__":
    typer.run(main)
