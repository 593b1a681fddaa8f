"""`interp.load(name, adapter=...)`, against PEFT's own models."""

import json

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import interp
from interp.runner.study_file import read_study

LANGUAGE = r".*text_model.*(q_proj|o_proj|down_proj)"


def saved(base, folder, targets, auto_class=transformers.AutoModelForImageTextToText, **options):
    """Save an adapter that does something, and give the model with it merged in."""
    torch.manual_seed(0)
    config = peft.LoraConfig(r=2, target_modules=targets, init_lora_weights=False, **options)
    tuned = peft.get_peft_model(auto_class.from_pretrained(base), config)
    tuned.save_pretrained(folder)
    return interp.load(tuned.merge_and_unload(), processor=transformers.AutoProcessor.from_pretrained(base), frames=3)


@pytest.mark.filterwarnings("ignore:.* too alike")
@pytest.mark.parametrize("targets", [LANGUAGE, ["q_proj", "fc1"]], ids=["language", "both towers"])
def test_every_method_gives_what_the_merged_model_does(model, tiny_folder, clips, tmp_path, targets):
    merged = saved(tiny_folder, tmp_path / "lora", targets)
    adapted, clips = interp.load(tiny_folder, adapter=tmp_path / "lora", frames=3), clips[:2]
    plain = np.asarray(interp.record(model, clips))  # First, so that the cache holds what must not be served.

    def results(model):
        return (
            np.asarray(interp.record(model, clips)),
            np.asarray(interp.record(model, clips, component="heads")),
            interp.log_probs(interp.edited(model, torch.tanh, layer=2), clips, ["No"]).detach().numpy(),
            interp.patch(model, clips, layers=[2], measure="margin").effect,
        )

    found = results(adapted)
    for own, expected in zip(found, results(merged), strict=True):
        np.testing.assert_allclose(own, expected, atol=2e-3)
    assert np.abs(found[0] - plain).max() > 0.1 and "(adapter " in adapted.identity.name
    assert interp.ask(adapted, clips, max_new_tokens=4).response.equals(
        interp.ask(merged, clips, max_new_tokens=4).response
    )
    assert interp.doctor(adapted)["passed"].all()
    assert adapted.recipe.load(**dict(adapted.recipe.arguments)).identity == adapted.identity
    assert adapted.untrained(0).identity == model.untrained(0).identity


def test_an_adapter_of_the_language_model_reuses_encoded_frames(model, tiny_folder, clips, tmp_path, monkeypatch):
    saved(tiny_folder, tmp_path / "lora", LANGUAGE)
    plain = interp.record(model, clips)
    monkeypatch.setattr(type(model), "encode", None)
    adapted = interp.record(interp.load(tiny_folder, adapter=tmp_path / "lora", frames=3), clips)
    assert np.abs(adapted[-1] - plain[-1]).max() > 0.1


def test_a_contrastive_model_takes_one(contrastive_folders, clips, tmp_path):
    base = contrastive_folders["Siglip"]
    merged = saved(base, tmp_path / "lora", ["v_proj"], transformers.AutoModel)
    adapted = interp.load(base, adapter=tmp_path / "lora", frames=3)
    found, expected = (interp.record(each, clips[:2], classes=["run", "sit"]).logits for each in (adapted, merged))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_commands_and_study_files_take_one(cli, tiny_folder, manifest, tmp_path):
    saved(tiny_folder, tmp_path / "lora", LANGUAGE)
    config = tmp_path / "lora/adapter_config.json"
    config.write_text(config.read_text(), encoding="utf-8-sig")
    identity = interp.load(tiny_folder, adapter=tmp_path / "lora").identity
    assert cli("record", manifest, "--model", tiny_folder, "--adapter", tmp_path / "lora", "--where", "pair=0")[0] == 0
    assert identity.name in cli("cache", "ls")[1]
    text = f'input = "m.csv"\n[[models]]\nname = "{tiny_folder}"\nadapter = "lora"\n[probe]'
    (tmp_path / "study.toml").write_text(text)
    assert read_study(tmp_path / "study.toml").models[0].load(None).identity == identity


@pytest.mark.filterwarnings("ignore:Found .* adapter keys")
def test_an_adapter_that_would_be_applied_in_part_or_wrongly_is_refused(tiny_folder, family_folder, clips, tmp_path):
    folder = tmp_path / "adapter"
    saved(tiny_folder, folder, LANGUAGE)
    with pytest.warns(interp.InterpWarning, match="was trained on"):
        other = interp.load(family_folder("qwen3_vl"), adapter=folder)
    with pytest.raises(interp.InterpError, match="does not fit"):
        interp.record(other, clips[0])

    before, file = interp.load(tiny_folder, adapter=folder), folder / "adapter_model.safetensors"
    weights = load_file(file)
    for changed in (dict(list(weights.items())[1:]), weights | {"base_model.model.x.lora_A.weight": torch.ones(1)}):
        save_file(changed, file)
        with pytest.raises(interp.InterpError, match="disagree on"):
            interp.record(interp.load(tiny_folder, adapter=folder), clips[0])
    with pytest.raises(interp.InterpError, match="changed after"):
        interp.record(before, clips[0])

    (folder / "teaching.json").write_text(json.dumps({"model": {"resolution": 32}}))
    with pytest.warns(interp.InterpWarning, match="taught with resolution 32"):
        interp.load(tiny_folder, adapter=folder, resolution=16)
    (folder / "teaching.json").write_text(json.dumps({"model": {"resolution": 32, "weights": "0" * 64}}))
    with pytest.warns(interp.InterpWarning, match="other weights"):
        interp.load(tiny_folder, adapter=folder)
    file.rename(folder / "adapter_model.bin")
    for model, adapter, said in (
        (tiny_folder, folder, "cannot be read"),
        (tiny_folder, tmp_path, "did you mean"),
        ("name@http://127.0.0.1:1/v1", folder, "endpoint's server"),
        (folder, None, "is an adapter"),
    ):
        with pytest.raises(interp.InterpError, match=said):
            interp.load(model, adapter=adapter)
