import csv
import json
import shutil
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from samples import noise_video, numbered_video

import interp
from interp import ArrayVideo, Clip, ClipSet, InterpError, InterpWarning
from interp.core.digests import file_digest
from interp.core.frames import MID_GREY
from interp.media.video import VideoFile, write_lossless
from interp.methods.twins.footage import read_footage
from interp.methods.twins.regions import Regions

PIXELS = noise_video(0, frames=10, height=21, width=33)


@pytest.fixture(autouse=True)
def quick_sheets(request, monkeypatch):
    """Drawing takes longer than all the rest, so only the slow tests do it."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr("interp.methods.twins.making.write_sheets", lambda path, *_, **__: path.touch() or [path])


def one(pixels=PIXELS, **extra):
    return ClipSet([Clip("a", ArrayVideo(pixels), question="What?", answer="that", extra=extra)])


def table(path, *rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def read_back(twins):
    return [clip.video.sample(None) for clip in twins.clips]


def masked(pixels, x, y, w, h, frames=slice(None)):
    pixels = pixels.copy()
    pixels[frames, y : y + h, x : x + w] = MID_GREY
    return pixels


def planned(clips, cut=None, mask=None, during=None, boxes=None):
    """The void's frames, with nothing written."""
    footage = read_footage(clips[0].video, "")
    return np.array(list(Regions(cut, mask, during, boxes).change(clips[0], footage).frames(footage)))


@pytest.mark.parametrize("kind", ["steady", "window", "variable", "variable window", "folder", "pages"])
def test_a_cut_keeps_the_controls_pixels_times_and_length(kind, tmp_path):
    uneven = np.cumsum([0, 0.1, 0.1, 0.02, 0.2, 0.04, 0.3, 0.3, 0.15, 0.24])
    write_lossless(tmp_path / "a.mp4", PIXELS, Fraction(30000, 1001), uneven if "variable" in kind else None)
    pictures = [Image.fromarray(frame) for frame in PIXELS]
    pictures[0].save(tmp_path / "a.tiff", save_all=True, append_images=pictures[1:])
    (tmp_path / "frames").mkdir()
    for number, picture in enumerate(pictures):
        picture.save(tmp_path / f"frames/{number + 5}.png")
    video, start, end, shown, kept = {
        "steady": ("a.mp4", "", "", slice(10), 4),
        "window": ("a.mp4", 0.1, 0.25, slice(3, 8), 2),
        "variable": ("a.mp4", "", "", slice(10), 6),  # 0.4 of the time, and not of the frames.
        "variable window": ("a.mp4", 0.15, 1.15, slice(2, 8), 4),
        "folder": ("frames", "", "", slice(10), 4),
        "pages": ("a.tiff", "", "", slice(10), 4),
    }[kind]
    clips = interp.read_manifest(
        table(tmp_path / "in.csv", ["video", "question", "start", "end"], [video, "?", start, end])
    )
    control, void = read_back(interp.make_twins(clips, tmp_path / "out", cut=0.4))
    source = PIXELS[shown]
    np.testing.assert_array_equal(control.pixels, source)
    np.testing.assert_array_equal(void.pixels, source[np.minimum(np.arange(len(source)), kept - 1)])
    assert control.times == void.times == clips[0].video.sample(None).times
    assert (control.duration, control.total) == (void.duration, void.total)


def test_an_image_is_masked_and_cannot_be_cut(tmp_path):
    Image.fromarray(PIXELS[0]).save(tmp_path / "a.png")
    clips = interp.read_manifest(table(tmp_path / "in.csv", ["video", "question"], ["a.png", "?"]))
    control, void = read_back(interp.make_twins(clips, tmp_path / "out", mask=(3, 4, 5, 6)))
    np.testing.assert_array_equal([control.pixels, void.pixels], [PIXELS[:1], masked(PIXELS[:1], 3, 4, 5, 6)])
    with pytest.raises(InterpError, match="nothing to cut"):
        interp.make_twins(clips, tmp_path / "out", cut=0.5)


