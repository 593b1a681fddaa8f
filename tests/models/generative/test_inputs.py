"""What each family is given, and the version that names it."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from passes import given
from PIL import Image
from plain import Plain
from samples import noise_video
from transformers import AutoProcessor

import interp
from interp.core.model import ModelInput, Prompt
from interp.media.array_video import ArrayVideo
from interp.models.generative.families.qwen import Qwen
from interp.models.generative.families.qwen3_vl import Qwen3VL
from interp.models.generative.video_adapter import VideoAdapter
from interp.models.sources import checkpoints
from interp.report.frames import tile

pytestmark = pytest.mark.filterwarnings("ignore:this model sees only", "ignore:interp has not been tested")
# Each family's input version, and its prompt for four frames two seconds apart, with * for a run of visual tokens.
# If a new transformers changes a prompt, either undo that or raise the version: users' caches hold the old rows.
PROMPTS = {
    "qwen3_vl": (
        2,
        "<|im_start|>user\n<1.0 seconds><|vision_start|>*<|vision_end|><5.0 seconds><|vision_start|>*<|vision_end|>"
        "Why?<|im_end|>\n<|im_start|>assistant\n",
    ),
    "qwen2_5_vl": (
        2,
        "<|im_start|>system\nHelp.<|im_end|>\n<|im_start|>user\n<|vision_start|>*<|vision_end|>Why?<|im_end|>\n"
        "<|im_start|>assistant\n",
    ),
    "qwen3_5": (
        3,
        "<|im_start|>user\n<1.0 seconds><|vision_start|>*<|vision_end|><5.0 seconds><|vision_start|>*<|vision_end|>"
        "Why?<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n",
    ),
    "internvl": (
        3,
        "<|im_start|>user\n"
        + "".join(f"Frame{number}: <img>*</img>\n" for number in (1, 2, 3, 4))
        + "Why?<|im_end|>\n<|im_start|>assistant\n",
    ),
    "gemma3": (
        1,
        "<s><start_of_turn>user\n"
        + 4 * "\n\n<start_of_image>*<end_of_image>\n\n"
        + "Why?<end_of_turn>\n<start_of_turn>model\n",
    ),
    "gemma4": (
        1,
        "<s><|turn>user\n00:00 <boi>*<eoi> 00:02 <boi>*<eoi> 00:04 <boi>*<eoi> 00:06 <boi>*<eoi>"
        "Why?<turn|>\n<|turn>model\n",
    ),
    "llava_next_video": (1, "<s>USER: *\nWhy? ASSISTANT:"),
    "llava_onevision": (1, "<|im_start|>user *\nWhy?<|im_end|><|im_start|>assistant\n"),
}


def clip_of(pixels, question="Why?"):
    return interp.ClipSet([interp.Clip("a", ArrayVideo(pixels), question=question)])


@pytest.mark.parametrize("family", PROMPTS)
def test_each_version_of_a_family_has_one_prompt(family_folder, family):
    model = interp.load(family_folder(family), frames=4)
    text = model._adapter.tokenizer.decode(given(model, clip_of(noise_video(0, 7)))["input_ids"][0])
    text = re.sub(r"(<\|video_pad\|>|<soft>|<\|video\|>|<video>|<IMG_CONTEXT>)+", "*", text)
    assert text == PROMPTS[family][1] and model.identity.input_version == PROMPTS[family][0]


@pytest.mark.parametrize("family", ["qwen2_5_vl", "qwen2_vl"])
def test_text_is_numbered_after_a_long_video(family_folder, family):
    clips, plain = clip_of(noise_video(0, 23)), Plain(family_folder(family), 12)
    arguments = given(interp.load(family_folder(family), frames=12), clips)
    positions, visual = arguments["position_ids"][:, 0], arguments["input_ids"][0] == plain.model.config.video_token_id
    assert positions.tolist() == plain.inputs(clips[0], "Why?")["position_ids"][:, 0].tolist()
    assert positions[0, visual].max() > positions[1:, visual].max(), "time must outrun space for this to test anything"


@pytest.mark.parametrize(("family", "budget"), [("qwen3_vl", 25_165_824), ("qwen2_5_vl", 12_845_056)])
def test_a_large_frame_is_held_to_qwens_768_tokens(family_folder, tmp_path, family, budget):
    """With the published checkpoints' budgets, and frames of 60 × 34 tokens, as 1080p is."""
    folder = shutil.copytree(family_folder(family), tmp_path / "model")
    processor = AutoProcessor.from_pretrained(folder)
    processor.video_processor.size = {"shortest_edge": 64, "longest_edge": budget}
    processor.save_pretrained(folder)
    model_input = ModelInput(Prompt("?", (0, 1), (0.0, 1.0), 2.0), np.zeros((2, 34 * 8, 60 * 8, 3), np.uint8))
    assert interp.load(folder)._adapter.process(model_input)["video_grid_thw"].tolist() == [[1, 2 * 20, 2 * 36]]
    with pytest.warns(interp.InterpWarning, match="2040 tokens a frame"):
        interp.load(folder, resolution=480)._adapter.process(model_input)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "step", "differing"),
    [("qwen3_vl", "_apply_template", "input_ids"), ("qwen2_5_vl", "positions", "position_ids")],
)
def test_the_doctor_fails_qwens_inputs_as_transformers_makes_them(family_folder, monkeypatch, family, step, differing):
    monkeypatch.setattr(Qwen, step, getattr(VideoAdapter, step))
    failed = interp.doctor(interp.load(family_folder(family), frames=4)).query("not passed")
    assert failed.detail.iloc[0].startswith(f"{differing} differ") and "layers equal" in failed.check.iloc[1]


