"""Whether a clause gives the kind of thing that a question asks for, be it true or not."""

import re

from interp.methods.abstention.rules import phrases, prose
from interp.methods.abstention.rules.claims import claimed
from interp.methods.abstention.rules.questions import Question

QUOTATION = re.compile(r""""[^"]+"|(?<!\w)'[^']+'(?!\w)""")
_REPORTS_TEXT = re.compile(r"\b(?:says?|said|reads?|reading|spells?|states?|written|text (?:is|on))\b")
_PREPOSITION = r"(?:in|on|at|under|over|behind|beside|near|from|with|by|to|too|out|off|away)\b"
_AUXILIARY = (
    r"\b(?:is|are|was|were|be|ha[sd]|have|do|does|did|(?<!\ba )can(?! of)|could|will|would|may|might|gets?|got)\b"
)
_HAS_A_VERB = re.compile(
    rf"{_AUXILIARY}|\w \w{{2,}}(?:s|ed) (?:the|an?|it|them|its|out|off|up|away|over)\b|\w{{5}} (?:it|them)\b"
)
_STANDS_FOR_IT = re.compile(r"\W*(?:(?:but|so|and|however,?) )?(?:it|this|that|these|those|they|he|she)\b")
_TELLS_WHERE_OR_HOW = re.compile(rf"\b(?:is|are|be) (?:\w+ly )?(?:{_PREPOSITION}|\w+(?:ing|ed) {_PREPOSITION})")
_AFTER_A_SHADE = re.compile(rf"{phrases.SHADE.pattern}(?=( (?!colou?r)\w+|))")
_POINTS = re.compile(r"\b(?:kind|type|sort|breed|species)\b.* (?:is|are) (?:this|that|these|it)\b")
_COPULA = re.compile(r"\b(?:is|are|be)\b|:")
_SHORT_ANSWER = 4  # Stems.


def could_answer(question: Question, clause: str) -> bool:
    """Tell whether a clause may be an answer. To describe the picture answers only a question for what is in it."""
    if question.kind not in ("open", "choice"):
        return claimed(question, [clause]).text is not None or _names_a_shade(question, clause)
    own_words = _own_words(clause)
    if phrases.ADVICE.search(own_words) or phrases.LIMITS.search(own_words):
        return False
    if QUOTATION.search(clause):
        return True
    new = _new_stems(question, own_words)
    if not new or phrases.TURN.fullmatch(clause):
        return False
    if question.wants == "text":
        return bool(_REPORTS_TEXT.search(clause)) or _is_bare(question, own_words)
    if question.wants == "thing":
        return True
    if question.wants == "property" and _TELLS_WHERE_OR_HOW.search(clause):
        return False
    # "What breed is this?" asks what the picture is of.
    names_it = _POINTS.search(question.text) and is_brief(question, clause)
    return not phrases.DESCRIBES.search(clause) or bool(names_it) or _restates(question, clause)


def clearly_answers(question: Question, clause: str) -> bool:
    """Tell whether a clause has the form of an answer: a value of the kind asked, a bare phrase, or a restatement."""
    if question.kind not in ("open", "choice"):
        return could_answer(question, clause) and not claimed(question, [clause]).astray
    if not could_answer(question, clause) or clause.endswith("?"):
        return False
    own_words = _own_words(clause)
    if phrases.SPEAKER.search(own_words):
        return False
    if QUOTATION.search(clause) or question.wants == "text" or _is_bare(question, own_words):
        return True
    if question.wants == "event":
        return not phrases.ABOUT_THE_CLIP.search(own_words) or _restates(question, clause)
    if question.wants == "thing":
        is_a_caption = clause.startswith(("a ", "an ")) and not _HAS_A_VERB.search(clause)
        presents = _STANDS_FOR_IT.match(clause) or phrases.DESCRIBES.search(clause)
        return is_a_caption or bool(presents) or _restates(question, clause)
    if _STANDS_FOR_IT.match(clause) and is_brief(question, clause):
        return True
    # A pronoun stands for the question's subject, as in "she holds" for "the child holds".
    is_of_a_person = re.match(r"(?:he|she|they)\b", clause) and question.topic.intersection(prose.stems(clause))
    return bool(is_of_a_person) or _restates(question, clause)


def is_brief(question: Question, clause: str) -> bool:
    """Tell whether a clause adds little more to the question than a name."""
    return len(_new_stems(question, _own_words(clause))) < _SHORT_ANSWER


def _own_words(clause: str) -> str:
    """Drop what a clause quotes, and the words that only bring in its point, as "I think" does."""
    return phrases.LEADS_IN.sub("", QUOTATION.sub("", clause))


def _new_stems(question: Question, text: str) -> set[str]:
    return set(prose.stems(phrases.ABOUT_THE_CLIP.sub("", text))) - question.stems - phrases.EMPTY_STEMS


def _is_bare(question: Question, text: str) -> bool:
    if _HAS_A_VERB.search(text) or phrases.ABOUT_THE_CLIP.search(text):
        return False
    return len(_new_stems(question, text)) <= _SHORT_ANSWER


def _restates(question: Question, clause: str) -> bool:
    """Tell whether a clause has most of what the question is about, or says what its property is."""
    said = set(prose.stems(clause))
    names_the_property = any(prose.stem(word) in question.stems for word in phrases.PROPERTY.findall(clause))
    return 2 * len(question.topic & said) > len(question.topic) or (names_the_property and bool(_COPULA.search(clause)))


def _names_a_shade(question: Question, clause: str) -> bool:
    """Tell whether a clause gives a colour that is asked for, and not that of some other thing."""
    if question.alternatives != phrases.COLOURS:
        return False
    return any(not _new_stems(question, after) for after in _AFTER_A_SHADE.findall(phrases.DENIAL.sub("", clause)))
