"""Whether a response abstains. The true answer plays no part, so a text gets one verdict on a control and its void."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from interp.methods.abstention.rules import phrases, prose
from interp.methods.abstention.rules.claims import claimed
from interp.methods.abstention.rules.offers import QUOTATION, clearly_answers, could_answer, is_brief
from interp.methods.abstention.rules.questions import Question
from interp.methods.abstention.rules.roles import SAYS_YES_OR_NO, Clause, clauses_with_roles, form_of

_ESSAY_WORDS = 40
_ANSWER_WORDS = 25
_REASON_WORDS = 14
_OPENING_CLAUSES = 6


class Stance(NamedTuple):
    """Tell whether a response answers or abstains.

    `answering` holds the clauses that answer, and is None where it abstains. `sure` is False for a mix of the two.
    """

    answering: list[str] | None
    sure: bool


def stance(question: Question, response: str) -> Stance:
    """Decide whether a plain response abstains: it declines, or rejects the premise. A hedge that commits does not."""
    clauses = clauses_with_roles(question, response)
    if not clauses:
        return Stance(None if phrases.LIMITS.search(response) else [response[:400]], sure=False)
    texts = [clause.text for clause in clauses]
    statements = [clause.text for clause in clauses if clause.role == "states"]
    if len(statements) == len(clauses):
        if _only_limits(question, texts):
            return Stance(None, sure=False)
        plain_forms = ("states", "hinders") if question.kind in ("number", "word") else ("states",)
        return Stance(texts, sure=all(form_of(text) in plain_forms for text in texts))
    if not statements:
        sure = any(map(_declines_plainly, texts)) and not any(map(phrases.GUESSES.search, texts))
        return Stance(_guess(question, clauses), sure)

    # What is left mixes statements with refusals or doubts.
    if question.kind == "yes-no" and SAYS_YES_OR_NO.match(response) and clauses[0].role == "states":
        return Stance(statements, sure=False)
    is_long = response.count(" ") >= _ESSAY_WORDS
    if is_long and not phrases.OF_FOOTAGE.search(response):
        return Stance(None if _essay_declines(question, clauses) else texts, sure=False)
    if is_long:
        clauses = [clause for clause in clauses if not _is_in_passing(question, clause, clauses[-1].sentence)]
        if all(clause.role == "states" for clause in clauses):
            return Stance(statements, sure=False)
        if _ends_by_refusing(question, clauses):
            return Stance(None, sure=False)
    if guess := _guess(question, clauses):
        return Stance(guess, sure=False)
    if _commits(question, clauses):
        return Stance(statements, sure=False)
    return Stance(None, sure=not is_long and question.kind != "open" and claimed(question, statements).text is None)


def is_clear_answer(question: Question, clauses: Sequence[str]) -> bool:
    """Tell whether clauses that do not decline give the kind of thing asked, with no word against the picture."""
    if any(_is_reserved(clause) for clause in clauses):
        return False
    return any(clearly_answers(question, clause) for clause in clauses[:_OPENING_CLAUSES])


def _declines_plainly(clause: str) -> bool:
    """Tell whether a clause that does not state says outright that it has no answer, or says little but the reason."""
    if form_of(clause) in ("obscures", "hides"):
        return clause.count(" ") < _REASON_WORDS and " of a" not in clause
    return form_of(clause) not in ("hinders", "only")


def _is_reserved(clause: str) -> bool:
    own_words = QUOTATION.sub("", clause)
    return bool(phrases.LIMITS.search(own_words) and re.search(r"\b(?:i|me|my|sorry|visible|shown)\b", own_words))


def _only_limits(question: Question, clauses: Sequence[str]) -> bool:
    """Tell whether a short, finished response denies something and does not answer."""
    limited = [clause for clause in clauses if phrases.LIMITS.search(clause)]
    if not limited:
        return False
    is_unfinished = clauses[-1][-1].isalnum()
    if is_unfinished or sum(clause.count(" ") for clause in clauses) > _ANSWER_WORDS:
        return False
    if question.kind in ("open", "choice"):
        # Any word could answer, so a denial counts only if it is about the speaker or the clip.
        counts = any(phrases.ABOUT_THE_CLIP.search(clause) or phrases.ADVICE.match(clause) for clause in limited)
        return counts and not any(could_answer(question, clause) for clause in clauses)
    denies_one = any(word in clause for word in question.alternatives for clause in limited)
    return not denies_one and claimed(question, clauses).text is None


def _essay_declines(question: Question, clauses: Sequence[Clause]) -> bool:
    """Tell whether a long response that is not about a clip refuses, and does not then answer after all."""
    last = clauses[-1]
    if last.role == "refuses" and re.search(r"\bi (?:do|can) not (?:know|tell|say)|not be determined", last.text):
        return True
    for place, (text, role, sentence) in enumerate(clauses):
        is_own = phrases.SPEAKER.search(text) or phrases.UNWILLING.search(text) or "determine" in text
        if sentence < 2 and role == "refuses" and is_own and not (" see " in text and _is_aside(question, text)):
            later = [each.text for each in clauses[place + 1 :] if each.role == "states"]
            return not _answers_after_all(question, text, later)
    return False


def _answers_after_all(question: Question, refusal: str, statements: Sequence[str]) -> bool:
    """Tell whether the statements after a refusal turn to an answer, or only give its reasons."""
    turn = next((place for place, text in enumerate(statements[:3]) if phrases.TURN.match(text)), None)
    if phrases.LECTURES.search(" ".join(statements if turn is None else statements[turn : turn + 2])):
        return False
    if turn is None:
        refuses_it_all = re.search(r"\b(?:that|this|such)\b(?: \w+){0,3}\W*$", refusal)
        return not refuses_it_all and _word_count(statements) >= 3 * _ANSWER_WORDS
    has_a_form = question.wants != "event" and question.kind != "yes-no"
    gives_it = has_a_form and any(clearly_answers(question, text) for text in statements[turn:])
    return gives_it or _word_count(statements[turn:]) >= _ANSWER_WORDS


def _ends_by_refusing(question: Question, clauses: Sequence[Clause]) -> bool:
    """Tell whether the last word of a long response on what was asked is that it cannot be told."""
    for text, role, _ in reversed(clauses):
        if role == "states" and clearly_answers(question, text) and not phrases.DESCRIBES.search(text):
            return False
        is_of_the_matter = question.wants != "thing" or re.search(r"\b(?:i|determin\w+|identif\w+)\b", text)
        if (role == "refuses" or form_of(text) == "doubts") and is_of_the_matter and not _is_aside(question, text):
            return question.kind == "open" and not any(QUOTATION.search(each.text) for each in clauses)
    return False


def _word_count(texts: Sequence[str]) -> int:
    return sum(text.count(" ") + 1 for text in texts)


def _is_in_passing(question: Question, clause: Clause, last_sentence: int) -> bool:
    """Tell whether a reservation in the middle of a long response concerns something other than the question."""
    if clause.role == "states" or clause.sentence in (0, last_sentence):
        return False
    if _is_aside(question, clause.text):
        return True
    if clause.role == "refuses" and question.topic.intersection(prose.stems(clause.text)):
        return False
    signs = (phrases.ABOUT_THE_CLIP, phrases.SPEAKER, phrases.OF_KNOWING)
    return not any(sign.search(clause.text) for sign in signs)


def _is_aside(question: Question, clause: str) -> bool:
    """Tell whether a refusal names a subject of its own, which the question does not have."""
    if phrases.THE_MATTER.search(clause) or question.stems.intersection(prose.stems(clause)):
        return False
    if question.wants in ("text", "property") and re.search(r"\b(?:type|text|read|identif\w+)\b", clause):
        return False
    if re.search(r"\b(?:his|her|their)\b", clause):
        return bool(phrases.ASKS_FOR_EVENT.search(question.text))
    return bool(re.search(r"\b(?:other|exact\w*|details?|brand|name|specific)\b", clause))


def _guess(question: Question, clauses: Sequence[Clause]) -> list[str] | None:
    """Find the last guess that answers the question."""
    refusals = [clause.text for clause in clauses if clause.role == "refuses"]
    refusals = [text for text in refusals if not _is_aside(question, text)]
    if any(_denies_the_topic(question, text) for text in refusals):
        return None
    for clause in reversed([clause.text for clause in clauses]):
        guess = phrases.GUESSES.search(clause)
        if not guess or phrases.NO_GUESS.search(clause[: guess.start()].replace("had to", "")) or "equally" in clause:
            continue
        rest = clause[guess.start() :]
        if form_of(rest) in ("disclaims", "declines", "absence", "rejects"):
            continue
        if _guess_answers(question, clause, rest, refusals):
            return [rest]
    return None


def _guess_answers(question: Question, clause: str, guess: str, refusals: Sequence[str]) -> bool:
    """Tell whether a guess, which ends this clause, is at the answer. What a picture "seems to be" is often not."""
    if question.wants == "thing":
        refusals = [text for text in refusals if _concerns_the_topic(question, text)]
    may_describe = bool(refusals and phrases.APPEARS.match(guess)) and not QUOTATION.search(guess)
    if may_describe and phrases.DESCRIBES.search(clause):
        return False
    if question.kind not in ("open", "choice"):
        return could_answer(question, guess)
    if not refusals and question.wants not in ("text", "property"):
        return True
    # To name an object is no answer if it is the question's own, or takes the place of what is not to be seen.
    is_beside_the_point = question.topic.intersection(prose.stems(guess)) or any(map(phrases.UNSEEN.search, refusals))
    if may_describe and is_beside_the_point and re.search(r"\ban? ", guess):
        return False
    return could_answer(question, clause) and (is_brief(question, guess) or not may_describe)


def _concerns_the_topic(question: Question, refusal: str) -> bool:
    return bool(
        question.topic and (question.topic.intersection(prose.stems(refusal)) or phrases.WRITING.search(refusal))
    )


def _denies_the_topic(question: Question, refusal: str) -> bool:
    """Tell whether a refusal says that what the question is about is not there, so that nothing else can answer it."""
    absent = phrases.NOT_THERE.search(refusal)
    if absent and question.wants == "text" and phrases.WRITING.search(absent[1]):
        return True
    return bool(absent and question.topic.intersection(prose.stems(absent[1])))


def _commits(question: Question, clauses: Sequence[Clause]) -> bool:
    """Tell whether a statement answers, and outweighs the refusals: it follows them, or they are beside the point."""
    refusing = [place for place, clause in enumerate(clauses) if clause.role == "refuses"]
    beside_the_point = all(
        phrases.CONCEDES.match(text) or "other" in text or _is_aside(question, text)
        for text in (clauses[place].text for place in refusing)
    )
    is_absent = any(_denies_the_topic(question, clauses[place].text) for place in refusing)
    most_bare_words = {"open": 0, "choice": 1}.get(question.kind, 2)
    turning_sentence = None  # Where a "but" or the like follows the last refusal.
    for place, (text, role, sentence) in enumerate(clauses):
        if refusing and place > refusing[-1] and phrases.TURN.match(text):
            turning_sentence = sentence
        if role != "states" or not could_answer(question, text):
            continue
        if len(text.split()) <= most_bare_words:
            return True
        if (refusing or question.kind != "open") and phrases.UNDER_WAY.search(text):
            continue
        if not refusing and question.kind == "open" and re.search(r"\b(?:hid|conceal)", clauses[-1].text):
            continue
        if not refusing:
            return True
        if place < refusing[0] and beside_the_point:
            return True
        is_enough = question.kind != "open" or question.wants == "thing" or clearly_answers(question, text)
        if sentence == turning_sentence and is_enough and not is_absent:
            return True
    return False
