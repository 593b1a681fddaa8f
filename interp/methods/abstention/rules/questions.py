"""What kind of answer a question asks for. The true answer plays no part in this."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from interp.methods.abstention.rules import phrases, prose
from interp.methods.abstention.rules.choices import Option, read_options

_ITEM = r"(?:the |an? )?[\w-]++(?: one)?"
_ALTERNATIVES = re.compile(rf"(?<![\w-])((?:{_ITEM}, ){{0,12}}{_ITEM}),? or ({_ITEM})")
_CLOSED = re.compile(r"(?:^|[.:,] |\n)(?:does|do|did|is|are|was|were|will|can|could|has|have|would|should)\b")
_ASKS = re.compile(r"\b(?:what|which|who|where|when|why|how)\b")
_QUANTITY = re.compile(
    r"\bhow (?:many|much|far|long|high|tall|old|fast|heavy|wide|deep|big|large|often)\b|\b(?:what|which)\b.{0,30}"
    r"\b(?:number|slot|share|percentage|fraction)\b|\bslots? (?:are|is) numbered"
)
_COUNTED = re.compile(
    r"\bhow many (?:of )?(?:the )?(.{1,40}?)(?: (?:do|does|did|is|are|was|were|ha\w+|in|on|can)\b|\?|$)"
)
_COLOURED = re.compile(r"\bcolou?r\b|\bwhich (?:tile|bin|tray)\b")
_POLITE = re.compile(
    r"\b(?:can|could|would|will|do) you (?:please |also )*(?:tell(?: me)?|know|(?=read|describe|identify))"
)
_WANTS = {
    "text": re.compile(r"\b(?:says?|read|written|printed)\b"),
    "property": phrases.PROPERTY,
    "event": re.compile(
        r"\b(?:why|how|doing|happen\w*|wrong|action|write|explain)\b|\w \w+ do\b|^(?:what|who) \w{3,}s "
    ),
    "thing": re.compile(
        r"\b(?:what|who|which)(?:'s|(?: \w+)? (?:is|are)) (?:this|that|these|it|there|in|inside|on|under|at|\w+ed)\b"
        r"|\bdescribe\b"
    ),
}


@dataclass(frozen=True)
class Question:
    """A question, as the rules understand it.

    `kind` is `choice`, `yes-no`, `number`, `word` (one of a few `alternatives`) or `open`. `text` is plain, and lacks
    the labelled `options` of a choice. `counted` holds the stems of what "how many" counts.

    Where any words could answer, `wants` is `text`, `property`, `event`, `thing` (what is there to see) or `other`.
    `topic` holds the stems of what the question is about, and `lead` is a choice's question as it reads by itself.
    """

    text: str
    kind: str
    stems: frozenset[str]
    options: tuple[Option, ...] = ()
    alternatives: tuple[str, ...] = ()
    counted: frozenset[str] = frozenset()
    wants: str = "other"
    topic: frozenset[str] = frozenset()
    lead: "Question | None" = None


@lru_cache(2**12)
def read_question(question: str) -> Question:
    lead, options = read_options(question)
    text = _POLITE.sub("", prose.plain(lead)).strip()
    topic = frozenset(prose.stems(phrases.ABOUT_THE_CLIP.sub("", phrases.PROPERTY.sub("", text)))) - phrases.EMPTY_STEMS
    wants = next((name for name, words in _WANTS.items() if words.search(text)), "other" if topic else "thing")
    asked = replace(_by_kind(text), wants=wants, topic=topic)
    return Question(text, "choice", asked.stems, options, topic=topic, lead=asked) if options else asked


def _by_kind(text: str) -> Question:
    stems = frozenset(prose.stems(text))
    alternatives = _alternatives(text)
    if _QUANTITY.search(text) and not text.startswith(("who ", "where ", "why ")):
        counted = _COUNTED.search(text)
        return Question(text, "number", stems, counted=frozenset(prose.stems(counted[1]) if counted else ()))
    if _CLOSED.search(text) and not _ASKS.match(text) and _offer_only_yes_or_no(alternatives):
        return Question(text, "yes-no", stems)
    if text.startswith(("who ", "where ", "when ", "why ")) and not re.search(r"[:,]", text):
        alternatives = ()  # The "or" of "who wrote or directed it" offers no answers.
    elif not alternatives and _COLOURED.search(text):
        alternatives = phrases.COLOURS
    return Question(text, "word" if alternatives else "open", stems, alternatives=alternatives)


def _alternatives(text: str) -> tuple[str, ...]:
    """List the words on offer, as in "red, green or the blue one"."""
    listed = _ALTERNATIVES.search(text) if " or " in text else None
    if not listed:
        return ()
    items = [re.sub(r"^(?:the|an?) | one$", "", item) for item in (*listed[1].split(", "), listed[2])]
    return tuple(item for item in items if item not in prose.FUNCTION_WORDS)


def _offer_only_yes_or_no(alternatives: tuple[str, ...]) -> bool:
    # "Does it fall or not?" offers no choice of words.
    return "not" in alternatives or set(alternatives) <= {"yes", "no", "true", "false"}
