"""Plots of the response to each dose."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from interp.core.arguments import public, require_table
from interp.core.errors import InterpError, require_choice
from interp.methods.steering.steer import ERASED, REMOVED
from interp.methods.steering.summaries import signs
from interp.report.fonts import with_fallback_fonts
from interp.report.heat_maps import heat_map
from interp.report.style import GREY, colours_for, label, legend, prepared, reference_line

_MEASURES = {
    "shift": "change in abstention margin (nats)",
    "margin": "abstention margin (nats)",
    "abstention": "share judged to abstain",
    "accuracy": "accuracy on controls",
    "degenerate": "share of degenerate text",
    "cut_off": "share of responses cut off",
    "wrong_way": "share of clips that move the wrong way",
}
_UNITS = {
    "relative": "share of the residual norm",
    "absolute": "length added",
    REMOVED: "share removed",
    ERASED: "share erased",
}
_REAL_LINE: dict[str, Any] = {"marker": "o", "linewidth": 2}
_RANDOM_LINE: dict[str, Any] = {"linestyle": "--", "marker": "x", "zorder": 3}


@with_fallback_fonts
@public
def dose_response(dose: pd.DataFrame, *, measure: str = "shift", ax: Axes | None = None) -> Axes:
    """Plot one measure against the signed dose, with 95% bands: voids on the left of zero and controls on its right.

    Random directions are dashed, and the guided prompt with no steering is a black dash-dotted line on each side.

    Args:
        dose: A table from `interp.dose_response`.
        measure: `shift`, `margin`, `abstention`, `accuracy`, `degenerate`, `cut_off` or `wrong_way`.
        ax: The Axes to draw on. By default a new figure is made.
    """
    require_choice("measure", measure, _MEASURES)
    ax = prepared(ax)
    _draw_curves(dose.assign(curve=_curve_names(dose)), measure, ax)
    if f"guided_{measure}" in dose:
        _draw_guided(dose, measure, ax)
    # Both sides stay in view where a measure has only one, so that panels line up.
    ax.update_datalim([(signed, 0) for signed in dose["alpha"] * signs(dose["condition"])], updatey=False)
    ax.autoscale_view()
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    if measure in ("shift", "margin"):
        reference_line(ax, 0.0)
    else:
        ax.set_ylim(-0.03, 1.03)
    layers = ", ".join(map(str, dose["layer"].unique()))
    ax.set_xlabel(f"← voids     α at layer {layers} ({_UNITS[dose['unit'].iloc[0]]})     controls →")
    ax.set_ylabel(_MEASURES[measure])
    legend(ax)
    return ax


@with_fallback_fonts
@public
def steering_sweep(dose: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot the margin's shift by layer and signed dose, with that under random directions beneath it.

    Args:
        dose: A table from `interp.dose_response` with directions of several layers, for one source, target and regime.
        ax: The Axes to draw on. By default a new figure is made.
    """
    names = _curve_names(dose, by_layer=False)
    if names.nunique() > 1:
        raise InterpError("a sweep shows one source, target and regime; select those rows first")
    rows = dose[dose["alpha"] > 0].assign(dose=dose["alpha"] * signs(dose["condition"]))
    shifts = rows.pivot(index=["dose", "layer"], columns="direction", values="shift").reset_index()
    notes = [f"\n({value:.2f})" for value in shifts["random"]] if "random" in shifts else [""] * len(shifts)
    limit = max(float(shifts["void"].abs().max()), 1e-3)
    ax = heat_map(shifts[["layer", "dose", "void"]], notes, (-limit, limit), _MEASURES["shift"], ax)
    ax.set(xlabel=f"← voids     α ({_UNITS[dose['unit'].iloc[0]]})     controls →", ylabel="layer")
    ax.set_title(label(names.iloc[0]))
    return ax


def _draw_curves(dose: pd.DataFrame, measure: str, ax: Axes) -> None:
    """Draw each curve and its random directions. Among several curves, those take its colour and have no band."""
    colours = colours_for(dose["curve"])
    one_curve = len(colours) == 1
    low, high = ("low", "high") if measure == "abstention" else (f"{measure}_low", f"{measure}_high")
    for (curve, direction), rows in dose.groupby(["curve", "direction"], sort=False):
        random = direction == "random"
        colour = GREY if random and one_curve else colours[str(curve)]
        style = _RANDOM_LINE if random else _REAL_LINE
        name: str | None = label(curve)
        if random:
            name = "random directions" if curve == dose["curve"].iloc[0] else None
        for _, side in rows.groupby("condition"):
            x = side["alpha"] * signs(side["condition"])
            ax.plot(x, side[measure], color=colour, markersize=4, label=name, **style)
            if one_curve or not random:
                ax.fill_between(x, side[low], side[high], color=colour, alpha=0.13, linewidth=0)
            name = None  # The two sides share one entry in the legend.


def _draw_guided(dose: pd.DataFrame, measure: str, ax: Axes) -> None:
    sides = dose.groupby(["target", "condition"])
    levels = sides.agg(level=(f"guided_{measure}", "first"), reach=("alpha", "max")).dropna()
    reach = levels["reach"] * signs(levels.index.get_level_values("condition"))
    ax.hlines(levels["level"], 0 * reach, reach, "black", "dashdot", linewidth=1, label="guided prompt, unsteered")


def _curve_names(dose: pd.DataFrame, by_layer: bool = True) -> pd.Series:
    """Check the table, and name each row's curve by its source, its target and whatever else tells curves apart."""
    keys = "source target condition direction layer alpha regime"
    keys += "".join(f" {name}" for name in ("direction_regime", "tokens") if name in dose)
    require_table(dose, "interp.dose_response", keys, "unit shift")
    prefixes = {"layer": "layer", "direction_regime": "from", "regime": "under"}
    if not by_layer:
        del prefixes["layer"]
    names = dose["source"] + " → " + dose["target"]
    for column, prefix in prefixes.items():
        if column in dose and dose[column].nunique() > 1:
            names = names + f", {prefix} " + dose[column].astype(str)
    if "tokens" in dose and (dose["tokens"].fillna("all") != "all").any():
        names = names + ", tokens: " + dose["tokens"].fillna("all")
    return names
