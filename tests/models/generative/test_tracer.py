"""Patches, knockouts and the lens of every family, against whole forward passes with torch's own hooks."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from plain import Plain
from plain_tracing import PlainRun, token_places
from samples import noise_video
from tiny_families import BUILDERS, TEXT_ONLY
from transformer_lens import patching
from transformer_lens.model_bridge import TransformerBridge

import interp
from interp.core.edits import Knockout, Read
from interp.core.model import ModelInput, Prompt
from interp.core.sites import HookPoint
from interp.core.tracing import Lens, Patch, PrefixLogProb, Readout
from interp.media.array_video import ArrayVideo
from interp.models.generative.patch_lens import lens_at_patches
from interp.models.generative.tracer import Tracer

FILMED = [name for name in ("smolvlm", *BUILDERS) if name not in (*TEXT_ONLY, "qwen2_vl")]
FRAMES = 4
ANSWER = PrefixLogProb(("red",))
HEADS = 4


class Side:
    """One twin, as interp's input and as a plain run."""

    def __init__(self, model, plain, question, seed):
        video = ArrayVideo(noise_video(seed, 4, 32, 32)) if model.identity.frames else None
        text = f"{question} Go."
        prompt = Prompt(text, (0, len(question)))
        self.pixels = self.input = ModelInput(prompt, None)
        if video:
            frames = video.sample(FRAMES)
            self.pixels = self.input = ModelInput(
                replace(prompt, times=frames.times, duration=frames.duration), frames.pixels
            )
        if model.caches_frames:
            self.input = replace(self.pixels, frames=model.encode(frames.pixels))
        self._tokenise = model._adapter.tokenise_openings
        self._prompt = plain, plain.inputs(interp.Clip("a", video), text), token_places(model.token_table(self.pixels))
        self.run = self.saying(*ANSWER.texts)

    def saying(self, text):
        return PlainRun(*self._prompt, *self._tokenise([text]))


@pytest.fixture(scope="module")
def twins(family_folder):
    @cache
    def load(family, bridged=False):
        folder = family_folder(family)
        plain = Plain(folder, FRAMES)
        plain.model.set_attn_implementation("eager")
        frames = None if family in TEXT_ONLY else FRAMES
        if bridged:
            bridge = TransformerBridge.boot_transformers(str(folder), device="cpu", dtype=torch.float32)
            model = interp.load(bridge, processor=plain.processor, frames=frames)
        else:
            model = interp.load(folder, frames=frames, device="cpu")
        model._module.requires_grad_(False)
        return model, Side(model, plain, "Is it a cat?", 0), Side(model, plain, "Is it a dog?", 1)

    return load


def values(outcomes):
    return np.array([outcome.values[0] for outcome in outcomes])


def some_patches(family):
    groups = ["question", "suffix", "last+reply", "all", *(["visual", "frame:2"] if family in FILMED else [])]
    points = [HookPoint(layer) for layer in (0, 1, 3, 4)]
    first_with_heads = 1 if family == "qwen3_5" else 0
    points += [HookPoint(1, "attention"), HookPoint(2, "mlp")]
    points += [HookPoint(first_with_heads, "head:1"), HookPoint(3, "head:2")]
    # Half of all the pairings, with every group and every point among them.
    return [Patch(point, tokens) for at, tokens in enumerate(groups) for point in points[at % 2 :: 2]]


def some_knockouts(family):
    cuts = [
        Knockout(0, 1, "last+reply", "question"),
        Knockout(3, 3, "reply", "prompt"),
        Knockout(1, 3, "all", "suffix"),
    ]
    if family in FILMED:
        cuts += [Knockout(0, 3, "question+suffix", "visual"), Knockout(1, 2, "frame:3", "frame:0")]
        cuts += [Knockout(0, 2, "visual", "earlier"), Knockout(1, 1, "frame:2", "earlier")]
    if family == "qwen3_5":  # Only blocks 1 and 3 have a mask.
        cuts = [replace(cut, first=cut.first | 1, last=cut.first | 1) for cut in cuts]
    return cuts


CASES = [*((family, False) for family in (*FILMED, *TEXT_ONLY)), ("llama", True), ("gemma3", True)]


