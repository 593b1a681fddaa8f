"""A published table goes through the commands and a study file as it is."""

import json

import pandas as pd
import pytest
from samples import noise_video

from interp.media.video import write_lossless
from interp.runner.study_file import read_study
from interp.runner.sweep import study_clips

WORDS = ["--column", "condition=answerable", "--condition", "control=true", "--condition", "void=false"]


@pytest.fixture
def twinless(tmp_path):
    """Twice as many controls as voids, no videos and no pairs."""
    rows = [
        {"question": f"Is it {'red ' * number}or blue?", "answer": ["red"], "answerable": True}
        if number % 3
        else {"question": f"What did the {'cat ' * number}say?", "answer": None, "answerable": False}
        for number in range(30)
    ]
    (tmp_path / "set.json").write_text(json.dumps({"about": "questions", "example": rows}))
    return tmp_path / "set.json"


def test_check_says_what_no_twins_cost(cli, twinless):
    code, out, _ = cli("check", twinless, *WORDS)
    assert code == 0 and "warning: there are no twins in 'clips'" in out and "30 usable clips, 0 errors, 1 warn" in out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "table", "flags"),
    [
        ("evaluate", "verdicts", ["--max-new-tokens", 2, "--regime", "standard"]),
        ("probe", "transfer", ["--draws", 20]),
        ("steer", "dose_response", ["--layer", 2, "--alphas", "0,1", "--max-new-tokens", 2, "--scenes", 6]),
        ("gate", "gate_rates", ["--layer", 2, "--false-abstention", 0.4, "--max-new-tokens", 2]),
    ],
)
def test_a_set_with_no_twins_is_studied_and_its_report_says_so(
    cli, twinless, tiny_folder, tmp_path, command, table, flags
):
    code, _, error = cli(command, twinless, *WORDS, "--model", tiny_folder, "--out", tmp_path / "out", *flags)
    assert code == 0, error
    assert len(pd.read_csv(tmp_path / "out" / f"{table}.csv"))
    assert "there are no twins" in (tmp_path / "out" / "report.html").read_text()


def test_flags_and_a_study_file_read_alike(cli, tmp_path):
    for number in (1, 2):
        write_lossless(tmp_path / "footage" / f"take_{number:03}.mp4", noise_video(number), 2)
    table = pd.DataFrame({"take": [1, 2], "question": "Which?", "a0": "red", "a1": "blue", "answer": 1})
    table.to_parquet(tmp_path / "t.parquet")
    (tmp_path / "study.toml").write_text("""
        input = "t.parquet"
        models = ["any"]
        [reading]
        videos = "footage"
        columns = { video = "take_{take:03}.mp4" }
        constants = { dataset = "takes" }
        choices = ["a0", "a1"]
        answer_form = "from0"
        [evaluate]
    """)
    flags = ["--videos", tmp_path / "footage", "--column", "video=take_{take:03}.mp4", "--constant", "dataset=takes"]
    flags += ["--choices", "a0", "--choices", "a1", "--answer-form", "from0"]
    code, out, _ = cli("check", tmp_path / "t.parquet", "--json", *flags)
    clips, _ = study_clips(read_study(tmp_path / "study.toml"), tmp_path / "cache")
    expected = [["takes", "Which?\nA. red\nB. blue\nWhich option is it?", "B"]] * 2
    for found in (pd.DataFrame(json.loads(out)["clips"]), clips.table):
        assert code == 0 and found[["dataset", "question", "answer"]].to_numpy().tolist() == expected
