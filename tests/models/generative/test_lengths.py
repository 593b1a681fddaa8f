"""Prompts near the end of a model's context, and near where its rotary frequencies change."""

import numpy as np
import pytest
import torch
import transformers as hf
from plain import Plain
from tiny_families import TEXT, tokenizer_with

import interp
from interp.core.edits import add
from interp.core.model import ModelInput, Prompt
from interp.core.sites import HookPoint, Site
from interp.methods.steering.responses import responses_to_steers
from interp.methods.steering.steer import Steer

LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [8.0] * 4, "factor": 4.0}
CONFIGS = {
    "gpt2": lambda text: hf.GPT2Config(n_embd=32, n_layer=4, n_head=4, n_positions=24, initializer_range=0.2, **text),
    "longrope": lambda text: hf.Phi3Config(
        **TEXT, **text, max_position_embeddings=96, original_max_position_embeddings=24, rope_parameters=dict(LONG_ROPE)
    ),
    "dynamic": lambda text: hf.LlamaConfig(
        **TEXT, **text, max_position_embeddings=24, rope_parameters={"rope_type": "dynamic", "factor": 4.0}
    ),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Models that end, or change, at 24 tokens. Their responses never stop."""
    tokenizer, text, _ = tokenizer_with()
    found = {name: tmp_path_factory.mktemp(name) for name in CONFIGS}
    for name, folder in found.items():
        torch.manual_seed(0)
        model = hf.AutoModelForCausalLM.from_config(CONFIGS[name](text))
        model.generation_config.eos_token_id = 999
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return found


def prompts(*lengths):
    """Of these many tokens, with the one that starts them."""
    text = "Which of the two balls gets to the end of the ramp first?"
    return interp.ClipSet(interp.Clip(str(length), question=text[: length - 1]) for length in lengths)


def token_by_token(plain, clip, count):
    """Greedy decoding with no stored keys."""
    ids = plain.inputs(clip, clip.question)["input_ids"]
    for _ in range(count):
        ids = torch.cat([ids, plain.model(ids, use_cache=False).logits[:, -1:].argmax(-1)], dim=1)
    return plain.tokenizer.decode(ids[0, -count:], skip_special_tokens=True).strip()


def steered(model, clips, tokens, openings):
    direction = interp.Direction(np.eye(32)[0], 1.0, 1.0, 2, Site(), "", model.identity)
    steers = [Steer(direction, alpha, "absolute") for alpha in (0, 5)]
    options = {"regime": "{question}", "max_new_tokens": tokens, "openings": openings, "cache": None}
    return zip(steers, responses_to_steers(model, clips, [steers], **options)[0], strict=True)


@pytest.mark.parametrize("name", ["longrope", "dynamic"])
def test_activations_do_not_depend_on_other_prompts(folders, name):
    model, clips = interp.load(folders[name]), prompts(8, 24, 25, 40)
    interp.record(model, prompts(50), regime="{question}")
    got = np.asarray(interp.record(model, clips, regime="{question}"))
    for row, clip in enumerate(clips):
        plain = Plain(folders[name], 0)
        np.testing.assert_allclose(got[:, row], plain.residuals(plain.inputs(clip, clip.question))[:, -1], atol=1e-3)


def test_answers_below_across_and_above_longropes_switch_equal_whole_passes(folders):
    plain, clips = Plain(folders["longrope"], 0), prompts(8, 20, 24, 30)
    answers = interp.ask(interp.load(folders["longrope"]), clips, regimes=["{question}"], max_new_tokens=10)
    assert answers.response.tolist() == [token_by_token(plain, clip, 10) for clip in clips]


def test_doses_across_longropes_switch_equal_whole_passes(folders):
    plain, clips, openings = Plain(folders["longrope"], 0), prompts(20), ["No", "I do not know"]
    for steer, response in steered(interp.load(folders["longrope"]), clips, 10, openings):
        with plain.steered(2, steer.length * steer.direction.vector):
            assert response.text == token_by_token(plain, clips[0], 10)
            expected = [plain.log_prob(plain.inputs(clips[0], clips[0].question), f" {text}") for text in openings]
        np.testing.assert_allclose(response.opening_log_probs, expected, atol=5e-3)


def test_edits_of_the_prompt_stay_off_the_response_across_longropes_switch(folders):
    plain = Plain(folders["longrope"], 0)
    (clip,) = prompts(20)
    offset = 5 * np.eye(32, dtype=np.float32)[0]
    places = {"last": [19], "question": [7, 8]}  # One token a letter, after the one that starts the prompt.
    edits = [(add(HookPoint(2), offset, group),) for group in places]
    model_input = ModelInput(Prompt(clip.question, (6, 8)), None)
    responses = interp.load(folders["longrope"]).respond(model_input, edits, 10, ["I do not know"])
    for edited, response in zip(places.values(), responses, strict=True):

        def hook(_, args, edited=edited):
            return args[0].index_add(1, torch.tensor(edited), torch.tensor(offset).expand(1, len(edited), -1))

        with plain.layers[2].register_forward_pre_hook(hook):
            assert response.text == token_by_token(plain, clip, 10)
            expected = plain.log_prob(plain.inputs(clip, clip.question), " I do not know")
        assert response.opening_log_probs[0] == pytest.approx(expected, abs=5e-3)


def test_a_response_ends_with_the_context_and_cuts_no_other_short(folders):
    model, plain, clips = interp.load(folders["gpt2"]), Plain(folders["gpt2"], 0), prompts(5, 20, 24)
    answers = interp.ask(model, clips, regimes=["{question}"], max_new_tokens=12)
    assert answers.response.tolist() == [token_by_token(plain, *each) for each in zip(clips, (12, 5, 1), strict=True)]
    assert set(answers.finish) == {"length"}
    for steer, response in steered(model, clips[1:2], 12, ["Nope"]):
        with plain.steered(2, steer.length * steer.direction.vector):
            assert response.text == token_by_token(plain, clips[1], 5)


def test_what_cannot_fit_in_the_context_is_named(folders):
    model = interp.load(folders["gpt2"])
    with pytest.raises(interp.InterpError, match="20 tokens leaves no room to score a response of 6"):
        steered(model, prompts(20), 0, ["Never"])
    with pytest.raises(interp.InterpError, match="no room to score"):
        interp.record(model, prompts(20), classes=["high jump", "high kick"])
    with pytest.raises(interp.InterpError, match=r"'Which of .* has 25 tokens and the model takes 24; shorten it$"):
        interp.ask(model, prompts(25), regimes=["{question}"])
