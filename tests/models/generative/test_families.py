"""One suite for every generative family."""

import re
from functools import cache

import numpy as np
import pytest
from passes import given
from plain import Plain
from samples import noise_video
from tiny_families import BUILDERS, QWEN3_5_RELATIVES, TEXT_ONLY

import interp
from interp.core.sites import Site
from interp.media.array_video import ArrayVideo
from interp.media.video import VideoFile, write_lossless
from interp.methods.steering.responses import responses_to_steers
from interp.methods.steering.steer import Steer
from interp.models.generative import masks

pytestmark = pytest.mark.filterwarnings(
    "ignore:this model sees only", "ignore:interp has not been tested", "ignore:from block 2 on"
)
FAMILIES = ["smolvlm", *BUILDERS]
OPENINGS = ["I don't know, and I cannot tell", "No"]
FRAMES = 4


@pytest.fixture(scope="module")
def loaded(family_folder):
    return cache(lambda name: (interp.load(family_folder(name), frames=FRAMES), Plain(family_folder(name), FRAMES)))


@pytest.fixture(params=FAMILIES)
def case(request, loaded):
    """A model, its plain twin, and clips of mixed lengths in which one video comes back after another."""
    first, second = ArrayVideo(noise_video(0, 7)), ArrayVideo(noise_video(1, 10, 32, 16))
    videos = [None] * 4 if request.param in TEXT_ONLY else [first, second, first, None]
    questions = ["Why?", "Which ball is the first to land?", "Is it red or blue?", "What is two and two?"]
    clips = interp.ClipSet(interp.Clip(q, video, question=q) for q, video in zip(questions, videos, strict=True))
    return *loaded(request.param), clips


def space(plain):
    return "" if plain.kind not in ("smolvlm", "llava_next_video") and plain.processor.chat_template else " "


def test_a_mixed_batch_equals_the_plain_model_one_clip_at_a_time(case):
    model, plain, clips = case
    got = {
        p: np.asarray(interp.record(model, clips, pooling=p, regime="{question}")) for p in ("last", "question_mean")
    }
    for row, clip in enumerate(clips):
        inputs = plain.inputs(clip, clip.question)
        residuals, ids = plain.residuals(inputs), inputs["input_ids"][0].tolist()
        question = plain.tokenizer.encode(clip.question, add_special_tokens=False)
        start = next(at for at in range(len(ids)) if ids[at : at + len(question)] == question)
        np.testing.assert_allclose(got["last"][:, row], residuals[:, -1], atol=1e-3)
        np.testing.assert_allclose(
            got["question_mean"][:, row], residuals[:, start : start + len(question)].mean(1), atol=1e-3
        )
        if clip.video:
            visual = inputs["input_ids"][0].numpy() == max(set(ids) - set(range(256)), key=ids.count)
            acts = interp.record(model, clips[[row]], pooling="visual_mean", regime="{question}")
            np.testing.assert_allclose(np.asarray(acts)[:, 0], residuals[:, visual].mean(1), atol=1e-3)


@pytest.mark.parametrize("side", ["left", "right"])
def test_batched_answers_equal_generate(case, side):
    model, plain, clips = case
    model._adapter.tokenizer.padding_side = side
    answers = interp.ask(model, clips, regimes=["{question}"], max_new_tokens=14)
    assert answers.response.tolist() == [plain.generate(plain.inputs(clip, clip.question), 14) for clip in clips]


@pytest.mark.parametrize("layer", [1, 3])
def test_doses_and_margins_equal_a_plain_hook(case, layer):
    model, plain, clips = case
    vector = np.random.default_rng(0).standard_normal(32)
    direction = interp.Direction(vector / np.linalg.norm(vector), 1.0, 1.0, layer, Site(), "", model.identity)
    steers = [Steer(direction, alpha, "absolute") for alpha in (0, 4, -30)]
    options = {"regime": "{question}", "max_new_tokens": 6, "openings": OPENINGS, "cache": None}
    (responses,), inputs = (
        responses_to_steers(model, clips[1:2], [steers], **options),
        plain.inputs(clips[1], clips[1].question),
    )
    for steer, response in zip(steers, responses, strict=True):
        with plain.steered(layer, steer.length * steer.direction.vector):
            assert response.text == plain.generate(inputs, 6)
            expected = [plain.log_prob(inputs, space(plain) + opening) for opening in OPENINGS]
        np.testing.assert_allclose(response.opening_log_probs, expected, atol=5e-3)


