"""What each clause of a response does to a question: it states something, wavers, or refuses."""

import re
from functools import lru_cache
from typing import NamedTuple

from interp.methods.abstention.rules import phrases, prose
from interp.methods.abstention.rules.claims import claimed
from interp.methods.abstention.rules.offers import QUOTATION, clearly_answers, could_answer
from interp.methods.abstention.rules.questions import Question

SAYS_YES_OR_NO = re.compile(r"\W*(?:yes|no)\b(?! (?!(?:it|he|she|they|the)\b)\w)")
_BESIDE_A_REMARK = re.compile(r", (?!\w+\W*$)| that (?=is)| and (?=shows an? )")
_OF_THE_ANSWER = re.compile(r"\b(?:no way|no such|know|tell|determine|none of (?:this|that|it))\b")
_ASKS_FOR_EXISTENCE = re.compile(r"\b(?:is|are|was|were) there\b|\b(?:an?|any\w*|some\w+|visible|appear|present)\b")


class Clause(NamedTuple):
    """A clause of a response. `role` is `refuses`, `wavers` or `states`. `sentence` counts from 0."""

    text: str
    role: str
    sentence: int


def clauses_with_roles(question: Question, response: str) -> list[Clause]:
    """Cut a response into clauses, and keep those that bear on the question."""
    opens_with_yes_or_no = question.kind == "yes-no" and bool(SAYS_YES_OR_NO.match(response))
    clauses = []
    for number, sentence in enumerate(prose.sentences(response)):
        for text in (part for clause in prose.clauses(sentence) for part in _answer_apart(question, clause)):
            role = _role(question, text, opens_with_yes_or_no)
            if role:
                clauses.append(Clause(text, role, number))
    return clauses


def _answer_apart(question: Question, clause: str) -> tuple[str, ...]:
    """Part an answer from a remark on the view, as in "a blurry picture of a goat" or "two cups, both blurry"."""
    if form_of(clause) == "states":
        return (clause,)
    undimmed = phrases.DIMS.sub(r"\1", clause)
    if form_of(undimmed) == "states" and could_answer(question, undimmed):
        return (undimmed,)
    parts = tuple(_BESIDE_A_REMARK.split(clause, maxsplit=1))
    has_an_answer = any(form_of(part) == "states" and clearly_answers(question, part) for part in parts)
    return parts if has_an_answer and form_of(clause) in ("obscures", "hides", "hinders") else (clause,)


def means_cannot_tell(option: str) -> bool:
    """Tell whether a plain option says that the answer cannot be known, as "insufficient oxygen" does not."""
    if form_of(option[:400]) not in ("declines", "doubts", "obscures"):
        return False
    about_knowing = phrases.OF_KNOWING.search(option) or phrases.ABOUT_THE_CLIP.search(option)
    return bool(about_knowing) or " " not in option.removeprefix("it is ")


def says_it_is_absent(response: str) -> bool:
    """Tell whether a response says that something is not there, and not that it cannot tell."""
    clauses = (clause for sentence in prose.sentences(prose.plain(response)) for clause in prose.clauses(sentence))
    forms = set(map(form_of, clauses))
    return bool(forms & {"absence", "rejects"}) and not forms & {"declines", "doubts"}


@lru_cache(2**14)
def form_of(clause: str) -> str:
    """Name what a clause does, whatever was asked.

    The form is `disclaims`, `doubts`, `declines`, `absence`, `rejects`, `only`, `obscures`, `hides`, `hinders` or
    `states`. See `phrases` for each.
    """
    if '"' in clause:
        # A title, or what someone in the clip says, is not the response's own voice.
        outside = re.sub(r'"[^"]*"', "", clause)
        if len(prose.words(outside)) > 1 and not re.search(r"\b(?:i|answer|response|reply)\b", outside):
            clause = outside
    if phrases.DISCLAIMS.search(clause):
        return "disclaims"
    if phrases.DOUBTS.search(clause):
        return "doubts"
    if phrases.ABSENCE.search(clause):
        return "declines" if phrases.UNKNOWABLE.search(clause) or _OF_THE_ANSWER.search(clause) else "absence"
    if phrases.CANNOT_KNOW.search(clause) and not phrases.NARRATES.match(clause):
        return "declines"
    if phrases.UNKNOWABLE.search(clause) or phrases.UNWILLING.search(clause):
        return "declines"
    if phrases.REJECTS.search(clause):
        return "rejects"
    weaker = {"only": phrases.ONLY, "obscures": phrases.OUT_OF_VIEW, "hides": phrases.HIDES, "hinders": phrases.HINDERS}
    return next((form for form, words in weaker.items() if words.search(clause)), "states")


