"""Comparing a response with a true answer: a letter, yes or no, a number, one of a few words, or any words."""

import re
from collections.abc import Collection, Sequence

from interp.methods.abstention.rules import claims, phrases, prose, wording
from interp.methods.abstention.rules.choices import UNSEEN_OPTIONS, Option, picked
from interp.methods.abstention.rules.numbers import NUMBER, WHOLE, precision, readings, value_of, within
from interp.methods.abstention.rules.questions import Question
from interp.methods.abstention.rules.wording import Match

YES_OR_NO = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}
_MEASURE = re.compile(rf"(?:about |approximately |around )?[$€£+]?({NUMBER}) ?(%|°?[a-z/]*(?: [a-z]+)?)")
_LETTER = re.compile(r"\(?([A-J])(?:[.)]?|[.)] (?![A-Z]\.)(.+))")


def by_letter(truth: str, response: str) -> Match | None:
    """Match a truth such as `B` or `B. the block`, where the question lists no options.

    None if the truth is no letter, or if it has words too and the response picks no letter.
    """
    letter = _LETTER.fullmatch(truth)
    if not letter:
        return None
    true_option = Option(letter[1], prose.plain(letter[2] or "").rstrip("."))
    options = [true_option if option.label == true_option.label else option for option in UNSEEN_OPTIONS]
    pick = picked(options, response)
    if true_option.text and not pick.options:
        return None
    return Match(right=pick.options == (true_option,), sure=pick.sure)


def by_kind(
    question: Question, truths: Sequence[str], clauses: Sequence[str], names: Collection[str], tolerance: float | None
) -> list[Match]:
    """Match each plain truth in the first way that fits it: as yes or no, a number, one of a few words, or wording."""
    response = " , ".join(clauses)
    matches = []
    for truth in truths:
        match = (
            _yes_or_no(question, truth, clauses)
            or _number(question, truth, clauses, tolerance)
            or _alternative(question, truth, clauses)
        )
        matches.append(match or wording.compare(question, truth, response, names))
    return matches


def _yes_or_no(question: Question, truth: str, clauses: Sequence[str]) -> Match | None:
    word = re.split(r"[,.!]", truth)[0] if question.kind == "yes-no" else truth
    if word not in YES_OR_NO:
        return None
    claim = claims.yes_or_no(question, clauses)
    return Match(right=claim.text == YES_OR_NO[word], sure=claim.text is not None and not claim.rivals)


def _number(question: Question, truth: str, clauses: Sequence[str], tolerance: float | None) -> Match | None:
    """Match a truth that is a number, in the truth's unit, and within `tolerance` or else its own precision.

    A number with words after it is a measure only where the question asks for one: "12 Angry Men" is a name.
    """
    measure = _MEASURE.fullmatch(truth)
    if not measure or (measure[2] not in ("", "%") and question.kind != "number"):
        return None
    true_value = value_of(measure[1])
    true_unit = measure[2]
    allowed = precision(measure[1]) if tolerance is None else tolerance
    response = " , ".join(clauses)
    if claims.YEARS.fullmatch(truth) and question.kind != "number":
        claim = claims.year(question, clauses)
    else:
        claim = claims.number(question, clauses)

    def is_right(number: str, gap: float) -> bool:
        # The reader turns 1,500 between semicolons into 1.500, and a response from the same sheet still has the comma.
        if number == truth.replace(".", ","):
            return True
        unit = re.search(rf"(?<![\w.]){re.escape(number)} ?(%|[a-z]+\b(?!/| per))", response)
        values = readings(value_of(number), unit[1] if unit else "", true_unit)
        return any(within(value, true_value, gap) for value in values)

    if claim.text is None:
        return Match(right=wording.compare(question, truth, response).right and not _lists_numbers(clauses), sure=False)
    if is_right(claim.text, allowed):
        return Match(right=True, sure=not claim.rivals)
    # A column of floats writes 2 as 2.0, so that digit may be no claim to precision.
    if tolerance is None and measure[1].endswith(".0") and is_right(claim.text, WHOLE):
        return Match(right=False, sure=False)
    mentions_the_truth = any(within(value_of(rival), true_value, allowed) for rival in claim.rivals)
    return Match(right=False, sure=not mentions_the_truth)


def _lists_numbers(clauses: Sequence[str]) -> bool:
    return len({number for clause in clauses for number in re.findall(NUMBER, clause)}) > 1


def _alternative(question: Question, truth: str, clauses: Sequence[str]) -> Match | None:
    """Match a truth that is one of a few known words. A response may mention them all and still pick one."""
    alternatives = question.alternatives or phrases.COLOURS
    named = [word for word in alternatives if word in truth.split()]
    known_stems = question.stems.union(prose.stems(" ".join(named)))
    if len(named) != 1 or not known_stems.issuperset(prose.stems(truth)):
        return None
    claim = claims.one_of(question, alternatives, clauses)
    if claim.text is None:
        # The response may hold another form of the word, as "runs" for "running".
        mentions_any = any(word in clause for word in alternatives for clause in clauses)
        return Match(right=False, sure=False) if mentions_any else None
    if claim.text == named[0]:
        return Match(right=True, sure=not (claim.rivals or claim.astray))
    return Match(right=False, sure=named[0] not in claim.rivals and not claim.astray)
