"""One picture and one question, with no cache, and from several threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from plain import Plain
from samples import count_calls, noise_video

import interp
from interp.media.video import write_lossless

PIXELS = noise_video(0, 3)


def test_every_form_of_a_picture_or_a_video_gives_the_same_frames(tmp_path):
    Image.fromarray(PIXELS[0]).save(tmp_path / "a.png")
    write_lossless(tmp_path / "a.mp4", PIXELS, 1)
    turned = Image.fromarray(np.rot90(PIXELS[0]))
    turned.getexif()[0x0112] = 6
    pictures = [tmp_path / "a.png", str(tmp_path / "a.png"), Image.fromarray(PIXELS[0]).convert("RGBA"), turned]
    for picture in (*pictures, PIXELS[0], torch.tensor(PIXELS[0])):
        np.testing.assert_array_equal(interp.Clip("a", picture).video.sample(None).pixels, PIXELS[:1])
    for video in (tmp_path / "a.mp4", PIXELS, list(PIXELS), [Image.fromarray(frame) for frame in PIXELS]):
        np.testing.assert_array_equal(interp.Clip("a", video).video.sample(None).pixels, PIXELS)


@pytest.mark.parametrize(
    ("video", "words"),
    [
        ("nowhere.jpg", "no file at nowhere.jpg"),
        (PIXELS[0] / 255, "give uint8"),
        (PIXELS[0].transpose(2, 0, 1), "height, width, 3"),
        ([PIXELS[0], PIXELS[0, :8]], "differ in size"),
        (3, "has the type int"),
    ],
)
def test_what_is_no_picture_is_refused(video, words):
    with pytest.raises(interp.InterpError, match=words):
        interp.Clip("a", video)


def test_a_clip_or_a_list_stands_for_a_set_and_sets_join(model):
    first, second = (interp.Clip(text, PIXELS[0], question=text) for text in ("Why?", "How?"))
    both = interp.ClipSet(first) + interp.ClipSet([second])
    assert both.column("id").tolist() == (interp.ClipSet(first) + second).column("id").tolist() == ["Why?", "How?"]
    expected = interp.ask(model, both, max_new_tokens=2)
    pd.testing.assert_frame_equal(interp.ask(model, [first, second], max_new_tokens=2), expected)
    assert interp.ask(model, second, max_new_tokens=2).response[0] == expected.response[1]
    with pytest.raises(interp.InterpError, match="more than one clip has the id"):
        both + first


@pytest.mark.parametrize(("family", "needed"), [("smolvlm", 1), ("qwen3_vl", 2), ("qwen2_5_vl", 1), ("gemma3", 1)])
def test_a_photo_is_shown_only_as_often_as_its_family_needs(family_folder, family, needed):
    clip, plain = interp.Clip("a", PIXELS[0], question="Why?"), Plain(family_folder(family), needed)
    model = interp.load(family_folder(family))
    inputs = plain.inputs(clip, clip.question)
    assert torch.equal(interp.inputs(model, clip, regime="{question}")["input_ids"], inputs["input_ids"])
    acts = np.asarray(interp.record(model, clip, regime="{question}"))
    np.testing.assert_allclose(acts[:, 0], plain.residuals(inputs)[:, -1], atol=1e-3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::interp.InterpWarning")
def test_with_no_cache_nothing_is_read_or_written_and_nothing_runs_twice(model, clips, cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = set(tmp_path.rglob("*"))
    encoded = count_calls(monkeypatch, model, "encode")

    def everything(cache):
        options = {"paths": ["wall:premise"], "alphas": [0.3], "random_directions": 1, "max_new_tokens": 2}
        return [
            interp.run_study("steer", model, clips, cache=cache, **options)["dose_response"],
            interp.patch(model, clips[:2], measure="margin", layers=[1], cache=cache),
            interp.ask(model, clips[:2], regimes=["standard", "guided"], max_new_tokens=2, cache=cache),
            pd.DataFrame(interp.record(model, clips[:2], cache=cache)[2]),
            pd.DataFrame(interp.record_tokens(model, clips[:2], cache=cache)[2]),
        ]

    uncached = everything(False)
    assert set(tmp_path.rglob("*")) == before
    for ours, expected in zip(uncached, everything(None), strict=True):
        pd.testing.assert_frame_equal(ours, expected, atol=1e-3)
    encoded.clear()
    interp.ask(model, clips[0], regimes=["standard", "guided"], max_new_tokens=2, cache=False)
    assert sum(encoded) == 3


@pytest.mark.parametrize("in_memory", [False, True])
def test_threads_take_turns(tiny_folder, in_memory):
    plain = Plain(tiny_folder, 2)
    model = (
        interp.load(plain.model, processor=plain.processor, frames=2)
        if in_memory
        else interp.load(tiny_folder, frames=2)
    )

    def work(seed):
        clip = interp.Clip("a", noise_video(seed), question="Why?")
        own = interp.edited(model, lambda x: x + seed, layer=1) if seed % 2 else model
        return interp.record(own, clip, cache=False)[-1], interp.ask(own, clip, max_new_tokens=3, cache=False).response[
            0
        ]

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(work, range(4)))
    for (acts, text), (expected_acts, expected_text) in zip(together, map(work, range(4)), strict=True):
        np.testing.assert_allclose(acts, expected_acts, atol=1e-4)
        assert text == expected_text
