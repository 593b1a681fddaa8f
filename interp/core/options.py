"""Declaring an option once, for Python, the command line and study files. Imports nothing heavy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Annotated, Any, get_args

from interp.core.errors import InterpError, listing, require_at_least

MAX_NEW_TOKENS = 256
"""The longest response, wherever the user sets no other."""


@dataclass(frozen=True)
class Option:
    """The annotation of a field of `Options`.

    `flag` replaces the flag that the field's name would give. `by_default` puts the default into words. A list is
    given on the command line by repeating its flag, unless its `form` is `commas`, or `file` for the path of a file
    with one value a line. A mapping is given as `NAME=VALUE`, repeated: its `form` is `pairs`, or `groups` if a name
    takes several values. An option that `needs_model` has no meaning for arrays that were made elsewhere.
    """

    help: str
    flag: str | None = None
    by_default: str | None = None
    minimum: int | None = None
    form: str | None = None
    needs_model: bool = False


@dataclass(frozen=True, kw_only=True)
class Options:
    """A study's options. Each field is `Annotated` with an `Option`, and has a default."""

    def __post_init__(self) -> None:
        for name, _, option in self.declared():
            if option.minimum is not None and getattr(self, name) is not None:
                require_at_least(name, getattr(self, name), option.minimum)

    @classmethod
    def declared(cls) -> list[tuple[str, Any, Option]]:
        """Each field's name, type and `Option`."""
        annotated = {field.name: get_args(field.type) for field in fields(cls)}
        return [(name, kind, option) for name, (kind, option) in annotated.items()]

    def needing_a_model(self) -> list[str]:
        """The options that were set, and that `needs_model`."""
        default = type(self)()
        names = [name for name, _, option in self.declared() if option.needs_model]
        return [name for name in names if getattr(self, name) != getattr(default, name)]


def require_known_keys(place: str, given: Iterable[str], known: Sequence[str]) -> None:
    for key in given:
        if key not in known:
            guess = get_close_matches(key.lower(), known, 1)
            advice = f"did you mean {guess[0]!r}?" if guess else f"the keys are {listing(known, 20)}"
            raise InterpError(f"{place}: unknown key {key!r}; {advice}")


Seed = Annotated[int, Option("Fixes everything that is random.", minimum=0)]
Regime = Annotated[str, Option("standard, guided, json, raw, or a prompt that holds {question}.")]
Component = Annotated[str, Option("residual, attention, mlp, heads or head:K.", needs_model=True)]
Tower = Annotated[str | None, Option("language or vision.", by_default="the model's own", needs_model=True)]
Pooling = Annotated[str | None, Option("last, visual_mean, question_mean, all_mean or class_token.", needs_model=True)]
