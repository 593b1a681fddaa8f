"""The parts of a report. A section reads top-down: finding, figures, tables, caveats."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import pandas as pd
from matplotlib.axes import Axes

FEW = 30
"""Under this many clips or scenes, a report says so."""


@dataclass(frozen=True)
class Picture:
    """A figure. `name` is its file name, less the suffix. Each of `panels` draws on the Axes given as `ax=`."""

    name: str
    caption: str
    panels: Sequence[Callable[..., Axes]]
    panel_size: tuple[float, float] = (5.6, 3.8)


@dataclass(frozen=True, eq=False)
class Section:
    title: str
    finding: str
    pictures: Sequence[Picture] = ()
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    caveats: Sequence[str] = ()
    links: Sequence[str] = ()
    """Pages in the output folder, or folders there that have a report of their own."""

    conclusion: str = ""
    """What was found and what was not, in plain words. The page opens with these."""


def with_interval(value: float, low: float, high: float, form: str = ".2f") -> str:
    """A number as `0.70 (0.61 to 0.78)`, or alone where it has no interval."""
    if pd.isna(low):
        return f"{value:{form}}"
    return f"{value:{form}} ({low:{form}} to {high:{form}})"


def span(values: pd.Series) -> str:
    """The range of some numbers, in words."""
    if values.isna().all():
        return "undefined"
    low, high = f"{values.min():.2f}", f"{values.max():.2f}"
    return low if low == high else f"from {low} to {high}"


def in_words(names: Iterable[str]) -> str:
    """Some names as `a, b and c`."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
