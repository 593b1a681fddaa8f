"""`interp.inputs` and the raw regime, held to plain transformers."""

import shutil
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from mock_endpoint import says, serving
from plain import Plain
from samples import noise_video
from tiny_families import BUILDERS, TEXT_ONLY

import interp
from interp.core.model import Prompt
from interp.core.sites import Site
from interp.media.array_video import ArrayVideo
from interp.methods.steering.responses import responses_to_steers
from interp.methods.steering.steer import Steer

pytestmark = pytest.mark.filterwarnings(
    "ignore:this model sees only", "ignore:interp has not been tested", "ignore:from block 2 on"
)
FRAMES = 4
VIDEO = ArrayVideo(noise_video(0, 9))
RAW_TEXTS = {
    "smolvlm": "<video>",
    "qwen3_vl": "<|video_pad|>",
    "qwen3_5": "<|video_pad|>",
    "internvl": "<video>",
    "qwen2_5_vl": "<|vision_start|><|video_pad|><|vision_end|>",
    "qwen2_vl": "<|vision_start|><|video_pad|><|vision_end|>",
    "gemma3": "<start_of_image>" * FRAMES,
    "gemma4": "<|video|>",
    "llava_next_video": "<video>",
    "llava_onevision": "<video>",
}


@pytest.mark.parametrize("family", ["smolvlm", *BUILDERS])
def test_the_plain_model_gives_what_is_recorded_and_answered(family_folder, family):
    model = interp.load(family_folder(family), frames=FRAMES, resolution=16 if family == "smolvlm" else None)
    plain = Plain(family_folder(family), FRAMES)
    clips = [interp.Clip("text", question="Why?")]
    if family not in TEXT_ONLY:
        moving = interp.Clip("moving", VIDEO, question="Is it red?")
        clips += [moving, replace(moving, id="static", static_frame=2)]
    clips = interp.ClipSet(clips)
    for regime in ("standard", "raw"):
        recorded = np.asarray(interp.record(model, clips, regime=regime))
        responses = interp.ask(model, clips, regimes=regime, max_new_tokens=5)["response"]
        for row, clip in enumerate(clips):
            inputs = interp.inputs(model, clip, regime=regime)
            np.testing.assert_allclose(recorded[:, row], plain.residuals(inputs)[:, -1], atol=1e-3)
            assert responses[row] == plain.generate(inputs, 5)


@pytest.mark.parametrize("family", ["smolvlm", *BUILDERS])
def test_a_raw_prompt_is_the_placeholders_and_the_question(family_folder, tmp_path, family):
    """The model has no chat template here, as a base model may not."""
    folder = shutil.copytree(family_folder(family), tmp_path / "base", ignore=shutil.ignore_patterns("chat_template*"))
    model = interp.load(folder, frames=FRAMES)
    plain = Plain(folder, FRAMES)
    clip = interp.Clip("a", None if family in TEXT_ONLY else VIDEO, question="Is 2 > 1 or 1 >")
    inputs = interp.inputs(model, clip, regime="raw")
    expected = plain.raw_inputs(clip, RAW_TEXTS.get(family, "") + clip.question)
    assert inputs["input_ids"].tolist() == expected["input_ids"].tolist()
    with nullcontext() if family in TEXT_ONLY else pytest.warns(interp.InterpWarning, match="no chat template"):
        assert interp.inputs(model, clip, regime="{question}")["input_ids"].tolist() == expected["input_ids"].tolist()

    vector = np.full(32, 32**-0.5)
    steer = Steer(interp.Direction(vector, 1.0, 1.0, 1, Site(), "", model.identity), 3, "absolute")
    options = {"regime": "raw", "max_new_tokens": 3, "openings": ["No"], "cache": None}
    ((response,),) = responses_to_steers(model, interp.ClipSet([clip]), [[steer]], **options)
    with plain.steered(1, steer.length * steer.direction.vector):
        assert response.text == plain.generate(inputs, 3)
        assert response.opening_log_probs[0] == pytest.approx(plain.log_prob(inputs, " No"), abs=5e-3)


def test_openings_follow_a_raw_prompts_own_end(family_folder):
    adapter = interp.load(family_folder("llama"))._adapter
    after = {text: adapter.tokenise_openings(["No"], Prompt(text, (0, 1), raw=True))[0] for text in ("Why?", "Why?\n")}
    assert [adapter.tokenizer.decode(tokens) for tokens in after.values()] == [" No", "No"]


def test_an_nnsight_trace_takes_the_inputs_and_no_weights_are_loaded_for_them(family_folder):
    from nnsight import NNsight

    model = interp.load(family_folder("qwen2_5_vl"), frames=FRAMES)
    clip = interp.Clip("a", VIDEO, question="Why?")
    inputs = interp.inputs(model, clip)
    assert "hooked" not in vars(model._runtime)
    traced = NNsight(Plain(family_folder("qwen2_5_vl"), FRAMES).model)
    with traced.trace(**inputs):
        residual = traced.model.language_model.layers[2].input.save()
    np.testing.assert_allclose(interp.record(model, interp.ClipSet([clip]))[2], residual[:, -1], atol=1e-3)


@pytest.mark.parametrize("family", ["XCLIP", "CLIP", "Siglip"])
def test_a_contrastive_model_takes_its_pixel_values(contrastive_folders, family):
    from transformers import AutoModel

    model = interp.load(contrastive_folders[family], frames=3)
    plain = AutoModel.from_pretrained(contrastive_folders[family]).requires_grad_(False)
    clips = interp.ClipSet([interp.Clip("a", VIDEO), interp.Clip("b", VIDEO, static_frame=1)])
    for clip, embedding in zip(clips, interp.record(model, clips).embedding, strict=True):
        inputs = interp.inputs(model, clip)
        if family == "XCLIP":
            expected = plain.get_video_features(**inputs).pooler_output[0]
        else:
            expected = torch.nn.functional.normalize(plain.get_image_features(**inputs).pooler_output).mean(0)
        np.testing.assert_allclose(embedding, expected, atol=1e-4)
    with pytest.raises(interp.InterpError, match="has no video"):
        interp.inputs(model, interp.Clip("c", question="Why?"))


def test_what_cannot_be_given_is_refused(model, family_folder, clips):
    with serving(lambda _: says("red")) as (url, requests):
        with pytest.raises(interp.InterpError, match="no transformers model"):
            interp.inputs(interp.load(f"m@{url}"), clips[0])
        with pytest.raises(interp.InterpError, match="applies a chat template"):
            interp.ask(interp.load(f"m@{url}"), clips[:1], regimes="raw")
    assert not requests
    with pytest.raises(interp.InterpError, match="reads text only"):
        interp.inputs(interp.load(family_folder("llama")), clips[0])
    with pytest.raises(interp.InterpError, match="control token"):
        interp.inputs(model, replace(clips[0], question="Is <image> red?"))
    with pytest.raises(interp.InterpError, match="give a Clip"):
        interp.inputs(model, clips)


@pytest.mark.slow
def test_the_command_line_takes_the_raw_regime(cli, manifest, tiny_folder, tmp_path, undrawn):
    options = ["--model", tiny_folder, "--frames", 2, "--max-new-tokens", 2, "--out", tmp_path / "out"]
    assert cli("evaluate", manifest, "--regime", "raw", *options)[0] == 0
    assert set(interp.read_answers(tmp_path / "out/verdicts.csv")["regime"]) == {"raw"}
