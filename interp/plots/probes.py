"""Layer sweeps and transfer."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from interp.analysis.baselines import SHUFFLED
from interp.analysis.transfer import best_layers
from interp.core.arguments import public, require_table
from interp.core.errors import InterpError, require_choice
from interp.plots.heat_maps import at_layer, heat_map
from interp.plots.style import GREY, colours_for, label, legend, prepared, reference_line


@public
def layer_sweep(
    transfer: pd.DataFrame, *, source: str | None = None, baselines: pd.DataFrame | None = None, ax: Axes | None = None
) -> Axes:
    """AUROC by layer with 95% bands: each dataset cross-validated on itself, or one `source` on every target.

    `baselines` is a `probe_baselines` table, drawn in the same colours.
    """
    require_table(transfer, "interp.probe", "source target layer", "auroc low high")
    if "selection" in transfer:
        raise InterpError("this table holds only the best layers; give one from interp.probe")
    if baselines is not None:
        require_table(baselines, "interp.probe_baselines or baseline_transfer.csv", "baseline source target layer")
    if source is not None:
        require_choice("source", source, list(transfer["source"].unique()))
    ax = prepared(ax)
    colours = colours_for(transfer["target"])

    def chosen(table: pd.DataFrame) -> pd.DataFrame:
        return table[table["source"] == (table["target"] if source is None else source)]

    shown, last_layer = chosen(transfer), int(transfer["layer"].max())
    # Lines often coincide at 1.0, so each is drawn narrower than the one beneath it.
    widths = np.linspace(3.0, 1.1, shown["target"].nunique())
    for width, (target, sweep) in zip(widths, shown.groupby("target", sort=False), strict=True):
        colour = colours[str(target)]
        ax.plot(sweep["layer"], sweep["auroc"], color=colour, linewidth=width, label=label(target))
        ax.fill_between(sweep["layer"], sweep["low"], sweep["high"], color=colour, alpha=0.13, linewidth=0)
    if baselines is not None:
        _draw_baselines(chosen(baselines), colours, last_layer, ax)
    reference_line(ax, 0.5)
    title = "Cross-validated within each dataset" if source is None else f"Probe fitted on {label(source)}"
    ax.set(xlabel="layer", ylabel="AUROC, void against control", ylim=(-0.03, 1.03), title=title)
    ax.set_xticks([t for t in MaxNLocator(8, integer=True).tick_values(0, max(last_layer, 1)) if 0 <= t <= last_layer])
    legend(ax, columns=2)
    return ax


@public
def transfer_matrix(transfer: pd.DataFrame, *, layer: int | None = None, ax: Axes | None = None) -> Axes:
    """Source against target: at one `layer`, or each at the layer chosen for it and scored on held-out scenes."""
    require_table(transfer, "interp.probe", "source target layer", "auroc low high")
    if layer is None:
        cells, title = best_layers(transfer).query("selection == 'held_out'"), "Transfer, on held-out scenes"
    else:
        cells, title = at_layer(transfer, layer), f"Transfer at layer {layer}"
    notes = [
        f"\n{low:.2f}–{high:.2f}" + (f"\nlayer {chosen}" if layer is None else "")
        for low, high, chosen in zip(cells["low"], cells["high"], cells["layer"], strict=True)
    ]
    ax = heat_map(cells[["source", "target", "auroc"]], notes, (0.0, 1.0), "AUROC (0.5 is chance)", ax)
    ax.set(title=title, xlabel="scored on", ylabel="fitted on")
    return ax


def _draw_baselines(baselines: pd.DataFrame, colours: dict[str, str], last_layer: int, ax: Axes) -> None:
    """Shuffled labels run along the layers. The others have no layer, and stand to the right of the last."""
    step = max(last_layer, 4) / 14
    for number, (name, rows) in enumerate(baselines.groupby("baseline", sort=False)):
        style: dict[str, Any] = {"linestyle": "--", "linewidth": 0.8}
        if name != SHUFFLED:
            style = {"linestyle": "none", "marker": "s^D"[number % 3], "markersize": 4.5}
        for place, (target, own) in enumerate(rows.groupby("target", sort=False)):
            x = own["layer"] if name == SHUFFLED else [last_layer + step * (number + 0.8 + 0.6 * place / len(colours))]
            ax.plot(x, own["auroc"], color=colours[str(target)], alpha=0.8, **style)
        ax.plot([], [], color=GREY, label=name, **style)
