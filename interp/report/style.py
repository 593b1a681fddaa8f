"""The look that all figures share."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any, Literal

from matplotlib.axes import Axes

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#666666"
_FRAMED: dict[str, Any] = {"framealpha": 0.9, "edgecolor": "#cccccc", "fancybox": False, "fontsize": 8}


def prepared(ax: Axes | None, size: tuple[float, float] = (6.0, 3.8)) -> Axes:
    """The Axes given, or those of a new figure of this size, without their top and right lines."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colours_for(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(names), cycle(COLOURS), strict=False))


def label(text: object) -> str:
    """A user's text, kept from being read as mathematics or as a hidden legend entry."""
    shown = str(text).replace("$", r"\$")
    return f" {shown}" if shown.startswith("_") else shown


def reference_line(ax: Axes, y: float) -> None:
    ax.axhline(y, color=GREY, linewidth=0.8, linestyle=":", zorder=0)


def legend(ax: Axes, columns: int = 1, place: Literal["best", "upper left", "lower right"] = "best") -> None:
    """Add a legend, in a frame so that a lone marker cannot pass for data."""
    ax.legend(**_FRAMED, ncols=columns, loc=place)


def legend_below(ax: Axes, columns: int) -> None:
    """Add a legend under the whole figure, for a plot that has no empty corner."""
    ax.figure.legend(*ax.get_legend_handles_labels(), **_FRAMED, ncols=columns, loc="outside lower center")
