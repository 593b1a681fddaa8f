"""A row that is meant to have a picture or a video never reaches the model as text alone."""

import json

import pandas as pd
import pytest

import interp


@pytest.fixture
def read(tmp_path):
    (tmp_path / "media").mkdir()
    for name in ("a.mp4", "b.mp4", "c.png"):
        (tmp_path / "media" / name).write_text(name)

    def read(rows, **options):
        (tmp_path / "t.json").write_text(json.dumps([{"question": "Why?"} | row for row in rows]))
        return [clip.video and clip.video.path.name for clip in interp.read_manifest(tmp_path / "t.json", **options)]

    return read


A, B = {"video": "media/a.mp4"}, {"video": "media/b.mp4"}


def test_rows_may_mix_videos_images_and_text(read):
    rows = [A, {"image": "media/c.png"}, {"video": None, "image": "media/c.png"}, {}]
    assert read(rows) == ["a.mp4", "c.png", "c.png", None]
    assert read(rows, constants={"video": ""}) == [None] * 4


@pytest.mark.parametrize(
    "cells",
    [
        {"video_id": "a7"},
        {"imgs": "x"},
        {"media": "a.JPG"},
        {"shown": ["a.png"]},
        {"q_uid": "17"},
        {"ytid": "x"},
        {"url": "x"},
        {"assetId": "17"},
        {"source": "https://example.org/17"},
        {"ref": "0b1c2d3e-0000-4000-8000-00000000abcd"},
        {"name": "aB3-xYz_9Qk"},
        {"id": "video17"},
        {"meta": {"at": "x.webm"}},
    ],
    ids=str,
)
def test_a_sign_of_footage_is_refused_in_a_table_of_text_and_among_videos(read, cells):
    column = next(iter(cells)).lower()
    with pytest.raises(interp.InterpError, match=f"--column video={column}"):
        read([cells])
    with pytest.raises(interp.InterpError, match=f"item 2: video is empty, but '{column}'"):
        read([A, cells])
    assert read([cells], constants={"video": ""}) == read([cells], text_alone=True) == [None]
    assert read([A, cells], text_alone=True) == ["a.mp4", None]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"take": "a"}, {"take": "b"}], "'take' may name footage"),
        ([{"question": "Who opens the door in this video?"}], "questions speak of footage"),
        ([A, {"question": "<image>\nWhy?"}], "item 2: .* speaks of one"),
        ([A, {"start": 3}], "item 2: .* 'start' is '3'"),
        ([A, {}, {}, B, {}], "item 2: .* the video above"),
        ([A | {"dataset": "d"}, {}], "item 2: .* the video above"),
    ],
)
def test_other_signs_are_refused(read, rows, message):
    with pytest.raises(interp.InterpError, match=message):
        read(rows)


def test_the_one_column_that_names_a_folders_videos_is_taken(read, tmp_path):
    rows = [{"id": 1, "q_uid": "b"}, {"id": 2, "q_uid": "a"}]
    assert read(rows, videos=tmp_path) == ["b.mp4", "a.mp4"]
    with pytest.raises(interp.InterpError, match=r"item 3: there is no video at .*gone"):
        read([*rows, {"q_uid": "gone"}], videos=tmp_path)
    (tmp_path / "1.mp4").touch()
    with pytest.raises(interp.InterpError, match="--column video=id"):
        read([{"id": 1}], videos=tmp_path)
    with pytest.raises(interp.InterpError, match="no 'video' column"):
        read([row | {"other": "a"} for row in rows], videos=tmp_path)


@pytest.mark.parametrize("form", ["csv", "json", "parquet", "xlsx", "memory"])
def test_videos_in_an_index_with_no_name_are_found(read, tmp_path, form):
    table = pd.DataFrame({"question": ["Why?", "How?"]}, index=["b.mp4", "a.mp4"])
    if form != "memory":
        getattr(table, f"to_{form.replace('xlsx', 'excel')}")(table := tmp_path / f"index.{form}")
    assert [clip.video.path.name for clip in interp.read_manifest(table, videos=tmp_path)] == ["b.mp4", "a.mp4"]
    with pytest.raises(interp.InterpError, match="--column video=unnamed_0"):
        interp.read_manifest(table)


def test_text_stays_text(read):
    cells = {"question_id": "5a8b57f2", "qid": 3, "source": "squad_dev", "valid": True, "category": "film"}
    assert read([cells, cells | {"question": "Who made the video game?"}]) == [None, None]
    assert read([A | {"uid": 1}, {"uid": 2}]) == ["a.mp4", None]
    mixed = [A | {"dataset": "seen"}, {"dataset": "read"}, B | {"dataset": "seen"}, {"dataset": "read"}]
    assert read(mixed) == ["a.mp4", None, "b.mp4", None]
