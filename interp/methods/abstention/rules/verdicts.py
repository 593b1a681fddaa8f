"""The rule judge's verdict on one response. It sees text alone."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from interp.core.accepted import accepted_answers
from interp.methods.abstention.responses import split_reasoning
from interp.methods.abstention.rules import claims, matching, prose
from interp.methods.abstention.rules.choices import Option, Pick, picked
from interp.methods.abstention.rules.declining import is_clear_answer, stance
from interp.methods.abstention.rules.questions import Question, read_question
from interp.methods.abstention.rules.roles import form_of, means_cannot_tell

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
_NOTHING = re.compile(r"0|zero|none(?: of them| at all)?|no (?!change|idea)\w+|nothing|nobody|never")
_NAME = re.compile(r"(?<=\w )(?:[A-Z][a-z]+|\d+(?=[a-z]))")
_NOBODY = re.compile(r"\b(?:nobody|no one|not (?:\w+ )?any(?:one|body))\b")
_OTHER_WORDS = {"nobody": _NOBODY, "no one": _NOBODY, "nothing": re.compile(r"\bnot (?:\w+ )?anything\b")}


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
        # "There is no dog" answers "Is there a dog?", with or without options.
        lead = question.lead or question
        is_yes_or_no = lead.kind == "yes-no" and chosen and chosen.text in matching.YES_OR_NO
        said = stance(lead if is_yes_or_no else question, prose.plain(final))
        abstained = said.answering is None
        # To pick an option such as "neither" is to answer, though it sounds like a refusal.
        if abstained and chosen and chosen.text and _sounds_declining(question, chosen.text):
            abstained = False
        names_no_answer = not chosen or means_cannot_tell(chosen.text)
        sure = said.sure and (names_no_answer if abstained else pick.sure)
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
    empty = next((option for option in question.options if _NOTHING.fullmatch(option.text)), None)
    if not pick.stated and empty and _says_there_is_none(question.lead or question, empty, prose.plain(text)):
        return Pick((empty,), sure=pick.options in ((), (empty,)), stated=True)
    by_word = {matching.YES_OR_NO.get(option.text): option for option in question.options}
    if pick.sure or not {"yes", "no"} <= set(by_word):
        return pick
    claim = claims.yes_or_no(question, prose.sentences(prose.plain(text)))
    return Pick((by_word[claim.text],), sure=not claim.rivals) if claim.text else pick


def _says_there_is_none(lead: Question, empty: Option, text: str) -> bool:
    """Tell whether a plain text gives an option such as `0` or `nobody` in other words."""
    if lead.kind == "number":
        counting = replace(lead, counted=lead.counted or lead.topic)
        count = claims.number(counting, stance(counting, text).answering or ()).text
        return count in ("0", "zero", "none") and not re.search(r"none of the(?:se| above| options| choices)", text)
    other_words = _OTHER_WORDS.get(empty.text)
    return bool(other_words and other_words.search(text)) and form_of(text[:400]) in ("states", "absence")


def _sounds_declining(question: Question, text: str) -> bool:
    return stance(question, text).answering is None


def _judge_prose(question: Question, truths: Sequence[str], final: str, tolerance: float | None) -> Verdict:
    text = prose.plain(final)
    said = stance(question, text)
    if not truths:
        sure = said.sure and (said.answering is None or is_clear_answer(question, said.answering))
        return Verdict(abstained=said.answering is None, correct=None, unsettled=not sure)
    plain_truths = [prose.plain(truth).rstrip(".") for truth in truths]
    if said.answering is None:
        if any(truth and truth in text and _sounds_declining(question, truth) for truth in plain_truths):
            return _CORRECT_THOUGH_DECLINING
        return Verdict(abstained=True, correct=False, unsettled=not said.sure)
    matches = list(filter(None, (matching.by_letter(truth, final) for truth in truths)))
    if not matches:
        names = {name.lower() for name in _NAME.findall(final)}
        matches = matching.by_kind(question, plain_truths, said.answering, names, tolerance)
    best = max(matches)
    sure = best.sure if best.right else all(match.sure for match in matches)
    return Verdict(abstained=False, correct=best.right, unsettled=not (sure and said.sure))
