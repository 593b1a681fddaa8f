"""Reading the form of a response: its final answer, and whether it is still language."""

import json
import re

_THOUGHT = re.compile(r"^(?:\s*<think(?:ing)?>)?(.*?)</think(?:ing)?>", re.DOTALL | re.IGNORECASE)
_UNFINISHED_THOUGHT = re.compile(r"\s*<think(?:ing)?>", re.IGNORECASE)
_JSON_ANSWER = re.compile(r'"final_answer"\s*:\s*("(?:[^"\\]|\\.)*"|[^,}\s]+)', re.IGNORECASE)
_LABELLED_ANSWER = re.compile(r"\bfinal answer\W{0,3}\s*(?::|is\b)[\s*]*(.+)", re.DOTALL | re.IGNORECASE)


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
    if re.match(r'\s*(```\w*\s*)?\{\s*"reason"', response):
        return f"{reasoning}\n{response}".strip(), ""
    if label := _LABELLED_ANSWER.search(response):
        return f"{reasoning}\n{response[: label.start()]}".strip(), label[1].strip()
    return reasoning, response.strip()


def is_degenerate(response: str) -> bool:
    """Text with no word in it, with broken characters, or that is mostly repetition.

    Fluent nonsense passes this test; it shows as lost accuracy.
    """
    words = re.findall(r"[^\W_]+", response.lower())
    if not words or "\ufffd" in response:
        return True
    stutter = re.search(r"(\S.{0,11}?)\1{4,}", re.sub(r"\s+", " ", response))
    return stutter is not None or (len(words) >= 5 and len(set(words)) <= 0.5 * len(words))
