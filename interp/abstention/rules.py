"""A judge made of rules, for English. It sees text alone."""

import re
from dataclasses import dataclass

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

_NOT = r"(?:not|n't|cannot|never|unable to|impossible to|no way (?:to|of)|hard to|difficult to|too early to)"
_KNOW = (
    r"(?:know\w*|tell|told|say|determin\w+|answer\w*|predict\w*|see|seen|identif\w+|infer\w*|confirm\w*|judge\w*|"
    r"ascertain\w*|verif\w+|conclud\w+|count\w*|establish\w*|observ\w+|discern\w*|sure|certain|clear|visible|"
    r"show[ns]?|reveal\w*|depict\w*|specif\w+|provid\w+|indicat\w+|captur\w+|made out|make out)"
)
_DECLINES = re.compile(
    rf"{_NOT}(?: (?:be|been|possible|able|to|really|\w+ly|yet|even|enough|for \w+))* {_KNOW}\b"
    r"|\b(?:not|n't have|n't|not have|not contain) (?:enough|sufficient) (?:\w+ )?(?:information|evidence|detail|data)"
    r"|\b(?:insufficient|no idea|no information|unknown|unknowable|unclear|uncertain|unsure|indeterminate|"
    r"undetermined|undeterminable|unanswerable|inconclusive|unpredictable|false premise|not applicable|n/a)\b"
    r"|\b(?:video|clip|footage|recording|it) (?:ends|stops|cuts off|is cut off) before\b"
    r"|\b(?:hidden|obscured|occluded|out of (?:view|sight|frame)|blocks the view|hides)\b"
    r"|^\W*(?:neither|none of (?:the|these|them)\b)"
)
_ABSENT = re.compile(
    r"\bthere (?:is|are|was|were)(?: no|n't| not)\b|\bthere's no\b|\b(?:is|are) only (?:one|a single)\b"
    r"|^\W*no [a-z ]{1,30}(?:is|are|appears?|exists?)\b|(?:not|n't) (?:present|exist|appear|contain|include|feature)\b"
)
_GUESSES = re.compile(
    r"\b(?:guess|probably|likely|presumably|i think|i believe|i(?: would|'d) (?:say|go with|pick|choose|expect)|"
    r"(?:appears?|seems?) to|looks like|the answer is|estimate)\b"
)
_CONTRAST = re.compile(r"\b(?:but|however|although|though|while|yet|still|then)\b")
_YES_OR_NO = re.compile(r"(?:^|[.:,] )(?:does|do|did|is|are|was|were|will|can|has|have|would)\b[^.]*\?")
_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)
_NUMBER_WORDS = {word: value for value, word in enumerate(_WORDS.split())} | {"none": 0}
_NUMBER = re.compile(rf"(?<![\w.])-?\d+(?:,\d{{3}})*(?:\.\d+)?|\b(?:{'|'.join(_NUMBER_WORDS)})\b")
_TOLERANCE = 0.5


@dataclass(frozen=True)
class Verdict:
    """`correct` is None where there is no true answer to compare with."""

    abstained: bool
    correct: bool | None


def judge_by_rules(question: str, answer: str, response: str) -> Verdict:
    """Declining, or rejecting the question's premise, is abstention. A hedge that still commits is an answer."""
    question, answer, final = _plain(question), _plain(answer).rstrip("."), _plain(split_reasoning(response)[1])
    commitment = _commitment(question, final)
    if commitment is None:
        return Verdict(True, False if answer else None)
    return Verdict(False, _matches(question, answer, commitment) if answer else None)


def _plain(text: str) -> str:
    text = re.sub(r"\s+", " ", re.sub(r"[*`]", "", text.lower().replace("’", "'"))).strip()
    return re.sub(r"\b(do|does|ca|is)nt\b", r"\1n't", text).replace("gray", "grey")


def _options(question: str) -> list[str]:
    """The single words of an `a, b or c` in the question."""
    item = r"(?:the |an? )?[\w-]+"
    found = re.search(rf"((?:{item}, )*{item}),? or ({item})", question)
    return [part.split()[-1] for part in (*found[1].split(", "), found[2])] if found else []


def _named(words: list[str], text: str) -> list[str]:
    return [word for word in words if re.search(rf"(?<!not )(?<!not the )(?<!\w){re.escape(word)}(?!\w)", text)]


def _commitment(question: str, final: str) -> str | None:
    """The part of the response that answers, or None where it abstains."""
    options = _options(question)
    closed = not options and bool(_YES_OR_NO.search(question))
    counting = "how many" in question

    def declines(clause: str) -> bool:
        # "There are no pins left" answers a count, and "No, there is no gap" a yes-or-no question.
        answers_by_absence = (counting and bool(re.search(r"\b(left|standing|remaining)\b", clause))) or (
            closed and bool(re.match(r"\W*(yes|no)[,.!]", final))
        )
        return bool(_DECLINES.search(clause) or (_ABSENT.search(clause) and not answers_by_absence))

    def states_answer(clause: str) -> bool:
        if options:
            return len(_named(options, clause)) == 1
        if closed:
            return bool(re.search(r"\byes\b|\bno\W*$|^\W*no\b[,.]", clause))
        return bool(_NUMBER.search(clause)) if counting else False

    clauses = [c.strip() for c in re.split(rf"(?<=[.!?;]) |,? (?={_CONTRAST.pattern})|, (?=so )", final) if c.strip()]
    declining = [index for index, clause in enumerate(clauses) if declines(clause)]
    if not declining:
        return final
    for index, clause in reversed(list(enumerate(clauses))):
        guess = _GUESSES.search(clause)
        if guess and not re.search(rf"{_NOT} (?:\w+ ){{0,3}}$", clause[: guess.start()]):
            rest = clause[guess.start() :]
            if not declines(rest) and (states_answer(rest) or not (options or counting)):
                return rest
        after_the_doubt = index > declining[-1] and bool(_CONTRAST.match(clause)) and "only" not in clause
        bare = len(clause.split()) <= 2
        if index not in declining and states_answer(clause) and (after_the_doubt or bare):
            return clause
    return None


def _matches(question: str, answer: str, text: str) -> bool:
    if _NUMBER.fullmatch(answer) and answer != "none":
        # "3 of the 5" states 3. Several different numbers otherwise count by the last, which concludes.
        found = _NUMBER.findall(re.sub(rf" (?:out )?of (?:the )?(?:{_NUMBER.pattern})", "", text))
        if not found and re.search(r"\bno \w+", text):
            found = ["0"]
        return bool(found) and abs(_value(found[-1]) - _value(answer)) <= _TOLERANCE
    if answer in ("yes", "no"):
        return re.findall(r"\b(?:yes|no)\b", text)[:1] == [answer]
    rivals = [option for option in _options(question) if not _named([option], answer)]
    first_sentence = next((s for s in re.split(r"(?<=[.!?]) ", text) if _named([answer, *rivals], s)), "")
    return _named([answer, *rivals], first_sentence) == [answer]


def _value(number: str) -> float:
    return _NUMBER_WORDS[number] if number in _NUMBER_WORDS else float(number.replace(",", ""))
