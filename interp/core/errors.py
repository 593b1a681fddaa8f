"""The one error, and the one warning, that the package raises on purpose."""

from collections.abc import Collection, Iterable, Sequence


class InterpError(ValueError):
    """A mistake that the user can mend. The message names the cause and the next step."""


class AbsentModelError(InterpError):
    """A model is known only from the cache, which lacks what was asked of it."""


class InterpWarning(UserWarning):
    """Something that the user should know, but that does not stop the work."""


def quoted(value: object) -> str:
    """A value for a message. A long one keeps its two ends, so that no cell can flood the screen."""
    text = str(value)
    return repr(text if len(text) <= 200 else f"{text[:100]}…{text[-60:]}")


def listing(values: Iterable[object], limit: int = 8) -> str:
    """The first few values, quoted, for a message."""
    shown = list(map(quoted, values))
    return ", ".join(shown[:limit]) + (f" and {len(shown) - limit} more" if len(shown) > limit else "")


def first_of(problems: Sequence[str]) -> str:
    """The first of a manifest's problems, with a count of the rest."""
    if len(problems) == 1:
        return problems[0]
    return f"{problems[0]} (and {len(problems) - 1} more; `interp check` lists them all)"


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        shown = quoted(value) if isinstance(value, str) else repr(value)
        raise InterpError(f"unknown {what} {shown}; choose from {listing(choices)}")


def require_at_least(what: str, value: float, minimum: float) -> None:
    if not value >= minimum:
        raise InterpError(f"{what} is {value}; it must be at least {minimum}")


def is_out_of_memory(error: BaseException | None) -> bool:
    wordings = ("out of memory", "can't allocate memory", "not enough memory")  # torch has one for each kind of device.
    in_torch = isinstance(error, RuntimeError) and any(words in str(error).lower() for words in wordings)
    return in_torch or isinstance(error, MemoryError)
