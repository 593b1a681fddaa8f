"""System prompts, reasoning, top-p and strict JSON in local models, against plain transformers."""

import json
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from plain import Plain
from samples import noise_video
from transformers import AutoModelForCausalLM, AutoTokenizer

import interp
from interp.compute import keys
from interp.compute.completions import edited_responses
from interp.core.model import Decoding, ModelInput, Prompt
from interp.methods.abstention.responses import split_reasoning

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


HARMONY = "<|channel|>analysis<|message|>Blue?<|end|><|start|>assistant<|channel|>final<|message|>Red<|return|>"
# What a model writes, and the control tokens in it.
MARKED = {
    "<|channel>thought\nBlue?<channel|>Red<turn|>": ["<|channel>", "<channel|>", "<turn|>"],
    HARMONY: ["<|channel|>", "<|message|>", "<|end|>", "<|start|>", "<|return|>"],
    "[THINK]Blue?[/THINK]Red": ["[THINK]", "[/THINK]"],
    "<think>Blue?</think>Red": ["<think>", "</think>"],
}


@pytest.mark.parametrize(
    ("written", "parts"),
    [
        *((written, ("Blue?", "Red")) for written in MARKED),
        ("<|start|>assistant" + HARMONY.replace("final", "final <|constrain|>json"), ("Blue?", "Red")),
        ("analysisBlue?assistantfinalRed", ("Blue?", "Red")),
        ("<|START_THINKING|>Blue?<|END_THINKING|><|START_RESPONSE|>Red<|END_RESPONSE|>", ("Blue?", "Red")),
        ("<|channel|>final<|message|>Red<|return|>", ("", "Red")),
        ("<|channel|>analysis<|message|>Blue?", ("Blue?", "")),
        ("<|channel>thought\nBlue?", ("Blue?", "")),
        ("analysis of the final frame", ("", "analysis of the final frame")),
    ],
)
def test_a_response_made_elsewhere_is_split_at_its_models_marks(written, parts):
    assert split_reasoning(written) == parts


@pytest.fixture
def writing(with_template, monkeypatch):
    """Make the folder of a model that writes this, whatever it is asked."""

    def make(written):
        folder = with_template("llama", turns("", before="{{ 'Think.' if enable_thinking }}"))
        tokenizer = AutoTokenizer.from_pretrained(folder)
        tokenizer.add_special_tokens({"additional_special_tokens": MARKED[written]})
        tokenizer.save_pretrained(folder)
        tokens = tokenizer(written + "</s>", add_special_tokens=False).input_ids
        monkeypatch.setattr("interp.models.generative.passes.Pass.generate", lambda run, *_: [tokens] * len(run.rows))
        return folder

    return make


def asked_and_steered(model):
    settings = {"regime": "standard", "max_new_tokens": 9, "openings": ["No"], "cache": None}
    ((steered,),) = edited_responses(model, one_clip(False), {one_clip(False)[0].id: [()]}, **settings)
    return [interp.ask(model, one_clip(False)).response.item(), steered.text]


@pytest.mark.parametrize("written", MARKED)
def test_reasoning_stays_apart_by_default_and_rows_that_lost_its_marks_are_not_served(
    writing, written, monkeypatch, loading_forbidden
):
    folder = writing(written)
    with monkeypatch.context() as release:  # As 0.2.0 stored them.
        release.setattr(keys, "text_scope", lambda model: keys.model_scope(model.identity), raising=False)
        release.setattr("interp.models.generative.replies._text", lambda *_: "Blue?Red")
        assert asked_and_steered(interp.load(folder)) == ["Blue?Red"] * 2
    texts = asked_and_steered(interp.load(folder))
    assert list(map(split_reasoning, texts)) == [("Blue?", "Red")] * 2 and "|" not in texts[0]
    with loading_forbidden():
        assert asked_and_steered(interp.load(folder)) == texts
    shutil.rmtree(folder)
    with pytest.warns(interp.InterpWarning, match="only its cached results"):
        assert asked_and_steered(interp.load(folder)) == texts


def test_only_the_keys_of_a_model_with_marks_and_no_setting_have_moved(writing, family_folder):
    folder = writing(HARMONY)
    in_memory = interp.load(
        AutoModelForCausalLM.from_pretrained(folder), processor=AutoTokenizer.from_pretrained(folder)
    )
    models = [in_memory, interp.load(folder, reasoning="on"), interp.load(family_folder("llama"))]
    assert [keys.text_scope(model) == keys.model_scope(model.identity) for model in models] == [False, True, True]


def test_reasoning_that_is_off_and_still_there_is_a_warning(writing):
    with pytest.warns(interp.InterpWarning, match="although it is off"):
        interp.ask(interp.load(writing(HARMONY), reasoning="off"), one_clip(False))


def test_a_thoughts_first_words_are_not_scored_as_a_class_or_traced(with_template):
    folder = with_template("llama", SWITCHED)
    common = {"pair": "p", "answer": "red"}
    clips = interp.ClipSet(
        interp.Clip(name, question=name[0], condition=name, **common) for name in ("control", "void")
    )
    for run in (partial(interp.record, classes=["red", "blue"]), partial(interp.patch, measure="margin")):
        with pytest.raises(interp.InterpError, match="a thought's first words"):
            run(interp.load(folder, reasoning="on"), clips)
    interp.record(interp.load(folder, reasoning="off"), clips, classes=["red", "blue"])


@pytest.mark.slow
def test_a_response_that_opens_with_reasoning_is_judged_and_has_no_margin(writing, undrawn, tmp_path):
    model = interp.load(writing(HARMONY), reasoning="on")
    clips = interp.ClipSet(
        interp.Clip(f"{pair}{side}", question=f"{side} {pair}?", condition=side, pair=pair, answer="red")
        for pair in "abcdefgh"
        for side in ("control", "void")
    )
    options = {"alphas": [0.01], "scenes": 2, "random_directions": 1}
    dose = interp.run_study("steer", model, clips, out=tmp_path / "steer", **options)["dose_response"]
    assert dose[["margin", "shift", "wrong_way"]].isna().all(axis=None) and dose["abstention"].notna().all()
    assert "no margin to move" in (tmp_path / "steer/report.html").read_text()
    with pytest.raises(interp.InterpError, match="a thought's first words"):
        interp.run_study("steer", model, clips, max_new_tokens=0, **options)
    assert set(interp.run_study("gate", model, clips, false_abstention=0.4)["risk_coverage"]["method"]) <= {"gated"}


def test_a_checkpoints_own_sampling_settings_are_not_applied(family_folder, tmp_path):
    folder = shutil.copytree(family_folder("llama"), tmp_path / "tuned")
    stated = json.loads((folder / "generation_config.json").read_text())
    own = {"do_sample": True, "temperature": 0.1, "top_k": 1, "top_p": 0.1, "repetition_penalty": 9.0}
    (folder / "generation_config.json").write_text(json.dumps(stated | own))
    for temperature in (0.0, 1.0):
        plain, tuned = (
            interp.ask(interp.load(each), one_clip(False), temperature=temperature, max_new_tokens=8).response.item()
            for each in (family_folder("llama"), folder)
        )
        assert plain == tuned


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
