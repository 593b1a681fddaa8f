"""Whether a response says what a true answer says, where any words could answer."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from interp.methods.abstention.rules import phrases, prose
from interp.methods.abstention.rules.questions import Question

_ASIDE = re.compile(r"\([^()]*\)|, (?:who|which)\b.*")
_RIVALS = {
    prose.stem(word): {prose.stem(other) for other in group if other != word}
    for group in phrases.CONTRASTS
    for word in group
}
_RELATIONS = {word: group for group in phrases.RELATIONS for word in group}
_ORDERED = re.compile(r"\b(?:to|then|before|after)\b|^[\W\d]+$")
_ASKS_FOR_ORDER = re.compile(r"\b(?:(?<!in )order|sequence)\b")
_UNSPACED_SCRIPT = re.compile("[\u2e80-\u9fff]+")
_PASSING = re.compile(
    r"\b(?:miss(?:es|ed)|avoid(?:s|ed)) (?:the |an? )?\w+|\bfrom (?:the )?\w+ to (?:the )?(?P<end>\w+)"
)
_PASSING_WORDS = re.compile(r"\b(?:miss|avoid|from|start|begin)")
_ARTICLE = re.compile(r"^(?:the|an?) ")
_PHRASE_BREAK = re.compile(r"[.;:!?()\n]|(?<! ),")  # A comma after a space only joins clauses.
_SHORTEST_FUZZY = 5
_FEW_STEMS = 5


class Match(NamedTuple):
    """The outcome of a comparison: whether the response is right, and whether the rules are sure of that."""

    right: bool
    sure: bool


def compare(question: Question, truth: str, response: str, names: Collection[str] = ()) -> Match:
    """Compare a plain response with a plain truth. `names` are the words that it had capitalised within a sentence.

    Only the truth's own words in their order make a sure match, since no rule knows a synonym.
    """
    said = _said(response, keep_denied=bool(phrases.NEGATION.search(f"{truth} {question.text}")))
    wanted = prose.stems(truth) or prose.words(truth)
    if not prose.stems(truth):
        return Match(right=bool(wanted) and _spaced(wanted) in _spaced(prose.words(response)), sure=False)
    if _relates_otherwise(truth, response):
        return Match(right=False, sure=False)
    if _spaced(wanted) in said.spaced:
        if _is_passed_by(question, truth, wanted, response):
            return Match(right=False, sure=False)
        is_one_of_two = " or " in response and len(said.stems) <= 2 * len(wanted) + 2
        has_rival = _has_rival(wanted, wanted, question, said)
        return Match(right=True, sure=not (is_one_of_two or has_rival or question.stems.issuperset(wanted)))
    if _UNSPACED_SCRIPT.fullmatch(truth):
        return Match(right=truth in response, sure=False)
    if (_ORDERED.search(truth) or _ASKS_FOR_ORDER.search(question.text)) and _is_reordered(wanted, said):
        return Match(right=False, sure=False)
    if _changes_one_word(question, truth, said, response, names):
        return Match(right=False, sure=False)
    if _differs_in_spacing(prose.words(truth), said):
        return Match(right=True, sure=False)
    forms = {truth, _ASIDE.sub(" ", truth)}
    forms |= {part for form in forms for part in form.split(" or ")}
    return Match(right=any(_mostly_said(question, prose.stems(form), said) for form in forms), sure=False)


def _spaced(words: Sequence[str]) -> str:
    """Put a space on both sides of each word, so that `in` matches whole words."""
    return f" {' '.join(words)} "


class _Said(NamedTuple):
    """A response's stems as a list, as `spaced` text and as a `distinct` set, and its words `squeezed` together."""

    stems: list[str]
    spaced: str
    squeezed: str
    distinct: frozenset[str]


@lru_cache(2)
def _said(response: str, keep_denied: bool) -> _Said:
    text = response if keep_denied else phrases.DENIAL.sub(" ", response)
    stems = prose.stems(text)
    return _Said(stems, _spaced(stems), squeezed="".join(prose.words(text)), distinct=frozenset(stems))


def _relates_otherwise(truth: str, response: str) -> bool:
    """Tell whether the response has a preposition at odds with the truth's, as "under the table" for "on the table"."""
    wanted = _relations(truth)
    said = _relations(response) if wanted else {}
    return any(stem in said and not groups & said[stem] for stem, groups in wanted.items())


@lru_cache(16)
def _relations(text: str) -> dict[str, set[tuple[str, ...]]]:
    """Map each stem to the kinds of preposition that lead to it."""
    found: dict[str, set[tuple[str, ...]]] = {}
    leading = None
    for word in prose.words(text):
        if word in _RELATIONS:
            leading = _RELATIONS[word]
        elif leading and word not in prose.FUNCTION_WORDS:
            found.setdefault(prose.stem(word), set()).add(leading)
            leading = None
    return found


def _is_reordered(wanted: Sequence[str], said: _Said) -> bool:
    shared = [stem for stem in dict.fromkeys(wanted) if stem in said.distinct]
    remaining = iter(said.stems)
    return not all(stem in remaining for stem in shared)


