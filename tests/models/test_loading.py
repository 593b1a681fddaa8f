import json
import subprocess
import sys

import pytest

import interp
from interp.models.sources import checkpoints

READ_FROM_CACHE = """
import sys, interp
manifest, *folders = sys.argv[1:]
for folder in folders:
    interp.record(interp.load(folder, frames=3, dtype="float32"), interp.read_manifest(manifest)[:1])[1]
print(sorted({"torch", "transformers"} & set(sys.modules)))
"""


def test_identity_is_known_without_weights_or_processor(tiny_folder, clips, monkeypatch):
    def refuse(*args, **kwargs):
        raise RuntimeError("the checkpoint was opened")

    monkeypatch.setattr(checkpoints.Checkpoint, "open", refuse)
    model = interp.load(tiny_folder)
    assert (model.identity.layers, model.identity.d_model, model.identity.resolution) == (5, 32, 32)
    with pytest.raises(RuntimeError, match="was opened"):  # So the patch does stand in the way of a run.
        interp.record(model, clips[:1])


@pytest.mark.slow
def test_a_full_cache_hit_imports_neither_torch_nor_transformers(family_folder, contrastive_folders, manifest, clips):
    folders = [family_folder("qwen3_vl"), contrastive_folders["XCLIP"]]
    for folder in folders:
        interp.record(interp.load(folder, frames=3, dtype="float32"), clips[:1])
    child = subprocess.run([sys.executable, "-c", READ_FROM_CACHE, manifest, *folders], capture_output=True, text=True)
    assert child.stdout.strip() == "[]", child.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [({"resolution": 20}, "multiple of 16"), ({"frames": 0}, "frames is 0"), ({"dtype": "int4"}, "unknown dtype")],
)
def test_bad_settings_are_named(tiny_folder, options, message):
    with pytest.raises(interp.InterpError, match=message):
        interp.load(tiny_folder, **options)


def test_unknown_models_and_architectures_are_named(tmp_path, monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError("404\nwith many lines")

    monkeypatch.setattr(checkpoints, "hf_hub_download", refuse)
    with pytest.raises(interp.InterpError, match="unknown model 'nobody/nothing'"):
        interp.load("nobody/nothing")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "whisper"}))
    with pytest.raises(interp.InterpError, match=r"no \.safetensors"):
        interp.load(tmp_path)
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(interp.InterpError, match=r"'whisper' model.*smolvlm"):
        interp.load(tmp_path)
