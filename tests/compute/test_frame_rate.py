"""Frames sampled by rate, and the settings that saved gates, directions and workers carry."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain import Plain
from samples import noise_video
from transformers import Qwen3VLVideoProcessor
from transformers.video_utils import VideoMetadata

import interp
from interp.core.frames import frames_at_rate, sampled
from interp.core.sites import Site
from interp.media.video import VideoFile, sample_windows, write_lossless


@given(st.integers(2, 300), st.sampled_from([4, 10, 25]), st.sampled_from([0.5, 1, 2, 5, 60]))
def test_the_count_is_that_of_qwens_processor(total, rate, fps):
    theirs = Qwen3VLVideoProcessor(min_frames=2).sample_frames(VideoMetadata(total, fps=rate), fps=fps)
    assert frames_at_rate(round(total / rate, 2), total, fps) == len(theirs)


@pytest.fixture
def three_lengths(tmp_path):
    """Clips of 1, 1.5 and 4 seconds."""
    for total in (4, 6, 16):
        write_lossless(tmp_path / f"{total}.mp4", noise_video(total, total, 32, 32), 4)
    (tmp_path / "manifest.csv").write_text("video,question\n" + "".join(f"{n}.mp4,Why?\n" for n in (4, 6, 16)))
    return interp.ClipSet(interp.Clip(str(n), VideoFile(tmp_path / f"{n}.mp4"), question="Why?") for n in (4, 6, 16))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["smolvlm", "qwen3_vl", "gemma4"])
def test_clips_of_several_lengths_in_one_batch_equal_plain_transformers(family, family_folder, three_lengths):
    folder = family_folder(family)
    interp.record(interp.load(folder, frames=5), three_lengths)  # Its entries must not be taken for those at a rate.
    model, plain = interp.load(folder, frames=5, fps=2), Plain(folder, 0)
    with pytest.warns(interp.InterpWarning, match="up to 8 frames, and none gets more than 5"):
        acts = interp.record(model, three_lengths, regime="{question}")
    for row, (clip, plain.frames) in enumerate(zip(three_lengths, (2, 3, 5), strict=True)):
        expected = plain.inputs(clip, "Why?")
        assert np.allclose(acts[3][row], plain.residuals(expected)[3, -1], atol=1e-4)
        assert interp.inputs(model, clip, regime="{question}")["input_ids"].equal(expected["input_ids"])


def test_check_takes_the_same_settings(cli, three_lengths, tmp_path, family_folder):
    manifest = tmp_path / "manifest.csv"
    (warning,) = interp.check(manifest, frames=5, fps=2).warnings
    assert json.loads(cli("check", manifest, "--frames", 5, "--fps", 2, "--json")[1])["problems"] == [warning]
    assert not interp.check(manifest, fps=2).warnings
    for flags, message in {("--system-prompt",): "system turn", ("--reasoning", "on"): "no switch"}.items():
        code, _, err = cli("check", manifest, "--model", family_folder("gemma3"), *flags)
        assert code == 2 and message in err


@pytest.mark.parametrize("setting", [{"fps": 2.0}, {"system_prompt": True}, {"reasoning": "off"}])
def test_gates_directions_and_workers_carry_a_setting(setting, tiny_folder, tmp_path, contrastive_folders):
    model = interp.load(tiny_folder, **setting)
    assert model.recipe.load(**dict(model.recipe.arguments)).identity == model.identity
    assert model.identity.as_json() == interp.load(tiny_folder).identity.as_json() | setting
    vector = np.eye(32, dtype=np.float32)[0]
    interp.Direction(vector, 1.0, 1.0, 2, Site(), "wall", model.identity).save(tmp_path / "direction")
    assert interp.Direction.load(tmp_path / "direction").model == model.identity
    interp.Gate(vector, 0.0, 0.0, 0.1, 9, 2, Site(), "standard", model.identity).save(tmp_path / "gate")
    gate = interp.Gate.load(tmp_path / "gate")
    interp.gated(model, gate)
    with pytest.raises(interp.InterpError, match=f"with {next(iter(setting))}"):
        interp.gated(interp.load(tiny_folder), gate)
    with pytest.raises(interp.InterpError, match="leave out fps"):
        interp.load(contrastive_folders["CLIP"], **setting)


def test_a_direction_knows_its_scenes_at_a_rate(tiny_folder, clips):
    model, own = interp.load(tiny_folder, fps=0.1), clips.where(dataset="wall")
    (direction,) = interp.mean_differences(interp.record(model, own), layer=2).values()
    with pytest.raises(interp.InterpError, match="taken from the scenes"):
        interp.dose_response(model, own, direction)


def test_what_cannot_be_sampled_by_rate(tiny_folder, three_lengths):
    for fps in (0, -1.0, float("nan")):
        with pytest.raises(interp.InterpError, match="fps is"):
            interp.load(tiny_folder, fps=fps)
    labelled = interp.ClipSet(replace(clip, label=clip.id) for clip in three_lengths)
    with pytest.raises(interp.InterpError, match="leave fps out"):
        interp.find_static_biases(interp.load(tiny_folder, fps=2), labelled)


def test_a_window_gets_as_many_frames_as_the_same_footage_in_a_file_of_its_own(tmp_path):
    frames = noise_video(0, 20)
    write_lossless(tmp_path / "long.mp4", frames, 1)
    write_lossless(tmp_path / "short.mp4", frames[:4], 1)
    window = VideoFile(tmp_path / "long.mp4", 0, 4)
    ((_, in_one_pass),) = sample_windows([window], 16, 2.0)
    for given_frames in (sampled(VideoFile(tmp_path / "short.mp4"), 16, 2.0), sampled(window, 16, 2.0), in_one_pass):
        np.testing.assert_array_equal(given_frames.pixels, frames[:4])


def test_a_windows_rate_is_not_said_to_be_lowered_by_the_rest_of_its_file(tmp_path):
    write_lossless(tmp_path / "a.mp4", noise_video(0, 40), 2)
    (tmp_path / "m.csv").write_text("video,start,end\na.mp4,0,3")
    for _ in range(2):  # The second time from the cache.
        assert interp.check(tmp_path / "m.csv", frames=6, fps=10).warnings == []
        assert "up to 6 frames" in interp.check(tmp_path / "m.csv", frames=5, fps=10).warnings[0]
