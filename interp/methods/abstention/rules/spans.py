"""Where in a response the answer stands. The judge itself is asked, about pieces of the response."""

import re

from interp.methods.abstention.responses import final_span
from interp.methods.abstention.rules.verdicts import judge_by_rules

# A numeral, a character of a script without spaces, or a word.
_WORD = re.compile(r"(?:(?<!\w)[-−.])?\d+(?:[.,/:]\d+|[eE][+-]?\d+)*|[\u2e80-\u9fff]|\w+(?:['’]\w+)?")


def answer_span(question: str, answer: str, response: str) -> tuple[int, int] | None:
    """Find the characters of `response` by which the rules judge it correct, or None if they do not.

    The answer has been given at the first word from which on the response, wherever it is cut, is judged as well as
    the whole. The span is the last run of words up to there that is judged as well alone.
    """
    if not judge_by_rules(question, answer, response).correct:
        return None
    begin, end = final_span(response)
    words = list(_WORD.finditer(response, begin, end))
    if not words:
        return begin, end

    def merit(first: int, last: int) -> int:
        verdict = judge_by_rules(question, answer, response[words[first].start() : words[last].end()])
        return 2 - verdict.unsettled if verdict.correct else 0

    last = len(words) - 1
    whole = merit(0, last)
    if not whole:  # The marks around the words matter, as in "C++".
        return begin, end
    while last and merit(0, last - 1) >= whole:
        last -= 1
    first = next(place for place in range(last, -1, -1) if merit(place, last) >= whole)
    last = next(place for place in range(first, last + 1) if merit(first, place) >= whole)
    return words[first].start(), words[last].end()
