import re
from pathlib import Path

import pandas as pd
import pytest

from interp.core.model import Completion
from interp.models.generative import GenerativeModel
from interp.studies.study_file import read_study

STUDY = """
input = "study/manifest.csv"
regimes = ["standard", "guided"]
seeds = [0, 1]

[[models]]
name = "{model}"
frames = 3

[evaluate]
max_new_tokens = 2
seed = 0
"""


@pytest.fixture
def study(tmp_path, manifest, tiny_folder):
    def write(text):
        (tmp_path / "s.toml").write_text(text.replace("{model}", str(tiny_folder)))
        return tmp_path / "s.toml", "--out", tmp_path / "out"

    return write


def counts(printed):
    """Each job's finished, prompts cached, prompts to run and frames to encode."""
    return [line.split()[1:5] for line in printed.splitlines() if re.match(r"\s*\w+/", line)]


@pytest.mark.slow
def test_a_sweep_says_what_it_needs_runs_and_resumes(cli, study, cache, tmp_path):
    arguments = study(STUDY + '[probe]\nregime = "guided"\n')
    printed = cli("run", *arguments, "--dry-run")[1]
    assert counts(printed) == [["False", "0", "24", "24"], ["False", "0", "12", "0"], ["False", "0", "0", "0"]]
    assert not cache.exists() and not (tmp_path / "out").exists()
    code, _, err = cli("run", *arguments)
    assert code == 0 and err.count("Job ") == 3
    transfer = pd.read_csv(tmp_path / "out" / "transfer.csv")
    assert transfer.seed.value_counts().to_dict() == {0: 20, 1: 20}
    assert set(pd.read_csv(tmp_path / "out" / "scores.csv").regime) == {"standard", "guided"}
    links = re.findall(r'href="([^"]+)"', (tmp_path / "out" / "report.html").read_text())
    assert len(links) == 3 and all((tmp_path / "out" / link).is_file() for link in links)
    assert "Job " not in cli("run", *arguments)[2]
    arguments = study(STUDY + '[probe]\nseed = 0\nclassifier = "centroid"\n')
    expected = [["True", "0", "0", "0"], ["False", "0", "12", "0"], ["False", "12", "0", "0"]]
    assert counts(cli("run", *arguments, "--dry-run")[1]) == expected


def test_a_dry_run_simulates_nothing(cli, study, cache):
    text = STUDY.replace('input = "study/manifest.csv"', "") + "[simulate]\npairs = 30\ndecoys = true\n[steer]\n[gate]"
    code, printed, _ = cli("run", *study(text), "--dry-run")
    assert code == 0 and len(counts(printed)) == 9 and "150 videos are yet" in printed and not cache.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STUDY.replace("seeds", "seed_s"), "unknown key 'seed_s'; did you mean 'seeds'?"),
        (STUDY.replace("frames = 3", "frame = 3"), "model 1: unknown key 'frame'; did you mean 'frames'?"),
        (STUDY.replace("frames = 3", "frames = true"), "frames is True"),
        (STUDY.replace("[0, 1]", "[]"), "seeds is an empty list"),
        (STUDY + "[prob]", "did you mean 'probe'?"),
        (STUDY + "[steer]\nlayers = [9]", "layers 0 to 4"),
        (STUDY + "[steer]\nsources = 'wall'", "sources is 'wall'"),
        (STUDY + "[probe]\npooling = 'first'", "unknown pooling"),
        (STUDY + "[gate]", "needs controls from 9 scenes"),
        (STUDY + "[trove]", "has no label"),
        (STUDY + "=", "not valid TOML"),
        ("version = 2\n" + STUDY, "study format 2"),
        (STUDY.split("[evaluate]")[0], "asks for nothing"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(cli, study, cache, text, message):
    code, _, err = cli("run", *study(text))
    assert code == 2 and message in err and not cache.exists()


def test_the_shipped_study_files_are_valid():
    studies = [read_study(path) for path in sorted(Path(__file__).parents[2].glob("experiments/studies/*.toml"))]
    assert [len(study.models) for study in studies] == [3, 1]


def test_a_job_with_a_failed_answer_is_not_taken_for_finished(cli, study, monkeypatch):
    def complete(self, inputs, decoding, seeds, deliver):
        asked.append(len(inputs))
        for row in range(len(inputs)):
            deliver(
                row,
                Completion("", "failed", problem="busy") if (len(asked), row) == (1, 0) else Completion("red", "stop"),
            )

    asked, arguments = [], study(STUDY.replace(', "guided"', ""))
    monkeypatch.setattr(GenerativeModel, "complete", complete)
    assert ["Job " in cli("run", *arguments)[2] for _ in range(3)] == [True, True, False] and asked == [8, 4, 1]
