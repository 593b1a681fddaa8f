from dataclasses import replace

import numpy as np
import pytest
import torch
from plain import Plain
from samples import write_study

import interp
from interp.methods.steering.responses import responses_to_steers
from interp.methods.steering.steer import Steer, random_like

OPENINGS = ["I don't know", "No", "There is no"]
REAL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"


def ask(model, clips, steers, tokens=10):
    options = {"regime": "{question}", "max_new_tokens": tokens, "openings": OPENINGS, "cache": None}
    steers = [replace(steer, direction=replace(steer.direction, _scene_digests=frozenset())) for steer in steers]
    return responses_to_steers(model, clips, [steers] * len(clips), **options)


@pytest.mark.parametrize("resolution", [None, 16])
def test_every_pooling_of_a_mixed_batch_equals_the_plain_model(tiny_folder, clips, resolution):
    model, plain = interp.load(tiny_folder, frames=3, resolution=resolution), Plain(tiny_folder, 3, resolution)
    clips = clips[[0, 1, 3, 5, 8, 13]]
    got = {
        pooling: np.asarray(interp.record(model, clips, pooling=pooling, regime="Look. {question} Go on."))
        for pooling in ("last", "visual_mean", "question_mean", "all_mean")
    }
    for row, clip in enumerate(clips):
        inputs = plain.inputs(clip, f"Look. {clip.question} Go on.")
        residuals, ids = plain.residuals(inputs), inputs["input_ids"][0].numpy()
        after = len(" Go on.") + 1 + len("\nAssistant:")  # One token a byte, and one that ends the turn.
        question = slice(-after - len(clip.question), -after)
        assert plain.processor.decode(ids[question]) == clip.question
        expected = {
            "last": residuals[:, -1],
            "visual_mean": residuals[:, ids == plain.processor.image_token_id].mean(1),
            "question_mean": residuals[:, question].mean(1),
            "all_mean": residuals.mean(1),
        }
        for pooling, values in expected.items():
            np.testing.assert_allclose(got[pooling][:, row], values, atol=2e-4, err_msg=pooling)


def test_text_alone_batches_with_video_and_equals_the_plain_model(model, tiny_folder, clips):
    text = interp.Clip("text", question="What is two and two?")
    both, plain = interp.ClipSet([text, clips[0]]), Plain(tiny_folder, 3)
    acts = np.asarray(interp.record(model, both, regime="{question}"))
    for row, clip in enumerate(both):
        np.testing.assert_allclose(acts[:, row], plain.residuals(plain.inputs(clip, clip.question))[:, -1], atol=2e-4)
    with pytest.raises(interp.InterpError, match="'text' has no video"):
        interp.record(model, both, pooling="visual_mean")


@pytest.mark.slow
@pytest.mark.parametrize("layers", [(0,), (2,), (4,), (1, 3)])
def test_doses_in_one_batch_equal_a_plain_hook_and_generate(model, tiny_folder, clips, layers):
    acts, plain = interp.record(model, clips, pooling="all_mean"), Plain(tiny_folder, 3)
    directions = [interp.mean_differences(acts, layer)["wall"] for layer in layers]
    steers = [Steer(d, alpha, "absolute") for d in directions for alpha in (0, -200, 3, 20, 200)]
    inputs = plain.inputs(clips[0], clips[0].question)
    (batch,) = ask(model, clips[:1], steers)
    for steer, response in zip(steers, batch, strict=True):
        with plain.steered(steer.direction.layer, steer.alpha * steer.direction.vector):
            assert response.text == plain.generate(inputs, 10)
            expected = [plain.log_prob(inputs, f" {opening}") for opening in OPENINGS]
        np.testing.assert_allclose(response.opening_log_probs, expected, atol=2e-3)
    assert len({len(response.text) for response in batch}) > 1, (
        "rows must finish at different steps for this to test much"
    )


def test_projecting_out_equals_a_plain_hook(model, tiny_folder, clips):
    direction, plain = interp.mean_differences(interp.record(model, clips), 2)["wall"], Plain(tiny_folder, 3)
    vector, inputs = torch.tensor(direction.vector), plain.inputs(clips[0], clips[0].question)
    ((untouched, response),) = ask(model, clips[:1], [Steer(direction, 0), Steer(direction, 1, project=True)])
    mean = torch.tensor(interp.record(model, clips.where(dataset="wall"))[2]).mean(0)
    plain.layers[2].register_forward_pre_hook(lambda _, args: args[0] - ((args[0] - mean) @ vector)[..., None] * vector)
    assert response.text == plain.generate(inputs, 10)
    assert response.opening_log_probs[0] == pytest.approx(plain.log_prob(inputs, " I don't know"), abs=2e-3)
    assert abs(response.opening_log_probs[0] - untouched.opening_log_probs[0]) > 0.02


def test_promoted_tokens_are_those_that_a_large_push_at_the_last_layer_gives(model, tiny_folder, clips):
    direction, plain = interp.mean_differences(interp.record(model, clips), 4)["wall"], Plain(tiny_folder, 3)
    with plain.steered(4, 1e6 * direction.vector):
        logits = plain.model(**plain.inputs(clips[0], "Why?")).logits[0, -1]
    table, top = interp.promoted_tokens(model, direction, count=3), (logits - logits.mean()).topk(3)
    assert table.token[:3].tolist() == [plain.processor.decode([token]) for token in top.indices]
    np.testing.assert_allclose(table.logit[:4], [*top.values, logits.min() - logits.mean()], atol=1e-2)


