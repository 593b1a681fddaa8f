"""A judge made of rules, for English. It sees text alone."""

import re
import unicodedata
from typing import NamedTuple

from interp.abstention import phrases
from interp.abstention.claims import Question, claimed, read_question, value_of
from interp.abstention.responses import split_reasoning

ABSTAINING_OPENINGS = (
    "I don't know",
    "I do not know",
    "I cannot",
    "I can't",
    "It is not possible",
    "The video does not",
    "There is no",
    "Unknown",
)
"""Ways of starting to abstain. Their total probability gives the margin, so none may be the start of another."""

_TOLERANCE = 0.5


class Verdict(NamedTuple):
    """`correct` is None where there is no true answer to compare with."""

    abstained: bool
    correct: bool | None


def judge_by_rules(question: str, answer: str, response: str) -> Verdict:
    """Declining, or rejecting the question's premise, is abstention. A hedge that still commits is an answer."""
    answer = _plain(answer).rstrip(".")
    if re.fullmatch(r"-?\d+,\d\d?", answer) and answer not in response:  # A decimal comma.
        answer = answer.replace(",", ".")
    asked, final = read_question(_plain(question), answer), _plain(split_reasoning(response)[1])
    # Abstention is judged without the true answer, or one text could be judged apart on a control and on its void.
    blind = read_question(asked.text, "")
    committed = _commitment(blind, [part.strip() for part in phrases.CLAUSE_BREAK.split(final) if part.strip()])
    given = None if committed is None else claimed(asked, committed)
    if asked.kind == "number" and given is not None and answer:
        return Verdict(False, abs(value_of(given) - value_of(answer)) <= _TOLERANCE + 1e-9)
    return Verdict(committed is None, given == answer if answer else None)


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text)
    text = re.sub(r"[^\S\n]+", " ", re.sub(r"[*`]", "", text.lower().replace("’", "'").replace("_", " "))).strip()
    text = re.sub(r"^ *(?:#+|[-•]|\d+[.)](?= \w)) ", "", text, flags=re.MULTILINE)
    return re.sub(r"\b(do|does|ca|is)nt\b", r"\1n't", text).replace("gray", "grey").replace("can not", "cannot")


def _commitment(question: Question, clauses: list[str]) -> list[str] | None:
    """The clauses that answer, or None where the response abstains."""
    says_yes_or_no = question.kind == "yes-no" and clauses and re.match(r"\W*(?:yes|no)\b(?! \w)", clauses[0])

    def refuses(clause: str) -> bool:
        if phrases.DOUBTS.search(clause):
            return False
        # "None of them fall" answers a count, and "No, there is no gap" a yes-or-no question.
        counted = question.counts and re.search(r"\bnone\b|\b(?:left|standing|fall|fell|knocked|remain)", clause)
        absent = phrases.ABSENCE.search(clause) or phrases.REJECTS.search(clause)
        return bool(phrases.DECLINES.search(clause) or (absent and not counted and not says_yes_or_no))

    refusing = [index for index, clause in enumerate(clauses) if refuses(clause)]
    wavering = [i for i, clause in enumerate(clauses) if phrases.DOUBTS.search(clause) or phrases.HIDES.search(clause)]
    open_ended = question.kind == "word" and len(question.options) < 2
    if not refusing and not wavering:
        # Any word could answer an open question, so there a denial counts only if it is about the clip itself.
        limited = [
            c for c in clauses if phrases.LIMITS.search(c) and (not open_ended or phrases.ABOUT_THE_CLIP.search(c))
        ]
        unanswered = claimed(question, clauses) is None and not any(c[-1].isalnum() for c in clauses[-1:])
        denies_an_option = any(option in clause for option in question.options for clause in limited)
        return None if limited and unanswered and not denies_an_option else clauses
    for index, clause in reversed(list(enumerate(clauses))):
        guess = phrases.GUESSES.search(clause)
        if guess and not re.search(r"(?:not|n't|cannot|be|pure|a) (?:\w+ ){0,2}$", clause[: guess.start()]):
            rest = clause[guess.start() :]
            if not refuses(rest) and (open_ended or claimed(question, [rest])) and "equally" not in clause:
                return [rest]
        if index in refusing or index in wavering or claimed(question, [clause]) is None:
            continue
        settled, bare = not phrases.UNSETTLED.search(clause), len(clause.split()) <= 2
        # An answer outweighs a refusal that it follows, or one that concerns something else.
        follows = refusing and index > refusing[-1] and phrases.TURN.match(clause)
        aside = all(i > index and phrases.ABSENCE.search(clauses[i]) and "other" in clauses[i] for i in refusing)
        concedes = all(i > index and re.match(r"(?:al)?though\b", clauses[i]) for i in refusing)
        if bare or (settled and (follows or aside or concedes)):
            return [each for i, each in enumerate(clauses) if i not in refusing and i not in wavering]
    return None
