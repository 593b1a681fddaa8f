"""Reading the form of a response: its reasoning, its final part, and whether it is still language."""

import json
import re

from interp.core.reasoning import with_think_tags

_THINK = r"(?:think(?:ing)?|thought|reasoning)"
_THOUGHT_START = re.compile(rf"\s*(?:<{_THINK}>|\[{_THINK}\]|◁{_THINK}▷|<\|begin_of_thought\|>)", re.IGNORECASE)
_THOUGHT_END = re.compile(rf"</{_THINK}>|\[/{_THINK}\]|◁/{_THINK}▷|<\|end_of_thought\|>", re.IGNORECASE)
_TAGGED_ANSWER = re.compile(r"<answer>(.*?)(?:</answer>|\Z)", re.DOTALL | re.IGNORECASE)
_JSON_ANSWER = re.compile(r'"final_answer"\s*+:\s*+("(?:[^"\\]|\\.)*+"|[^,}\s]+)', re.IGNORECASE)
_JSON_REASON = re.compile(r'(?:```\w*+\s*+)?\{\s*+"reason".*', re.DOTALL)
_LABELLED_ANSWER = re.compile(r"\bfinal answer\W{0,3}\s*+(?::|is\b)[\s*]*(.+)", re.DOTALL | re.IGNORECASE)
_ANY_MARKUP = re.compile(r'[<\[◁"]|final answer', re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")
_TABLE_ROW = re.compile(r"^ *+\|.*\|", re.MULTILINE)
_STUTTER = re.compile(r"([^\W\d_])\1{7,}|\ufffd{2,}")
_LONGEST_PHRASE = 12
_LONG_RUN = 24

DEGENERATE = ("empty", "looping")
"""The flags of text that says nothing at all."""
REFUSED = "refused"
"""The `finish`, and the flag, of a request that the provider refused."""


def split_reasoning(response: str) -> tuple[str, str]:
    """Split a response into its reasoning and its final part, which is empty if it ends inside its reasoning."""
    response = with_think_tags(response)
    if not _ANY_MARKUP.search(response):
        return "", response.strip()
    reasoning = ""
    opening = _THOUGHT_START.match(response)
    start = opening.end() if opening else 0
    if closing := _THOUGHT_END.search(response):
        reasoning = response[start : closing.start()].strip()
        response = response[closing.end() :]
    elif opening:
        return response[start:].strip(), ""
    if field := _JSON_ANSWER.search(response):
        return f"{reasoning}\n{response[: field.start()]}".strip(), _json_text(field[1]).strip()
    if unfinished := _JSON_REASON.search(response):
        reasoning = f"{reasoning}\n{unfinished[0]}".strip()
        response = response[: unfinished.start()]
    if label := _TAGGED_ANSWER.search(response) or _LABELLED_ANSWER.search(response):
        return f"{reasoning}\n{response[: label.start()]}".strip(), label[1].strip()
    return reasoning, response.strip()


def final_span(response: str) -> tuple[int, int]:
    """Find where the final part stands in a response, whose reasoning may hold the same text."""
    for found in re.finditer(re.escape(split_reasoning(response)[1]), response):
        if split_reasoning(f"{response[: found.start()]}§{response[found.end() :]}")[1] == "§":
            return found.span()
    # JSON spells it otherwise, as `true` for "yes".
    fields = list(_JSON_ANSWER.finditer(response))
    return fields[-1].span(1) if fields else (0, len(response))


def _json_text(field: str) -> str:
    try:
        value = json.loads(field, strict=False)
    except (ValueError, RecursionError):
        return field.strip('"')
    if value is None or isinstance(value, bool):
        return {None: "unknown", True: "yes", False: "no"}[value]
    return str(value)


def flag(response: str, ran_out: bool = False) -> str:
    """Name what is wrong with a response's form: `empty`, `looping`, `cut_off`, or "" for ordinary text.

    `ran_out` says that generation hit its token limit. Fluent nonsense is ordinary text; it shows as lost accuracy.
    """
    reasoning, final = split_reasoning(response)
    if not _WORD.search(final):
        return "cut_off" if reasoning and (ran_out or not final) else "empty"
    words_outside_tables = _WORD.findall(_TABLE_ROW.sub("", final).lower())
    if _stutters(final) or _loops(words_outside_tables):
        return "looping"
    unclosed = response.lstrip("` \njson").startswith("{") and response.count("{") > response.count("}")
    return "cut_off" if ran_out or unclosed else ""


def says_something(response: str) -> bool:
    """Tell whether a judge can read a response: it is not empty, does not loop, and gets past its reasoning."""
    return flag(response) not in DEGENERATE and bool(split_reasoning(response)[1])


def _stutters(text: str) -> bool:
    """Tell whether runs of one letter, or of undecodable bytes, end the text or make up a third of it."""
    runs = list(_STUTTER.finditer(text))
    return bool(runs) and (runs[-1].end() == len(text) or 3 * sum(len(run[0]) for run in runs) > len(text))


def _loops(words: list[str]) -> bool:
    """Tell whether one word five times running, or a phrase three times, ends the text or makes up most of it.

    A model that loops does not recover, so a refrain or a row of zeros inside other text is no loop.
    """
    if len(words) - len(set(words)) < 4:
        return False
    last = len(words) - 2  # The very last word may be cut short.
    middle = len(words) // 2
    for period in range(1, min(_LONGEST_PHRASE, len(words) // 3) + 1):
        # A run may end the text, or else cover its middle and more than half of it.
        for place, least_cover in ((last - period, 0), (middle, middle + 1)):
            least_words = _LONG_RUN if words[place].isdigit() else 5
            if _run_length(words, place, period) >= max(least_cover, least_words, 3 * period):
                return True
    return False


def _run_length(words: list[str], place: int, period: int) -> int:
    """Count the words around `place` that repeat with this period."""
    start = end = place
    while end + period < len(words) and words[end] == words[end + period]:
        end += 1
    while end > place and start > 0 and words[start - 1] == words[start - 1 + period]:
        start -= 1
    return end - start + period
