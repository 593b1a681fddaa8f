"""Users' and models' text stays text."""

import numpy as np
import pandas as pd
import pytest
from samples import biased_arrays, write_study

import interp
from interp.core.model import Completion
from interp.models.generative.model import GenerativeModel

MARKUP = "<img src=x onerror=alert(1)> $\\frac{$ _a"


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_an_answer_that_looks_like_a_formula_reads_back_unchanged(cli, manifest, tiny_folder, tmp_path, monkeypatch):
    texts = ["=HYPERLINK(1)", "'=quoted", "- red", "@red\rblue", MARKUP, "None", "NA", "007"]

    def complete(self, inputs, decoding, seeds, deliver):
        for row in range(len(inputs)):
            deliver(row, Completion(texts[row], "stop"))

    monkeypatch.setattr(GenerativeModel, "complete", complete)
    table = pd.read_csv(manifest).assign(
        id=[f"../../{n:03}" for n in range(16)], question=lambda t: MARKUP + t.question
    )
    table.replace({"wall": "../$\\wall$", "premise": "=cmd"}).to_csv(manifest, index=False)
    before = set(files_in(tmp_path))
    assert (
        cli("evaluate", manifest, "--model", tiny_folder, "--regime", "standard", "--out", tmp_path / "a" / "out")[0]
        == 0
    )
    assert {path.relative_to(tmp_path).parts[:2] for path in set(files_in(tmp_path)) - before} <= {
        ("a", "out"),
        ("cache", "v1"),
        ("cache", "models-v1"),
    }
    page, verdicts = (tmp_path / "a" / "out" / "report.html").read_text(), tmp_path / "a" / "out" / "verdicts.csv"
    assert "<img src=x" not in page and "&lt;img src=x" in page
    assert not pd.read_csv(verdicts, dtype=str).stack().str.startswith(("=", "@", "- ")).any()
    assert set(interp.read_answers(verdicts).response) == set(texts)
    assert cli("score", verdicts, "--out", tmp_path / "b")[0] == 0
    pd.testing.assert_frame_equal(interp.read_answers(tmp_path / "b" / "verdicts.csv"), interp.read_answers(verdicts))


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["steer --max-new-tokens 1 --layer 2 --layer 3", "gate --false-abstention 0.4 --max-new-tokens 1"]
)
@pytest.mark.embeds_fonts
def test_names_break_no_steering_or_gate_report(cli, tiny_folder, tmp_path, command):
    manifest = write_study(tmp_path, 8)
    pd.read_csv(manifest).query("dataset == 'wall'").assign(dataset=MARKUP).to_csv(manifest, index=False)
    assert cli(*command.split(), manifest, "--model", tiny_folder, "--frames", 2, "--out", tmp_path / "out")[0] == 0
    assert "<img src=x" not in (page := (tmp_path / "out" / "report.html").read_text()) and "&lt;img src=x" in page


@pytest.mark.slow
def test_a_class_name_is_escaped(cli, tmp_path):
    np.savez(tmp_path / "a.npz", **biased_arrays() | {"class_names": np.array(["a", MARKUP, "c", "=d"])})
    assert cli("trove", tmp_path / "a.npz", "--out", tmp_path / "out")[0] == 0
    assert "<img src=x" not in (page := (tmp_path / "out" / "report.html").read_text()) and "&lt;img src=x" in page


@pytest.mark.slow
@pytest.mark.parametrize(("failure", "code"), [(OSError(28, "No space left on device"), 2), (KeyboardInterrupt(), 130)])
def test_a_run_that_fails_leaves_earlier_results_as_they_were(cli, tmp_path, monkeypatch, failure, code):
    def fail(*_, **__):
        raise failure

    for seed in (0, 1):
        np.savez(tmp_path / f"{seed}.npz", **biased_arrays(seed, sequences=40))
    cli("trove", tmp_path / "0.npz", "--out", tmp_path / "out")
    before = files_in(tmp_path / "out")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", fail)
    stopped, _, err = cli("trove", tmp_path / "1.npz", "--out", tmp_path / "out")
    assert stopped == code and files_in(tmp_path / "out") == before and ("same command" in err) == (code == 130)
