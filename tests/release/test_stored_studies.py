"""What interp 0.1.0 stored gives the same tables today, with no model to run.

`studies_0.1.0` was written once, by that release on tiny random models that are gone, and must never be written again.
"""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import interp
from interp.methods.steering import study as steering

pytestmark = pytest.mark.filterwarnings("ignore::interp.InterpWarning")

# The columns that docs/upgrading.md lists as corrected. Of the baselines, the shuffled one is too.
CORRECTED = {
    "scores": r"(\w+_)?(low|high)",
    "transfer|best_layers|baseline_transfer": "p_value",
    "biases|candidates": r"[pq]_value|(ecs|sbs)_(low|high)",
}


@pytest.fixture
def stored(tmp_path, monkeypatch, undrawn):
    folder = shutil.copytree(Path(__file__).with_name("studies_0.1.0"), tmp_path / "stored")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("INTERP_CACHE", "store")
    monkeypatch.setattr("interp.models.sources.checkpoints.hf_hub_download", lambda *_, **__: 1 / 0)
    return folder


def assert_same_results(released, now, tables="*.csv"):
    """Tables may gain columns and baselines, and settings may gain keys. Unfiltered tokens are not served."""
    paths = sorted(set(released.glob(tables)) - {released / "tokens.csv"})
    assert paths
    for path in paths:
        old, new = pd.read_csv(path), pd.read_csv(now / path.name)
        if "unit" in old:
            old = old.query("unit != 'removed' or alpha == 0").reset_index(drop=True)
        if "baseline" in old:
            same = set(old["baseline"]) - {"shuffled labels"}
            old, new = (table[table["baseline"].isin(same)].reset_index(drop=True) for table in (old, new))
        corrected = next((columns for tables, columns in CORRECTED.items() if re.fullmatch(tables, path.stem)), "")
        kept = [name for name in old if not re.fullmatch(corrected, name)]
        pd.testing.assert_frame_equal(new[kept], old[kept], check_dtype=False, rtol=1e-4, atol=1e-6, obj=path.name)
    old, new = (json.loads((folder / "run.json").read_text()) for folder in (released, now))
    assert new["format"] == old["format"] and set(old["files"]) - set(new["files"]) <= {"tokens.csv"}
    for name, study in old["studies"].items():
        assert (study["model"] or {}).items() <= (new["studies"][name]["model"] or {}).items()
        for key, value in study["settings"].items():
            # A fitted temperature is among them, and its last digits depend on the processor.
            expected = pytest.approx(value, rel=1e-9) if isinstance(value, float) else value
            assert key == "models" or new["studies"][name]["settings"][key] == expected


@pytest.mark.parametrize(("study", "kinds"), [("vlm", ["evaluate", "probe", "steer"]), ("xclip", ["trove"])])
def test_a_study_file_gives_the_same_tables_from_the_stored_cache(cli, stored, study, kinds, monkeypatch):
    # The stored projections were uncentred, so today's would need the model.
    dosing = steering._dosing
    monkeypatch.setattr(steering, "_dosing", lambda *given: replace(dosing(*given), removed=(0.0,)))
    assert cli("run", f"{study}.toml", "--out", "out")[0] == 0
    for kind in kinds:
        (job,) = (stored / "results" / kind).iterdir()
        assert_same_results(job, stored / "out" / kind / job.name)


def test_a_stored_gate_finds_its_responses_by_flag_and_in_a_study_file(cli, stored):
    options = "--model tiny-vlm --frames 2 --gate gate.safetensors --max-new-tokens 2 --out out"
    assert cli("evaluate", "manifest.csv", *options.split())[0] == 0
    assert_same_results(stored / "results/gated", stored / "out", "verdicts.csv")
    assert set(pd.read_csv("out/scores.csv")["controls"]) == {2}, "the gate was fitted on four of the six scenes"
    assert "8 clips are left out" in Path("out/report.html").read_text()
    model = "[[models]]\nname = 'tiny-vlm'\nframes = 2\ngate = 'gate.safetensors'"
    Path("gated.toml").write_text(f"input = 'manifest.csv'\n{model}\n[evaluate]\nmax_new_tokens = 2")
    assert cli("run", "gated.toml", "--out", "swept")[0] == 0
    assert_same_results(stored / "results/gated", stored / "swept/evaluate/tiny-vlm", "verdicts.csv")


def test_a_stored_direction_is_the_one_that_the_stored_activations_give(stored):
    saved = interp.Direction.load("results/probe/tiny-vlm-layer_2/directions/wall.safetensors")
    acts = interp.record(interp.load("tiny-vlm", frames=2), interp.read_manifest("manifest.csv"), pooling="visual_mean")
    fresh = interp.mean_differences(acts, 2)["wall"]
    assert saved.vector == pytest.approx(fresh.vector, abs=1e-6) and saved.norm == pytest.approx(fresh.norm)
    assert (saved.model, saved.site) == (
        fresh.model,
        fresh.site,
    ) and set() < saved._scene_digests <= fresh._scene_digests


def test_run_json_keeps_the_flags_that_read_a_manifest_as_they_were_typed(cli, stored):
    flags = "--column question=question --condition void=hidden --condition void=cut --where dataset=wall"
    options = "--model tiny-vlm --frames 2 --gate gate.safetensors --max-new-tokens 2 --out out"
    assert cli("evaluate", "manifest.csv", *options.split(), *flags.split())[0] == 0
    settings = json.loads(Path("out/run.json").read_text())["settings"]
    assert settings["column"] == ["question=question"] and settings["where"] == ["dataset=wall"]
    assert settings["condition"] == ["void=hidden", "void=cut"]