@given(st.integers(0, 32), st.integers(0, 20), st.integers(2, 40), st.integers(1, 40), st.integers(0, 9))
def test_a_mask_covers_its_box_and_span_and_nothing_else(x, y, w, h, start):
    expected = masked(PIXELS, x, y, w, h, slice(start, start + 3))
    np.testing.assert_array_equal(planned(one(), mask=(x, y, w, h), during=(start, start + 3)), expected)
    own = one(mask=f"[{x}, {y}, {w}, {h}]", mask_start=f"0:0{start}", mask_end=f"{start + 2},5")
    np.testing.assert_array_equal(planned(own), expected)


def test_shares_are_rounded_outwards():
    np.testing.assert_array_equal(planned(one(), mask="0.5,0,0.5,0.5"), masked(PIXELS, 16, 0, 17, 11))


def test_an_argument_sets_the_kind_and_a_cell_the_value():
    clips = one(cut_at="7", mask="1 1 2 2")
    np.testing.assert_array_equal(planned(clips, cut=0.2), PIXELS[np.minimum(np.arange(10), 6)])
    np.testing.assert_array_equal(planned(clips, mask="5,5,5,5"), masked(PIXELS, 1, 1, 2, 2))


@pytest.mark.filterwarnings("ignore:.*stays there")
@pytest.mark.parametrize("clock", ["time", "frame"])
def test_a_mask_follows_each_track_in_the_files_own_time(clock, tmp_path):
    write_lossless(tmp_path / "a.mp4", PIXELS, 2)
    per_frame = 0.5 if clock == "time" else 1
    boxes = table(
        tmp_path / "boxes.csv",
        ["Video", "track", clock, "x", "y", "w", "h"],
        ["a.mp4", "ball", 7 * per_frame, 12, 0, 3, 3],
        ["a.mp4", "ball", 5 * per_frame, "", "", "", ""],
        ["a.mp4", "ball", 3 * per_frame, 4, 0, 3, 3],
        ["a.mp4", "cup", 0, 20, 10, 4, 4],
        ["b.mp4", "cup", 0, 0, 0, 30, 30],
    )
    expected = masked(PIXELS[2:], 20, 10, 4, 4)
    for frame, x in enumerate([4, 4, 6, 8, 10, 12, 12, 12]):
        expected = masked(expected, x, 0, 3, 3, frame)
    clips = ClipSet([Clip("a", VideoFile(tmp_path / "a.mp4", 1.0))])
    np.testing.assert_array_equal(planned(clips, boxes=boxes), expected)


@pytest.mark.parametrize(
    ("extra", "given", "message"),
    [
        ({}, {}, "no cut and no mask"),
        ({"cut": "0.5", "mask": "1,1,2,2"}, {}, "both a cut and a mask"),
        ({"cut": "0.5", "cut_at": "2"}, {}, "both cut and cut_at"),
        ({"cut_at": "0"}, {}, "keeps 0 of its 10"),
        ({"cut_at": "1,500"}, {}, "cut_at is '1,500'"),
        ({"mask": "masks/a.png"}, {}, "give the numbers X,Y,W,H"),
        ({}, {"cut": 0.5, "mask": "1,1,2,2"}, "given together"),
        ({}, {"cut": 0.5, "during": "1,2"}, "during limits a mask"),
        ({}, {"cut": 20}, "between 0 and 1"),
        ({}, {"cut": float("nan")}, "between 0 and 1"),
        ({}, {"cut": 0.95}, "keeps 10 of its 10"),
        ({}, {"mask": "1,1,nan,2"}, "write a number"),
        ({}, {"mask": "1,1,0,2"}, "above 0"),
        ({}, {"mask": "0,0,0.5,20"}, "all four in pixels"),
        ({}, {"mask": "10,10,0.5,0.5"}, "outside its frames of 33 × 21"),
        ({}, {"mask": "1,1,2,2", "during": (11, 12)}, "mask a part of 0 to 10 s"),
        ({"decoy_mask": "2,2,4,4"}, {"mask": "1,1,2,2", "decoys": True}, "overlaps its mask"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(extra, given, message, tmp_path):
    with pytest.raises(InterpError, match=message):
        interp.make_twins(one(**extra), tmp_path / "out", **given)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["b", 0, 1, 1, 2, 2]], "has none for its id"),
        ([["a", 0, 1, 1, 2, 2], ["a", 0, 5, 5, 2, 2]], "line 3: a track needs one box at each moment"),
        ([["a", 0, 1, 1, 2, ""]], "line 2: h is ''"),
        ([["a", 500, 1, 1, 2, 2], ["a", 900, 1, 1, 2, 2]], "from time 500 to 900"),
    ],
)
def test_bad_boxes_are_refused(rows, message, tmp_path):
    with pytest.raises(InterpError, match=message):
        planned(one(), boxes=table(tmp_path / "boxes.csv", ["id", "time", *"xywh"], *rows))


