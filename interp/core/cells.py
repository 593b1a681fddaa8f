"""Keeping text that looks like a formula from running in a spreadsheet, and getting it back unchanged."""

import re
from typing import Any

import pandas as pd


def _risky(text: str) -> bool:
    """Also after apostrophes of its own, so that the guard can always be told from them. A signed word is safe."""
    bare = text.lstrip("'")
    return bool(re.match(r"\s*[=+\-@]|[\t\r]", bare)) and not re.fullmatch(r"[+-][\w.-]*", bare)


def _guarded(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _risky(value) else value


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _risky(text) else text


def as_csv(table: pd.DataFrame) -> str:
    """Risky text gets a leading apostrophe."""
    text = {str(name): table[name].map(_guarded) for name in table.select_dtypes(exclude=["number", "bool"])}
    # With this ending, a lone carriage return in a cell is quoted like a newline.
    return table.assign(**text).rename(columns=_guarded).to_csv(index=False, lineterminator="\r\n")
