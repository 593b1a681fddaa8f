"""Plots of layer sweeps and of transfer."""

from itertools import cycle
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from interp.core.arguments import public, require_table
from interp.core.errors import InterpError, require_choice
from interp.methods.probing.baselines import SHUFFLED
from interp.methods.probing.conclusions import is_finding
from interp.methods.probing.layer_choice import best_layers, corrected_for_paths
from interp.methods.probing.metrics import column_of, metric_of
from interp.report.fonts import with_fallback_fonts
from interp.report.heat_maps import at_layer, heat_map
from interp.report.style import COLOURS, GREY, colours_for, label, legend, prepared, reference_line
from interp.stats.permutation import SIGNIFICANT

_MARKERS = "s^DvP"
_LEGEND_WIDTH = 24


@with_fallback_fonts
@public
def layer_sweep(
    transfer: pd.DataFrame,
    *,
    source: str | None = None,
    target: str | None = None,
    baselines: pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot AUROC, or for a number Pearson's r, by layer, with 95% bands.

    The grey band holds 95% of the probes refitted on shuffled source conditions, for every target that is shown.

    Args:
        transfer: A table from `interp.probe`.
        source: A dataset whose probe is shown on every target. By default each dataset is cross-validated on itself.
        target: The one dataset to show. By default each has a line.
        baselines: A table from `interp.probe_baselines`. Beside one target each baseline is a line. Beside several,
            the best of each is a mark at the right, in its target's colour.
        ax: The Axes to draw on. By default a new figure is made.
    """
    metric = metric_of(transfer)
    require_table(transfer, "interp.probe", "source target layer", f"{metric.column} low high")
    if "selection" in transfer:
        raise InterpError("this table holds only the best layers; give one from interp.probe")
    if baselines is not None:
        require_table(baselines, "interp.probe_baselines or baseline_transfer.csv", "baseline source target layer")
        if (column_of(baselines), metric_of(baselines)) != (column_of(transfer), metric):
            raise InterpError("the baselines predict something other than the probes; give both the same predict")
    for name, chosen in (("source", source), ("target", target)):
        if chosen is not None:
            require_choice(name, chosen, list(transfer[name].unique()))
    ax = prepared(ax)

    def shown_paths(table: pd.DataFrame) -> pd.DataFrame:
        rows = table[table["source"] == (table["target"] if source is None else source)]
        return rows if target is None else rows[rows["target"] == target]

    shown = shown_paths(transfer)
    colours = colours_for(shown["target"])
    last_layer = int(transfer["layer"].max())
    _draw_sweeps(shown, colours, ax)
    if baselines is not None:
        rivals = shown_paths(baselines[baselines["baseline"] != SHUFFLED])
        if len(colours) == 1:
            _draw_baseline_lines(rivals, last_layer, ax)
        else:
            _draw_baseline_marks(rivals, colours, last_layer, ax)
    if "null_low" in shown and shown["null_low"].notna().any():
        null = shown.groupby("layer").agg(low=("null_low", "min"), high=("null_high", "max"))
        ax.fill_between(null.index, null["low"], null["high"], color="#e4e4e4", zorder=-1, label=f"{SHUFFLED}, 95%")
    reference_line(ax, metric.chance)
    # The room under the lowest line is for the legend.
    bottom = max(metric.lowest - 0.03, min(metric.chance - 0.4, ax.dataLim.y0 - 0.2))
    subject = label(column_of(transfer) or "void against control")
    ax.set(xlabel="layer", ylabel=f"{metric.name}, {subject}", ylim=(bottom, 1.03))
    ax.set_title(_sweep_title(source, list(colours)))
    ticks = MaxNLocator(8, integer=True).tick_values(0, max(last_layer, 1))
    ax.set_xticks([tick for tick in ticks if 0 <= tick <= last_layer])
    legend(ax, columns=2, place="lower right" if len(colours) == 1 else "best")
    return ax


def _sweep_title(source: str | None, targets: list[str]) -> str:
    if len(targets) > 1:
        return "Cross-validated within each dataset" if source is None else f"Probe fitted on {label(source)}"
    return label(targets[0] if source in (None, targets[0]) else f"{source} → {targets[0]}")


@with_fallback_fonts
@public
def transfer_matrix(transfer: pd.DataFrame, *, layer: int | None = None, ax: Axes | None = None) -> Axes:
    """Plot the AUROC, or for a number Pearson's r, of every source on every target, as a heat map.

    A cell that does not beat shuffled conditions at p < 0.05, or whose interval holds chance, is hatched. Where some
    layer ranks a target backwards at p < 0.05, the cell says so. Both tests allow for the number of paths.

    Args:
        transfer: A table from `interp.probe`.
        layer: The layer of every cell. By default each is at the layer chosen for it, and scored on held-out scenes.
        ax: The Axes to draw on. By default a new figure is made.
    """
    metric = metric_of(transfer)
    require_table(transfer, "interp.probe", "source target layer", f"{metric.column} low high")
    if layer is None:
        cells = best_layers(transfer, selections="held_out")
        title = "Transfer, on held-out scenes"
    else:
        cells = at_layer(transfer, layer)
        title = f"Transfer at layer {layer}"
    notes = [_note(cell, metric.column, with_layers=layer is None) for _, cell in cells.iterrows()]
    subject = f", {label(column)}" if (column := column_of(transfer)) else ""
    unit = f"{metric.name}{subject} ({metric.chance:g} is chance)"
    ax = heat_map(cells[["source", "target", metric.column]], notes, (metric.lowest, 1.0), unit, ax)
    p_value = "p_value" if layer is None else "layer_p_value"
    cells = cells.assign(corrected_p_value=corrected_for_paths(cells, p_value) if p_value in cells else np.nan)
    if (unproven := cells["corrected_p_value"].notna() & ~is_finding(cells)).any():
        _hatch(cells, unproven, ax)
        title += "\nhatched: not shown to beat chance, given the number of paths"
    ax.set(xlabel="scored on", ylabel="fitted on")
    ax.set_title(title, fontsize=10)
    return ax


def _note(cell: pd.Series, name: str, with_layers: bool) -> str:
    """Write the lines that stand under a cell's AUROC."""
    lines = [""]
    if pd.notna(cell["low"]):
        between = " to " if cell["low"] < 0 else "–"  # A dash would pass for a minus sign.
        lines.append(f"{cell['low']:.2f}{between}{cell['high']:.2f}")
    if with_layers:
        lines.append(f"layer {cell['layer']}")
        if cell["corrected_inverted_p_value"] < SIGNIFICANT:
            lines.append(f"inverted: {cell['inverted_' + name]:.2f}\nat layer {cell['inverted_layer']}")
    return "\n".join(lines)


def _hatch(cells: pd.DataFrame, marked: pd.Series, ax: Axes) -> None:
    rows, _ = pd.factorize(cells["source"])
    columns, _ = pd.factorize(cells["target"])
    for row, column in zip(rows[marked], columns[marked], strict=True):
        corner = column - 0.5, row - 0.5
        ax.add_patch(Rectangle(corner, 1, 1, fill=False, hatch="//", edgecolor="#999999", alpha=0.6, linewidth=0))


def _draw_sweeps(sweeps: pd.DataFrame, colours: dict[str, str], ax: Axes) -> None:
    # Lines often coincide at 1.0, so each is drawn narrower than the one beneath it.
    widths = np.linspace(2.6, 1.3, len(colours))
    for width, (target, sweep) in zip(widths, sweeps.groupby("target", sort=False), strict=True):
        colour = colours[str(target)]
        name = label(target) if len(colours) > 1 else "the model"
        ax.plot(sweep["layer"], sweep[metric_of(sweep).column], color=colour, linewidth=width, label=name, zorder=3)
        ax.fill_between(sweep["layer"], sweep["low"], sweep["high"], color=colour, alpha=0.15, linewidth=0)


def _draw_baseline_lines(baselines: pd.DataFrame, last_layer: int, ax: Axes) -> None:
    """Draw a baseline that has layers as a curve. The others are level lines, and equal ones share a line."""
    colours = cycle(COLOURS[1:])
    by_level: dict[float, list[str]] = {}
    for name, rows in baselines.groupby("baseline", sort=False):
        if len(rows) > 1:
            ax.plot(rows["layer"], rows[metric_of(rows).column], color=next(colours), linewidth=1.4, label=name)
        else:
            by_level.setdefault(rows[metric_of(rows).column].item(), []).append(str(name))
    for level, names in by_level.items():
        name = fill(", ".join(names), _LEGEND_WIDTH)
        ax.plot([0, last_layer], [level, level], color=next(colours), linestyle="--", linewidth=1.4, label=name)


def _draw_baseline_marks(baselines: pd.DataFrame, colours: dict[str, str], last_layer: int, ax: Axes) -> None:
    """Draw the baselines to the right of the last layer. One that has layers is drawn at its best."""
    step = max(last_layer, 4) / 14
    for number, (name, rows) in enumerate(baselines.groupby("baseline", sort=False)):
        marker = _MARKERS[number % len(_MARKERS)]
        for place, (target, of_target) in enumerate(rows.groupby("target", sort=False)):
            x = last_layer + step * (number + 0.8 + 0.6 * place / len(colours))
            ax.plot(
                [x],
                [of_target[metric_of(rows).column].max()],
                marker,
                color=colours[str(target)],
                alpha=0.8,
                markersize=4.5,
            )
        ax.plot([], [], marker, color=GREY, label=name, markersize=4.5)
