"""Short labels for names. Two names never get the same one."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from interp.core.identity import short_name

_ENDPOINT = r"[^@]+@https?://\S+"
_ABSOLUTE_PATH = r"/[^@]+"
_HUB_ID_OR_PATH = r"[\w.~-]*[A-Za-z.][\w.~-]*(/[\w.=-]+)+/?"
_SETTINGS = r"(, (\S+ fps|system prompt|reasoning \w+|gated( and steered)?))*$"
_WITH_OR_WITHOUT = r"(?<![A-Za-z0-9])[Ww]/"


def model_names(names: Iterable[str], longest: int) -> dict[str, str]:
    """A label for each name: a hub id, folder or endpoint without its owner, parents or address.

    Other names keep their slashes.
    """
    ways = [
        lambda name: _start(_own_part(name), longest),
        lambda name: _ends(_own_part(name), longest),
        lambda name: _end(name, longest),
        lambda name: _start(name, longest),
    ]
    return _distinct(names, ways)


def text_starts(texts: Iterable[str], longest: int) -> dict[str, str]:
    """A label for each text: its start, or more of it where two start alike."""
    return _distinct(texts, [lambda text: _start(text, longest), lambda text: _ends(text, longest)])


def text_ends(texts: Iterable[str], longest: int) -> dict[str, str]:
    """A label for each text: its end, or more of it where two end alike."""
    return _distinct(texts, [lambda text: _end(text, longest), lambda text: _ends(text, longest)])


def file_stems(stems: Sequence[str], first_number: int) -> list[str]:
    """Distinct file names. Those that a file system could confuse get their place in the list as a suffix."""
    stems = list(stems)
    while clashing := _clashing([stem.lower() for stem in stems]):
        for place in clashing:
            stems[place] += f"-{place + first_number}"
    return stems


def _distinct(names: Iterable[str], ways: Sequence[Callable[[str], str]]) -> dict[str, str]:
    """Names whose labels clash move on to the next way of shortening them, and in the end stay whole."""
    names = list(dict.fromkeys(names))
    options = [[*(way(name) for way in ways), name] for name in names]
    while clashing := _clashing([own[0] for own in options]):
        for place in clashing:
            options[place] = options[place][1:] or options[place]
    return {name: own[0] for name, own in zip(names, options, strict=True)}


def _clashing(labels: Sequence[str]) -> list[int]:
    counts = Counter(labels)
    return [place for place, label in enumerate(labels) if counts[label] > 1]


def _own_part(name: str) -> str:
    place = re.sub(_SETTINGS, "", name)
    located = any(re.fullmatch(form, place) for form in (_ENDPOINT, _ABSOLUTE_PATH, _HUB_ID_OR_PATH))
    return short_name(place) + name[len(place) :] if located and not re.search(_WITH_OR_WITHOUT, name) else name


def _start(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def _end(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"…{text[1 - longest :]}"


def _ends(text: str, longest: int) -> str:
    half = (longest - 1) // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[-half:]}"
