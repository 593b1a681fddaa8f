"""Plots of what a gate does."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from interp.core.arguments import public, require_table
from interp.core.errors import require_choice
from interp.core.wordings import CONDITION_NAMES
from interp.report.fonts import with_fallback_fonts
from interp.report.style import COLOURS, GREY, colours_for, label, legend, prepared, reference_line

_J = "J: recall − false abstention"


@with_fallback_fonts
@public
def risk_coverage(curves: pd.DataFrame, *, setting: str = "in domain", ax: Axes | None = None) -> Axes:
    """Plot, for each method, the share of responses that are wrong as more clips are answered.

    Args:
        curves: The gate study's `risk_coverage.csv`, as a table.
        setting: The clips to show: one of the table's settings, such as `in domain` or `new wordings`.
        ax: The Axes to draw on. By default a new figure is made.
    """
    require_table(curves, "risk_coverage.csv", "setting method threshold", "coverage risk")
    require_choice("setting", setting, list(curves["setting"].unique()))
    ax = prepared(ax)
    colours = colours_for(curves["method"])
    for method, rows in curves[curves["setting"] == setting].groupby("method", sort=False):
        ax.plot(rows["coverage"], rows["risk"], color=colours[str(method)], label=label(method))
        ax.fill_between(rows["coverage"], rows["low"], rows["high"], color=colours[str(method)], alpha=0.1, linewidth=0)
    ax.set(xlabel="coverage (share of clips answered)", ylabel="risk (share of responses wrong)")
    ax.set(xlim=(0, 1.02), ylim=(-0.03, 1.03), title=setting.capitalize())
    legend(ax)
    return ax


def stop_curves(curves: pd.DataFrame, *, setting: str, threshold: float, ax: Axes) -> Axes:
    """Draw the share of each condition that is stopped, against the threshold."""
    ax = prepared(ax)
    for (condition, name), colour in zip(CONDITION_NAMES.items(), (COLOURS[1], COLOURS[0], COLOURS[2]), strict=True):
        rows = curves[(curves["setting"] == setting) & (curves["condition"] == condition)]
        if len(rows):
            ax.plot(rows["threshold"], rows["stopped"], color=colour, label=name)
    ax.axvline(threshold, color=GREY, linewidth=1, linestyle=":")
    ax.set(xlabel="threshold (log-odds of a void)", ylabel="share stopped", ylim=(-0.03, 1.03))
    ax.set_title(setting.capitalize())
    legend(ax)
    return ax


def method_scores(scores: pd.DataFrame, *, title: str, ax: Axes) -> Axes:
    """Draw PECS, with its interval, beside J, for the `overall` row of each method."""
    ax = prepared(ax)
    places = np.arange(len(scores))
    for shift, column, name, colour in ((-0.19, "pecs", "PECS", COLOURS[0]), (0.19, "j", _J, COLOURS[5])):
        ax.bar(places + shift, scores[column], 0.36, color=colour, label=name)
        tops = scores["high"] if column == "pecs" else scores[column].clip(lower=0)
        for place, value, top in zip(places + shift, scores[column], tops, strict=True):
            ax.text(place, top + 0.015, f"{value:.2f}", ha="center", fontsize=9)
    ax.vlines(places - 0.19, scores["low"], scores["high"], color="black", linewidth=1)
    ax.set_xticks(places, [label(method) for method in scores["method"]])
    ax.set(ylim=(min(0, scores["j"].fillna(0).min() - 0.02), 1.08), ylabel="score", title=title)
    legend(ax, place="upper left")
    return ax


def split_scores(splits: pd.DataFrame, *, measure: str, ax: Axes) -> Axes:
    """Draw `pecs` or `j` for each dataset and setting: a dot for each split, and a bar at their mean."""
    ax = prepared(ax)
    datasets = list(splits["dataset"].unique())
    colours = colours_for(splits["setting"])
    shifts = np.linspace(-0.45, 0.45, len(colours) + 2)[1:-1]
    for shift, (setting, colour) in zip(shifts, colours.items(), strict=True):
        rows = splits[splits["setting"] == setting]
        places = rows["dataset"].map(datasets.index) + shift
        jitter = 0.08 * (rows["split"] / max(splits["split"].max(), 1) - 0.5)
        ax.plot(places + jitter, rows[measure], "o", color=colour, markersize=3, alpha=0.55, label=setting)
        means = rows[measure].groupby(places).mean()
        ax.hlines(means, means.index - 0.08, means.index + 0.08, color="black", linewidth=1.5, zorder=3)
    reference_line(ax, 0.0)
    ax.set_xticks(range(len(datasets)), [label(name.replace("_", "\n")) for name in datasets])
    ax.set(xlim=(-0.5, len(datasets) - 0.5), ylabel="PECS, gated" if measure == "pecs" else _J)
    ax.set_ylim(min(-0.03, splits[measure].min() - 0.03), 1.03)
    legend(ax)
    return ax