def test_logits_are_computed_only_where_they_are_read(model, clips):
    shapes = []
    model._hooked.module.lm_head.register_forward_hook(lambda _, args, out: shapes.append(tuple(out.shape[:2])))
    direction = interp.mean_differences(interp.record(model, clips), 2)["wall"]
    assert shapes == []
    ask(model, clips[:1], [Steer(direction, alpha) for alpha in (0, 1, 2)], tokens=0)
    assert shapes == [(3, 1), (3, len({opening[:end] for opening in OPENINGS for end in range(len(opening))}))]


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, RuntimeError])
def test_an_interrupted_run_leaves_the_model_unsteered(model, tiny_folder, clips, interruption):
    direction = interp.mean_differences(interp.record(model, clips), 1)["wall"]

    def interrupt(*_):
        raise interruption

    hook = model._hooked.module.model.text_model.layers[3].register_forward_hook(interrupt)
    with pytest.raises(interruption):
        ask(model, clips[:1], [Steer(direction, 5)])
    hook.remove()
    plain = Plain(tiny_folder, 3)
    inputs = plain.inputs(clips[0], clips[0].question)
    ((response,),) = ask(model, clips[:1], [Steer(direction, 0)])
    assert response.text == plain.generate(inputs, 10)
    assert response.opening_log_probs[1] == pytest.approx(plain.log_prob(inputs, " No"), abs=1e-3)
    assert (model._hooked.module(**inputs).logits == plain.model(**inputs).logits).all()


def test_bfloat16_records_and_steers_close_to_float32(model, tiny_folder, clips):
    half = interp.load(tiny_folder, frames=3, dtype="bfloat16")
    exact, rough = (interp.record(each, clips[:2]) for each in (model, half))
    assert 0 < np.abs(exact[1] - rough[1]).max() < 0.1 * np.abs(exact[1]).max()
    steer = Steer(interp.mean_differences(exact, 2)["wall"], 0.5)
    a, b = (ask(each, clips[:1], [steer])[0][0].opening_log_probs for each in (model, half))
    np.testing.assert_allclose(a, b, rtol=0.1)


def test_a_control_token_in_a_question_is_refused(model, clips):
    with pytest.raises(interp.InterpError, match="control token <image>"):
        interp.record(model, interp.ClipSet([replace(clips[0], question="What is <image>?")]))


@pytest.mark.downloads
def test_real_smolvlm2_equals_the_plain_model(tmp_path):
    clips = interp.read_manifest(write_study(tmp_path, scenes=1)).where(dataset="wall")
    model, plain = interp.load(REAL, frames=2, resolution=128, device="cpu"), Plain(REAL, 2, 128)
    acts = interp.record(model, clips, regime="{question}")
    inputs = plain.inputs(clips[1], clips[1].question)
    np.testing.assert_allclose(np.asarray(acts)[:, 1], plain.residuals(inputs)[:, -1], atol=5e-3)
    direction = interp.mean_differences(acts, 16)["wall"]
    steers = [Steer(direction, 0), Steer(direction, 0.4), Steer(random_like(direction, 1, 0)[0], 0.4)]
    for steer, response in zip(steers, ask(model, clips[1:], steers, tokens=6)[0], strict=True):
        with plain.steered(16, steer.length * steer.direction.vector):
            assert response.text == plain.generate(inputs, 6)
            assert response.opening_log_probs[0] == pytest.approx(plain.log_prob(inputs, " I don't know"), abs=5e-3)


def test_batched_answers_of_mixed_lengths_equal_generate(model, tiny_folder, clips):
    clips, plain = interp.ClipSet([*clips[[0, 3, 5, 12]], interp.Clip("text", question="Why?")]), Plain(tiny_folder, 3)
    model.batch_size = 5
    answers = interp.ask(model, clips, regimes=["{question}"], max_new_tokens=8)
    assert answers.response.tolist() == [plain.generate(plain.inputs(clip, clip.question), 8) for clip in clips]
    assert "length" in set(interp.ask(model, clips, max_new_tokens=1).finish) and "stop" in set(answers.finish)


@pytest.mark.slow
def test_samples_follow_the_seed_and_not_the_batch(model, tiny_folder, clips, tmp_path):
    options = {"temperature": 1.0, "repeats": 2, "max_new_tokens": 6}
    together = interp.ask(model, clips[:2], **options)
    alone = interp.ask(interp.load(tiny_folder, frames=3, batch_size=1), clips[:2], **options, cache=tmp_path / "b")
    assert together.response.tolist() == alone.response.tolist() and together.response.nunique() == 4
    assert interp.ask(model, clips[:2], **options, seed=1).response.tolist() != together.response.tolist()
    cold = interp.ask(model, clips[:2], temperature=1e-4, max_new_tokens=6)
    assert cold.response.tolist() == interp.ask(model, clips[:2], max_new_tokens=6).response.tolist()
