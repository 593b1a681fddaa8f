"""Asking a model to reason or not, and telling its reasoning from its answer."""

import re

OFF, ON = "off", "on"
EFFORTS = ("low", "medium", "high")
REASONING = (OFF, ON, *EFFORTS)

THINK, END_THINK = "<think>", "</think>"

NO_REASONING_SEEN = "some responses show no reasoning, although it was asked for; each is judged whole"

# What opens and closes reasoning in Gemma 4, Magistral, Command, Apertus, Seed-OSS, Kimi-VL and Sky-T1.
_MARKS = {
    "<|channel>thought": "<channel|>",
    "[THINK]": "[/THINK]",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "<seed:think>": "</seed:think>",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
}
# gpt-oss names a channel for each message. Where control tokens were dropped, those names run into the text.
_CHANNEL = r"(?:<\|start\|>assistant)?<\|channel\|>"
_OPENING = re.compile(
    "|".join([rf"{_CHANNEL}(?:analysis|commentary)(?:<\|message\|>)?", r"\Aanalysis(?=[A-Z])", *map(re.escape, _MARKS)])
)
_CLOSING = re.compile(
    "|".join([rf"{_CHANNEL}final.{{0,40}}?<\|message\|>", "assistantfinal", *map(re.escape, _MARKS.values())])
)
_FRAMING = re.compile(r"<\|(?:end|return|START_RESPONSE|END_RESPONSE|END_OF_TURN_TOKEN|assistant_end)\|>|<turn\|>")

MARKING_TOKENS = frozenset({END_THINK, "<|channel|>", *_MARKS.values()})
"""A tokenizer with one of these among its control tokens drops, by default, what sets the reasoning apart."""


def with_think_tags(text: str) -> str:
    """Put think tags in place of a model's own marks around its reasoning, and drop those that frame its answer."""
    return _FRAMING.sub("", _CLOSING.sub(END_THINK, _OPENING.sub(THINK, text)))


def shows_reasoning(response: str) -> bool:
    """Tell whether a response has a think block with anything in it. The block may lack either of its tags."""
    has_block = response.lstrip().startswith(THINK) or END_THINK in response
    return has_block and bool(response.partition(END_THINK)[0].replace(THINK, "").strip())
