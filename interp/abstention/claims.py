"""Finding the answer that a response gives."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from interp.abstention import phrases

_NUMERAL = r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?"
_TENS, _UNITS = (
    "|".join(w for w, n in phrases.CARDINALS.items() if low <= n < high) for low, high in ((20, 99), (1, 10))
)
_NUMBER = rf"{_NUMERAL}|\b(?:(?:{_TENS})[- ](?:{_UNITS})|{'|'.join(phrases.CARDINALS)})\b"
_PRONOUN_ONE = re.compile(rf"\b(?:the|this|that|which|no|any|last|first|other|each|{'|'.join(phrases.COLOURS)}) $")
_COMMON = frozenset(
    "the does did what which how many much with that this when from are was were have been into".split()
)


@dataclass(frozen=True)
class Question:
    """`kind` is `number`, `yes-no` or `word`. `options` are the words that count as answers to a `word` question."""

    text: str
    kind: str
    options: tuple[str, ...]

    @property
    def counts(self) -> bool:
        return "how many" in self.text


def read_question(text: str, answer: str) -> Question:
    item = r"(?:the |an? )?[\w-]+(?: one)?"
    listed = re.search(rf"((?:{item}, )*{item}),? or ({item})", text)
    parts = (*listed[1].split(", "), listed[2]) if listed else ()
    options = [re.sub(r"^(?:the|an?) | one$", "", part) for part in parts]
    closed = re.search(r"(?:^|[.:,] )(?:does|do|did|is|are|was|were|will|can|has|have|would)\b[^.]*\?", text)
    if answer in ("yes", "no") or (not answer and closed and set(options) <= {"yes", "no", "not"}):
        return Question(text, "yes-no", ())
    if re.fullmatch(_NUMBER, answer) or (not answer and re.search(r"\bhow (?!does|did|is)|\bnumber|\bslot\b", text)):
        return Question(text, "number", ())
    if not options and (answer in phrases.COLOURS or re.search(r"\bcolou?r\b|\b(?:tile|bin|tray)\b", text)):
        options = list(phrases.COLOURS)
    rivals = [option for option in options if option not in answer.split()]
    return Question(text, "word", (*rivals, *[answer] * bool(answer)))


def value_of(number: str) -> float:
    if re.fullmatch(_NUMERAL, number):
        return float(number.replace(",", ""))
    return sum((phrases.CARDINALS | phrases.ORDINALS)[word] for word in re.split("[- ]", number))


def claimed(question: Question, clauses: Sequence[str]) -> str | None:
    """The answer that these clauses give. None if they give none, or several at once."""
    if question.kind == "yes-no":
        return _yes_or_no(question, clauses)
    best: tuple[float, str | None] = (-float("inf"), None)
    for clause in clauses:
        if not (mentions := list(_mentions(question, clause))):
            continue
        named = list(dict.fromkeys(mention[0] for mention in mentions))
        listing = len(named) > 1 and re.fullmatch(
            r"\W*(?:or|and|to)?(?: the)?\W*", clause[mentions[0].end() : mentions[1].start()]
        )
        weight = 2 * bool(phrases.OUTCOME.search(clause)) + min(_overlap(question, clause), 2) / 2
        weight += 4 * (len(re.findall(r"\w+", clause)) <= 2 or "answer" in clause) - 2 * bool(
            phrases.UNSETTLED.search(clause)
        )
        weight += 1.5 * bool(re.match(r"\W*(?:but|actually|wait|so|then|in total|finally|making|giving)\b", clause))
        if question.kind == "number":
            # Those that fall and those that stay are each other's distraction.
            stays, falls = (bool(verbs.search(clause)) for verbs in (phrases.STAYS, phrases.FALLS))
            weight -= 3 * (falls and not stays if phrases.STAYS.search(question.text) else stays and not falls)
        # A number comes before its details ("slot 5, beside 6"), and a path ends on its outcome.
        last_verb = max((verb.start() for verb in phrases.OUTCOME.finditer(clause)), default=0)
        pick = (
            mentions[0]
            if question.kind == "number"
            else next((m for m in mentions if m.start() > last_verb), mentions[0])
        )
        if weight > best[0]:
            best = weight, None if listing else pick[0]
    nothing = question.counts and any(re.search(r"\b(?:no \w+|nothing|not \w+ any|n't \w+ any)", c) for c in clauses)
    return "0" if best[0] == -float("inf") and nothing else best[1]


def _mentions(question: Question, clause: str) -> Iterator[re.Match[str]]:
    """Possible answers in a clause, less those that it denies or only passes by."""
    if question.kind == "number":
        pattern = (
            _NUMBER if question.counts else rf"{_NUMBER}|\b(?:{'|'.join(phrases.ORDINALS)})\b(?! (?:ball|die|time))"
        )
    else:
        pattern = rf"(?<!\w)(?:{'|'.join(map(re.escape, question.options)) or '$^'})(?=s?(?!\w))"
    for mention in re.finditer(pattern, clause):
        before, after = clause[: mention.start()], clause[mention.end() :]
        dismissed = phrases.DISMISSED_BEFORE.search(before) and not re.search(
            r"\b(?:total|made|knock\w*|rest\w*) (?:of|over) ", before
        )
        about_the_ball = re.match(r" (?:ball|marble|projectile)", after) and not re.search(
            r"which ball|colou?r is the (?:\w+ )?ball", question.text
        )
        pronoun = mention[0] == "one" and _PRONOUN_ONE.search(before)
        if not (
            dismissed or pronoun or phrases.DISMISSED_AFTER.match(after) or (about_the_ball and question.kind == "word")
        ):
            yield mention


def _overlap(question: Question, clause: str) -> int:
    asked, said = (
        {w[:4] for w in re.findall(r"[a-z]{3,}", text) if w not in _COMMON} for text in (question.text, clause)
    )
    return len(asked & said)


def _yes_or_no(question: Question, clauses: Sequence[str]) -> str | None:
    for clause in clauses:
        if re.search(r"\byes or no\b", clause):
            return None
        if re.search(r"(?:n't|not) (?:think|believe) so\b", clause):
            return "no"
        if re.search(r"\b(?:think|believe|seems?|appears?) so\b", clause):
            return "yes"
        if word := re.search(r"\b(yes|yeah|yep|true)\b|\b(?:no|nope|false)\b(?! \w)|^\W*(?:probably )?not\b", clause):
            return "yes" if word[1] else "no"
    asked = [bool(verbs.search(question.text)) for verbs in (phrases.STAYS, phrases.FALLS)]
    for clause in reversed(clauses):
        denied = bool(phrases.NEGATION.search(clause))
        said = [bool(verbs.search(clause)) for verbs in (phrases.STAYS, phrases.FALLS)]
        if sum(asked) == sum(said) == 1:
            return "yes" if (asked == said) != denied else "no"
        echo = re.search(r"\b(?:it|they) (?:does|do|did|is|was|will)(?:n't| not)?\W*$", clause)
        if echo or _overlap(question, clause) >= 3 - 2 * denied:
            return "no" if denied else "yes"
    return None
