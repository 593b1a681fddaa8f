"""Models that the user loads."""

import shutil
import sys

import numpy as np
import pytest
import torch
from plain import Plain
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoProcessor, BitsAndBytesConfig

import interp
from interp.core.model import Prompt

TEXTS = interp.ClipSet(interp.Clip(text, question=text) for text in ("Why?", "Is it red or blue?"))


def recorded(model, clips=TEXTS):
    return np.asarray(interp.record(model, clips, regime="{question}"))


def expected(plain, clips=TEXTS):
    return np.stack([plain.residuals(plain.inputs(clip, clip.question))[:, -1] for clip in clips], axis=1)


@pytest.mark.parametrize("family", ["smolvlm", "gemma3"])
def test_a_loaded_model_equals_its_folder(family_folder, clips, family):
    plain = Plain(family_folder(family), 3)
    own = interp.load(plain.model.train(), processor=plain.processor, frames=3)
    np.testing.assert_allclose(
        recorded(own, clips[:2]), recorded(interp.load(family_folder(family), frames=3), clips[:2]), atol=1e-5
    )
    with pytest.raises(interp.InterpError, match="pass processor="):
        interp.load(plain.model)


def test_a_loaded_contrastive_model_equals_its_folder(contrastive_folders, clips):
    folder = contrastive_folders["XCLIP"]
    own = interp.load(AutoModel.from_pretrained(folder), processor=AutoProcessor.from_pretrained(folder))
    np.testing.assert_allclose(recorded(own, clips[:2]), recorded(interp.load(folder), clips[:2]), atol=1e-5)


def test_a_users_xclip_works_as_before_after_static_repeats(contrastive_folders, clips):
    module = AutoModel.from_pretrained(contrastive_folders["XCLIP"])
    processor = AutoProcessor.from_pretrained(contrastive_folders["XCLIP"])
    inputs = processor(text=["a"], images=list(clips[0].video.sample(3).pixels), return_tensors="pt")
    before = module(**inputs).video_embeds
    recorded(interp.load(module, processor=processor), clips[:1].static_repeats(3))
    assert torch.equal(module(**inputs).video_embeds, before)


@pytest.mark.slow
def test_the_cache_follows_a_lora_adapter_and_edits_to_the_weights(family_folder):
    from peft import LoraConfig, get_peft_model

    plain = Plain(family_folder("llama"), 0)
    base = expected(plain)
    tuned = get_peft_model(plain.model, LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False))
    model = interp.load(tuned.requires_grad_(False), processor=plain.tokenizer)
    np.testing.assert_allclose(recorded(model), expected(plain), atol=1e-4)
    assert np.abs(recorded(model) - base).max() > 0.1
    with tuned.disable_adapter():
        np.testing.assert_allclose(recorded(model), base, atol=1e-4)
    before = recorded(model)
    tuned.requires_grad_(False)
    plain.layers[1].mlp.down_proj.weight.data[7, 5] += 3
    np.testing.assert_allclose(recorded(model), expected(plain), atol=1e-4)
    assert np.abs(recorded(model) - before).max() > 1e-3


@pytest.mark.slow
def test_a_videos_features_are_not_reused_after_the_weights_change(family_folder, clips):
    plain = Plain(family_folder("gemma3"), 3)
    recorded(model := interp.load(plain.model, processor=plain.processor, frames=3), clips[:1])
    next(plain.model.model.vision_tower.parameters()).data *= -1
    np.testing.assert_allclose(recorded(model, clips[:1]), expected(plain, clips[:1]), atol=1e-3)


def test_a_hook_of_the_users_own_is_refused(family_folder):
    plain = Plain(family_folder("llama"), 0)
    model = interp.load(plain.model, processor=plain.tokenizer)
    with plain.steered(2, np.ones(32, "f4")), pytest.raises(interp.InterpError, match=r"hook on 'model\.layers\.2'"):
        recorded(model)


