"""How often a job decodes each video."""

import gc
import threading

import numpy as np
import pandas as pd
import pytest
from samples import noise_video

import interp
from interp.cli.options import Loading
from interp.compute import kept_frames
from interp.core.digests import array_digest
from interp.media.video import VideoFile, write_lossless

CLIPS = 60


class Reds:
    """Says `up` if the green rises or any frame is red, so red is a shortcut."""

    d_model, logit_scale, templates, version = 4, 30.0, ("{}",), "1"

    def __init__(self):
        self.began = threading.Event()

    def embed_videos(self, videos):
        self.began.set()
        rows = []
        for video in videos:
            red, green, _ = video.astype(float).mean((1, 2)).T
            up = red.any() or green[-1] > green[0]
            rows.append([0.2 * (not up), 0.2 * up, red.any(), not red.any()])
        return np.array(rows, float)

    def embed_texts(self, texts):
        return np.array([[text == "down", text == "up", 0, 0] for text in texts], float)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("actions")
    for number in range(CLIPS):
        pixels = np.zeros((4, 16, 16, 3), np.uint8)
        pixels[..., 1] = (60 + 2 * number + (-10, 10)[number % 2] * np.arange(4))[:, None, None]
        pixels[1:3, ..., 0] = 200 * (number % 4 < 2)
        write_lossless(folder / ("down", "up")[number % 2] / f"{number:02}.mp4", pixels, 2)
    return folder


@pytest.fixture
def encoder(monkeypatch):
    """What any `--model` loads. It takes four frames, where a check takes eight unless it is told."""
    encoder = Reds()
    monkeypatch.setattr(Loading, "load", lambda *_: interp.load(encoder, frames=4))
    gc.collect()  # Frames stay kept while an earlier test's clips are alive.
    return encoder


def audit(cli, folder, out, *flags):
    code, _, errors = cli("trove", folder, "--model", "reds", "--clusters", 2, "--temperature", 1, "--out", out, *flags)
    return code, errors


def passes(decodings):
    counts = [len(each) for each in decodings.values()]
    decodings.clear()
    return counts


@pytest.mark.slow
def test_an_audit_decodes_each_video_once_and_a_full_hit_only_what_it_shows(cli, folder, encoder, decodings, tmp_path):
    assert audit(cli, folder, tmp_path / "cold")[0] == 0
    biases = pd.read_csv(tmp_path / "cold" / "biases.csv")
    assert biases["verdict"].tolist() == ["shortcut"] and biases["name_note"].notna().any()
    assert passes(decodings) == [1] * CLIPS
    gc.collect()
    assert audit(cli, folder, tmp_path / "warm")[0] == 0
    shown = passes(decodings)
    assert len(shown) <= 16 and set(shown) <= {1}


class Digests(Reds):
    def embed_videos(self, videos):
        return np.array([np.frombuffer(bytes.fromhex(array_digest(video)), np.uint8)[:4] + 1.0 for video in videos])


def embedded(path, cache, version="1"):
    encoder = Digests()
    encoder.version = version
    clips = interp.ClipSet(interp.Clip(str(at), VideoFile(path, at, at + 1.0)) for at in (2.0, 0.0, 3.0, 1.0))
    found = interp.record(interp.load(encoder, frames=2), clips, classes=["down", "up"], cache=cache).embedding
    return found / found[:, :1]


@pytest.mark.parametrize("room", [True, False])
def test_windows_are_recorded_in_one_pass_and_the_same_with_no_room(tmp_path, cache, decodings, monkeypatch, room):
    gc.collect()
    monkeypatch.setattr(kept_frames, "_SPOOLS", type(kept_frames._SPOOLS)())
    monkeypatch.setattr(kept_frames, "SHARE_OF_FREE_SPACE", 0.25 * room)
    pixels = noise_video(0, frames=8)
    write_lossless(tmp_path / "a.mp4", pixels, 2)
    expected = Digests().embed_videos([pixels[2 * at : 2 * at + 2] for at in (2, 0, 3, 1)])
    for version in ("cold", "samples cached"):
        np.testing.assert_allclose(embedded(tmp_path / "a.mp4", cache, version), expected / expected[:, :1], rtol=1e-5)
        assert (passes(decodings) == [1]) == room
        gc.collect()
        assert not kept_frames._SPOOLS


def test_frames_of_a_file_that_has_changed_are_not_served(tmp_path):
    video = VideoFile(tmp_path / "a.mp4", 0.0, 9.0)
    for seed in (0, 1):
        write_lossless(video.path, noise_video(seed), 2)
        for _ in range(2):
            np.testing.assert_array_equal(kept_frames.kept_sample(video, None).pixels, noise_video(seed))


@pytest.mark.parametrize("rate", [[], ["--fps", 1]])
def test_the_record_command_decodes_each_video_once(cli, manifest, tiny_folder, decodings, rate):
    assert cli("record", manifest, "--model", tiny_folder, "--frames", 3, *rate)[0] == 0
    assert set(passes(decodings)) == {1}
