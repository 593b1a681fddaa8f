"""A user's own edits and gradients, against torch's own hooks."""

from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
import torch
from plain import Plain
from plain_tracing import token_places
from samples import noise_video
from transformer_lens.model_bridge import TransformerBridge

import interp
from interp.core.sites import Site

pytestmark = pytest.mark.filterwarnings("ignore:patching .* too alike")
CLIPS = interp.ClipSet(
    interp.Clip(str(seed), noise_video(seed, 4, 32, 32), question=question, pair="a", condition=condition)
    for seed, (condition, question) in enumerate({"control": "Is it a cat?", "void": "Is it a dog?"}.items())
)
AS_ASKED = {"regime": "{question}"}


def centred_and_flipped(x):
    """It needs all of its tokens at once."""
    return 2 * (x - x.mean(0)).flip(0)


@pytest.fixture(scope="module")
def loaded(family_folder):
    @cache
    def load(family, back_end="nnsight"):
        plain = Plain(family_folder(family), 2)
        if back_end == "nnsight":
            return interp.load(family_folder(family), frames=2), plain
        bridge = TransformerBridge.boot_transformers(str(family_folder(family)), device="cpu", dtype=torch.float32)
        return interp.load(bridge, processor=plain.processor, frames=2), plain

    return load


@contextmanager
def hooked(plain, component, places, function):
    block = plain.layers[2]
    columns = slice(8, 16) if component == "head:1" else slice(None)

    def changed(values):
        values = values.clone()
        values[0, places, columns] = function(values[0, places, columns])
        return values

    if component == "mlp":
        hook = getattr(block, "post_feedforward_layernorm", block.mlp).register_forward_hook(lambda *a: changed(a[2]))
    else:
        part = block if component == "residual" else block.self_attn.o_proj
        hook = part.register_forward_pre_hook(lambda _, args: (changed(args[0]), *args[1:]))
    with hook:
        yield


def places_of(model, clip, tokens):
    table = interp.record_tokens(model, clip, layers=[0], **AS_ASKED).table
    return list(table.index if tokens == "all" else token_places(table)[tokens])


@pytest.mark.parametrize(
    ("component", "tokens"), [("residual", "all"), ("residual", "visual"), ("mlp", "question"), ("head:1", "all")]
)
@pytest.mark.parametrize(
    "case", [("smolvlm",), ("qwen3_vl",), pytest.param(("gemma3", "bridge"), marks=pytest.mark.slow)], ids="-".join
)
def test_a_function_gets_its_tokens_at_once_as_a_plain_hook_does(loaded, case, component, tokens):
    model, plain = loaded(*case)
    before = np.asarray(interp.record(model, CLIPS, **AS_ASKED))
    edited = interp.edited(model, centred_and_flipped, layer=2, component=component, tokens=tokens)
    acts = np.asarray(interp.record(edited, CLIPS, **AS_ASKED))
    for row, clip in enumerate(CLIPS):
        with hooked(plain, component, places_of(model, clip, tokens), centred_and_flipped):
            expected = plain.residuals(plain.inputs(clip, clip.question))[:, -1]
        np.testing.assert_allclose(acts[3:, row], expected[3:], atol=2e-3)
    assert np.abs(acts - before).max() > 0.02
    np.testing.assert_array_equal(interp.record(model, CLIPS, **AS_ASKED), before)
    assert not model.identity.state.startswith("unnamed"), "a bridge's own code is no reason not to cache"