def test_internvls_frames_are_sized_and_normalised_as_its_images_are(family_folder, tmp_path):
    """InternVL3.5's published video settings are not those of its tower."""
    folder = shutil.copytree(family_folder("internvl"), tmp_path / "model")
    processor = AutoProcessor.from_pretrained(folder)
    processor.image_processor.image_mean, processor.image_processor.image_std = [0.1, 0.2, 0.3], [0.5, 0.6, 0.7]
    processor.video_processor.size = {"height": 24, "width": 24}
    processor.save_pretrained(folder)
    pixels = noise_video(0, 2)
    model = interp.load(folder, frames=2)
    expected = processor.image_processor(list(pixels), crop_to_patches=False, return_tensors="pt")["pixel_values"]
    np.testing.assert_allclose(interp.inputs(model, clip_of(pixels)[0])["pixel_values"], expected, atol=1e-5)


def test_a_template_that_trims_the_whole_turn_keeps_the_space_after_a_video(family_folder):
    model, plain = interp.load(family_folder("qwen3_5"), frames=2), Plain(family_folder("qwen3_5"), 2)
    for video, kept in ((ArrayVideo(noise_video(0)), " Why?"), (None, "Why?")):
        clip = interp.Clip("a", video, question=" Why?\n")
        ids = interp.inputs(model, clip, regime="{question}")["input_ids"]
        assert ids.tolist() == plain.inputs(clip, clip.question)["input_ids"].tolist()
        table = interp.record_tokens(model, interp.ClipSet([clip]), layers=[0], regime="{question}").table
        assert "".join(table.query("kind == 'question'")["text"]) == kept


def test_white_space_is_trimmed_where_the_template_does_it(family_folder):
    model, plain = interp.load(family_folder("gemma3"), frames=2), Plain(family_folder("gemma3"), 2)
    padded, bare = (clip_of(noise_video(0), question) for question in (" Why?\n", "Why?"))
    assert given(model, padded)["input_ids"].tolist() == plain.inputs(padded[0], " Why?\n")["input_ids"].tolist()
    means = [interp.record(model, each, pooling="question_mean", regime="{question}")[2] for each in (padded, bare)]
    np.testing.assert_allclose(*means, atol=1e-5)


def test_a_template_with_no_place_for_video_is_named(family_folder):
    plain = Plain(family_folder("llava_next_video"), 2)
    plain.processor.chat_template = plain.processor.chat_template.replace("<video>\n", "")
    with pytest.raises(interp.InterpError, match="no place for videos"):
        interp.record(interp.load(plain.model, processor=plain.processor), clip_of(noise_video(0)))


