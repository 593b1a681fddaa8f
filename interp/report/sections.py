"""The parts of a report. A section reads top-down: finding, figures, tables, caveats."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pandas as pd
from matplotlib.axes import Axes

FEW = 30
"""Under this many clips or scenes, a report says so."""


@dataclass(frozen=True)
class Picture:
    """`name` is its file name, without a suffix. Each of `panels` draws on the Axes that it is given as `ax=`."""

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
    """Folders inside the output folder that have a report of their own."""


def with_interval(value: float, low: float, high: float, form: str = ".2f") -> str:
    return f"{value:{form}}" + ("" if pd.isna(low) else f" ({low:{form}} to {high:{form}})")


def span(values: pd.Series) -> str:
    low, high = f"{values.min():.2f}", f"{values.max():.2f}"
    return "undefined" if values.isna().all() else low if low == high else f"from {low} to {high}"
