"""A study's record gives it the same options in Python, on the command line and in a study file."""

import inspect
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from typer.main import get_command

import interp
from interp.cli.main import app
from interp.methods.registry import STUDIES

ROOT = Path(__file__).parents[2]
FUNCTIONS = {
    "evaluate": [interp.ask, interp.judge],
    "probe": [interp.probe, interp.probe_baselines],
    "steer": [interp.dose_response],
    "gate": [interp.fit_gate],
    "teach": [interp.teach],
    "time": [interp.time_tests, interp.time_items],
    "trace": [],  # Its options are lists, of which each function takes one value at a time.
    "trove": [interp.find_static_biases, interp.audit_arrays, interp.explain_biases],
    "view": [interp.view],
}
# These take a Python object, or are set by the study.
NOT_OPTIONS = {"cache", "project", "guided", "regime", "scores", "untrained"}


@pytest.mark.parametrize("name", STUDIES)
def test_every_option_is_a_flag_and_every_keyword_of_the_method_is_an_option(name):
    defaults = STUDIES[name].options()
    options = {key for key, _, _ in defaults.declared()}
    assert options <= {each.name for each in get_command(app).commands[name].params}
    for function in FUNCTIONS[name]:
        for key, parameter in inspect.signature(function).parameters.items():
            if parameter.kind == parameter.KEYWORD_ONLY and key not in NOT_OPTIONS:
                assert key == "regimes" or getattr(defaults, key) == parameter.default, key


@pytest.mark.slow
def test_python_the_command_and_a_study_file_give_the_same_tables(cli, model, manifest, tmp_path, undrawn):
    name, clips = model.identity.name, interp.read_manifest(manifest)
    options = {"targets": "wall", "alphas": [0.3], "layers": 3, "random_directions": 1, "max_new_tokens": 0, "seed": 4}
    tables = interp.run_study("steer", model, clips, out=tmp_path / "python", **options)
    flags = "--target wall --alphas 0.3 --layer 3 --random-directions 1 --max-new-tokens 0 --seed 4 --frames 3"
    assert cli("steer", manifest, "--model", name, "--out", tmp_path / "command", *flags.split())[0] == 0
    table = "targets = ['wall']\nalphas = [0.3]\nlayers = [3]\nrandom_directions = 1\nmax_new_tokens = 0\nseed = 4"
    (tmp_path / "s.toml").write_text(f"input = '{manifest}'\n[[models]]\nname = '{name}'\nframes = 3\n[steer]\n{table}")
    assert cli("run", tmp_path / "s.toml", "--out", tmp_path / "file")[0] == 0
    folders = [tmp_path / "python", tmp_path / "command", *(tmp_path / "file/steer").iterdir()]
    assert len({(folder / "dose_response.csv").read_text() for folder in folders}) == 1
    studies = [json.loads((folder / "run.json").read_text())["studies"] for folder in folders]
    assert studies[0] == studies[1] == studies[2] and studies[0]["steer"]["settings"]["seed"] == 4
    assert tables["dose_response"].margin.tolist() == pytest.approx(
        pd.read_csv(folders[0] / "dose_response.csv").margin.tolist()
    )
    assert set(zip(tables["dose_response"].layer, tables["dose_response"].alpha, strict=True)) == {(3, 0), (3, 0.3)}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("steering", {}, "unknown study 'steering'"),
        ("steer", {"layer": 2}, "did you mean 'layers'"),
        ("probe", {"folds": 1}, "folds is 1"),
        ("probe", {"folds": "5"}, "folds of probe has the type str"),
    ],
)
def test_a_mistake_in_python_is_named(model, clips, name, options, message):
    with pytest.raises(interp.InterpError, match=message):
        interp.run_study(name, model, clips, **options)


def test_only_evaluate_takes_a_gated_model(cli, model, manifest, tmp_path):
    gate = interp.Gate.load(ROOT / "tests/release/format_2/gate.safetensors")
    replace(gate, model=model.identity).save(tmp_path / "g.safetensors")
    entry = f"[[models]]\nname = '{model.identity.name}'\nframes = 3\ngate = 'g.safetensors'"
    (tmp_path / "s.toml").write_text(f"input = '{manifest}'\n{entry}\n[probe]")
    code, _, err = cli("run", tmp_path / "s.toml", "--dry-run")
    assert code == 2 and "[probe] takes no gated model" in err


@pytest.mark.slow
def test_the_manuals_new_method_is_one_folder_and_one_line(tiny_folder, manifest, tmp_path):
    """Its files are taken from docs/architecture.md, and put into a copy of the package."""
    package = shutil.copytree(ROOT / "interp", tmp_path / "interp")
    files = re.findall(r"```python\n# (methods/\S+)\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)
    for path, text in files:
        (package / path).parent.mkdir(exist_ok=True)
        (package / path).write_text(text)
    registry = package / "methods/registry.py"
    registry.write_text(registry.read_text().replace('"trove"', '"trove", "norms"'))
    interp.record(interp.load(tiny_folder, frames=3), interp.read_manifest(manifest))  # So the copy needs no torch.
    (tmp_path / "s.toml").write_text(
        f"input = '{manifest}'\nlayers = [3]\n[[models]]\nname = '{tiny_folder}'\nframes = 3\n[norms]"
    )
    for command in (f"norms {manifest} --model {tiny_folder} --frames 3 --layer 3 --out a", "run s.toml --out b"):
        subprocess.run([sys.executable, "-m", "interp", *command.split()], cwd=tmp_path, check=True)
    by_command, by_file = (pd.read_csv(tmp_path / folder / "norms.csv") for folder in "ab")
    assert len(by_command) == 16 and by_command.norm.tolist() == by_file.norm.tolist()
    assert "mean norm is" in (tmp_path / "a/report.html").read_text()