@pytest.mark.parametrize(("family", "bridged"), CASES)
def test_patches_knockouts_and_the_lens_equal_plain_hooks(twins, family, bridged):
    model, own, donor = twins(family, bridged)
    patches, cuts, lenses = some_patches(family), some_knockouts(family), [Lens(0), Lens(2), Lens(4)]
    changes = [None, *patches, *cuts, *lenses]
    found = values(Tracer(model, own.input, donor.input, changes, [ANSWER]).outcomes(changes))
    expected = [
        own.run.log_prob(),
        *(own.run.patched(donor.run, patch.point, patch.tokens, HEADS) for patch in patches),
        *map(own.run.knocked_out, cuts),
        *(own.run.patched(own.run, HookPoint(4), "all", HEADS, source=HookPoint(lens.layer)) for lens in lenses),
    ]
    assert dict(zip(changes, found, strict=True)) == pytest.approx(
        dict(zip(changes, map(float, expected), strict=True)), abs=5e-4
    )
    assert (np.abs(found - found[0]) > 2e-3).mean() > 0.5, "most changes must matter for this to test much"


@pytest.mark.parametrize("family", FILMED)
def test_patches_of_the_vision_tower_equal_plain_hooks(twins, family):
    model, own, donor = twins(family)
    stack = model.stack(vision=True)
    places = [(0, "residual", "frame:2"), (0, "attention", "all"), (0, "mlp", "frame:0"), (0, "head:1", "all")]
    if family == "internvl":  # Its tower scales what the attention and the MLP give.
        places[1:3] = (1, "head:0", "all"), (1, "residual", "frame:0")
    patches = [Patch(HookPoint(layer, part, vision=True), tokens) for layer, part, tokens in places]
    patches.append(Patch(HookPoint(stack.blocks, vision=True), "frame:3"))
    tracer = Tracer(model, own.pixels, donor.pixels, patches, [ANSWER])
    expected = [float(own.run.patched(donor.run, each.point, each.tokens, stack.heads)) for each in patches]
    np.testing.assert_allclose(values(tracer.outcomes(patches)), expected, atol=5e-4)
    assert len(set(np.round(expected, 3))) >= 4
    assert values(tracer.outcomes(patches[:1], by_gradient=True)) == pytest.approx(
        first_order(own.run, donor.run, patches[0]), abs=2e-3
    )


def first_order(own, donor, patch):
    share = torch.zeros((), requires_grad=True)
    value = own.patched(donor, patch.point, patch.tokens, HEADS, share)
    return float(value.detach() + torch.autograd.grad(value, share)[0])


@pytest.mark.parametrize("family", ["smolvlm", "qwen3_vl", "gpt2"])
def test_estimates_are_the_first_order_of_plain_patches(twins, family):
    model, own, donor = twins(family)
    patches = some_patches(family)[::2]
    found = values(Tracer(model, own.input, donor.input, patches, [ANSWER]).outcomes(patches, by_gradient=True))
    np.testing.assert_allclose(found, [first_order(own.run, donor.run, patch) for patch in patches], atol=2e-3)


@pytest.mark.parametrize("family", ["qwen3_5", pytest.param("qwen4_exp", marks=pytest.mark.slow)])
def test_each_branch_of_a_recurrent_models_replies_gets_its_own_patch(twins, family):
    """The texts share a beginning, and one ends inside another. "no" leaves a pass of a single token."""
    model, own, donor = twins(family)
    texts = ["It is", "no", "It was", "It"]
    patches = [Patch(HookPoint(1), "reply"), Patch(HookPoint(2, "attention"), "all"), Patch(HookPoint(1), "frame:2")]
    tracer = Tracer(model, own.input, donor.input, patches, [PrefixLogProb((text,)) for text in texts])
    exact, estimates = tracer.outcomes(patches), tracer.outcomes(patches[:1], by_gradient=True)
    for column, text in enumerate(texts[:3]):
        ours, theirs = own.saying(text), donor.saying(text)
        expected = [float(ours.patched(theirs, patch.point, patch.tokens, HEADS)) for patch in patches]
        assert [outcome.values[column] for outcome in exact] == pytest.approx(expected, abs=5e-4)
        assert estimates[0].values[column] == pytest.approx(first_order(ours, theirs, patches[0]), abs=2e-3)
        assert np.abs(np.array(expected) - float(ours.log_prob())).min() > 2e-3