@pytest.mark.slow
@pytest.mark.parametrize("family", ["smolvlm", "qwen3_vl"])
def test_every_method_gives_for_an_edit_what_it_gives_for_weights_that_do_the_same(family_folder, family):
    plain = Plain(family_folder(family), 2)
    plain.layers[1].mlp.down_proj.weight.mul_(-2)
    tower_mlp = plain.tower_blocks[0].mlp
    for weight in (tower_mlp.fc2 if family == "smolvlm" else tower_mlp.linear_fc2).parameters():
        weight.mul_(30)
    model = interp.load(family_folder(family), frames=2)
    edited = interp.edited(model, lambda x: -2 * x, layer=1, component="mlp", key="minus two")
    edited = interp.edited(edited, lambda x: 30 * x, layer=0, component="mlp", tower="vision", key=30)

    def results(model):
        vector = np.full(32, 32**-0.5, np.float32)
        direction = interp.Direction(vector, 1.0, 4.0, 2, Site(), "a", model.identity)
        gate = interp.Gate(vector, 0.0, 1e9, 0.1, 9, 3, Site(), "standard", model.identity)
        asked = interp.ask(interp.gated(model, gate), CLIPS, max_new_tokens=3)
        return [
            asked.response.map(hash) % 97,
            asked.gate_score,
            interp.record(model, CLIPS, classes=["red", "blue"]).logits,
            interp.record_tokens(model, CLIPS, layers=[3])[3],
            np.asarray(interp.record(model, CLIPS, tower="vision")),
            interp.dose_response(model, CLIPS, direction, alphas=[0.5], random_directions=0, max_new_tokens=0).margin,
            *(interp.patch(model, CLIPS, measure="margin", method=each).effect for each in ("exact", "gradient")),
            interp.knockout(model, CLIPS, measure="margin").effect,
            interp.logit_lens(model, CLIPS, measure="margin").value,
            interp.lens_map(model, CLIPS[0], words=["red"]).log_prob,
        ]

    expected = results(interp.load(plain.model, processor=plain.processor, frames=2))
    for ours, theirs, unedited in zip(results(edited), expected, results(model), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=5e-3)
        assert np.abs(np.asarray(ours) - np.asarray(unedited)).max() > 5e-3


@pytest.mark.parametrize("kind", ["CLIP", "XCLIP"])
def test_a_contrastive_models_edit_gets_one_clips_frames_at_once(contrastive_folders, kind):
    model = interp.load(contrastive_folders[kind], frames=None if kind == "XCLIP" else 2)
    clips = CLIPS + CLIPS[:1].static_repeats(1)
    before = interp.record_tokens(model, clips, layers=[1])
    after = interp.record_tokens(interp.edited(model, centred_and_flipped, layer=1), clips, layers=[1])
    for clip in clips:
        expected = centred_and_flipped(torch.tensor(before.where(id=clip.id)[1]))
        np.testing.assert_allclose(after.where(id=clip.id)[1], expected, atol=1e-5)
    pooled = interp.record(interp.edited(model, centred_and_flipped, layer=1), clips, pooling="all_mean")
    np.testing.assert_allclose(pooled[1], 0, atol=1e-5)


def test_a_key_caches_and_an_edit_with_none_follows_what_it_uses(model, cache):
    factor, calls = [2.0], []

    def scaled(x):
        calls.append(1)
        return factor[0] * x

    plain = interp.record(model, CLIPS)[2]
    stored = set(cache.rglob("*"))
    unnamed = interp.edited(model, scaled, layer=2)
    for factor[0] in (2.0, 3.0):
        np.testing.assert_allclose(interp.record(unnamed, CLIPS)[2], factor[0] * plain, atol=1e-4)
    assert set(cache.rglob("*")) == stored
    for key, runs in (("three", True), ("three", False), (("three", 1), True)):
        calls.clear()
        np.testing.assert_allclose(
            interp.record(interp.edited(model, scaled, layer=2, key=key), CLIPS)[2], 3 * plain, atol=1e-4
        )
        assert bool(calls) == runs
    other_place = interp.edited(model, scaled, layer=-1, key="three")
    np.testing.assert_allclose(interp.record(other_place, CLIPS)[2], plain, atol=1e-4)
    assert len({each.identity.label for each in (model, unnamed, other_place)}) == 3


