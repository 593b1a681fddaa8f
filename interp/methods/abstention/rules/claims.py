"""The number, the yes or no, or the one of a few words that a response commits to."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from interp.methods.abstention.rules import phrases, prose
from interp.methods.abstention.rules.numbers import NUMBER, ORDINALS
from interp.methods.abstention.rules.questions import Question

YEARS = re.compile(r"(?<![\d.,])(?:1\d|20)\d\d(?![.,]\d{3})")
_COUNTS = re.compile(NUMBER)
_PLACES = re.compile(rf"{NUMBER}|\b(?:{'|'.join(ORDINALS)})\b(?! (?:ball|die|time))")
_BEFORE_PRONOUN = re.compile(rf"\b(?:the|this|that|which|no|any|last|first|other|each|{'|'.join(phrases.COLOURS)}) $")
_LIST_JOINT = re.compile(r"[\s,/–-]*(?:or|and|to)?(?: the)?\s*")
_TOTAL_OF = re.compile(r"\b(?:total|made|knock\w*|rest\w*|height|length|speed|distance|maximum|average) (?:of|over) ")
_NO_COUNT_FOLLOWS = re.compile(rf"(?:{NUMBER}) of (?:the |all |these )*$|\d:$")
_NUMBERED = re.compile(r"\b(frame|step|image|figure) $")
_TIME = re.compile(r"[- ](?:seconds?|frames?|s\b)|:\d\d")
_BALL = re.compile(r" (?:ball|marble|projectile)")
_THING = re.compile(r" (?!one\b|colou?r)\w+(?= \w)")
_ASKS_FOR_BALL = re.compile(r"which (?:ball|marble)|colou?r (?:is|was|of) the (?:\w+ )?(?:ball|marble)")
_IMPLIED_COUNTS = {
    "1": re.compile(r"(?<!not )\ba single\b"),
    "2": re.compile(r"\b(?:both|a pair|a couple)\b"),
    "0": re.compile(r"\b(?:no \w+|nothing|nobody|never|no one|not (?:\w+ )?(?:any|at all|a single)|empty)"),
}
_YES_OR_NO = re.compile(
    r"\b(yes|yeah|yep|true)\b|^\W*(correct|indeed)\W*$|\b(?:no|nope|false)\b(?! \w)"
    r"|^\W*(?:(?:probably )?not|incorrect)\b|^\W*no (?:it|he|she|they|the|there)\b"
)
_ECHO = re.compile(r"\b(?:it|they|he|she|there) (?:does|do|did|is|are|was|were|will|can|has)(?: not)?\W*$")
_LOOK_BACK = 60


class Claim(NamedTuple):
    """What a response commits to. `text` is None for nothing, or several things. `rivals` are others that it names.

    A claim is `astray` if it may be about something that was not asked.
    """

    text: str | None
    rivals: tuple[str, ...] = ()
    astray: bool = False


def claimed(question: Question, clauses: Sequence[str]) -> Claim:
    """Find what these clauses claim, of the kind that the question asks for."""
    if question.kind == "yes-no":
        return yes_or_no(question, clauses)
    if question.kind == "number":
        return number(question, clauses)
    return one_of(question, question.alternatives, clauses) if question.alternatives else Claim(None)


def number(question: Question, clauses: Sequence[str]) -> Claim:
    """Find the number that the clauses claim. A count may be implied, as by "both" or "nothing"."""
    claim = _best_mention(question, _COUNTS if question.counted else _PLACES, clauses)
    if question.counted and claim == Claim(None):
        implied = (count for count, words in _IMPLIED_COUNTS.items() if any(map(words.search, clauses)))
        return Claim(next(implied, None))
    return claim


def year(question: Question, clauses: Sequence[str]) -> Claim:
    """Find the first year that is not the question's own; later ones are history."""
    years = [found for clause in clauses for found in YEARS.findall(clause) if found not in question.stems]
    return Claim(years[0], tuple(set(years) - {years[0]})) if years else Claim(None)