def test_a_readout_and_a_margin_beside_an_answer_with_a_lead_in(twins):
    model, own, donor = twins("qwen3_vl")
    vector = np.random.default_rng(0).standard_normal(32).astype(np.float32)
    measures = [
        Readout(3, vector),
        PrefixLogProb(("no", "I do"), as_odds=True),
        PrefixLogProb(("It is red",), given="It is"),
    ]
    patches = [Patch(HookPoint(layer), "visual") for layer in range(5)]
    outcomes = Tracer(model, own.input, donor.input, patches, measures).outcomes(patches)

    def plain(patch, text):
        return float(own.saying(text).patched(donor.saying(text), patch.point, "visual", HEADS))

    for patch, outcome in zip(patches, outcomes, strict=True):
        seen = []
        with own.run.hook(HookPoint(3), lambda x, seen=seen: seen.append(x[0, own.run.length - 1]) or x):
            p = np.exp(plain(patch, "no")) + np.exp(plain(patch, "I do"))
        expected = [
            float(seen[-1] @ torch.tensor(vector)),
            np.log(p / (1 - p)),
            plain(patch, "It is red") - plain(patch, "It is"),
        ]
        assert outcome.values == pytest.approx(expected, abs=2e-3)


@pytest.mark.slow
def test_patches_equal_transformer_lens_own(twins, family_folder):
    model, own, donor = twins("llama")
    bridge = TransformerBridge.boot_transformers(str(family_folder("llama")), device="cpu", dtype=torch.float32)
    ids, donor_ids = (side.run.inputs["input_ids"][:, : side.run.length] for side in (own, donor))
    ((first,),) = model._adapter.tokenise_openings(["r"])

    def metric(logits):
        return logits[0, -1].log_softmax(-1)[first]

    with torch.no_grad():
        _, donors = bridge.run_with_cache(donor_ids)
        expected = {
            "head": patching.get_act_patch_attn_head_out_all_pos(bridge, ids, donors, metric),
            "residual": patching.get_act_patch_resid_pre(bridge, ids, donors, metric)[:, -1:],
        }
    patches = {
        "head": [Patch(HookPoint(layer, f"head:{head}"), "all") for layer in range(4) for head in range(HEADS)],
        "residual": [Patch(HookPoint(layer), "last") for layer in range(4)],
    }
    for kind, each in patches.items():
        found = values(Tracer(model, own.input, donor.input, each, [PrefixLogProb(("r",))]).outcomes(each))
        np.testing.assert_allclose(found, expected[kind].flatten(), atol=2e-4)
        assert np.ptp(found) > 0.01


@pytest.mark.parametrize("family", ["smolvlm", "qwen3_vl", "qwen4_exp", "gemma4", "llava_onevision"])
def test_the_lens_at_the_last_layer_of_each_patch_is_the_models_own_logits(twins, family):
    model, own, _ = twins(family)
    table = lens_at_patches(model, own.pixels, ["cat"])
    tokens = model.token_table(own.pixels)
    plain = own.run.plain
    log_probs = plain.model(**own.run.inputs).logits[0, tokens.index[tokens["kind"] == "patch"]].log_softmax(-1)
    first = [plain.tokenizer.encode(letter, add_special_tokens=False)[0] for letter in "cC"]
    np.testing.assert_allclose(table["log_prob"][table["layer"] == 4], log_probs[:, first].logsumexp(1), atol=5e-4)
    assert (table["left"].min(), table["right"].max(), table["bottom"].max()) == pytest.approx((0, 1, 1))


def test_with_earlier_frames_cut_in_every_block_the_last_frame_holds_nothing_of_the_first(model):
    video = noise_video(0, 3)
    other = np.concatenate([noise_video(1, 1), video[1:]])
    read = Read(points=(HookPoint(4),), tokens="frame:2")

    def last_frame(pixels, edits):
        given = ModelInput(Prompt("Why?", (0, 4), (0.0, 1.0, 2.0), 3.0), model.encode(pixels))
        with model.turn():
            return model.forward([given], [edits], read).activations(0)[HookPoint(4)]

    cut = (Knockout(0, 3, "visual", "earlier"),)
    torch.testing.assert_close(last_frame(video, cut), last_frame(other, cut))
    assert (last_frame(video, ()) - last_frame(other, ())).abs().max() > 0.01
    with pytest.raises(interp.InterpError, match="earlier>visual"):
        Knockout(0, 3, "question", "earlier")