@pytest.mark.parametrize(
    ("function", "place", "words"),
    [
        (lambda x: None, {}, "returned a NoneType"),
        (lambda x: x.mean(0), {}, r"returned shape \(32,\)"),
        (abs, {"layer": 9}, "layer 9 is out of range"),
        (abs, {"tokens": "frame:7"}, "no token group 'frame:7'"),
        (abs, {"component": "head:9"}, "there is no head:9"),
        (abs, {"tower": "vision", "tokens": "last"}, "vision tower has no token group"),
        (abs, {"key": torch.ones(2)}, "key is a Tensor"),
    ],
)
def test_a_bad_edit_is_refused(model, function, place, words):
    with pytest.raises(interp.InterpError, match=words):
        interp.record(interp.edited(model, function, **{"layer": 1} | place), CLIPS)


def test_a_gate_of_an_edited_model_needs_the_same_edits(model, tmp_path):
    edited = interp.edited(model, abs, layer=1, key="abs")
    interp.Gate(np.ones(32), 0.0, 0.0, 0.1, 9, 2, Site(), "standard", edited.identity).save(tmp_path / "gate")
    gate = interp.Gate.load(tmp_path / "gate")
    assert interp.gated(interp.edited(model, abs, layer=1, key="abs"), gate).gate is gate
    with pytest.raises(interp.InterpError, match="make the same edits"):
        interp.gated(model, gate)


def plain_log_prob(plain, model, clip, text):
    (tokens,) = model._adapter.tokenise_openings([text])
    logits = plain._logits_of_response(plain.inputs(clip, clip.question), torch.tensor([tokens]))
    return logits.log_softmax(-1)[range(len(tokens)), tokens].sum()


@pytest.mark.parametrize("family", ["smolvlm", "qwen3_vl", "qwen3_5"])
def test_gradients_reach_an_edits_tensor_and_the_weights_as_in_plain_transformers(family_folder, family):
    plain = Plain(family_folder(family), 2)
    model = interp.load(plain.model, processor=plain.processor, frames=2)
    clips = CLIPS + interp.Clip("long", CLIPS[0].video, question="What is it that falls?")
    with torch.inference_mode():
        interp.record(model, clips, **AS_ASKED)
    offset = torch.zeros(32, requires_grad=True)
    weights = [next(plain.tower_blocks[0].parameters()), plain.layers[0].mlp.up_proj.weight]
    for trained in ([offset], [offset, *weights]):
        for each in trained:
            each.requires_grad_()
        edited = interp.edited(model, lambda x: x + offset, layer=2, tokens="question")
        ours = interp.log_probs(edited, clips, ["No", "It is"], **AS_ASKED)
        expected = []
        for clip in clips:
            with hooked(
                plain,
                "residual",
                places_of(interp.load(family_folder(family), frames=2), clip, "question"),
                lambda x: x + offset,
            ):
                expected += [plain_log_prob(plain, model, clip, text) for text in ("No", "It is")]
        torch.testing.assert_close(ours.flatten(), torch.stack(expected), atol=2e-3, rtol=0)
        slopes = (torch.autograd.grad(each, trained) for each in (ours.sum(), sum(expected)))
        for found, wanted in zip(*slopes, strict=True):
            torch.testing.assert_close(found, wanted, atol=2e-3 * float(wanted.abs().max()), rtol=0)
    with torch.no_grad():
        assert not interp.log_probs(edited, clips, "No").requires_grad


def test_no_single_token_runs_on_a_recurrent_state_with_gradients(family_folder):
    """The library `fla` has a kernel for that case which has no backward pass."""
    model = interp.load(family_folder("qwen3_5"), frames=2)
    lengths = []
    block = model._hooked.module.model.language_model.layers[0]
    with block.register_forward_pre_hook(lambda _, args: lengths.append(args[0].shape[1])):
        interp.log_probs(model, CLIPS[0], ["no", "It is"])
    assert len(lengths) == 3 and min(lengths) == 2