def one_of(question: Question, alternatives: tuple[str, ...], clauses: Sequence[str]) -> Claim:
    """Find which of a few words the clauses claim."""
    return _best_mention(question, _any_of(alternatives), clauses)


@lru_cache(2**10)
def _any_of(alternatives: tuple[str, ...]) -> re.Pattern[str]:
    longest_first = sorted(alternatives, key=len, reverse=True)
    return re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?=s?(?!\w))")


def _best_mention(question: Question, pattern: re.Pattern[str], clauses: Sequence[str]) -> Claim:
    """Find the match of `pattern` in the clause that most sounds like a conclusion; of equal clauses, the first."""
    found = {}
    for clause in clauses:
        if mentions := [match for match in pattern.finditer(clause) if _is_meant(question, clause, match)]:
            found[clause] = mentions
    if not found:
        return Claim(None)
    best = next(iter(found))
    if len(found) > 1:
        best = max(found, key=lambda clause: _conclusiveness(question, clause, found[clause]))
    text = _chosen_mention(question, best, found[best])
    mentioned = {match[0] for mentions in found.values() for match in mentions}
    astray = all(_colours_another_thing(question, match) for mentions in found.values() for match in mentions)
    return Claim(text, tuple(mentioned - {text}), astray)


def _colours_another_thing(question: Question, mention: re.Match[str]) -> bool:
    """Tell whether a mention is the colour of a thing that the question does not name, as in "the red cube is"."""
    thing = _THING.match(mention.string, mention.end()) if mention[0] in phrases.COLOURS else None
    return thing is not None and not question.stems.union(phrases.COLOURS).issuperset(prose.stems(thing[0]))


def _is_meant(question: Question, clause: str, mention: re.Match[str]) -> bool:
    """Tell whether a mention is meant: the clause does not deny it, only pass it by, or use it in another sense."""
    before = clause[max(mention.start() - _LOOK_BACK, 0) : mention.start()]
    if phrases.DENIED.search(before) or phrases.DISMISSED_AFTER.match(clause, mention.end()):
        return False
    landmark = phrases.PASSED_BY.search(before)
    if landmark and not _TOTAL_OF.search(before) and not _asks_with(question, landmark[1]):
        return False
    if before.endswith(("of ", "the ", "all ", "these ", ":")) and _NO_COUNT_FOLLOWS.search(before):
        return False
    numbered = _NUMBERED.search(before)
    if numbered and numbered[1] not in question.text:
        return False
    if _TIME.match(clause, mention.end()) and not re.search(r"\b(?:long|seconds?|frames?|time|when)\b", question.text):
        return False
    if mention[0] in phrases.COLOURS and _BALL.match(clause, mention.end()):
        return bool(_ASKS_FOR_BALL.search(question.text))
    return not (mention[0] == "one" and _BEFORE_PRONOUN.search(before))


def _asks_with(question: Question, word: str) -> bool:
    """Tell whether the question itself uses a word, as "Which store does it fall from?" uses `from`."""
    return word != "of" and (f" {word}" in f" {question.text}" or prose.stem(word) in question.stems)


def _counts_the_thing(question: Question, mention: re.Match[str]) -> bool:
    """Tell whether the next words are what the question counts, as in "three red cars"."""
    following = prose.words(mention.string[mention.end() : mention.end() + _LOOK_BACK])[:2]
    return not question.counted.isdisjoint(map(prose.stem, following))


