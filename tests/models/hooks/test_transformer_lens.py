"""The TransformerLens back end, against the nnsight one."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from transformer_lens.model_bridge import TransformerBridge

import interp
from interp.core.model import ModelInput, Prompt
from interp.methods.steering.steer import Steer
from interp.models.hooks.transformer_lens import Bridged

QUESTIONS = {"control": "What is the capital of France?", "void": "What is my neighbour's cat called?"}
PAIR = interp.ClipSet(interp.Clip(side, condition=side, question=text) for side, text in QUESTIONS.items())
OTHER = interp.ClipSet([interp.Clip("other", condition="control", question="What is two and two?", answer="4")])
REAL = pytest.param("HuggingFaceTB/SmolLM2-135M-Instruct", marks=pytest.mark.downloads)


@pytest.fixture(scope="module", params=["tiny", REAL])
def twins(request, family_folder):
    name = str(family_folder("llama")) if request.param == "tiny" else request.param
    bridge = TransformerBridge.boot_transformers(name, device="cpu", dtype=torch.float32)
    return interp.load(name, device="cpu"), interp.load(bridge), bridge


@pytest.mark.slow
def test_both_back_ends_record_answer_and_steer_alike(twins):
    traced, bridged, _ = twins
    a, b = (interp.record(each, PAIR) for each in (traced, bridged))
    assert isinstance(bridged._hooked, Bridged)
    np.testing.assert_allclose(np.asarray(a), np.asarray(b), atol=2e-5 * np.abs(a).max())
    assert [*interp.ask(traced, PAIR, max_new_tokens=6).response] == [
        *interp.ask(bridged, PAIR, max_new_tokens=6).response
    ]
    options = {"alphas": [0.5], "random_directions": 1, "max_new_tokens": 4}
    one, two = (
        interp.dose_response(each, OTHER, interp.mean_differences(acts, len(a) // 2)["clips"], **options)
        for each, acts in ((traced, a), (bridged, b))
    )
    np.testing.assert_allclose(one.margin, two.margin, atol=5e-3)
    assert one.example.tolist() == two.example.tolist() and one["shift"].abs().max() > 0.05


def test_exports_equal_what_the_bridge_gives_on_its_own(twins):
    traced, _, bridge = twins
    acts = interp.record(traced, PAIR, regime="{question}")
    turn = [{"role": "user", "content": QUESTIONS["void"]}]
    ids = bridge.tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_tensors="pt")["input_ids"]
    ours, (_, theirs) = interp.activation_cache(acts, bridge), bridge.run_with_cache(ids)
    for key in (("resid_pre", 0), ("resid_pre", 2), ("resid_post", -1)):
        torch.testing.assert_close(ours[key][1, 0], theirs[key][0, -1], atol=2e-5 * np.abs(acts).max(), rtol=0)
    assert ours.accumulated_resid().shape == (len(acts), 2, 1, acts.shape[2])
    for layer in (2, len(acts) - 1):
        direction = interp.mean_differences(acts, layer)["clips"]
        logits = bridge.run_with_hooks(ids, fwd_hooks=interp.steering_hooks(direction, bridge, 0.5))
        model_input = ModelInput(Prompt(QUESTIONS["void"], (0, 1)), None)
        steered = traced.forward([model_input], [Steer(direction, 0.5).edits], new_tokens=1)
        torch.testing.assert_close(logits[:, -1], steered.next_logits, atol=5e-3, rtol=0)
        at_the_mean = interp.steering_hooks(replace(direction, mean=acts[layer][1]), bridge, 1.0, project=True)
        torch.testing.assert_close(bridge.run_with_hooks(ids, fwd_hooks=at_the_mean), bridge(ids), atol=5e-3, rtol=0)
    with pytest.raises(interp.InterpError, match="does not fit"):
        interp.steering_hooks(replace(direction, layer=99), bridge, 1.0)
