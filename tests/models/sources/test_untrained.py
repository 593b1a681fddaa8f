"""Freshly initialised weights, and the baseline that they give."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from plain import Plain

import interp
from interp.core.regimes import prompt_text
from interp.models import local_model
from interp.models.sources import checkpoints

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot be found, so only its cached results")


def recorded(model, clips, cache=None, **options):
    return np.asarray(interp.record(interp.load(model, frames=3, **options), clips, cache=cache))


@pytest.mark.slow
def test_it_is_what_transformers_initialises_even_in_a_cache_full_of_the_trained_model(tiny_folder, clips):
    trained = recorded(tiny_folder, clips)
    state = torch.get_rng_state()
    untrained = recorded(tiny_folder, clips, untrained_seed=5)
    assert torch.equal(state, torch.get_rng_state())

    plain = Plain(tiny_folder, 3)
    torch.manual_seed(5)
    fresh = transformers.AutoModelForImageTextToText.from_config(transformers.AutoConfig.from_pretrained(tiny_folder))
    plain.model.load_state_dict(fresh.state_dict())
    expected = plain.residuals(plain.inputs(clips[0], prompt_text("standard", clips[0].question)[0]))[:, -1]
    np.testing.assert_allclose(untrained[:, 0], expected, atol=1e-3)
    assert not np.allclose(untrained, trained, atol=0.1)
    assert not np.allclose(untrained, recorded(tiny_folder, clips, untrained_seed=6), atol=0.1)
    np.testing.assert_array_equal(recorded(tiny_folder, clips), trained)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["SmolVLM", "XCLIP"])
def test_it_reads_no_weights_and_is_the_same_from_memory(family, tiny_folder, contrastive_folders, clips, tmp_path):
    folder = shutil.copytree(contrastive_folders.get(family, tiny_folder), tmp_path / "model")
    auto = transformers.AutoModel if family == "XCLIP" else transformers.AutoModelForImageTextToText
    module, processor = auto.from_pretrained(folder), transformers.AutoProcessor.from_pretrained(folder)
    before = recorded(module, clips, processor=processor)
    (folder / "model.safetensors").unlink()
    (folder / "model.safetensors").touch()

    from_memory = recorded(module, clips, processor=processor, untrained_seed=1)
    np.testing.assert_allclose(from_memory, recorded(folder, clips, untrained_seed=1), atol=1e-4)
    assert not np.allclose(from_memory, before, atol=0.1)
    np.testing.assert_array_equal(recorded(module, clips, tmp_path / "empty", processor=processor), before)


def test_a_projector_that_starts_at_zero_does_not_blind_it(family_folder, clips):
    control, void = recorded(family_folder("gemma3"), clips[:2], untrained_seed=0)[-1]
    assert clips[0].question == clips[1].question and not np.allclose(control, void, atol=1e-3)


def test_another_torch_may_draw_other_weights_so_it_gets_other_keys(tiny_folder, monkeypatch):
    def weights():
        return [interp.load(tiny_folder, untrained_seed=seed).identity.weights for seed in (None, 0)]

    trained, untrained = weights()
    version = local_model.version
    monkeypatch.setattr(local_model, "version", lambda name: "9" if name == "torch" else version(name))
    assert weights()[0] == trained and weights()[1] != untrained


@pytest.mark.slow
def test_the_study_adds_the_probes_of_the_untrained_model_at_their_own_layer(model, tiny_folder, clips):
    options = {"classifier": "centroid", "draws": 20, "seed": 3}
    reading = {"pooling": "all_mean", "regime": "guided"}
    without = interp.run_study("probe", model, clips, **options, **reading)
    tables = interp.run_study("probe", model, clips, untrained=True, **options, **reading)
    acts = interp.record(interp.load(tiny_folder, frames=3, untrained_seed=3), clips, **reading)
    expected = interp.probe(acts, **options)

    rows = tables["baseline_transfer"].query("baseline == 'untrained model'").reset_index(drop=True)
    pd.testing.assert_frame_equal(rows[expected.columns], expected, check_dtype=False)
    held_out = interp.best_layers(expected, selections="held_out").auroc.tolist()
    assert tables["baselines"].query("baseline == 'untrained model'").auroc.tolist() == held_out
    assert "untrained model" not in set(without["baselines"].baseline)
    pd.testing.assert_frame_equal(tables["transfer"], without["transfer"])

    within = expected.query("source == target")
    lines = interp.plots.layer_sweep(tables["transfer"], baselines=rows).lines
    drawn = [auroc for line in lines if line.get_marker() == "s" for auroc in line.get_ydata()]
    assert drawn == within.groupby("target", sort=False).auroc.max().tolist()
    _, curve, _ = interp.plots.layer_sweep(tables["transfer"], target="wall", baselines=rows).lines
    assert curve.get_ydata().tolist() == within.query("target == 'wall'").auroc.tolist()


@pytest.mark.slow
def test_activations_that_are_not_the_untrained_twins_are_refused(model, tiny_folder, clips):
    twin = interp.load(tiny_folder, frames=3, untrained_seed=0)
    acts = interp.record(model, clips)
    for message, other in {
        "same weights": acts,
        "their clips": interp.record(twin, interp.ClipSet(list(clips)[::-1])),
        "their pooling": interp.record(twin, clips, pooling="all_mean"),
        "their frames or prompts": interp.record(twin, clips, regime="guided"),
        "their resolution": replace(interp.record(twin, clips), model=replace(twin.identity, resolution=16)),
    }.items():
        with pytest.raises(interp.InterpError, match=message):
            interp.probe_baselines(acts, untrained=other)
    with pytest.raises(interp.InterpError, match="no untrained form"):
        interp.load("name@http://127.0.0.1:9/v1", untrained_seed=0)


@pytest.mark.slow
def test_a_dry_run_counts_its_prompts_and_frames(cli, model, tiny_folder, manifest, clips, tmp_path):
    probe = "[probe]\nrivals = false"

    def work(untrained):
        entry = f"[[models]]\nname = '{tiny_folder}'\nframes = 3"
        (tmp_path / "study.toml").write_text(f"input = '{manifest}'\n{entry}\n{probe}\nuntrained = {untrained}")
        out = cli("run", tmp_path / "study.toml", "--dry-run", "--out", tmp_path / "out")[1]
        (row,) = (line for line in out.splitlines() if line.strip().startswith("probe/"))
        return [int(count) for count in row.split()[2:5]]  # Prompts cached, prompts to run, frames to encode.

    _, prompts, frames = work("false")
    assert prompts == 12 and work("true") == [0, 2 * prompts, 2 * frames]
    interp.record(model, clips)
    assert work("true")[:2] == [prompts, prompts]
    recorded(tiny_folder, clips, untrained_seed=0)
    assert work("true") == [2 * prompts, 0, 0]


@pytest.mark.slow
def test_a_second_run_needs_neither_torch_nor_the_model(cli, manifest, tiny_folder, tmp_path, monkeypatch):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    command = [
        "probe",
        manifest,
        "--model",
        folder,
        "--frames",
        2,
        "--device",
        "cpu",
        "--untrained",
        "--no-rivals",
        "--out",
    ]
    assert cli(*command, tmp_path / "first")[0] == 0
    program = (
        "import sys; from interp.cli.main import main\n"
        "try: main(sys.argv[1:])\n"
        "finally: assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, *map(str, command), tmp_path / "warm"], check=True)

    shutil.rmtree(folder)
    monkeypatch.setattr(checkpoints, "hf_hub_download", lambda *_, **__: 1 / 0)
    monkeypatch.setattr(local_model, "version", lambda _: "9")
    assert cli(*command, tmp_path / "absent")[0] == 0
    first, *later = (pd.read_csv(tmp_path / run / "baselines.csv") for run in ("first", "warm", "absent"))
    assert "untrained model" in set(first.baseline) and all(map(first.equals, later))
    code, _, err = cli(*command, tmp_path / "other", "--seed", 1)
    assert code == 2 and "is not here to compute it" in err
