"""System prompts, reasoning, top-p and strict JSON in local models, against plain transformers."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from plain import Plain
from samples import noise_video
from transformers import AutoTokenizer

import interp
from interp.core.model import Decoding, ModelInput, Prompt
from interp.methods.abstention.responses import split_reasoning
from interp.models.generative.reasoning import with_think_tags

GUIDED = 'Answer in a few words. If what you are shown does not settle it, say "I don\'t know".'
QUESTION = "Which ball is first?"


def turns(part, before="", ending="assistant:"):
    """Make a template of any number of turns, in which `part` stands for what is not text."""
    parts = "{% for p in m.content %}{% if p.type == 'text' %}{{ p.text }}{% else %}" + part + "{% endif %}{% endfor %}"
    content = "{% if m.content is string %}{{ m.content }}{% else %}" + parts + "{% endif %}"
    return before + "{% for m in messages %}{{ m.role }}:" + content + "|{% endfor %}" + ending


SWITCHED = turns("", ending="assistant:{% if enable_thinking %}<think>{% else %}<think></think>{% endif %}")
BY_EFFORT = turns("", before="Effort: {{ reasoning_effort | default('medium') }}|")
PARTS = {
    "qwen3_vl": "<|vision_start|><|video_pad|><|vision_end|>",
    "gemma3": "<start_of_image>",
    "gemma4": "<|video|>",
    "llava_next_video": "<video>",
    "llama": "",
}


@pytest.fixture
def with_template(family_folder, tmp_path):
    def copy(family, template):
        folder = shutil.copytree(family_folder(family), tmp_path / family)
        (folder / "chat_template.jinja").write_text(template)
        return folder

    return copy


def one_clip(filmed=True):
    video = interp.ArrayVideo(noise_video(0, 4, 32, 32)) if filmed else None
    return interp.ClipSet([interp.Clip("a", video, question=QUESTION)])


@pytest.mark.parametrize("family", PARTS)
def test_a_system_prompt_gives_what_plain_transformers_does(family, with_template):
    folder = with_template(family, turns(PARTS[family]))
    clips = one_clip(family != "llama")
    model, plain = interp.load(folder, frames=2, system_prompt=True), Plain(folder, 2)
    expected = plain.inputs(clips[0], QUESTION, GUIDED)
    assert torch.equal(interp.inputs(model, clips[0], regime="guided")["input_ids"], expected["input_ids"])
    assert interp.ask(model, clips, regimes=["guided"], max_new_tokens=4).response[0] == plain.generate(expected, 4)

    ids = expected["input_ids"][0].tolist()
    for group, text in (("system", GUIDED), ("question", QUESTION)):
        own = plain.tokenizer(text, add_special_tokens=False).input_ids
        (start,) = (at for at in range(len(ids)) if ids[at : at + len(own)] == own)
        mean = plain.residuals(expected)[2, start : start + len(own)].mean(0)
        assert np.allclose(interp.record(model, clips, regime="guided", tokens=group)[2][0], mean, atol=1e-4)


def test_system_prompts_have_keys_of_their_own(with_template):
    folder, clips = with_template("llama", turns("")), one_clip(False)
    user, system = interp.load(folder), interp.load(folder, system_prompt=True)
    runs = [(user, "guided"), (user, "{question}"), (system, "guided"), (system, "standard"), (system, "{question}")]
    found = [interp.record(model, clips, regime=regime)[2].tobytes() for model, regime in runs]
    assert len(set(found)) == 4 and found[1] == found[4]
    with pytest.raises(interp.InterpError, match="both sides"):
        interp.record(system, clips, regime="Q: {question} A:")
    with pytest.raises(interp.InterpError, match="no token group 'system'"):
        interp.record(user, clips, tokens="system")
    with pytest.raises(interp.InterpError, match="control token"):
        interp.record(system, clips, regime="{question} End with </s>")


def test_a_template_may_want_a_string_and_put_it_after_the_frames(with_template):
    video = "{{ '<|video|>' if messages[-1].content | length > 1 }}"
    folder = with_template("gemma4", video + "{{ messages[0].content | trim }}|{{ messages[-1].content[-1].text }}|")
    table = interp.record_tokens(interp.load(folder, frames=2, system_prompt=True), one_clip(), layers=[0]).table
    assert "".join(table.text[table.kind == "system"]) == "Answer in a few words."


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ messages[-1].content }}", "place for a system turn"),
        ("{{ messages[0].content }}", "place for a system turn"),
        ("{{ raise_exception('No.') if messages | length > 1 else messages[0].content }}", r"refuses .* \(No\.\)"),
        ("", "place for a system turn"),
    ],
)
def test_an_instruction_is_never_lost(with_template, template, message):
    with pytest.raises(interp.InterpError, match=message):
        interp.ask(interp.load(with_template("llama", template), system_prompt=True), one_clip(False))


@pytest.mark.filterwarnings("ignore:.*reasoning")
@pytest.mark.parametrize(
    ("template", "variables"),
    [
        (SWITCHED, {"on": {"enable_thinking": True}, "off": {"enable_thinking": False}}),
        (BY_EFFORT, {effort: {"reasoning_effort": effort} for effort in ("low", "medium", "high")}),
        (turns(""), {}),
    ],
)
def test_reasoning_sets_the_templates_switch_or_is_an_error(with_template, template, variables):
    folder, clips = with_template("llama", template), one_clip(False)
    plain = Plain(folder, 0)
    for reasoning in ("off", "on", "low", "medium", "high"):
        model = interp.load(folder, reasoning=reasoning)
        if reasoning not in variables:
            with pytest.raises(interp.InterpError, match=f"reasoning is '{reasoning}'"):
                interp.record(model, clips)
            continue
        expected = plain.inputs(clips[0], QUESTION, **variables[reasoning])
        acts = interp.record(model, clips, regime="{question}")
        assert np.allclose(acts[3][0], plain.residuals(expected)[3, -1], atol=1e-4)
        row = interp.ask(model, clips, regimes=["{question}"], max_new_tokens=3).iloc[0]
        assert row.response == "<think>" * (reasoning == "on") + plain.generate(expected, 3)
        assert row.model.endswith(f", reasoning {reasoning}")
        with pytest.raises(interp.InterpError, match="through a chat template"):
            interp.record(model, clips, regime="raw")


@pytest.mark.parametrize(
    "written",
    [
        "<|channel>thought\nIt may be blue.<channel|>Red<turn|>",
        "<|channel|>analysis<|message|>It may be blue.<|end|><|start|>assistant<|channel|>final<|message|>Red<turn|>",
        "[THINK]It may be blue.[/THINK]Red",
        "<think>It may be blue.</think>Red<turn|>",
    ],
)
def test_reasoning_between_control_tokens_stays_apart_from_the_answer(written):
    control = ["<|channel>", "<channel|>", "<turn|>", "<|channel|>", "<|message|>", "<|end|>", "<think>", "</think>"]
    assert split_reasoning(with_think_tags(written, control)) == ("It may be blue.", "Red")


def test_a_response_keeps_the_marks_that_decoding_would_skip(with_template, monkeypatch):
    folder = with_template("llama", turns("", before="{{ 'Think.' if enable_thinking }}"))
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|channel>", "<channel|>"]})
    tokenizer.save_pretrained(folder)
    written = tokenizer("<|channel>thought\nBlue?<channel|>Red</s>", add_special_tokens=False).input_ids
    monkeypatch.setattr("interp.models.generative.decoding.Continuation.generate", lambda *_: [written])
    row = interp.ask(interp.load(folder, reasoning="on"), one_clip(False)).iloc[0]
    assert row.reasoning == "Blue?" and split_reasoning(row.response)[1] == "Red"
    with pytest.warns(interp.InterpWarning, match="although it is off"):
        interp.ask(interp.load(folder, reasoning="off"), one_clip(False))


@pytest.mark.parametrize("top_p", [0.3, 0.95])
def test_top_p_draws_the_tokens_that_transformers_does(family_folder, top_p):
    folder = family_folder("llama")
    plain, drawn = Plain(folder, 0), {}
    inputs = [ModelInput(Prompt(QUESTION, (0, 1)), None)] * 6
    interp.load(folder).complete(inputs, Decoding(8, 0.8, top_p), range(6), drawn.__setitem__)
    prompt = plain.inputs(None, QUESTION)
    for seed, completion in drawn.items():
        torch.manual_seed(seed)
        ids = plain.model.generate(**prompt, do_sample=True, temperature=0.8, top_p=top_p, top_k=0, max_new_tokens=8)
        new = ids[0, prompt["input_ids"].shape[1] :]
        assert completion.text == plain.tokenizer.decode(new, skip_special_tokens=True).strip()


def test_top_p_has_a_key_of_its_own_and_needs_a_temperature(family_folder):
    model, clips = interp.load(family_folder("llama")), one_clip(False)

    def said(**options):
        return interp.ask(model, clips, max_new_tokens=6, **options).response[0]

    assert said(temperature=2.0) != said(temperature=2.0, top_p=1e-6) == said()
    for options in ({"top_p": 0.9}, {"top_p": 0.0, "temperature": 1.0}, {"top_p": 1.1, "temperature": 1.0}):
        with pytest.raises(interp.InterpError, match="top_p is"):
            said(**options)


@pytest.mark.slow
def test_strict_json_makes_even_a_random_model_keep_to_the_schema(family_folder):
    plain = Plain(family_folder("llama"), 0)
    # A liking for the closing quote, so that strings end soon.
    head = plain.model.lm_head
    head.bias = torch.nn.Parameter(7.0 * (torch.arange(head.out_features) == plain.tokenizer.encode('"')[-1]))
    model = interp.load(plain.model, processor=plain.tokenizer)
    clips = interp.ClipSet(replace(one_clip(False)[0], id=str(n), question="Why?" * n) for n in (1, 2, 3))
    options = {"regimes": ["standard", "json"], "temperature": 1.0, "max_new_tokens": 60}
    free = interp.ask(model, clips, **options).set_index("regime")
    held = interp.ask(model, clips, strict_json=True, **options).set_index("regime")
    assert held.loc["standard"].equals(free.loc["standard"])
    assert not free.loc["json"].response.str.startswith("{").any() and set(held.loc["json"].finish) == {"stop"}
    assert [list(json.loads(text)) for text in held.loc["json"].response] == [["reason", "final_answer"]] * 3
    with pytest.raises(interp.InterpError, match="applies to the regime json"):
        interp.ask(model, clips, strict_json=True)


def test_a_model_that_reasons_cannot_be_held_to_a_schema(with_template):
    model = interp.load(with_template("llama", SWITCHED), reasoning="on")
    with pytest.raises(interp.InterpError, match="reasons before it answers"):
        interp.ask(model, one_clip(False), regimes=["json"], strict_json=True)