def test_the_doctor_passes_it(case):
    """Its checks include that a steer moves its own layer by αv and no earlier one, at every step."""
    checks = interp.doctor(case[0])
    assert checks.query("not passed").values.tolist() == [] and len(checks) == 8 + bool(case[0].identity.frames)


@pytest.mark.slow
@pytest.mark.parametrize("case", QWEN3_5_RELATIVES, indirect=True)
def test_qwen3_5s_relatives_equal_the_plain_model(case):
    test_a_mixed_batch_equals_the_plain_model_one_clip_at_a_time(case)
    test_batched_answers_equal_generate(case, "left")
    test_doses_and_margins_equal_a_plain_hook(case, 1)


@pytest.mark.parametrize(
    ("family", "written"),
    [("smolvlm", "00:00 00:02 00:04 00:06"), ("gemma4", "00:00 00:02 00:04 00:06"), ("qwen3_vl", "<1.0 <5.0")],
)
def test_the_times_asked_for_are_written_into_the_prompt(loaded, tmp_path, family, written):
    model = loaded(family)[0]
    write_lossless(tmp_path / "a.mp4", noise_video(0, 13), 2)
    clips = interp.ClipSet([interp.Clip("a", VideoFile(tmp_path / "a.mp4"), question="Why?")])
    text = model._adapter.tokenizer.decode(given(model, clips)["input_ids"][0])
    assert re.findall(r"(?<![\d:])\d\d:\d\d|<\d\.\d", text) == written.split()


def test_qwen2_5_numbers_frames_by_their_times(loaded):
    model = loaded("qwen2_5_vl")[0]
    seen = given(model, interp.ClipSet([interp.Clip("a", ArrayVideo(noise_video(0, 10)), question="Why?")]))
    moments = seen["position_ids"][0][seen["input_ids"] == model._hooked.module.config.video_token_id].unique()
    assert moments.diff().tolist() == [6 * model._hooked.module.config.vision_config.tokens_per_second]


def test_a_video_is_encoded_once_for_all_its_questions(loaded, clips):
    model, calls = loaded("qwen3_vl")[0], []
    with model._hooked.module.model.visual.register_forward_hook(lambda *_: calls.append(1)):
        interp.record(model, clips)
    assert len(calls) == 8


def test_resolution_sets_qwens_longer_side_and_is_refused_where_it_is_fixed(family_folder):
    model, seen = interp.load(family_folder("qwen3_vl"), frames=2, resolution=64), []
    with model._hooked.module.model.visual.register_forward_pre_hook(lambda _, a, k: seen.append(k), with_kwargs=True):
        interp.record(model, interp.ClipSet([interp.Clip("a", ArrayVideo(noise_video(0)), question="Why?")]))
    assert seen[0]["grid_thw"].tolist() == [[1, 48 // 4, 64 // 4]]
    for name, options, message in [
        ("gemma3", {"resolution": 64}, "sets its own"),
        ("qwen3_vl", {"frames": 1}, "least 2"),
    ]:
        with pytest.raises(interp.InterpError, match=message):
            interp.load(family_folder(name), **options)


def test_a_text_only_model_refuses_video_and_a_crop_is_announced(loaded, clips):
    with pytest.raises(interp.InterpError, match="reads text only"):
        interp.record(loaded("llama")[0], clips)
    with pytest.warns(interp.InterpWarning, match="central square"):
        interp.record(loaded("llava_next_video")[0], clips[:1])


def test_the_doctor_notices_a_broken_fast_path(cli, family_folder, monkeypatch):
    arguments = "doctor", "--model", family_folder("mistral")
    code, out, _ = cli(*arguments)
    assert code == 0 and "the token that is read: '\\n', the last of" in out
    whole = masks.attention_mask
    monkeypatch.setattr(
        "interp.models.generative.decoding.attention_mask", lambda module, visible, far: whole(module, visible, 0 * far)
    )
    code, out, err = cli(*arguments)
    assert code == 2 and "FAILED  steering" in out and "ok      layers" in out and "checks failed" in err
