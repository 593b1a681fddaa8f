"""What a killed writer leaves behind, and files that interp did not write."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest
from PIL import Image
from samples import noise_video

import interp
from interp.cache.stores import RecordStore
from interp.core.files import publish
from interp.report.findings import Findings
from interp.report.output import write_report
from interp.report.sections import Section
from interp.report.sheets import write_sheets

WRITER = """
import contextlib, pathlib, sys
from interp.core.files import publishing, staging_in
with contextlib.ExitStack() as stack:
    for folder in map(pathlib.Path, sys.argv[1:]):
        stack.enter_context(publishing(folder / "whole")).write_text("half")
    (stack.enter_context(staging_in(pathlib.Path(sys.argv[1]))) / "scores.csv").write_text("half")
    print(flush=True)
    sys.stdin.read()
"""


def report(out, **tables):
    tables = {name: pd.DataFrame({"value": [value]}) for name, value in tables.items()}
    findings = Findings(study="s", title="S", model=None, settings={}, tables=tables)
    return write_report(out, findings, lambda _: [Section("S?", "So.")], {})


@pytest.mark.slow
def test_a_resume_removes_what_a_killed_writer_left_and_nothing_of_a_live_one(tmp_path, cache, monkeypatch):
    monkeypatch.setattr("interp.methods.twins.making.write_sheets", lambda path, *_, **__: path.touch() or [path])
    clips = interp.ClipSet([interp.Clip("a", interp.ArrayVideo(noise_video(0)), question="?")])

    def run():
        report(tmp_path / "report", scores=1)
        interp.make_twins(clips, tmp_path / "twins", cut=0.5)
        interp.generate_pairs(1, out=tmp_path / "clips", size=48, renderer="raycast", scene_types=["ramp"])
        store = RecordStore(cache, "test", {}, {})
        with store:
            store.add("key", 1)

    run()
    names = ("report", "twins", "twins/twin_videos", "clips", "clips/videos", "clips/pairs", "saved")
    folders = [*(tmp_path / name for name in names), *cache.glob("v1/test/*")]
    with subprocess.Popen(
        [sys.executable, "-c", WRITER, *folders], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        live = set(tmp_path.rglob("*.partial"))
        for path in live:
            os.utime(path, (0, 0))
        run()
        assert set(tmp_path.rglob("*.partial")) == live and len(live) == len(folders) + 1
        writer.kill()
    run()
    publish(tmp_path / "saved" / "gate", "new")
    assert not list(tmp_path.rglob("*.partial"))


def test_another_machines_temporary_file_goes_after_an_idle_hour_and_a_users_never(tmp_path):
    young, old, own = (tmp_path / f".{name}.partial" for name in ("a" * 32, "b" * 32, "mine"))
    young.touch(), old.touch(), own.touch(), os.utime(old, (0, 0)), os.utime(own, (0, 0))
    report(tmp_path, scores=1)
    assert set(tmp_path.glob("*.partial")) == {young, own}


@pytest.mark.parametrize("name", ["verdicts.csv", "report.html", "run.json"])
@pytest.mark.parametrize("edited", [False, True])
def test_a_report_replaces_no_file_of_the_users(tmp_path, name, edited):
    if edited:
        report(tmp_path, verdicts=1)
        report(tmp_path, scores=1)
    (tmp_path / name).write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(interp.InterpError, match=f"{name}', which interp did not write"):
        report(tmp_path, verdicts=2)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_report_replaces_what_any_earlier_run_wrote(tmp_path):
    report(tmp_path, verdicts=1)
    record = json.loads((tmp_path / "run.json").read_text())
    del record["digests"]  # As 0.2.0 wrote it.
    (tmp_path / "run.json").write_text(json.dumps(record))
    report(tmp_path, scores=1)
    report(tmp_path, verdicts=2, scores=2)
    assert [pd.read_csv(tmp_path / name).value[0] for name in ("verdicts.csv", "scores.csv")] == [2, 2]


@pytest.mark.slow
def test_a_sheet_replaces_no_clip_and_no_users_file_with_a_later_page(tmp_path, monkeypatch):
    monkeypatch.setattr("interp.report.sheets._CARDS_A_PAGE", 1)
    monkeypatch.setattr("interp.report.sheets._LINES_A_CARD", 1)
    for name in ("a.png", "b-2.png"):
        Image.new("RGB", (8, 8)).save(tmp_path / name)
    (tmp_path / "m.csv").write_text("id,video\n1,a.png\n2,a.png")
    clips = interp.read_manifest(tmp_path / "m.csv")
    for name in ("a.png", "b.png"):
        with pytest.raises(interp.InterpError, match="would be lost"):
            write_sheets(tmp_path / name, clips, 1, None, None)
    for _ in range(2):
        assert [path.name for path in write_sheets(tmp_path / "c.png", clips, 1, None, None)] == ["c.png", "c-2.png"]