def test_boxes_may_have_decimal_commas_and_a_track_in_either_case(tmp_path):
    (tmp_path / "boxes.csv").write_text("id;track;time;x;y;w;h\na;cup;0;2,125;1;2;2\na;Cup;1,000;12,5;1;2;2\n")
    expected = masked(masked(PIXELS, 2, 1, 3, 2, 0), 12, 1, 3, 2, slice(1, None))
    np.testing.assert_array_equal(planned(one(), boxes=tmp_path / "boxes.csv"), expected)
    (tmp_path / "boxes.csv").write_text("id,track,time,x,y,w,h\na,cup,0,2,1,2,2\na,,1,12,1,2,2\n")
    with pytest.raises(InterpError, match="line 3: some boxes of 'a' have a track and some have none"):
        planned(one(), boxes=tmp_path / "boxes.csv")


def two_objects(path, column, names=("1", "2")):
    """Each stays put, and is noted at other times than the other."""
    rows = [["a", names[at % 2], 3 * at, 20 * (at % 2), 1, 4, 4, 0.9 - at / 10, at // 2] for at in range(4)]
    return table(path / "boxes.csv", ["id", column, "time", *"xywh", "p", "occluded"], *rows)


@pytest.mark.parametrize("column", ["track_id", "Track ID", "trackId", "tracker_id", "object_id", "object", "label"])
def test_objects_are_told_apart_under_a_columns_usual_names(column, tmp_path):
    expected = masked(masked(PIXELS, 0, 1, 4, 4), 20, 1, 4, 4)
    np.testing.assert_array_equal(planned(one(), boxes=two_objects(tmp_path, column)), expected)


def test_another_column_that_may_tell_objects_apart_is_refused(tmp_path):
    for names in (("1", "2"), ("Ann", "Bo")):
        with pytest.raises(InterpError, match="differ in the column 'who'"):
            planned(one(), boxes=two_objects(tmp_path, "who", names))
    alone = planned(one(), boxes=two_objects(tmp_path, "who", ("Ann", "Ann")))
    np.testing.assert_array_equal(alone[[0, 3]], [masked(PIXELS, 0, 1, 4, 4)[0], masked(PIXELS, 20, 1, 4, 4)[3]])


def test_a_track_of_one_row_does_not_pass_unremarked(tmp_path):
    def boxes(*names):
        rows = [["a", name, "cup", 3 * at, 5 * at, 1, 4, 4] for at, name in enumerate(names)]
        return table(tmp_path / "boxes.csv", ["id", "track_id", "label", "time", *"xywh"], *rows)

    for names, line in {("cup", "cup", "cpu"): 4, ("7", "8", "7"): 3, ("ball", "bal"): 2}.items():
        with pytest.raises(InterpError, match=f"line {line}: the track '.*' has only this row; if it is"):
            planned(one(), boxes=boxes(*names))
    with pytest.warns(InterpWarning, match="'sign' has only this row"):
        planned(one(), boxes=boxes("sign", "cup", "cup"))


@pytest.mark.parametrize("rate", [Fraction(30), Fraction(60_000, 1001)])
def test_cuts_masks_and_boxes_fall_on_the_same_frames_in_mkv_as_in_mp4(rate, tmp_path):
    boxes = table(
        tmp_path / "boxes.csv", ["id", "time", *"xywh"], ["a", 0, 0, 0, 2, 2], ["a", float(12 / rate), 12, 0, 2, 2]
    )
    expected = np.full((12, 16, 16, 3), 2 * np.arange(1, 13, dtype=np.uint8)[:, None, None, None])
    for name in ("a.mp4", "a.mkv"):
        video = VideoFile(numbered_video(tmp_path / name, rate), float(1 / rate), float(13 / rate))
        clips = ClipSet([Clip("a", video)])
        np.testing.assert_array_equal(planned(clips, cut=0.5), expected[np.minimum(np.arange(12), 5)])
        during = float(4 / rate), float(8 / rate)
        np.testing.assert_array_equal(
            planned(clips, mask="1,1,2,2", during=during), masked(expected, 1, 1, 2, 2, slice(3, 7))
        )
        np.testing.assert_array_equal(
            planned(clips, boxes=boxes), [masked(expected, at + 1, 0, 2, 2)[at] for at in range(12)]
        )


def test_boxes_of_two_clips_are_refused_and_those_of_none_warned_of(tmp_path):
    paths = [tmp_path / kind / "0.mp4" for kind in ("cat", "dog")]
    for path in paths:
        write_lossless(path, PIXELS, 1)
    clips = ClipSet(Clip(path.parent.name, VideoFile(path), question="?") for path in paths)
    rows = [["video", "time", *"xywh"], ["0.mp4", 0, 1, 1, 2, 2]]
    with pytest.raises(InterpError, match=r"boxes of '0\.mp4' may be those of any of .*cat.*dog"):
        interp.make_twins(clips, tmp_path / "out", boxes=table(tmp_path / "boxes.csv", *rows), skip_bad=True)
    boxes = table(tmp_path / "boxes.csv", *rows, ["cat/0.mp4", 5, 9, 9, 2, 2])
    with pytest.warns(InterpWarning, match=r"boxes of '0\.mp4' are not used"):
        interp.make_twins(clips[:1], tmp_path / "out", boxes=boxes)


def test_a_published_table_gives_masks_as_lists_and_the_sheet_its_rate_and_options(tmp_path, cli, monkeypatch):
    drawn = []
    monkeypatch.setattr(
        "interp.methods.twins.making.write_sheets",
        lambda path, clips, *sampling, notes, **_: drawn.append((sampling, notes)) or path.touch() or [path],
    )
    write_lossless(tmp_path / "a.mp4", PIXELS, 2)
    row = {"video": "a.mp4", "question": "Who?", "options": ["me", "you"], "answer": "you", "mask": [3, 4, 5, 6.0]}
    (tmp_path / "in.json").write_text(json.dumps([row]))
    command = ["twins", tmp_path / "in.json", "--choices", "options", "--out", tmp_path / "out"]
    assert cli(*command, "--fps", 1)[0] == 0
    void = interp.read_manifest(tmp_path / "out")[1]
    np.testing.assert_array_equal(void.video.sample(None).pixels, masked(PIXELS, 3, 4, 5, 6))
    ((sampling, notes),) = drawn
    assert sampling == (8, 1) and "answer: B. you" in notes[void.id]


def test_judges_need_a_model(tmp_path):
    with pytest.raises(InterpError, match="give a model too"):
        interp.make_twins(one(), tmp_path, cut=0.5, judges=[lambda *_: (True, False)])


def test_a_masks_decoy_is_as_large_and_lies_where_nothing_moves(tmp_path):
    pixels = PIXELS.copy()
    pixels[:, 13:, :8] = 7
    twins = interp.make_twins(one(pixels), tmp_path, mask=(2, 1, 8, 8), during=(4, 10), decoys=True)
    assert list(twins.clips.column("dataset")) == ["clips", "clips", "clips_decoy", "clips_decoy"]
    assert twins.clips[1].video == twins.clips[3].video and twins.clips[2].answer == "that"
    np.testing.assert_array_equal(read_back(twins)[2].pixels, masked(pixels, 0, 13, 8, 8, slice(4, 10)))
    with pytest.warns(InterpWarning, match="no decoy"):
        assert len(interp.make_twins(one(), tmp_path, mask=(0, 0, 20, 20), decoys=True).clips) == 2


def test_a_cuts_decoy_stops_as_early_on_the_true_last_frame(tmp_path):
    decoy = read_back(interp.make_twins(one(), tmp_path, cut=0.4, decoys=True))[2]
    np.testing.assert_array_equal(decoy.pixels, PIXELS[[0, 3, 6, 9, 9, 9, 9, 9, 9, 9]])


def test_questions_about_different_regions_are_crossed(tmp_path):
    masks = {0: ["0,0,9,9", "12,0,9,9"], 1: ["0,0,9,9", "12,0,9,9", "0,10,9,9"], 2: ["0,0,9,9", "8,8,9,9"]}
    clips = ClipSet(
        Clip(
            f"{seed}-{place}", ArrayVideo(noise_video(seed)), question=f"Box {place}?", answer="x", extra={"mask": box}
        )
        for seed, boxes in masks.items()
        for place, box in enumerate(boxes)
    )
    twins = interp.make_twins(clips, tmp_path)
    check = interp.check(twins.manifest)
    assert dict(check.crossing[["dataset", "crossed"]].to_numpy()) == {"clips_crossed": True, "clips": False}
    assert not check.warnings and set(twins.clips.where(dataset="clips").column("pair")) == {"2-0", "2-1"}
    assert twins.clips.table.groupby("scene").size().tolist() == [4, 6, 4]
    control, void = read_back(twins)[:2]
    np.testing.assert_array_equal(control.pixels, masked(noise_video(0), 12, 0, 9, 9))
    np.testing.assert_array_equal(void.pixels, masked(noise_video(0), 0, 0, 9, 9))
    assert interp.make_twins(clips, tmp_path, cross=False).clips.datasets == ["clips"]


def test_windows_of_one_file_stay_one_scene_and_columns_are_kept(tmp_path):
    write_lossless(tmp_path / "a.mp4", PIXELS, 1)
    header = ["video", "question", "answer", "start", "end", "room"]
    rows = [["a.mp4", "=Who?", '["me", "I"]', 0, 5, "hall"], ["a.mp4", "Why?", "so", 5, 10, "attic"]]
    twins = interp.make_twins(interp.read_manifest(table(tmp_path / "in.csv", header, *rows)), tmp_path, cut=0.5)
    assert len(set(twins.clips.column("scene"))) == 1
    assert twins.clips.table.loc[0, ["question", "answer", "room"]].tolist() == ["=Who?", '["me", "I"]', "hall"]


def test_a_rerun_keeps_only_the_videos_that_are_still_right(tmp_path, monkeypatch):
    first = interp.make_twins(one(), tmp_path, cut=0.2).manifest.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr("interp.methods.twins.footage.write_lossless", lambda *_: pytest.fail("written again"))
        assert interp.make_twins(one(), tmp_path, cut=0.2).manifest.read_bytes() == first
    np.testing.assert_array_equal(read_back(interp.make_twins(one(), tmp_path, cut=0.5))[1].pixels[-1], PIXELS[4])
    other = noise_video(1, frames=10)
    np.testing.assert_array_equal(read_back(interp.make_twins(one(other), tmp_path, cut=0.5))[0].pixels, other)


@pytest.mark.parametrize("version", [1, 2])
def test_a_rerun_removes_its_own_pages_and_no_copy_of_them(version, tmp_path, monkeypatch):
    def rerun(pages):
        def write(first, *_, **__):
            paths = [first, *(first.with_stem(f"sheet-{page}") for page in range(2, pages + 1))]
            return [path for path in paths if path.write_text(f"{path.name} of {pages}")]

        monkeypatch.setattr("interp.methods.twins.making.write_sheets", write)
        interp.make_twins(one(), tmp_path, cut=0.2)

    rerun(2)
    if version == 1:
        written = [file_digest(tmp_path / name) for name in ("manifest.csv", "sheet.png", "sheet-2.png")]
        (tmp_path / "twins.json").write_text(json.dumps({"version": 1, "written": written}))
    copies = ["sheet-2024.png", "sheet-3.png", "sheet-mine.png"]
    for name in copies:
        shutil.copy(tmp_path / "sheet.png", tmp_path / name)
    rerun(1)
    assert sorted(path.name for path in tmp_path.glob("sheet-*")) == copies
    with pytest.raises(InterpError, match=r"holds 'sheet-3\.png', which"):
        rerun(3)
    assert {(tmp_path / name).read_text() for name in copies} == {"sheet.png of 2"}


def test_no_input_and_no_edit_is_overwritten(tmp_path, cli, class_folders):
    write_lossless(tmp_path / "a.mp4", PIXELS, 1)
    manifest = table(tmp_path / "manifest.csv", ["video", "question", "condition"], ["a.mp4", "?", "control"])
    before = manifest.read_bytes()
    code, _, error = cli("twins", manifest, "--out", tmp_path, "--cut", 0.2)
    assert code == 2 and "did not write" in error and manifest.read_bytes() == before
    assert "class folders" in cli("twins", class_folders, "--out", class_folders / "twins", "--cut", 0.2)[2]

    out = tmp_path / "out"
    code, printed, error = cli("twins", manifest, "--out", out, "--cut", 0.2)
    assert (code, printed) == (0, f"{out / 'manifest.csv'}\n") and "warning" not in error
    assert "voids already" in cli("twins", out, "--out", out, "--cut", 0.5)[2]
    assert "itself a twin" in cli("twins", out, "--out", out, "--cut", 0.5, "--where", "condition=control")[2]
    (out / "manifest.csv").write_text("edited")
    assert "edited since" in cli("twins", manifest, "--out", out, "--cut", 0.2)[2]

    (tmp_path / "frames").mkdir()
    Image.fromarray(PIXELS[0]).save(tmp_path / "frames/0.png")
    table(manifest, ["video"], ["frames"])
    assert "would change clip" in cli("twins", manifest, "--out", tmp_path / "frames", "--mask", "1,1,4,4")[2]


def test_bad_clips_can_be_skipped_and_a_void_that_hides_nothing_is_warned_of(tmp_path):
    still = replace(one(PIXELS[[0] * 10])[0], id="still")
    clips = ClipSet([one()[0], still, Clip("text", question="?"), Clip("short", ArrayVideo(PIXELS[:1]))])
    with pytest.warns(InterpWarning) as caught:
        twins = interp.make_twins(clips, tmp_path, cut=0.2, skip_bad=True)
    said = " ".join(str(each.message) for each in caught)
    assert set(twins.clips.column("pair")) == {"a", "still"}
    assert "skipping clip 'text'" in said and "skipping clip 'short'" in said and "are identical" in said


@pytest.mark.slow
def test_the_command_draws_a_sheet_and_asks_a_model(cli, manifest, tiny_folder, tmp_path):
    out = tmp_path / "out"
    command = ["twins", manifest, "--where", "condition=control", "--out", out, "--mask", "0,0,8,8", "--frames", 2]
    code, _, error = cli(*command, "--decoys", "--model", tiny_folder, "--device", "cpu")
    assert code == 0 and "where chance is" in error and Image.open(out / "sheet.png").height > 1000
    assert (out / "leaks.csv").exists() and (out / "voids.csv").exists()
    assert cli(*command)[0] == 0 and not (out / "leaks.csv").exists()