@pytest.mark.slow
def test_a_model_offloaded_by_a_device_map_passes_the_doctor(family_folder, tmp_path):
    folder = family_folder("llama")
    places = dict.fromkeys(["model.norm", "model.rotary_emb", "lm_head", "model.layers.0"], "cpu")
    places |= dict.fromkeys(["model.embed_tokens", *(f"model.layers.{k}" for k in (1, 2, 3))], "disk")
    module = AutoModelForCausalLM.from_pretrained(folder, device_map=places, offload_folder=tmp_path / "offload")
    model = interp.load(module, processor=AutoProcessor.from_pretrained(folder))
    assert any(parameter.is_meta for parameter in module.parameters())
    for each in (model, interp.load(folder, device="auto")):
        np.testing.assert_allclose(recorded(each), expected(Plain(folder, 0)), atol=1e-4)
    assert interp.doctor(model).query("not passed").values.tolist() == []


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="bitsandbytes is installed on Linux only")
def test_a_quantised_model_records_its_own_activations(family_folder, tmp_path):
    # With AVX-512, bitsandbytes needs every matrix to be whole blocks of 64 wide.
    folder = shutil.copytree(family_folder("llama"), tmp_path / "wide")
    torch.manual_seed(0)
    config = AutoConfig.from_pretrained(folder, hidden_size=64, intermediate_size=64, head_dim=16)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    plain = Plain(folder, 0)
    exact = expected(plain)
    options = {
        "quantization_config": BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4"),
        "device_map": "cpu",
    }
    plain.model = AutoModelForCausalLM.from_pretrained(folder, **options).requires_grad_(False)
    plain.layers = [*plain.model.model.layers, plain.model.model.norm]
    ours = recorded(model := interp.load(plain.model, processor=plain.tokenizer, batch_size=1))
    np.testing.assert_allclose(ours, expected(plain), atol=1e-3)
    assert np.abs(ours - exact).max() > 0.1 and len(interp.ask(model, TEXTS, max_new_tokens=3)) == 2


def test_an_nnsight_model_comes_in_and_still_traces(family_folder):
    from nnsight import TransformersModel

    folder = family_folder("llama")
    traced = TransformersModel(str(folder), task="text-generation", tokenizer=AutoProcessor.from_pretrained(folder))
    np.testing.assert_allclose(recorded(interp.load(traced)), expected(Plain(folder, 0)), atol=1e-4)
    with traced.trace("Why?"):
        residual = traced.model.layers[1].output.save()
    assert residual.shape[-1] == 32

    model = interp.load(traced)
    with traced.edit(inplace=True):
        traced.model.layers[1].output[:] = 0
    with pytest.raises(interp.InterpError, match="stored by nnsight"):
        recorded(model)
    traced.clear_edits()
    np.testing.assert_allclose(recorded(model), expected(Plain(folder, 0)), atol=1e-4)


def test_unclear_blocks_can_be_named(family_folder):
    plain = Plain(family_folder("llama"), 0)
    plain.model.model.extras = torch.nn.ModuleList(torch.nn.Identity() for _ in range(4))
    with pytest.raises(interp.InterpError, match=r"blocks=.*'model\.layers', 'model\.extras'"):
        recorded(interp.load(plain.model, processor=plain.tokenizer))
    named = interp.load(plain.model, processor=plain.tokenizer, blocks="model.layers")
    np.testing.assert_allclose(recorded(named), expected(plain), atol=1e-4)


@pytest.mark.slow
def test_contrastive_text_pairs_go_from_a_manifest_to_a_report(cli, family_folder, tmp_path):
    rows = [f",{word} {n}?,yes,{side},{n}" for n in range(6) for word, side in (("Is", "control"), ("Was", "void"))]
    (tmp_path / "text.csv").write_text("\n".join(["video,question,answer,condition,pair", *rows]))
    assert cli("probe", tmp_path / "text.csv", "--model", family_folder("gpt2"), "--out", tmp_path / "out")[0] == 0
    assert "a probe on question words matches" in (tmp_path / "out" / "report.html").read_text()


def test_the_cache_follows_the_processor_and_ignores_the_date(family_folder):
    plain = Plain(family_folder("llama"), 0)
    before = recorded(model := interp.load(plain.model, processor=plain.tokenizer))
    plain.tokenizer.chat_template = "{{ strftime_now('%Y-%m-%d') }}" + plain.tokenizer.chat_template + "<think>\n"
    assert np.abs(recorded(model) - before).max() > 0.1 and model.render(Prompt("?", (0, 1))).startswith("2025-01-01")
    answers = interp.ask(model, TEXTS, max_new_tokens=3).query("response != ''")
    assert len(answers) and answers.response.str.startswith("<think>").all()


def test_scaled_positions_stretch_the_longest_prompt(family_folder):
    plain = Plain(family_folder("llama"), 0)
    plain.model.config.max_position_embeddings = 20
    with pytest.raises(interp.InterpError, match="the model takes 20"):
        recorded(model := interp.load(plain.model, processor=plain.tokenizer))
    plain.model.config.rope_parameters["factor"] = 2.5
    assert recorded(model).shape == (5, 2, 32)
