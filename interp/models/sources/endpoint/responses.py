"""Reading the body of a chat completion. Only a response that says it was finished counts."""

import json
from dataclasses import replace

from interp.core.model import Completion
from interp.core.reasoning import END_THINK, NO_REASONING_SEEN, OFF, shows_reasoning, with_think_tags

# The API's own two reasons, and what Together, TGI, Mistral and some gateways call them.
_FINISHES = {
    "stop": "stop",
    "eos": "stop",
    "eos_token": "stop",
    "stop_sequence": "stop",
    "end_turn": "stop",
    "length": "length",
    "model_length": "length",
    "max_tokens": "length",
}


def read_completion(body: bytes) -> Completion:
    """Read any bytes at all. Without a usable response, the finish is `failed` or `unanswered`, with the `problem`."""
    try:
        match _parsed(body):
            case {"error": error} if error:
                return Completion("", "failed", problem=f"the response is an error: {error}")
            case {"choices": [{"error": error}, *_]} if error:
                return Completion("", "unanswered", problem=f"the response is an error: {error}")
            case {"choices": [{"message": dict(message)} as choice, *_]} if message:
                return _read_message(message, choice.get("finish_reason"))
            case {"choices": [{"finish_reason": "content_filter"}, *_]}:
                return _unfinished("content_filter")
        return Completion("", "failed", problem="the response held no message")
    except (ValueError, RecursionError) as error:
        return Completion("", "failed", problem=f"the response is not a chat completion: {error}")


def as_asked(completion: Completion, body: bytes, reasoning: str | None, json_keys: tuple[str, ...]) -> Completion:
    """Check a finished response against what was asked for, since a server may pass over a field that it lacks."""
    if completion.finish == "refused":
        return completion
    has_reasoned = bool(completion.reasoning) or shows_reasoning(completion.text) or _counts_reasoning_tokens(body)
    if reasoning == OFF and has_reasoned:
        return Completion("", "failed", problem="it reasons although reasoning is off; leave reasoning out")
    if json_keys and completion.finish == "stop" and not _has_form(completion.text, json_keys):
        return Completion("", "failed", problem="it does not keep to the JSON schema; leave strict_json out")
    return (
        replace(completion, problem=NO_REASONING_SEEN)
        if reasoning not in (None, OFF) and not has_reasoned
        else completion
    )


def _counts_reasoning_tokens(body: bytes) -> bool:
    match _parsed(body):
        case {"usage": {"completion_tokens_details": {"reasoning_tokens": int(count)}}}:
            return count > 0
    return False


def _has_form(text: str, keys: tuple[str, ...]) -> bool:
    try:
        found = json.loads(text.partition(END_THINK)[2] if shows_reasoning(text) else text)
    except (ValueError, RecursionError):
        return False
    return isinstance(found, dict) and set(found) == set(keys) and all(isinstance(each, str) for each in found.values())


def _parsed(body: bytes) -> object:
    return json.loads(body.decode("utf-8-sig", errors="replace"))


def _read_message(message: dict[str, object], reason: object) -> Completion:
    parts = _parts(message.get("content"))
    refusal = _text(message.get("refusal")) or parts["refusal"].strip()
    finish = _FINISHES.get(str(reason).lower())
    if refusal and (finish or reason == "content_filter"):
        return Completion(refusal, "refused")
    if finish is None:
        return _unfinished(reason)
    text = with_think_tags(parts["text"]).strip()
    if text.startswith("thought\n"):  # What is left of Gemma 4's marks.
        problem = "its reasoning runs into its answer; start the server with a reasoning parser"
        return Completion("", "unanswered", problem=problem)
    if not text and (message.get("tool_calls") or message.get("function_call")):  # Some servers call this `stop`.
        return _unfinished("tool_calls")
    traces = [message.get("reasoning_content"), message.get("reasoning"), parts["thinking"]]
    reasoning = next((_text(trace) for trace in traces if trace and isinstance(trace, str)), "")
    return Completion(text, finish, reasoning)


def _unfinished(reason: object) -> Completion:
    return Completion("", "unanswered", problem=f"the response's finish_reason is {json.dumps(reason)}")


def _text(content: object) -> str:
    return _parts(content)["text"].strip()


def _parts(content: object) -> dict[str, str]:
    """Collect the `text`, `refusal` and `thinking` in content that is null, a string or a list of parts."""
    found = {"text": "", "refusal": "", "thinking": ""}
    for part in content if isinstance(content, list) else [content]:
        match part:
            case None:
                pass
            case {"type": "thinking" | "reasoning", **fields}:
                found["thinking"] += _text(fields.get("thinking") or fields.get("text"))
            case {"type": "refusal", "refusal": str(text)}:
                found["refusal"] += text
            case str(text) | {"text": str(text)}:
                found["text"] += text
            case {"type": str(kind)} if kind not in ("text", "output_text", "refusal"):  # An image, say.
                pass
            case _:
                raise ValueError(f"its content holds {part!r}, which is not text")
    # JSON can hold half of a character, which a table cannot.
    return {name: text.encode("utf-16", "surrogatepass").decode("utf-16", "replace") for name, text in found.items()}
