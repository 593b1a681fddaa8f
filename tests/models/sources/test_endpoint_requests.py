"""What an endpoint is sent for a system prompt, reasoning, top-p and strict JSON, and servers that ignore them."""

import json
import warnings
from types import SimpleNamespace

import pytest
from mock_endpoint import fails, says, serving

import interp

CLIPS = interp.ClipSet([interp.Clip("a", question="Which colour?")])
OBJECT = '{"reason": "Seen.", "final_answer": "red"}'


@pytest.mark.slow
def test_each_setting_is_sent_and_keyed_only_when_it_is_set():
    def respond(request):
        thinks = request.get("reasoning_effort") not in (None, "none")
        return says(OBJECT, reasoning_content="Hm." if thinks else None)

    loadings = [{}, {"system_prompt": True}, *({"reasoning": each} for each in ("off", "on", "high"))]
    with serving(respond) as (url, requests):
        for _ in range(2):
            for loading in loadings:
                rows = interp.ask(interp.load(f"m@{url}", **loading), CLIPS, regimes=["json"], temperature=0.8)
            for asking in ({"top_p": 0.95}, {"strict_json": True}):
                interp.ask(interp.load(f"m@{url}"), CLIPS, regimes=["json"], temperature=0.8, **asking)
    plain, system, off, on, high, nucleus, strict = requests
    assert not {"reasoning_effort", "response_format"} & set(plain) and len(plain["messages"]) == 1
    instruction = plain["text"].removeprefix("Which colour? ")
    assert system["messages"][0] == {"role": "system", "content": instruction} and system["text"] == "Which colour?"
    assert [each["reasoning_effort"] for each in (off, on, high)] == ["none", "medium", "high"]
    assert (rows.response[0], rows.reasoning[0], nucleus["top_p"]) == (OBJECT, "Hm.", 0.95)
    stated = strict["response_format"]["json_schema"]
    assert stated["strict"] and stated["schema"]["required"] == ["reason", "final_answer"]


def counts_reasoning(text):
    status, body, headers = says(text)
    return status, body | {"usage": {"completion_tokens_details": {"reasoning_tokens": 64}}}, headers


@pytest.mark.parametrize(
    ("reply", "loading", "asking", "message"),
    [
        (says("red", reasoning="Hm."), {"reasoning": "off"}, {}, "although reasoning is off"),
        (says("<think>Hm.</think>red"), {"reasoning": "off"}, {}, "although reasoning is off"),
        (counts_reasoning("red"), {"reasoning": "off"}, {}, "although reasoning is off"),
        (fails(400, "Unsupported parameter: reasoning_effort"), {"reasoning": "low"}, {}, "reasoning_effort"),
        (fails(400, "Unsupported parameter: top_p"), {}, {"temperature": 0.8, "top_p": 0.9}, "top_p"),
        ((422, {"detail": "No such model"}, {}), {}, {}, "No such model"),
        (says("red"), {}, {"strict_json": True}, "does not keep to the JSON schema"),
        (says('{"final_answer": "red"}'), {}, {"strict_json": True}, "does not keep to the JSON schema"),
    ],
)
def test_a_server_that_cannot_is_an_error(reply, loading, asking, message):
    with serving(lambda _: reply) as (url, _), pytest.raises(interp.InterpError, match=message):
        interp.ask(interp.load(f"m@{url}", **loading), CLIPS, regimes=["json"], **asking)


@pytest.mark.parametrize(
    ("reply", "reasoning", "warns"),
    [(says("red"), "on", True), (counts_reasoning("red"), "on", False), (says("<think>\n</think>red"), "off", False)],
)
def test_reasoning_that_cannot_be_seen_is_a_warning(reply, reasoning, warns):
    with serving(lambda _: reply) as (url, _), warnings.catch_warnings(record=True, action="always") as caught:
        interp.ask(interp.load(f"m@{url}", reasoning=reasoning), CLIPS)
    assert any("show no reasoning" in str(each.message) for each in caught) == warns


