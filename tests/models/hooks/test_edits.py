"""Edits of each token group, on both back ends, against torch's own hooks."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from plain import Plain
from samples import noise_video
from torch.nn.functional import pad
from transformer_lens.model_bridge import TransformerBridge

import interp
from interp.core import edits as built_in
from interp.core.classes import Classes
from interp.core.model import ModelInput, Prompt
from interp.core.sites import LANGUAGE_POOLINGS, HookPoint
from interp.media.array_video import ArrayVideo
from interp.models.hooks.transformer_lens import edit_hook

VECTOR = np.random.default_rng(0).standard_normal(32).astype(np.float32)
VECTOR /= np.linalg.norm(VECTOR)
QUESTIONS = ["Why?", "Which ball is the first to land?"]
OPENING = "I do not know"
FRAMES = 2
TOKEN_GROUPS = ("last", "visual", "question", "all")
# Qwen3-VL injects visual features after its first blocks, and Gemma 3 has a sliding window.
CASES = [("qwen3_vl", "nnsight"), ("gemma3", "nnsight"), ("gemma3", "transformer_lens")]


def add(layer, tokens):
    return built_in.add(HookPoint(layer), 8 * VECTOR, tokens)


def project(layer, tokens):
    return built_in.project(HookPoint(layer), VECTOR, share=0.75, level=-9.0, tokens=tokens)


class Reference:
    """One prompt in the plain model, with its token groups found from the ids alone."""

    def __init__(self, plain, question, video):
        text = f"Look. {question} Go on."
        frames = video.sample(FRAMES)
        prompt = Prompt(text, (len("Look. "), len("Look. ") + len(question)), frames.times, frames.duration)
        self.model_input = ModelInput(prompt, frames.pixels)
        self.plain = plain
        self.inputs = plain.inputs(interp.Clip("a", video, question=question), text)
        ids = self.inputs["input_ids"][0].tolist()
        spelling = plain.tokenizer.encode(question, add_special_tokens=False)
        start = next(at for at in range(len(ids)) if ids[at : at + len(spelling)] == spelling)
        visual_id = max(set(ids) - set(range(256)), key=ids.count)
        self.groups = {
            "last": [len(ids) - 1],
            "visual": [at for at, token in enumerate(ids) if token == visual_id],
            "question": list(range(start, start + len(spelling))),
            "all": slice(None),
        }

    @contextmanager
    def edited(self, edit):
        def hook(_, args):
            residual = args[0].clone()
            chosen = residual[0, self.groups[edit.tokens]]
            vector = torch.tensor(VECTOR)
            chosen = chosen + (8 * vector if "add" in edit.key else -0.75 * torch.outer(chosen @ vector + 9, vector))
            residual[0, self.groups[edit.tokens]] = chosen
            return residual, *args[1:]

        if edit is None:
            yield
            return
        with self.plain.layers[edit.point.layer].register_forward_pre_hook(hook):
            yield

    def generate(self, count):
        """Decode greedily in whole passes, so that the prompt's tokens keep their places."""
        inputs = dict(self.inputs, attention_mask=None)
        tokens = []
        while len(tokens) < count and not set(tokens) & set(self.plain.model.generation_config.eos_token_id):
            tokens.append(int(self.plain.model(**inputs).logits[0, -1].argmax()))
            inputs["input_ids"] = pad(inputs["input_ids"], (0, 1), value=tokens[-1])
            inputs |= {name: pad(types, (0, 1)) for name, types in inputs.items() if name.endswith("type_ids")}
        return self.plain.tokenizer.decode(tokens, skip_special_tokens=True).strip()


@pytest.fixture(scope="module")
def load_case(family_folder):
    @cache
    def load(family, back_end):
        folder = family_folder(family)
        plain = Plain(folder, FRAMES)
        if back_end == "nnsight":
            model = interp.load(folder, frames=FRAMES, device="cpu")
        else:
            bridge = TransformerBridge.boot_transformers(str(folder), device="cpu", dtype=torch.float32)
            model = interp.load(bridge, processor=plain.processor, frames=FRAMES)
        videos = [ArrayVideo(noise_video(0, 7)), ArrayVideo(noise_video(1, 10, 32, 16))]
        return model, [Reference(plain, *each) for each in zip(QUESTIONS, videos, strict=True)]

    return load


@pytest.fixture(params=CASES, ids="-".join)
def case(request, load_case):
    return load_case(*request.param)


@pytest.mark.slow
@pytest.mark.parametrize("layers", [(1, 1), (2, 3)])
def test_several_edits_of_one_prompt_equal_plain_hooks(case, layers):
    model, (reference, _) = case
    edits = [None, *(add(layers[0], group) for group in TOKEN_GROUPS)]
    edits += [project(layers[1], group) for group in TOKEN_GROUPS]
    responses = model.respond(reference.model_input, [(edit,) if edit else () for edit in edits], 3, [OPENING])
    for edit, response in zip(edits, responses, strict=True):
        with reference.edited(edit):
            expected = reference.plain.log_prob(reference.inputs, OPENING)
            assert response.text == reference.generate(3), edit
        assert response.opening_log_probs[0] == pytest.approx(expected, abs=4e-4), edit
    log_probs = np.sort([response.opening_log_probs[0] for response in responses])
    assert np.diff(log_probs).min() > 8e-4, "each edit must differ from the others for this to test much"


@pytest.mark.parametrize("group", ["last", "visual", "question"])
@pytest.mark.parametrize("make_edit", [add, project])
def test_one_edit_of_a_padded_batch_equals_a_plain_hook(case, make_edit, group):
    model, references = case
    edit = make_edit(2, group)
    with model.turn():
        outputs = model.read([each.model_input for each in references], edit=edit)
    for row, reference in enumerate(references):
        with reference.edited(edit):
            residuals = reference.plain.residuals(reference.inputs)
        for pooling, pooled_group in LANGUAGE_POOLINGS.items():
            expected = residuals[:, reference.groups[pooled_group]].mean(1)
            np.testing.assert_allclose(outputs[f"language.{pooling}"][row], expected, atol=1e-3, err_msg=pooling)


def test_class_names_are_not_in_the_group_of_the_last_token(case):
    model, references = case
    edit = add(4, "last")
    inputs, classes = [each.model_input for each in references], Classes(("Run", "Rub", "Hop"), ("{}.",))
    with model.turn():
        change = model.read(inputs, classes, edit)["logits"] - model.read(inputs, classes)["logits"]
    for row, reference in enumerate(references):
        before = reference.plain.choice_log_probs(reference.inputs, classes.texts)
        with reference.edited(edit):
            after = reference.plain.choice_log_probs(reference.inputs, classes.texts)
        np.testing.assert_allclose(change[row], after - before, atol=1e-3)


def test_a_token_group_is_refused_where_there_is_no_prompt(contrastive_folders, load_case):
    class Encoder:
        version = "1"
        d_model = 32
        embed_videos = embed_texts = staticmethod(lambda items: np.ones((len(items), 32)))

    edit = project(0, "visual")
    inputs = [ModelInput(Prompt("", (0, 0)), noise_video(0, 3))]
    for model in (interp.load(contrastive_folders["CLIP"], frames=3), interp.load(Encoder())):
        with model.turn():
            assert model.read(inputs, edit=replace(edit, tokens="all"))
            with pytest.raises(interp.InterpError, match="has no token group 'visual'"):
                model.read(inputs, edit=edit)
    with pytest.raises(interp.InterpError, match="has no token group 'visual'"):
        edit_hook(load_case(*CASES[-1])[0]._source.bridge, edit)
