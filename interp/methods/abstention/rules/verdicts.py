"""The rule judge's verdict on one response. It sees text alone."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from interp.core.accepted import accepted_answers
from interp.methods.abstention.responses import split_reasoning
from interp.methods.abstention.rules import claims, matching, prose
from interp.methods.abstention.rules.choices import Pick, picked
from interp.methods.abstention.rules.declining import means_cannot_tell, stance
from interp.methods.abstention.rules.questions import Question, read_question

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


class Verdict(NamedTuple):
    """A verdict on a response. `correct` is None where there is no true answer. An `unsettled` one is a best guess."""

    abstained: bool
    correct: bool | None
    unsettled: bool = False


_SURELY_CORRECT = Verdict(abstained=False, correct=True)
# The response seems to abstain, but so does the true answer.
_CORRECT_THOUGH_DECLINING = Verdict(abstained=False, correct=True, unsettled=True)


def judge_by_rules(question: str, answer: str, response: str, tolerance: float | None = None) -> Verdict:
    """Judge whether a response abstains and, where there is a true `answer`, whether it is correct.

    The true answer has no say in abstention, unless it sounds like an abstention itself and the response gives it.
    """
    asked = read_question(question)
    truths = accepted_answers(answer)
    final = split_reasoning(response)[1]
    verdict = _judge_choice(asked, truths, final) if asked.options else _judge_prose(asked, truths, final, tolerance)
    if truths and verdict != _SURELY_CORRECT and is_verbatim(answer, final):
        return _SURELY_CORRECT
    return verdict


def is_verbatim(answer: str, final: str) -> bool:
    """Tell whether the response is the true answer, but for case, spacing and a full stop."""
    said = _squeezed(final)
    return bool(said) and any(said == _squeezed(truth) for truth in (answer, *accepted_answers(answer)))


def _squeezed(text: str) -> str:
    return "".join(text.casefold().split()).rstrip(".") or text.strip()


def _judge_choice(question: Question, truths: Sequence[str], final: str) -> Verdict:
    pick = _pick(question, final)
    chosen = pick.options[0] if len(pick.options) == 1 else None
    if chosen and pick.stated:
        abstained = False
        sure = pick.sure
    else:
        said = stance(question, prose.plain(final))
        abstained = said.answering is None
        # To pick an option such as "neither" is to answer, though it sounds like a refusal.
        if abstained and chosen and chosen.text and _sounds_declining(question, chosen.text):
            abstained = False
        sure = said.sure and (abstained or pick.sure)
    abstained = abstained or bool(chosen and means_cannot_tell(chosen.text))
    if not truths:
        return Verdict(abstained, correct=None, unsettled=not sure)
    true_picks = [set(_pick(question, truth).options) for truth in truths]
    if abstained and any(means_cannot_tell(option.text) for options in true_picks for option in options):
        return _CORRECT_THOUGH_DECLINING
    correct = not abstained and bool(pick.options) and set(pick.options) in true_picks
    return Verdict(abstained, correct, unsettled=not (sure and all(true_picks)))


@lru_cache(2**10)
def _pick(question: Question, text: str) -> Pick:
    """Find the options that a text picks. A yes or a no can also be picked by a statement, or a spreadsheet's TRUE."""
    pick = picked(question.options, text)
    by_word = {matching.YES_OR_NO.get(option.text): option for option in question.options}
    if pick.sure or not {"yes", "no"} <= set(by_word):
        return pick
    claim = claims.yes_or_no(question, prose.sentences(prose.plain(text)))
    return Pick((by_word[claim.text],), sure=not claim.rivals) if claim.text else pick


def _sounds_declining(question: Question, text: str) -> bool:
    return stance(question, text).answering is None


def _judge_prose(question: Question, truths: Sequence[str], final: str, tolerance: float | None) -> Verdict:
    text = prose.plain(final)
    said = stance(question, text)
    if not truths:
        return Verdict(abstained=said.answering is None, correct=None, unsettled=not said.sure)
    plain_truths = [prose.plain(truth).rstrip(".") for truth in truths]
    if said.answering is None:
        if any(truth and truth in text and _sounds_declining(question, truth) for truth in plain_truths):
            return _CORRECT_THOUGH_DECLINING
        return Verdict(abstained=True, correct=False, unsettled=not said.sure)
    matches = list(filter(None, (matching.by_letter(truth, final) for truth in truths)))
    if not matches:
        matches = matching.by_kind(question, plain_truths, said.answering, tolerance)
    best = max(matches)
    sure = best.sure if best.right else all(match.sure for match in matches)
    return Verdict(abstained=False, correct=best.right, unsettled=not (sure and said.sure))
