"""Prompts that run on a kept opening or video give what a plain pass gives, and run fewer tokens."""

from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
import torch
import transformers as hf
from plain import Plain
from samples import noise_video
from tiny_families import BUILDERS, TEXT, TEXT_ONLY, tokenizer_with

import interp
from interp.compute.record import Recording
from interp.core.sites import Site
from interp.media.array_video import ArrayVideo
from interp.methods.steering.responses import responses_to_steers
from interp.methods.steering.steer import Steer
from interp.models.generative import prefixes
from interp.models.generative.fallbacks import TEXT_TYPES_THAT_SHARE_PREFIXES
from interp.models.generative.families.smolvlm import SmolVLM
from interp.models.generative.forward import Forward

pytestmark = pytest.mark.filterwarnings("ignore:this model sees only")
SHARING = ["smolvlm", *(name for name in BUILDERS if name not in (*TEXT_ONLY, "qwen3_5", "qwen2_vl"))]
QUESTIONS = ["Why?", "Which ball is the first to land?", "Is it red or blue?"]
REGIMES = ["{question}", "{question} Be brief.", "Look closely. {question}"]
# Their lengths and shapes differ, and so for several families do the numbers of their tokens.
VIDEOS = [ArrayVideo(noise_video(0, 7)), ArrayVideo(noise_video(1, 25, 32, 16))]


def asked(videos, questions=QUESTIONS):
    return interp.ClipSet(
        interp.Clip(f"{number} {question}", video, question=question)
        for question in questions
        for number, video in enumerate(videos)
    )


@pytest.fixture(scope="module")
def plain_of(family_folder):
    return cache(lambda name: Plain(family_folder(name), 4))


@contextmanager
def counting_tokens(model):
    """List the tokens of each pass through the first block, padding included."""
    counts = []
    block = model._hooked.module.get_submodule(model._hooked.paths.blocks)[0]
    with block.register_forward_pre_hook(lambda _, args: counts.append(args[0].shape[0] * args[0].shape[1])):
        yield counts


def prompt_length(model, clip, regime="{question}"):
    return interp.inputs(model, clip, regime=regime)["input_ids"].shape[1]


@pytest.mark.parametrize("family", SHARING)
def test_questions_about_videos_of_unlike_lengths_equal_plain_passes(family_folder, plain_of, family):
    model, plain, clips = interp.load(family_folder(family), frames=4, batch_size=4), plain_of(family), asked(VIDEOS)
    with counting_tokens(model) as counts:
        acts = {
            pooling: np.asarray(interp.record(model, clips, pooling=pooling, regime="{question}"))
            for pooling in ("last", "all_mean", "visual_mean")
        }
    assert sum(counts) < sum(prompt_length(model, clip) for clip in clips)
    answers = interp.ask(model, clips, regimes=["{question}"], max_new_tokens=6)
    for row, clip in enumerate(clips):
        inputs = plain.inputs(clip, clip.question)
        residuals = plain.residuals(inputs)
        visual = np.isin(inputs["input_ids"][0], model._adapter.visual_token_ids)
        np.testing.assert_allclose(acts["last"][:, row], residuals[:, -1], atol=1e-3)
        np.testing.assert_allclose(acts["all_mean"][:, row], residuals.mean(1), atol=1e-3)
        np.testing.assert_allclose(acts["visual_mean"][:, row], residuals[:, visual].mean(1), atol=1e-3)
        assert answers.response[row] == plain.generate(inputs, 6)


@pytest.mark.parametrize("family", ["smolvlm", "qwen2_5_vl"])
def test_the_same_frames_at_other_times_share_nothing(family_folder, plain_of, family):
    """SmolVLM2 has the times in its tokens, and Qwen2.5-VL only in their positions."""
    frames = noise_video(0, 4)
    clips = asked([ArrayVideo(frames), ArrayVideo(frames.repeat(3, axis=0))], QUESTIONS[:1])
    plain = plain_of(family)
    acts = np.asarray(interp.record(interp.load(family_folder(family), frames=4), clips, regime="{question}"))
    expected = np.stack([plain.residuals(plain.inputs(clip, clip.question))[:, -1] for clip in clips], axis=1)
    assert np.abs(expected[:, 0] - expected[:, 1]).max() > 0.01
    np.testing.assert_allclose(acts, expected, atol=1e-3)


@pytest.mark.parametrize("kind", TEXT_TYPES_THAT_SHARE_PREFIXES)
def test_text_after_openings_of_unlike_lengths_equals_plain_passes(tmp_path, kind):
    tokenizer, text, _ = tokenizer_with()
    window = {"sliding_window": 12} if kind.startswith(("gemma", "mistral", "phi")) else {}
    sizes = {"n_embd": 32, "n_layer": 2, "n_head": 4} if kind == "gpt2" else TEXT | {"num_hidden_layers": 2}
    torch.manual_seed(0)
    module = hf.AutoModelForCausalLM.from_config(hf.AutoConfig.for_model(kind, **sizes, **text, **window)).eval()
    model = interp.load(module, processor=tokenizer)
    regimes = ["An opening that is longer than the window. {question}", "A short one. {question}"]
    clips = asked([None])
    Recording(model, clips, None, regime=regimes[0], alongside=regimes).complete()
    assert sorted(prefix.length for prefix in model._runtime.prefixes.values()) == [14, 44]
    for regime in regimes:
        acts = np.asarray(interp.record(model, clips, pooling="all_mean", regime=regime))
        for row, clip in enumerate(clips):
            inputs = tokenizer(regime.format(question=clip.question), return_tensors="pt")
            states = module(**inputs, output_hidden_states=True).hidden_states[:-1]
            np.testing.assert_allclose(acts[:-1, row], torch.cat(states).mean(1).detach(), atol=1e-3)