def _conclusiveness(question: Question, clause: str, mentions: Sequence[re.Match[str]]) -> float:
    """Score how much a clause sounds like the one that answers the question."""
    weight = min(_shared_stems(question, clause), 4) / 2
    if question.counted and any(_counts_the_thing(question, mention) for mention in mentions):
        weight += 1
    if all(_colours_another_thing(question, mention) for mention in mentions):
        weight -= 1
    if phrases.OUTCOME.search(clause) and phrases.OUTCOME.search(question.text):
        weight += 2
    is_bare = len(prose.words(clause)) <= 2 and not clause.startswith(("and ", "|"))
    if is_bare or "answer" in clause or "boxed" in clause:
        weight += 4
    under_way = phrases.UNDER_WAY.search(clause)
    if under_way and not _asks_with(question, under_way[0].split()[0]):
        weight -= 2
    if phrases.CONCLUDES.match(clause):
        weight += 1.5
    if question.kind == "number" and (phrases.STAYS.search(question.text) or phrases.FALLS.search(question.text)):
        # Those that fall and those that stay are each other's distraction.
        stays, falls = _stays_and_falls(clause)
        if stays != falls and stays != bool(phrases.STAYS.search(question.text)):
            weight -= 3
    return weight


def _stays_and_falls(text: str) -> tuple[bool, bool]:
    """Tell whether a text speaks of something that stays, and whether of something that falls."""
    return bool(phrases.STAYS.search(text)), bool(phrases.FALLS.search(text))


def _chosen_mention(question: Question, clause: str, mentions: Sequence[re.Match[str]]) -> str | None:
    """Choose among the mentions of one clause. None where it lists them, as in "3 or 4"."""
    if len({mention[0] for mention in mentions}) == 1:
        return mentions[0][0]
    if results := [mention for mention in mentions if clause[: mention.start()].endswith(("=", "= ", "equals "))]:
        return results[-1][0]
    if _LIST_JOINT.fullmatch(clause, mentions[0].end(), mentions[1].start()):
        return None
    # A number comes before its details ("slot 5, beside 6"), and a path ends on its outcome.
    if not question.alternatives:
        new = [mention for mention in mentions if prose.stem(mention[0]) not in question.stems]
        counting = [mention for mention in new if _counts_the_thing(question, mention)]
        return (counting or new or mentions)[0][0]
    last_verb = max((verb.start() for verb in phrases.OUTCOME.finditer(clause)), default=0)
    return next((mention for mention in mentions if mention.start() > last_verb), mentions[0])[0]


def _shared_stems(question: Question, clause: str) -> int:
    return len(question.stems.intersection(prose.stems(clause)))


def yes_or_no(question: Question, clauses: Sequence[str]) -> Claim:
    """Find whether the clauses say yes or no. One that is only inferred from a statement has its opposite as rival."""
    for clause in clauses:
        if "yes or no" in clause:
            return Claim(None)
        if thought := re.search(r"(not )?\b(?:think|believe|seems?|appears?) so\b", clause):
            return Claim("no" if thought[1] else "yes")
        if word := _YES_OR_NO.search(clause):
            is_yes = (word[1] or word[2]) and not clause[: word.start()].endswith("not ")
            return Claim("yes" if is_yes else "no")
    return _implied_yes_or_no(question, clauses)


def _implied_yes_or_no(question: Question, clauses: Sequence[str]) -> Claim:
    """Infer yes or no from the last clause that affirms or denies what the question says."""
    asked = _stays_and_falls(question.text)
    for clause in reversed(clauses):
        denied = bool(phrases.NEGATION.search(clause))
        said = _stays_and_falls(clause)
        if sum(asked) == sum(said) == 1:
            affirmed = (asked == said) != denied
        elif _ECHO.search(clause) or _shared_stems(question, clause) >= (1 if denied else _stems_to_restate(question)):
            affirmed = not denied
        elif phrases.ONLY.search(clause) and not _shared_stems(question, clause):
            affirmed = False
        else:
            continue
        return Claim("yes", ("no",)) if affirmed else Claim("no", ("yes",))
    return Claim(None)


def _stems_to_restate(question: Question) -> int:
    """Count how many of the question's words a clause must have to restate it."""
    own = [stem for stem in question.stems if not phrases.ABOUT_THE_CLIP.match(stem)]
    return min(max(len(own), 1), 3)
