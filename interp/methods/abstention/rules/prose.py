"""Cutting English into the clauses and words that the rule judge compares."""

import re
import unicodedata
from functools import lru_cache

from interp.methods.abstention.rules.numbers import CARDINALS, ORDINALS

_TYPOGRAPHY = str.maketrans("’‘“”−⁄", "''\"\"-/")
_FRACTION_SIGN = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
_BULLET = re.compile(r"^(?:#++|[-•]) ", re.MULTILINE)
_NUMBERING = re.compile(r"^\d++[.)] (?=\w)", re.MULTILINE)
_LONG_FORMS = {
    "can't": "can not",
    "cannot": "can not",
    "won't": "will not",
    "n't": " not",
    "cant": "can not",
    "dont": "do not",
    "doesnt": "does not",
    "isnt": "is not",
    "i'm": "i am",
    "i'd": "i would",
    "i'll": "i will",
    "it's": "it is",
    "that's": "that is",
    "there's": "there is",
    "gray": "grey",
}
_SHORT_FORM = re.compile(rf"(?:\b(?:{'|'.join(_LONG_FORMS)})|n't)\b")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?]) |\n")
_CLAUSE_BREAK = re.compile(
    r"(?<=;) | [—–]{1,2} |(?<!\d) -{1,2} |—"
    r"|,? (?=(?:(?<!nothing )but|however|although|though|while|whereas|then|because|since)\b)"
    r"|, (?=(?:so|and|with|yet|which|leaving|making|giving|partly|the|it|i)\b)| (?=and (?:the|its?|he|she) )"
)
_PIECE = re.compile(r"\S(?:.{0,398}(?!\S)|.{0,398})")
"""At most 400 characters. Patterns are matched against these, which keeps the time linear in a response's length."""
_WORD = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+(?:\+\+|#)?")
_ACCENT = re.compile("[\u0300-\u036f]")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|(?<!s)s)$")
_NUMBER_WORDS = {word: str(value) for word, value in (CARDINALS | ORDINALS).items()}
_IRREGULAR = dict(
    pair.split(":")
    for pair in (
        "men:man women:woman children:child people:person feet:foot teeth:tooth mice:mouse ran:run sat:sit stood:stand "
        "fell:fall fallen:fall threw:throw thrown:throw took:take taken:take held:hold ate:eat eaten:eat drank:drink "
        "went:go goes:go going:go gave:give got:get caught:catch broke:break broken:break rode:ride drove:drive "
        "wore:wear sang:sing swam:swim flew:fly hid:hide hidden:hide made:make wrote:write came:come slid:slide"
    ).split()
)

FUNCTION_WORDS = frozenset(
    "a an the of in on at to for by with from as and or is are was were be been being am it its he she they his her "
    "their him them this that these those there which who whom what when where why how does do did has have had will "
    "would can could s st nd rd th into onto about around approximately some such very also then than i we you".split()
)


def tidy(text: str) -> str:
    """Remove Markdown's emphasis, typographic marks and repeated spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _FRACTION_SIGN.sub(" ", text)).translate(_TYPOGRAPHY)
    lines = text.replace("*", "").replace("`", "").replace("_", " ").splitlines()
    return "\n".join([" ".join(line.split()) for line in lines]).strip()


@lru_cache(2**8)
def plain(text: str) -> str:
    """Make text plain: `tidy`, in lower case, with contractions spelt out and lists unmarked."""
    text = _BULLET.sub("", tidy(text).lower())
    if "\n" in text and len(_NUMBERING.findall(text)) > 1:
        text = _NUMBERING.sub("", text)
    return _SHORT_FORM.sub(lambda short: _LONG_FORMS[short[0]], text)


def sentences(text: str) -> list[str]:
    return [piece for sentence in _SENTENCE_BREAK.split(text) for piece in _PIECE.findall(sentence)]


@lru_cache(2**12)
def clauses(sentence: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, _CLAUSE_BREAK.split(sentence))))


def words(text: str) -> list[str]:
    """List the words and numerals of `plain` text, without accents."""
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFD", text))
    return _WORD.findall(text)


def stems(text: str) -> list[str]:
    """List the `stem` of each word of `plain` text that carries meaning."""
    return [stem(word) for word in words(text) if word not in FUNCTION_WORDS]


@lru_cache(2**16)
def stem(word: str) -> str:
    """Reduce a word to what its forms share: `slide`, `slides` and `sliding`, or `three`, `third` and `3`."""
    if word[0].isdigit():
        return re.sub(r",(?=\d{3})", "", word)
    if word in _NUMBER_WORDS:
        return _NUMBER_WORDS[word]
    root = _ENDING.sub("", _IRREGULAR.get(word, word))
    if len(root) > 3:
        root = root.removesuffix("e")
    if len(root) > 3 and root[-1] == root[-2]:
        root = root[:-1]
    return root[:-1] + {"y": "i", "v": "f"}.get(root[-1], root[-1])
