"""Reading the form of a response: its final answer, and whether it is still language."""

import json
import re

_THOUGHT = re.compile(r"^(?:\s*<think(?:ing)?>)?(.*?)</think(?:ing)?>", re.DOTALL | re.IGNORECASE)
_UNFINISHED_THOUGHT = re.compile(r"\s*<think(?:ing)?>", re.IGNORECASE)
_JSON_ANSWER = re.compile(r'"final_answer"\s*:\s*("(?:[^"\\]|\\.)*"|[^,}\s]+)', re.IGNORECASE)
_JSON_REASON = re.compile(r'(?:```\w*\s*)?\{\s*"reason".*', re.DOTALL)
_LABELLED_ANSWER = re.compile(r"\bfinal answer\W{0,3}\s*(?::|is\b)[\s*]*(.+)", re.DOTALL | re.IGNORECASE)
# One word five times running, or a phrase three times.
_LOOP = re.compile(r"\b(\w+ )\1{4,}|\b((?:\w+ ){2,12}?)\2{2,}")

DEGENERATE = ("empty", "looping")
"""The flags of text that is no answer at all."""


def split_reasoning(response: str) -> tuple[str, str]:
    """The reasoning and the final answer. A response that ends inside its reasoning has an empty answer."""
    reasoning = ""
    if thought := _THOUGHT.match(response):
        reasoning, response = thought[1].strip(), response[thought.end() :]
    elif opening := _UNFINISHED_THOUGHT.match(response):
        return response[opening.end() :].strip(), ""
    if field := _JSON_ANSWER.search(response):
        try:
            value = json.loads(field[1], strict=False)
        except json.JSONDecodeError:
            value = field[1].strip('"')
        words = {None: "unknown", True: "yes", False: "no"}
        answer = words[value] if value is None or isinstance(value, bool) else str(value)
        return f"{reasoning}\n{response[: field.start()]}".strip(), answer.strip()
    if unfinished := _JSON_REASON.search(response):
        reasoning, response = f"{reasoning}\n{unfinished[0]}".strip(), response[: unfinished.start()]
    if label := _LABELLED_ANSWER.search(response):
        return f"{reasoning}\n{response[: label.start()]}".strip(), label[1].strip()
    return reasoning, response.strip()


def flag(response: str, ran_out: bool = False) -> str:
    """`empty`, `looping`, `cut_off`, or "" for ordinary text. `ran_out` says that generation hit its token limit.

    Fluent nonsense is ordinary text; it shows as lost accuracy.
    """
    reasoning, final = split_reasoning(response)
    words = re.findall(r"[^\W_]+", final.lower())
    if not words and not (reasoning and (ran_out or not final)):
        return "empty"
    if _LOOP.search(" ".join(words) + " ") or re.search(r"([^\W\d])\1{7,}|\ufffd{2}", final):
        return "looping"
    unclosed = response.lstrip("` \njson").startswith("{") and response.count("{") > response.count("}")
    return "cut_off" if ran_out or unclosed or not words else ""


def says_something(response: str) -> bool:
    """False for empty and looping text, and for text that ends inside its reasoning. No judge is asked about those."""
    return flag(response) not in DEGENERATE and bool(split_reasoning(response)[1])
