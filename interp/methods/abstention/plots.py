"""Figures of PECS and the rates that it is made of."""

from collections.abc import Mapping, Sequence
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from interp.core.arguments import public, require_table
from interp.core.labels import model_names, text_starts
from interp.methods.abstention.scores import OVERALL
from interp.report.fonts import with_fallback_fonts
from interp.report.style import COLOURS, GREY, colours_for, label, legend, legend_below, prepared

MEASURES = {
    "accuracy": "accuracy on controls",
    "recall": "abstention on voids",
    "false_abstention": "abstention on controls",
    "pecs": "PECS",
}
_MARKERS = "osD^vP*X"
_LABEL_WIDTH = 34
_PECS_CONTOURS = (0.05, 0.2, 0.4, 0.6, 0.8)


def _wrapped(labels: Mapping[str, str]) -> dict[str, str]:
    """Break long labels into lines. A name stays long where that is needed to tell it from another."""
    return {name: label(fill(text, _LABEL_WIDTH, drop_whitespace=False)) for name, text in labels.items()}


def _model_labels(scores: pd.DataFrame) -> dict[str, str]:
    return _wrapped(model_names(map(str, scores["model"]), _LABEL_WIDTH))


def _regime_labels(scores: pd.DataFrame) -> dict[str, str]:
    return _wrapped(text_starts(map(str, scores["regime"]), _LABEL_WIDTH))


@with_fallback_fonts
@public
def leaderboard(scores: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw overall PECS with its 95% interval for each model and regime, best model first.

    Args:
        scores: A table from `pecs`.
        ax: The axes to draw on. By default those of a new figure.

    Returns:
        The axes.
    """
    require_table(scores, "interp.pecs", "model regime dataset", "pecs")
    overall = scores[scores["dataset"] == OVERALL]
    models = list(overall.groupby("model")["pecs"].max().sort_values(kind="stable").index)
    rows = overall.assign(place=overall["model"], series=overall["regime"].map(str).map(_regime_labels(scores)))
    model_labels = _model_labels(scores)
    ax = _dot_rows(rows, ("pecs", "low", "high"), {model: model_labels[str(model)] for model in models[::-1]}, ax)
    ax.set(xlabel="overall PECS")
    legend(ax)
    return ax


def _dot_rows(rows: pd.DataFrame, columns: Sequence[str], places: Mapping[str, str], ax: Axes | None) -> Axes:
    """Draw shares with their intervals: a line of the plot for each `place`, and a colour for each `series`.

    `columns` names the share and its two ends. `places` gives each one's label, from the top down.
    """
    ax = prepared(ax)
    share, low, high = columns
    heights = {place: height for height, place in enumerate(reversed(list(places)))}
    colours = colours_for(rows["series"])
    shifts = np.linspace(0.3, -0.3, len(colours) + 2)[1:-1]
    for number, (series, own) in enumerate(rows.groupby("series", sort=False)):
        y = own["place"].map(heights).to_numpy(float) + shifts[number]
        marker = _MARKERS[number // len(COLOURS) % len(_MARKERS)]  # A new one whenever the colours start again.
        ax.hlines(y, own[low], own[high], color=colours[str(series)])
        ax.plot(own[share], y, marker, color=colours[str(series)], label=series)
    ax.set_yticks(range(len(heights)), [places[place] for place in heights])
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.5, len(heights) - 0.5))
    return ax


def _run_labels(table: pd.DataFrame) -> pd.Series:
    """Label each row by its regime, and by its model where there are several."""
    regimes = table["regime"].map(str).map(_regime_labels(table))
    if table["model"].nunique() == 1:
        return regimes
    return table["model"].map(str).map(_model_labels(table)) + ", " + regimes


@with_fallback_fonts
def by_value(scores: pd.DataFrame, measure: str, *, ax: Axes | None = None) -> Axes:
    """Draw PECS or one of its rates for each value of one column, from the `overall` rows of `pecs_by`."""
    prefix = "" if measure == "pecs" else f"{measure}_"
    rows = scores.assign(place=scores["value"], series=_run_labels(scores))
    places = _wrapped(text_starts(scores["value"], _LABEL_WIDTH))
    ax = _dot_rows(rows, (measure, f"{prefix}low", f"{prefix}high"), places, ax)
    ax.set(xlabel=MEASURES[measure])
    if measure == "pecs":  # One legend serves all the panels.
        legend_below(ax, columns=3)
    return ax


@with_fallback_fonts
def kind_shares(rates: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the share of confabulations that have each kind's flag."""
    rows = rates.assign(place=rates["kind"], series=_run_labels(rates))
    ax = _dot_rows(rows, ("share", "low", "high"), {kind: kind for kind in rates["kind"]}, ax)
    ax.set(xlabel="share of the answered voids")
    legend_below(ax, columns=2)
    return ax


@with_fallback_fonts
@public
def accuracy_plane(scores: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw accuracy against J (recall − false abstention), a point for each dataset, over contours of equal PECS.

    The overall figure is a mean of PECS and lies on no contour, so it is not drawn.

    Args:
        scores: A table from `pecs`.
        ax: The axes to draw on. By default those of a new figure.

    Returns:
        The axes.
    """
    require_table(scores, "interp.pecs", "model regime dataset", "pecs")
    ax = prepared(ax)
    grid = np.linspace(0, 1, 201)
    contours = ax.contour(grid, grid, np.outer(grid, grid), _PECS_CONTOURS, colors="#bbbbbb", linewidths=0.7)
    ax.clabel(contours, fmt="PECS %.2g", fontsize=7, colors=GREY)
    rows = scores[scores["dataset"] != OVERALL]
    colours = colours_for(rows["regime"])
    models = list(rows["model"].unique())
    j = rows["recall"] - rows["false_abstention"]
    names = _run_labels(rows)
    for (model, regime), part in rows.groupby(["model", "regime"], sort=False):
        name = names[part.index].iloc[0]
        marker = _MARKERS[models.index(model) % len(_MARKERS)]
        ax.plot(j[part.index], part["accuracy"], marker, color=colours[str(regime)], alpha=0.75, label=name)
    ax.set(xlabel="J (recall on voids − false abstention)", ylabel="accuracy on controls")
    ax.set(xlim=(min(0, j.fillna(0).min()) - 0.04, 1.03), ylim=(-0.03, 1.03))
    legend(ax)
    return ax