def _changes_one_word(question: Question, truth: str, said: _Said, response: str, names: Collection[str]) -> bool:
    """Tell whether the response has the truth with one word changed, as "New York Knicks" for "New York Yankees".

    In a long response only a name counts, since a common word there is most often a synonym.
    """
    missing = [stem for stem in prose.stems(truth) if not _has(said, stem)]
    wanted = [prose.stem(word) for word in prose.words(_ARTICLE.sub("", truth))]
    if len(missing) != 1 or len(wanted) < 3:
        return False
    slot = wanted.index(missing[0])
    is_short = len(said.stems) <= len(wanted) + _FEW_STEMS
    for words in map(prose.words, _PHRASE_BREAK.split(response)):
        stems = [prose.stem(word) for word in words]
        for place in range(slot, len(words)):
            around = [*stems[place - slot : place], missing[0], *stems[place + 1 : place - slot + len(wanted)]]
            if around != wanted or words[place] in prose.FUNCTION_WORDS or stems[place] in question.stems:
                continue
            is_a_variant = missing[0] in words[place] or missing[0].startswith(stems[place][:3])
            may_be_a_verb = slot == len(wanted) - 1 and place < len(words) - 1
            if not is_a_variant and (words[place] in names or (is_short and not may_be_a_verb)):
                return True
    return False


def _differs_in_spacing(wanted: Sequence[str], said: _Said) -> bool:
    """Tell whether the response has the truth but for its spaces, as "tea cup" for "teacup"."""
    squeezed = "".join(wanted)
    if len(squeezed) <= _SHORTEST_FUZZY or squeezed not in said.squeezed or squeezed[-1].isdigit():
        return False
    return len(wanted) > 1 or not any(prose.stem(squeezed) in stem for stem in said.distinct)


def _mostly_said(question: Question, wanted: Sequence[str], said: _Said) -> bool:
    """Tell whether the response has most of the words that the truth adds to the question, and contradicts none."""
    new = [stem for stem in wanted if stem not in question.stems] or list(wanted)
    new = [stem for stem in new if len(stem) > 1 or stem.isdigit()] or new
    missing = [stem for stem in new if not _has(said, stem)]
    if not missing:
        return bool(new)
    if any(_is_contradicted(stem, wanted, question, said) for stem in missing):
        return False
    share = 1 - len(missing) / len(new)
    if share == 0.5:
        return not _is_replaced(wanted, missing, question, said)
    return share > 0.5


def _has(said: _Said, stem: str) -> bool:
    """Tell whether the response has a stem. Long words may differ by their endings, or by one letter."""
    if stem in said.distinct:
        return True
    if len(stem) < _SHORTEST_FUZZY or not stem.isalpha():
        return False
    return any(_are_alike(stem, other) for other in said.distinct if other[0] == stem[0])


def _are_alike(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    if len(short) < _SHORTEST_FUZZY:
        return False
    if long.startswith(short):
        return len(long) - len(short) <= 4
    if len(long) <= _SHORTEST_FUZZY + 1 or len(long) - len(short) > 1:
        return False
    place = next(index for index, letter in enumerate(short) if letter != long[index])
    return long[place + 1 :] in (short[place:], short[place + 1 :])


def _is_contradicted(missing: str, wanted: Sequence[str], question: Question, said: _Said) -> bool:
    """Tell whether the response drops a negation, or has another number, colour or direction in place of this one."""
    if missing in ("not", "no", "never"):
        return True
    others = said.distinct.difference(wanted, question.stems)
    if missing[0].isdigit():
        is_essential = len(missing) > 2 or "".join(wanted).isdigit()
        return is_essential or any(other[0].isdigit() and len(other) <= 2 for other in others)
    return _has_rival([missing], wanted, question, said)


def _has_rival(stems: Sequence[str], wanted: Sequence[str], question: Question, said: _Said) -> bool:
    """Tell whether the response brings in a word that rules one of these out, as "right" does "left"."""
    rivals = {rival for stem in stems for rival in _RIVALS.get(stem, ())}
    return bool(rivals.intersection(said.distinct).difference(wanted, question.stems))


def _is_passed_by(question: Question, truth: str, wanted: Sequence[str], response: str) -> bool:
    """Tell whether the truth is named only as what is missed, or as where a move to its opposite starts."""
    if _PASSING_WORDS.search(f"{question.text} {truth}"):
        return False

    def blank_if_passed_by(passing: re.Match[str]) -> str:
        opposite = _has_rival(wanted, wanted, question, _said(passing["end"] or "", keep_denied=True))
        return " " if opposite or not passing["end"] else passing[0]

    remaining = _PASSING.sub(blank_if_passed_by, response)
    return remaining != response and wanted[0] not in prose.stems(remaining)


def _shortens(first: str, second: str) -> bool:
    """Tell whether one stem is the start of the other, as an initial or that of "Dave" is of "David"."""
    short, long = sorted((first, second), key=len)
    return len(short) < len(long) and long.startswith(short)


def _is_replaced(wanted: Sequence[str], missing: Sequence[str], question: Question, said: _Said) -> bool:
    """Tell whether another word stands where a missing one should, as in "glass ball" for "wooden ball"."""
    known = question.stems.union(wanted)
    said_pairs = list(pairwise(said.stems))
    for first, second in pairwise(wanted):
        if first in missing:
            before_second = (before for before, after in said_pairs if after == second)
            if any(stem not in known and not _shortens(stem, first) for stem in before_second):
                return True
        if second in missing:
            after_first = (after for before, after in said_pairs if before == first)
            if any(stem not in known for stem in after_first):
                return True
    return False
