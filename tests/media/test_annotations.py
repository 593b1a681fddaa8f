"""Split lists, action datasets' annotations, and videos that are named by an id."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from samples import noise_video

import interp


@pytest.fixture
def read(tmp_path):
    def read(name, text, files, **options):
        for file in files:
            (tmp_path / "v" / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "v" / file).write_text(file)
        (tmp_path / name).write_text(text)
        return interp.read_manifest(tmp_path / name, videos=tmp_path / "v", **options)

    return read


def files_and_labels(clips):
    return [(clip.video.path.name, clip.label) for clip in clips]


@pytest.mark.parametrize("line", ["{} {}\r\n", "{}\t{}\n", "{},{}\n", '"{}";"{}"\n', " {}   {} \n\n"])
def test_a_split_list_may_have_spaces_in_paths_and_labels(read, line):
    rows = [("high jump/a 1.mp4", "high jump"), ("b.AVI", "7")]
    clips = read("val.csv", "".join(line.format(*row) for row in rows), [file for file, _ in rows])
    assert files_and_labels(clips) == [("a 1.mp4", "high jump"), ("b.AVI", "7")]


def test_a_list_with_more_columns_needs_their_names(read):
    with pytest.raises(interp.InterpError, match=r"line 1: .*--header"):
        read("val.txt", "a.mp4 120 3\n", ["a.mp4"])
    clips = read("val.txt", "a.mp4 120 3\n", [], header=["video", "frames", "label"])
    assert files_and_labels(clips) == [("a.mp4", "3")]


@pytest.mark.parametrize("line", ["{},{},{}", "{};{};{}", "{}\t{}\t{}", "{} {} {}", '"{}","{}","{}"', "{}, {}, {}"])
@pytest.mark.parametrize("third", ["train", "12"])
def test_a_third_column_is_no_part_of_the_label(read, line, third):
    text = "\n".join(line.format(file, "run", third) for file in ("a.mp4", "b.mp4"))
    with pytest.raises(interp.InterpError, match=r"line 1: .*--header"):
        read("val.csv", text, ["a.mp4", "b.mp4"])
    assert read("val.csv", text, [], header=["video", "label", "more"]).column("label").tolist() == ["run", "run"]


@pytest.mark.parametrize("line", ['a.mp4,"run, then sit"', "a.mp4\trun, then sit\t", "a.mp4 run, then sit"])
def test_a_label_may_hold_a_comma_that_separates_nothing(read, line):
    assert read("val.txt", line, ["a.mp4"])[0].label == "run, then sit"


@pytest.mark.parametrize("names", ["sit\nstand up\n", "0 sit\n1 stand up\n", 'id,name\n1,"stand up"\n0,sit\n'])
def test_numbered_labels_get_their_names(read, tmp_path, names):
    (tmp_path / "names.txt").write_text(names)
    clips = read("val.txt", "a.mp4 1\nb.mp4 0\n", ["a.mp4", "b.mp4"], label_names=tmp_path / "names.txt")
    assert clips.column("label").tolist() == ["stand up", "sit"]


@pytest.mark.parametrize(("text", "message"), [("a.mp4 1", "from 0 or from 1"), ("a.mp4 0\na.mp4 2", "no name for")])
def test_names_that_may_be_off_by_one_are_refused(read, tmp_path, text, message):
    (tmp_path / "names.txt").write_text("sit\nstand\n")
    with pytest.raises(interp.InterpError, match=message):
        read("val.txt", text, ["a.mp4"], label_names=tmp_path / "names.txt")


@pytest.mark.parametrize("ending", [" 4\r\n", "\r\n"])
def test_ucf101_has_class_names_and_a_scene_for_each_recording(read, ending):
    files = ["Hop/v_Hop_g01_c01.avi", "Hop/v_Hop_g01_c02.avi", "Hop/v_Hop_g02_c01.avi", "SitUp/v_Situp_g01_c01.avi"]
    clips = read("list01.txt", "".join(file + ending for file in files), files)
    assert clips.column("label").tolist() == ["Hop", "Hop", "Hop", "SitUp"]
    assert pd.factorize(clips.column("scene"))[0].tolist() == [0, 0, 1, 2]


def test_kinetics_times_name_the_file_and_do_not_cut_it(read):
    files = ["high jump/-ab_000007_000017.mp4", "x9_000120_000130.mkv"]
    rows = [("high jump", "-ab", 7, 17), ("sit", "x9", 120, 130)]
    as_csv = pd.DataFrame(rows, columns=["label", "youtube_id", "time_start", "time_end"]).to_csv(index=False)
    as_json = {
        key: {"annotations": {"label": label, "segment": [float(start), float(end)]}, "subset": "val", "url": ""}
        for label, key, start, end in rows
    }
    for clips in (read("val.csv", as_csv, files), read("val.json", json.dumps(as_json), files)):
        assert files_and_labels(clips) == [("-ab_000007_000017.mp4", "high jump"), (files[1], "sit")]
        assert [(clip.scene, clip.video.start) for clip in clips] == [("-ab", None), ("x9", None)]
    renamed = read(
        "val.csv", as_csv, ["-ab-07.mp4", "x9-120.mp4"], columns={"video": "{youtube_id}-{time_start:02}.mp4"}
    )
    assert [(clip.video.path.name, clip.scene) for clip in renamed] == [("-ab-07.mp4", "-ab"), ("x9-120.mp4", "x9")]


def test_something_somethings_class_is_its_template(read):
    item = {"id": "12", "label": "tapping a jar", "template": "Tapping [something]", "placeholders": ["a jar"]}
    (clip,) = read("validation.json", json.dumps([item]), ["12.webm"])
    assert (clip.video.path.name, clip.label, clip.extra["caption"]) == ("12.webm", "Tapping something", item["label"])
    first = read("v1.csv", "5;Tapping it, twice\n", ["5/1.jpg"], header=["id", "label"], columns={"video": "{id}"})
    assert files_and_labels(first) == [("5", "Tapping it, twice")]


def test_an_id_must_name_exactly_one_video(read):
    files = ["a/1.mp4", "b/1.mp4", "a/2.mp4", "a/2.jpg", "a/3.jpg"]
    assert read("t.csv", "video\n2\nb/1", files).column("id").tolist() == ["row-1", "row-2"]
    for name, message in {"1": "may be any of", "3": "no video at", "b/2.mp4": "no video at"}.items():
        with pytest.raises(interp.InterpError, match=message):
            read("t.csv", f"video\n{name}", files)
    with pytest.raises(interp.InterpError, match="line 3: key is empty"):
        read("t.csv", "key,label\n2,x\n,y", files, columns={"video": "a/{key}.mp4"})


@pytest.mark.parametrize("join", [np.hstack, np.vstack])
def test_a_strip_is_cut_into_its_frames(tmp_path, join):
    frames = noise_video(0, frames=5, height=8, width=8)
    (tmp_path / "hop").mkdir()
    Image.fromarray(join(list(frames))).save(tmp_path / "hop/a.png")
    video = interp.read_manifest(tmp_path, strips=True)[0].video
    assert np.array_equal(video.sample(3).pixels, frames[::2])
    assert video.fingerprint() != interp.read_manifest(tmp_path)[0].video.fingerprint()
    Image.new("RGB", (20, 8)).save(tmp_path / "hop/a.png")
    with pytest.raises(interp.InterpError, match="no whole number of square frames"):
        video.sample(3)