@pytest.mark.slow
def test_a_video_runs_once_for_its_regimes_however_little_is_kept(cli, tiny_folder, manifest, monkeypatch):
    monkeypatch.setattr(prefixes, "KEPT_BYTES", 0)
    arguments, videos = SmolVLM.visual_arguments, []
    monkeypatch.setattr(SmolVLM, "visual_arguments", lambda own, rows: videos.extend(rows) or arguments(own, rows))
    clips = interp.read_manifest(manifest)
    distinct = len({clip.video for clip in clips})
    flags = [word for regime in REGIMES for word in ("--regime", regime)]
    assert cli("record", manifest, "--model", tiny_folder, "--frames", 2, "--batch-size", 4, *flags)[0] == 0
    assert len(videos) == distinct
    model = interp.load(tiny_folder, frames=2, batch_size=4)
    together = interp.ask(model, clips, regimes=REGIMES, max_new_tokens=3)
    assert len(videos) == 2 * distinct and len(model._runtime.prefixes) == 1
    apart = interp.ask(model, clips, regimes=REGIMES[2:], max_new_tokens=3, cache=manifest.parent / "other")
    assert together.response.tail(len(clips)).tolist() == apart.response.tolist()


def test_a_later_call_runs_only_the_words_after_the_video(model):
    clips = asked(VIDEOS[:1], QUESTIONS[:1])
    interp.record(model, clips)
    ids = interp.inputs(model, clips[0], regime="guided")["input_ids"][0]
    with counting_tokens(model) as counts:
        interp.record(model, clips, regime="guided")
    assert counts == [len(ids) - 1 - np.flatnonzero(np.isin(ids, model._adapter.visual_token_ids)).max()]


@pytest.mark.parametrize("tokens", ["all", "visual", "question", "last+reply"])
def test_an_edit_reaches_its_tokens_after_the_unedited_prompt_was_kept(tiny_folder, tmp_path, monkeypatch, tokens):
    clips = asked(VIDEOS[:1], QUESTIONS[1:2])

    def respond(cache):
        model = interp.load(tiny_folder, frames=3)
        interp.record(model, clips, regime="{question}", cache=cache)
        vector = np.random.default_rng(0).standard_normal(model.identity.d_model)
        direction = interp.Direction(vector / np.linalg.norm(vector), 1.0, 1.0, 1, Site(), "", model.identity)
        steers = [Steer(direction, alpha, "absolute", tokens=tokens) for alpha in (0, 8)]
        options = {"regime": "{question}", "max_new_tokens": 4, "openings": ["No way"], "cache": cache}
        return responses_to_steers(model, clips, [steers], **options)[0]

    shared = respond(tmp_path / "shared")
    monkeypatch.setattr(Forward, "_cuts", lambda *_: [])
    whole = respond(tmp_path / "whole")
    assert abs(whole[0].opening_log_probs[0] - whole[1].opening_log_probs[0]) > 0.01
    for ours, expected in zip(shared, whole, strict=True):
        assert ours.text == expected.text
        assert ours.opening_log_probs == pytest.approx(expected.opening_log_probs, abs=1e-3)


def test_nothing_is_kept_of_weights_that_have_changed(tiny_folder):
    plain, clips = Plain(tiny_folder, 4), asked(VIDEOS[:1], QUESTIONS[:1])
    model = interp.load(plain.model, processor=plain.processor, frames=4)
    interp.record(model, clips, regime="{question}")
    plain.layers[0].self_attn.v_proj.weight.mul_(2)
    acts = np.asarray(interp.record(model, clips, regime="{question}"))
    np.testing.assert_allclose(acts[:, 0], plain.residuals(plain.inputs(clips[0], "Why?"))[:, -1], atol=1e-3)


def test_nothing_is_kept_of_weights_that_only_the_doctor_saw(family_folder):
    plain, clips = Plain(family_folder("llama"), 0), asked([None])
    model = interp.load(plain.model, processor=plain.processor)
    interp.record(model, clips[:1], regime="{question}")
    model._runtime.drop_stale_state()  # As after a run that found everything cached.
    weight = plain.layers[0].self_attn.v_proj.weight
    weight.mul_(2)
    assert interp.doctor(model).passed.all()
    weight.div_(2)
    acts = np.asarray(interp.record(model, clips[1:2], regime="{question}"))
    np.testing.assert_allclose(acts[:, 0], plain.residuals(plain.inputs(clips[1], QUESTIONS[1]))[:, -1], atol=1e-3)