def test_visual_mean_is_refused_where_no_visual_token_is_known(family_folder):
    model, clips = interp.load(family_folder("qwen2_vl"), frames=2), clip_of(noise_video(0))
    model._adapter.visual_token_ids = ()
    assert interp.record(model, clips)[1].any()
    with pytest.raises(interp.InterpError, match="nothing to read at visual_mean"):
        interp.record(model, clips, pooling="visual_mean")


@pytest.mark.parametrize("family", ["qwen3_vl", "qwen2_5_vl", "gemma4", "llava_next_video", "smolvlm", "XCLIP"])
def test_a_strip_of_pixels_is_read_with_its_colour(family_folder, contrastive_folders, family):
    model = interp.load(contrastive_folders.get(family) or family_folder(family), frames=3)
    for shape in [(1, 700), (700, 1), (3, 40)]:
        clips = clip_of(np.full((3, *shape, 3), (200, 100, 0), np.uint8))
        assert interp.record(model, clips)[1].any()
        assert np.abs(model.preview(clips[0].video.sample(3)) - np.array([200, 100, 0])).max() <= 1


def test_a_cropping_model_sees_the_same_middle_of_a_strip(contrastive_folders):
    folder, pixels = contrastive_folders["CLIP"], noise_video(0, 3, 2, 900)
    model = interp.load(folder, frames=3)
    whole = AutoProcessor.from_pretrained(folder).image_processor(list(pixels), return_tensors="pt")
    expected = model._towers.module.vision_model(**whole).last_hidden_state.mean((0, 1))
    np.testing.assert_allclose(interp.record(model, clip_of(pixels), pooling="all_mean")[2][0], expected, atol=1e-4)


def test_a_strip_is_announced_and_skips_nothing(cli, family_folder, tmp_path):
    Image.new("RGB", (700, 1), "red").save(tmp_path / "a.png")
    (tmp_path / "manifest.csv").write_text("video,question\na.png,Why?")
    for command in (["record", "--skip-bad"], ["check", "--sheet", tmp_path / "sheet.png"]):
        code, *printed = cli(*command, tmp_path / "manifest.csv", "--model", family_folder("qwen3_vl"))
        assert code == 0 and "a strip of 700 × 1 pixels" in "".join(printed)
    assert (tile(np.zeros((1, 700, 3), np.uint8)) == 0).any()


def test_nothing_of_another_input_version_is_served_or_used_in_silence(family_folder, clips, tmp_path, monkeypatch):
    folder, clips = shutil.copytree(family_folder("qwen3_vl"), tmp_path / "model"), clips.where(dataset="wall")

    def results(model, direction):
        return [
            lambda: interp.record(model, clips[:1]),
            lambda: interp.ask(model, clips[:1], max_new_tokens=1),
            lambda: interp.dose_response(model, clips[:2], direction, alphas=[], max_new_tokens=0, guided=False),
        ]

    with monkeypatch.context() as patch:
        patch.setattr(Qwen3VL, "input_version", 1)
        old = interp.load(folder, frames=2)
    direction = interp.mean_differences(interp.record(old, clips[2:4]), 2)["wall"]
    gate = interp.Gate(direction.vector, 0.0, 0.0, 0.1, 9, 2, direction.site, "standard", old.identity)
    for result in results(old, direction):
        result()
    shutil.rmtree(folder)
    monkeypatch.setattr(checkpoints, "hf_hub_download", lambda *_, **__: 1 / 0)
    with pytest.warns(interp.InterpWarning, match="only its cached results"):
        new = interp.load(folder, frames=2)
    for result in results(new, replace(direction, model=new.identity)):
        with pytest.raises(interp.InterpError, match="earlier input version"):
            result()
    for use in (lambda: interp.gated(new, gate), results(new, direction)[-1]):
        with pytest.raises(interp.InterpError, match="comes from version 1"):
            use()


@pytest.mark.parametrize("rope", [{"type": "su", "long_factor": [1]}, {"type": "dynamic"}, {"type": "linear"}, None])
def test_rotary_scaling_that_depends_on_length_has_its_own_version(family_folder, tmp_path, rope):
    folder = shutil.copytree(family_folder("llama"), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text()) | {"rope_parameters": None, "rope_scaling": rope}
    (folder / "config.json").write_text(json.dumps(config))
    assert interp.load(folder).identity.input_version == (1 if rope in ({"type": "linear"}, None) else 2)
