"""Dose response."""

import pandas as pd
from matplotlib.axes import Axes

from interp.core.errors import require_choice
from interp.plots.style import GREY, colours_for, label, legend, prepared, reference_line

_MEASURES = {
    "shift": "change in abstention margin (nats)",
    "margin": "abstention margin (nats)",
    "abstention": "share judged to abstain",
    "accuracy": "accuracy on controls",
    "degenerate": "share of degenerate text",
}
_UNITS = {"relative": "share of the residual norm", "absolute": "length added"}


def dose_response(dose: pd.DataFrame, *, measure: str = "shift", ax: Axes | None = None) -> Axes:
    """One measure against the signed dose, with 95% bands: voids on the left of zero and controls on its right.

    `measure` is `shift`, `margin`, `abstention`, `accuracy` or `degenerate`. Random directions are dashed.
    """
    require_choice("measure", measure, _MEASURES)
    ax = prepared(ax)
    dose = dose.assign(path=dose["source"] + " → " + dose["target"])
    colours = colours_for(dose["path"])
    low, high = ("low", "high") if measure == "abstention" else (f"{measure}_low", f"{measure}_high")
    for (path, direction), arms in dose.groupby(["path", "direction"], sort=False):
        random = direction == "random"
        colour = GREY if random and len(colours) == 1 else colours[str(path)]
        name = "random directions" if random and path == next(iter(colours)) else None if random else label(path)
        for condition, arm in arms.groupby("condition"):
            x = arm["alpha"] * (1 if condition == "control" else -1)
            line = {"linestyle": "--", "marker": "x", "zorder": 3} if random else {"marker": "o", "linewidth": 2}
            ax.plot(x, arm[measure], color=colour, markersize=4, label=name, **line)  # type: ignore[arg-type]
            if not random or len(colours) == 1:
                ax.fill_between(x, arm[low], arm[high], color=colour, alpha=0.13, linewidth=0)
            name = None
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
