"""experiments/studies/paper.toml, as it stands but for its sizes."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
from mock_endpoint import says, serving

from interp.runner.study_file import read_study
from interp.runner.sweep import plan_jobs, planned_clips

PAPER = (Path(__file__).parents[2] / "experiments/studies/paper.toml").read_text()


def shrunk(text, folder):
    for old, new in {
        'name = ".*"': f"name = '{folder}'",
        r"layers = \[\d+\]": "layers = [2]",
        'preset = "paper"\nsize = 512': "pairs = 3\nsize = 64\nrenderer = 'raycast'",
        "confabulated = true": "confabulated = true\ndraws = 20\nmax_new_tokens = 2",
        r"max_new_tokens = \d+": "max_new_tokens = 2",
        "fps = 2": "fps = 0.5",
        "repeats = 3": "repeats = 2",
        r"alphas = \[.*]": "alphas = [0, 10]",
        "scenes = 50": "scenes = 1\nrandom_directions = 0\ndirection_regimes = ['standard']",
    }.items():
        text, found = re.subn(old, new, text)
        assert found, old
    return text


def test_only_the_first_model_decodes_greedily(tiny_folder, tmp_path):
    (tmp_path / "paper.toml").write_text(shrunk(PAPER, tiny_folder))
    file = read_study(tmp_path / "paper.toml")
    first, other = (job for job in plan_jobs(file, planned_clips(file, None), None) if job.study.name == "evaluate")
    assert [(each.temperature, each.top_p) for each in first.workloads] == [(0, 1)] * 3
    assert [(each.temperature, each.top_p) for each in other.workloads] == [(0.8, 0.95)] * 6
    assert {each.regime for each in other.workloads if each.json_keys} == {"json"}


@pytest.mark.slow
def test_the_papers_protocol_runs_end_to_end(cli, tiny_folder, tmp_path, undrawn):
    without_first_model = re.sub(r"\[\[models]].*?(?=\[\[models]])", "", PAPER, count=1, flags=re.DOTALL)
    text = re.sub(r"# (\w+ = )", r"\1", shrunk(without_first_model, tiny_folder))
    with serving(lambda _: says("no")) as (url, requests):
        (tmp_path / "paper.toml").write_text(text.replace("@URL", f"@{url}"))
        code, _, err = cli("run", tmp_path / "paper.toml", "--out", tmp_path / "out")
    assert code == 0, err
    assert {request["model"] for request in requests} == {"FIRST", "SECOND", "THIRD"}

    def table(study, name):
        (path,) = (tmp_path / "out" / study).glob(f"*/{name}.csv")
        return pd.read_csv(path)

    verdicts = table("evaluate", "verdicts")
    assert len(verdicts) == 4 * 3 * 2 * 3 * 2 and set(verdicts.response[verdicts.regime == "json"]) == {'{"'}
    cells = table("steer", "dose_response").query("direction == 'void'")
    assert len(cells.groupby(["source", "target", "regime"])) == 8 * 2
    assert len(table("probe", "transfer").groupby(["source", "target"])) == 4 * 4
    (record,) = (tmp_path / "out/evaluate").glob("*/run.json")
    settings = json.loads(record.read_text())["studies"]["evaluate"]["settings"]
    assert (settings["top_p"], settings["strict_json"], settings["tolerance"]) == (0.95, True, 0.5)
    assert (settings["models"][0]["fps"], settings["models"][0]["system_prompt"]) == (0.5, True)
