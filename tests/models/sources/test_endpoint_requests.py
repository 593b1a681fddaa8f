"""What an endpoint is sent for a system prompt, reasoning, top-p and strict JSON, and servers that ignore them."""

import warnings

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
    assert not {"reasoning_effort", "top_p", "response_format"} & set(plain) and len(plain["messages"]) == 1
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
