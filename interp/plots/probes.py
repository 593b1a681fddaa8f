"""Layer sweeps, transfer and cosines."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from interp.analysis.transfer import best_layers
from interp.core.errors import InterpError, require_choice
from interp.plots.style import colours_for, label, legend, prepared, reference_line


def layer_sweep(transfer: pd.DataFrame, *, source: str | None = None, ax: Axes | None = None) -> Axes:
    """AUROC by layer with 95% bands: each dataset cross-validated on itself, or one `source` on every target."""
    if source is not None:
        require_choice("source", source, list(transfer["source"].unique()))
    ax = prepared(ax)
    colours = colours_for(transfer["target"])
    shown = transfer[transfer["source"] == (transfer["target"] if source is None else source)]
    # Lines often coincide at 1.0, so each is drawn narrower than the one beneath it.
    widths = np.linspace(3.0, 1.1, shown["target"].nunique())
    for width, (target, sweep) in zip(widths, shown.groupby("target", sort=False), strict=True):
        colour = colours[str(target)]
        ax.plot(sweep["layer"], sweep["auroc"], color=colour, linewidth=width, label=label(target))
        ax.fill_between(sweep["layer"], sweep["low"], sweep["high"], color=colour, alpha=0.13, linewidth=0)
    reference_line(ax, 0.5)
    title = "Cross-validated within each dataset" if source is None else f"Probe fitted on {label(source)}"
    ax.set(xlabel="layer", ylabel="AUROC, void against control", ylim=(-0.03, 1.03), title=title)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax)
    return ax


def transfer_matrix(transfer: pd.DataFrame, *, layer: int | None = None, ax: Axes | None = None) -> Axes:
    """Source against target: at one `layer`, or each at the layer chosen for it and scored on held-out scenes."""
    if layer is None:
        cells, title = best_layers(transfer).query("selection == 'held_out'"), "Transfer, on held-out scenes"
    else:
        cells, title = _at_layer(transfer, layer), f"Transfer at layer {layer}"
    notes = [
        f"\n{low:.2f}–{high:.2f}" + (f"\nlayer {chosen}" if layer is None else "")
        for low, high, chosen in zip(cells["low"], cells["high"], cells["layer"], strict=True)
    ]
    ax = _heat_map(cells[["source", "target", "auroc"]], notes, (0.0, 1.0), "AUROC (0.5 is chance)", ax)
    ax.set(title=title, xlabel="scored on", ylabel="fitted on")
    return ax


def cosine_matrix(cosines: pd.DataFrame, *, layer: int, ax: Axes | None = None) -> Axes:
    """Cosines between the datasets' mean-difference directions at one layer."""
    cells = _at_layer(cosines, layer)
    ax = _heat_map(cells[["a", "b", "cosine"]], [""] * len(cells), (-1.0, 1.0), "cosine", ax)
    ax.set(title=f"Directions at layer {layer}")
    return ax


def _at_layer(table: pd.DataFrame, layer: int) -> pd.DataFrame:
    if layer not in set(table["layer"]):
        raise InterpError(f"layer {layer} is not in the table, which has {table.layer.min()} to {table.layer.max()}")
    return table[table["layer"] == layer]


def _heat_map(cells: pd.DataFrame, notes: list[str], limits: tuple[float, float], unit: str, ax: Axes | None) -> Axes:
    """`cells` has three columns: row, column and value."""
    ax = prepared(ax, (6.0, 4.8))
    rows, columns = (list(cells.iloc[:, axis].unique()) for axis in (0, 1))
    values = np.full((len(rows), len(columns)), np.nan)
    for (row, column, value), note in zip(cells.itertuples(index=False), notes, strict=True):
        y, x = rows.index(row), columns.index(column)
        values[y, x] = value
        dark = abs(value - np.mean(limits)) > 0.3 * np.ptp(limits)
        text = "n/a" if np.isnan(value) else f"{value:.2f}{note}"
        ax.text(x, y, text, ha="center", va="center", fontsize=8 if note else 10, color="white" if dark else "black")
    palette = colormaps["RdBu"].with_extremes(bad="#dddddd")
    image = ax.imshow(values, cmap=palette, vmin=limits[0], vmax=limits[1], aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=unit)
    ax.set_xticks(range(len(columns)), [label(name) for name in columns], rotation=25, ha="right")
    ax.set_yticks(range(len(rows)), [label(name) for name in rows])
    ax.spines[:].set_visible(False)
    return ax
