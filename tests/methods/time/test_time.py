import base64
import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st
from mock_endpoint import fails, says, serving
from PIL import Image
from samples import noise_video

import interp
from interp.compute.retimed import TESTS, RetimedVideo, lone_frames
from interp.methods.time.report import _meaning


def ramp(start, step, frames=5):
    """A video that grows brighter or darker."""
    return np.full((frames, 16, 16, 3), start + step * np.arange(frames)[:, None, None, None], np.uint8)


def ramps(count=24):
    """The datasets differ in what tells the label: the order of the frames, or any one of them."""
    clips = []
    for at in range(count):
        label = ("up", "down")[at % 2]
        for dataset, video in {
            "order": ramp(60 + at, 10) if label == "up" else ramp(100 + at, -10),
            "level": ramp(200 + at, 0) if label == "up" else ramp(10 + at, 0),
        }.items():
            clips.append(interp.Clip(f"{dataset}{at}", video, dataset=dataset, scene=str(at // 2), label=label))
    return interp.ClipSet(clips)


def verdict(levels):
    """Steady frames are "up" if bright. Others are "up" only if they rise throughout."""
    return "up" if (levels[0] > 150 if np.ptp(levels) < 3 else (np.diff(levels) > 0).all()) else "down"


class Watcher:
    version, d_model = "1", 2

    def embed_videos(self, videos):
        return self.embed_texts([verdict(video.mean(axis=(1, 2, 3))) for video in videos])

    def embed_texts(self, texts):
        return np.array([[1.0, 0.0] if "up" in text else [0.0, 1.0] for text in texts])


def watching(request):
    parts = [part for part in request["messages"][-1]["content"] if part["type"] == "image_url"]
    pictures = (Image.open(io.BytesIO(base64.b64decode(part["image_url"]["url"].split(",")[1]))) for part in parts)
    return says(verdict([np.mean(picture) for picture in pictures]))


PLANTED = {"order": [1, 0, 0.5, 0.5, 0.5], "level": [1, 1, 1, 1, 0.5]}


def accuracies(table):
    return table.groupby("dataset", sort=False)["accuracy"].agg(list).to_dict()


def test_a_contrastive_model_that_watches_loses_just_what_was_planted():
    model, clips = interp.load(Watcher(), frames=5), ramps()
    table = interp.time_tests(model, clips)
    assert table["test"].tolist() == [*TESTS] * 2 and accuracies(table) == PLANTED
    order, level = (table[table["dataset"] == name].set_index("test") for name in PLANTED)
    assert "uses the frames' order" in _meaning(order) and "one still is not clearly worse" in _meaning(level)
    assert level.loc["shuffled", "change_low"] < 0 < level.loc["shuffled", "change_high"]
    assert order["same_response"].tolist() == PLANTED["order"] and (table["commonest"] == 0.5).all()
    items = interp.time_items(model, clips)
    assert items.query("needs_time")["id"].tolist() == [f"order{at}" for at in range(0, 24, 2)]


def test_fewer_scenes_of_each_dataset_are_tested_whole():
    items = interp.time_items(interp.load(Watcher(), frames=5), ramps(), scenes=3)
    assert items.groupby("dataset").scene.value_counts().tolist() == [2] * 6


def test_an_endpoint_is_asked_for_the_label_or_its_own_question_and_a_lost_response_is_missing():
    clips = ramps(6)
    asked = interp.ClipSet(replace(clip, label="", question="Up or down?", answer=clip.label) for clip in clips)
    void = replace(asked[0], id="void", condition="void", answer="", question="Whose is it?")
    with serving(watching) as (address, requests):
        model = interp.load(f"watcher@{address}", frames=5)
        assert accuracies(interp.time_tests(model, clips)) == PLANTED
        assert "down or up?" in requests[0]["text"]
        assert accuracies(interp.time_tests(model, asked + void)) == PLANTED
    failing = serving(lambda request: fails(400) if len(requests) == 7 else watching(request))
    with failing as (address, requests), pytest.warns(interp.InterpWarning, match="no reply"):
        table = interp.time_tests(interp.load(f"other@{address}", frames=5, batch_size=1), asked)
    assert table["missing"].sum() >= 1 and (table["n"] + table["missing"] == 6).all()


def test_the_paired_interval_is_students_over_scenes():
    rng = np.random.default_rng(0)
    clips = interp.ClipSet(replace(clip, label=rng.choice(["up", "down"])) for clip in ramps().where(dataset="order"))
    model = interp.load(Watcher(), frames=5)
    items, still = interp.time_items(model, clips), interp.time_tests(model, clips).set_index("test").loc["still"]
    by_scene = items.groupby("scene")[["still", "original"]].mean().astype(float)
    expected = scipy.stats.ttest_rel(by_scene["still"], by_scene["original"]).confidence_interval()
    assert (still["change_low"], still["change_high"]) == pytest.approx(tuple(expected))


@given(st.integers(2, 9), st.integers(0, 99))
def test_each_test_keeps_the_times_and_a_shuffle_is_a_new_order_of_the_same_frames(count, seed):
    video = interp.ArrayVideo(ramp(0, 1, count))
    shown = {test: RetimedVideo(video, test, seed).sample(count) for test in TESTS[1:]}
    order = {test: frames.pixels[:, 0, 0, 0].tolist() for test, frames in shown.items()}
    assert {(frames.times, frames.duration) for frames in shown.values()} == {(video.sample(count).times, count)}
    assert order["reversed"] == sorted(order["shuffled"], reverse=True) == list(range(count))[::-1]
    assert order["shuffled"] != sorted(order["shuffled"]) and (order["shuffled"] != order["reversed"]) == (count > 2)
    assert order["still"] == [video.sample(1).pixels[0, 0, 0, 0]] * count and set(order["blank"]) == {128}


def test_a_generative_model_sees_the_reversed_video_and_encodes_each_frame_once(model, monkeypatch):
    videos = [noise_video(seed, 3) for seed in range(2)]
    clips = interp.ClipSet(interp.Clip(str(at), each, question="Why?", answer="x") for at, each in enumerate(videos))
    encoded, encode = [], type(model).encode
    monkeypatch.setattr(type(model), "encode", lambda self, pixels: (encoded.extend(pixels), encode(self, pixels))[1])
    responses = interp.run_study("time", model, clips, max_new_tokens=6)["time_responses"]
    assert len(encoded) == 2 * 3 + 1
    backwards = interp.ClipSet(replace(clip, video=each[::-1]) for clip, each in zip(clips, videos, strict=True))
    expected = interp.ask(model, backwards, max_new_tokens=6, cache=False)["response"].tolist()
    by_test = responses.groupby("test")["response"].agg(list)
    assert by_test["reversed"] == expected != by_test["original"]


def test_what_has_no_time_or_no_answer_is_refused_or_left_out(model, tiny_folder):
    watcher, clips = interp.load(Watcher(), frames=5), ramps(2)
    photo = interp.Clip("photo", ramp(0, 0, 1), label="up")
    with pytest.warns(interp.InterpWarning, match="'photo'.*left out"):
        assert len(interp.time_items(watcher, clips + photo)) == len(clips)
    question = interp.Clip("question", ramp(0, 1), question="Why?", answer="x")
    for given_model, own, options, said in (
        (interp.load(tiny_folder, frames=1), clips, {}, "at least 2"),
        (watcher, photo, {"classes": ["up", "down"]}, "single picture"),
        (watcher, question, {}, "needs a label"),
        (watcher, clips, {"classes": ["up", "left"]}, "outside the class list"),
        (model, replace(question, answer=""), {}, "its true answer"),
        (model, replace(question, condition="void"), {}, "every clip is a void"),
    ):
        with pytest.raises(interp.InterpError, match=said):
            interp.time_tests(given_model, own, **options)


@pytest.mark.slow
def test_the_command_needs_no_model_after_a_job_array(
    cli, contrastive_folders, class_folders, tmp_path, loading_forbidden
):
    command = "time", class_folders, "--model", contrastive_folders["XCLIP"], "--out", tmp_path / "out"
    assert [cli(*command, "--shard", f"{index}/2")[0] for index in range(2)] == [0, 0]
    with loading_forbidden():
        assert cli(*command)[0] == 0
    assert pd.read_csv(tmp_path / "out/time_tests.csv")["n"].tolist() == [12] * 5
    assert "Which clips need time?" in (tmp_path / "out/report.html").read_text()
    assert (tmp_path / "out/time_tests.png").exists()


def test_the_best_frame_is_the_one_that_tells():
    def video(label, at):
        return np.concatenate([ramp(10 + at, 0, 3), ramp(200 if label == "up" else 90, 0, 1), ramp(50, 0, 1)])

    labels = ["up", "down"] * 6
    clips = interp.ClipSet(interp.Clip(str(at), video(own, at), label=own) for at, own in enumerate(labels))
    tables = interp.run_study("time", interp.load(Watcher(), frames=5), clips, each_frame=True)
    assert accuracies(tables["time_tests"]) == {clips.datasets[0]: [0.5] * 5 + [1]}
    by_frame = tables["time_responses"].groupby("test")["correct"].mean().filter(like="frame")
    assert by_frame.tolist() == [0.5, 0.5, 0.5, 1, 0.5]


@pytest.mark.filterwarnings("error:.*shown twice")
@pytest.mark.parametrize(("fps", "levels"), [(None, [0, 3, 6, 9]), (0.2, [0, 0, 9, 9])])
def test_a_lone_frame_gives_the_activations_of_that_frame_as_a_photo(tiny_folder, fps, levels):
    model, video = interp.load(tiny_folder, frames=4, fps=fps), noise_video(0, 10)
    simulated = interp.Clip("a", video, question="Why?", extra={"scene_type": "noise"})
    alone = lone_frames(interp.ClipSet(simulated), model.identity)
    for clips, at in zip(alone, levels, strict=True):
        photo = interp.Clip("a", Image.fromarray(video[at]), question="Why?")
        np.testing.assert_array_equal(interp.record(model, clips, cache=False)[4], interp.record(model, photo)[4])