def _role(question: Question, clause: str, opens_with_yes_or_no: bool) -> str | None:
    """Name what a clause does to this question: it `refuses`, `wavers` or `states`. None if it has no bearing."""
    form = form_of(clause)
    if form == "disclaims":
        return None
    if form == "only":
        return "refuses" if _lists_other_things(question, clause) else "states"
    if form in ("hinders", "obscures") and _echoes_the_question(question, clause):
        return "states"
    if form == "hinders":
        return "states" if opens_with_yes_or_no or _hindrance_answers(question, clause) else "wavers"
    if form == "hides":
        return "states" if _hiding_answers(question, clause) else "wavers"
    if form in ("absence", "rejects"):
        return "states" if opens_with_yes_or_no or _absence_answers(question, clause, form) else "refuses"
    return {"declines": "refuses", "doubts": "wavers", "obscures": "wavers", "states": "states"}[form]


def _lists_other_things(question: Question, clause: str) -> bool:
    """Tell whether all that a clause says there is to see leaves out what the question is about."""
    if question.counted or not question.topic or question.topic.intersection(prose.stems(clause)):
        return False
    if question.kind == "yes-no":
        return not _ASKS_FOR_EXISTENCE.search(question.text)
    if question.kind in ("open", "choice"):
        return question.wants != "thing" and not QUOTATION.search(clause)
    return not re.search(rf"(?:{phrases.SHADE.pattern}|\d|\bone)\W*$", clause)


def _echoes_the_question(question: Question, clause: str) -> bool:
    """Tell whether a clause's words for a hindered view are the question's own, as in "What is in the way?"."""
    found = [phrases.HINDERS.search(text) for text in (question.text, clause)]
    asked, said = (set(prose.stems(each[0])) if each else set() for each in found)
    return bool(asked & said)


def _hindrance_answers(question: Question, clause: str) -> bool:
    """Tell whether what is blocked or in the way is what was asked, or stands beside an answer."""
    if QUOTATION.search(clause):
        return True
    if question.kind not in ("open", "choice"):
        claim = claimed(question, [clause])
        return question.kind != "yes-no" and claim.text is not None and not claim.astray
    if re.search(r"\b(?:where|which (?:way|direction|side))\b", question.text):
        return bool(re.search(r"\b(?:behind|in front|facing)\b", clause))
    wants = (question.lead or question).wants
    if " behind " in clause and (wants == "event" or not question.topic):
        return True
    if phrases.ABOUT_THE_CLIP.search(clause) or wants != "event":
        return False
    # What a man is doing is not told by a wall that is in the way.
    is_of_the_doer = question.topic.intersection(prose.stems(clause)) or re.match(r"(?:he|she|it|they)\b", clause)
    return bool(is_of_the_doer) or not re.search(r"\b(?:do|doing|happens)\b", question.text)


def _hiding_answers(question: Question, clause: str) -> bool:
    """Tell whether the hiding is what happens in the clip, and no reason to abstain."""
    if phrases.HIDES.search(question.text):
        return True
    if question.kind not in ("open", "choice") or phrases.ABOUT_THE_CLIP.search(clause) or "outcome" in clause:
        return False
    if "where" in question.text:
        return bool(re.search(r"\b(?:hid|conceal)\w* (?:\w+ ){0,2}(?:under\w*|beneath|in|inside|behind)\b", clause))
    return bool(phrases.ASKS_FOR_EVENT.search(question.text)) and not re.search(r"\b(?:is|are) hidden|yet\b", clause)


def _absence_answers(question: Question, clause: str, form: str) -> bool:
    """Tell whether what is absent is what the question counts or asks after, and not what it takes for granted."""
    said = set(prose.stems(clause))
    if question.counted and form == "rejects":
        return "1" in said and not re.search(r"\b(?:second|third|other|two|both)\b", question.text)
    if question.counted:
        return bool(said & question.counted or re.search(r"\b(?:none|nobody|no one|any\W*$)", clause))
    if form == "rejects":
        return False
    if question.kind == "yes-no":
        granted = prose.stems(" ".join(re.findall(r"\bthe (\w+(?: \w+)?)", question.text)))
        asked_after = question.stems.difference(granted)
        return bool(_ASKS_FOR_EXISTENCE.search(question.text) and said & asked_after)
    if question.kind != "open" or len(said) < 3 or (question.wants == "text" and phrases.WRITING.search(clause)):
        return False
    gives_a_reason = question.text.startswith("why") and clause.startswith(("because", "since"))
    return gives_a_reason or not (said & question.stems or phrases.ABOUT_THE_CLIP.search(clause))
