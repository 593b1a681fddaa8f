"""From generated tokens to the text of a response, with any reasoning marked."""

from interp.core.model import Completion, Prompt
from interp.core.reasoning import (
    END_THINK,
    MARKING_TOKENS,
    NO_REASONING_SEEN,
    OFF,
    THINK,
    shows_reasoning,
    with_think_tags,
)
from interp.models.generative.runtime import Runtime


def as_completion(runtime: Runtime, tokens: list[int], prompt: Prompt, stop_tokens: list[int]) -> Completion:
    text = _text(runtime, tokens, prompt)
    finish = "stop" if tokens[-1] in stop_tokens else "length"
    return Completion(text, finish, problem=_reasoning_problem(runtime.adapter.reasoning, text))


def _text(runtime: Runtime, tokens: list[int], prompt: Prompt) -> str:
    """Decode a response. Where the template opened its reasoning, that tag is put back in front."""
    adapter = runtime.adapter
    keeps_marks = adapter.reasoning is not None or not MARKING_TOKENS.isdisjoint(runtime.control_tokens)
    text = adapter.tokenizer.decode(tokens, skip_special_tokens=not keeps_marks)
    if keeps_marks:
        text = with_think_tags(text)
        for token in runtime.control_tokens:
            text = text if token in (THINK, END_THINK) else text.replace(token, "")
    text = text.strip()
    return adapter.reasoning_tag + text if text and not prompt.raw else text


def _reasoning_problem(reasoning: str | None, text: str) -> str:
    """Say so if a response is at odds with the reasoning that was asked for."""
    if reasoning == OFF:
        return "some responses hold reasoning, although it is off" if shows_reasoning(text) else ""
    return NO_REASONING_SEEN if reasoning and not shows_reasoning(text) else ""