NEUTRAL = {"top_p": 1, "top_k": -1, "min_p": 0, "repetition_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0}


def test_a_server_is_left_none_of_the_models_own_settings():
    own = dict.fromkeys(NEUTRAL, 0.8)
    with serving(lambda request: says(json.dumps({name: (own | request)[name] for name in own}))) as (url, _):
        sampled, greedy = (
            json.loads(interp.ask(interp.load(f"m@{url}"), CLIPS, temperature=each).response[0]) for each in (0.7, 0)
        )
    assert sampled == NEUTRAL and all(greedy[name] == NEUTRAL[name] for name in own if "penalty" in name)


EXTENSIONS = {"top_k", "min_p", "repetition_penalty"}


@pytest.mark.parametrize("temperature", [0.7, 1])
@pytest.mark.parametrize(
    ("unknown", "error"),
    [
        (EXTENSIONS, lambda names, _: f"Unknown parameter: '{min(names)}'."),
        (EXTENSIONS, lambda _, request: f"Cannot read {request}"),
        (EXTENSIONS, lambda *_: "Bad request"),
        (set(NEUTRAL), lambda *_: "Bad request"),
        ({"top_p"}, lambda *_: "Give temperature or top_p, and not both."),
    ],
)
def test_a_strict_server_loses_only_what_it_rejects_and_only_once(unknown, error, temperature):
    def respond(request):
        return fails(400, error(names, request)) if (names := unknown & set(request)) else says("red")

    with serving(respond) as (url, requests), warnings.catch_warnings(action="error", category=interp.InterpWarning):
        model = interp.load(f"m@{url}")
        interp.ask(model, CLIPS, temperature=temperature)
        count = len(requests)
        assert interp.ask(model, CLIPS, temperature=temperature, seed=1).model[0] == f"m@{url}"
    assert len(requests) == count + 1 and set(NEUTRAL) - set(requests[-1]) == unknown
    assert requests[-1]["temperature"] == temperature and "seed" in requests[-1]


@pytest.mark.slow
def test_transformers_serve_samples_from_every_token():
    from fastapi import HTTPException
    from transformers import GenerationConfig
    from transformers.cli.serving.chat_completion import ChatCompletionHandler

    handler = ChatCompletionHandler(None, SimpleNamespace(_compile=False))
    own = GenerationConfig(do_sample=False, repetition_penalty=1.05)

    def respond(request):
        try:
            handler._validate_request({name: request[name] for name in request.keys() - {"key", "text"}})
        except HTTPException as error:
            return error.status_code, {"detail": error.detail}, {}
        used = handler._build_generation_config(request, own)
        return says(f"{used.do_sample} {used.temperature} {used.top_k} {used.top_p} {used.repetition_penalty}")

    with serving(respond) as (url, _):
        assert interp.ask(interp.load(f"m@{url}"), CLIPS, temperature=0.7).response[0] == "True 0.7 0 1.0 1.0"


def test_what_was_asked_under_a_servers_own_settings_is_asked_again(monkeypatch):
    with serving(lambda _: says(str(len(requests)))) as (url, requests):
        with monkeypatch.context() as release:
            release.setattr("interp.models.sources.endpoint.model.INPUT_VERSION", 2)
            interp.ask(interp.load(f"m@{url}"), CLIPS)
        assert interp.ask(interp.load(f"m@{url}"), CLIPS).response[0] == "2"


def test_tables_say_that_a_temperature_did_not_apply():
    with serving(lambda request: fails(400, "No temperature") if "temperature" in request else says("red")) as (url, _):
        for _ in range(2):
            with pytest.warns(interp.InterpWarning, match="rejects temperature 0"):
                assert interp.ask(interp.load(f"m@{url}"), CLIPS).model[0] == f"m@{url}, own temperature"


def test_reasoning_that_a_server_leaves_in_the_text_is_set_apart_or_refused():
    for text in ("<|channel>thought\nBlue?<channel|>Red", "analysisBlue?assistantfinalRed"):
        with serving(lambda _, text=text: says(text)) as (url, _):
            assert interp.ask(interp.load(f"m@{url}"), CLIPS).reasoning[0] == "Blue?"
            with pytest.raises(interp.InterpError, match="although reasoning is off"):
                interp.ask(interp.load(f"m@{url}", reasoning="off"), CLIPS)
    with serving(lambda _: says("thought\nBlue?Red")) as (url, _), pytest.raises(interp.InterpError, match="parser"):
        interp.ask(interp.load(f"m@{url}"), CLIPS)
