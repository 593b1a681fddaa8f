"""Plots of what teaching did."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from interp.compute.readout import CALIBRATED, TRAINED
from interp.core.wordings import CONDITION_NAMES
from interp.methods.teach.explaining import NOTHING
from interp.report.style import COLOURS, GREY, legend, prepared, reference_line

_COLOUR_OF = dict(zip(CONDITION_NAMES.values(), (COLOURS[1], COLOURS[0], COLOURS[2]), strict=True))
_BEHIND_TEXT = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}


def abstentions(scores: pd.DataFrame, *, ax: Axes) -> Axes:
    """Draw each method's share of abstentions in each condition, with its interval."""
    ax = prepared(ax)
    methods = list(scores["method"].unique())
    for shift, (measure, colour) in zip((-0.27, 0, 0.27), _COLOUR_OF.items(), strict=True):
        if len(rows := scores[scores["measure"] == measure]):
            places = rows["method"].map(methods.index) + shift
            ax.bar(places, rows["value"], 0.25, color=colour, label=measure)
            ax.vlines(places, rows["low"], rows["high"], color="black", linewidth=1)
            for place, value in zip(places, rows["value"], strict=True):
                ax.text(place, value + 0.02, f"{value:.0%}", ha="center", fontsize=8, bbox=_BEHIND_TEXT)
    ax.set_xticks(range(len(methods)), methods)
    ax.set(ylim=(0, 1.08), ylabel="share with an abstention")
    legend(ax, place="upper left")
    return ax


def losses(steps: pd.DataFrame, *, ax: Axes) -> Axes:
    ax = prepared(ax)
    ax.plot(steps["step"], steps["loss"], color=COLOURS[0], linewidth=1)
    ax.set(xlabel="step", ylabel="loss (nats a prompt)", yscale="log", title="Training")
    return ax


def thresholds(calibration: pd.DataFrame, *, chosen: float, ax: Axes) -> Axes:
    ax = prepared(ax)
    before, after = (calibration[calibration["stage"] == stage] for stage in (TRAINED, CALIBRATED))
    for measure, colour in _COLOUR_OF.items():
        if measure in calibration:
            ax.plot(before["threshold"], before[measure], "--", color=colour, linewidth=1)
            ax.plot(after["threshold"], after[measure], color=colour, label=measure)
    ax.axvline(chosen, color=GREY, linewidth=1, linestyle=":")
    ax.set(xlabel="threshold (logits)", ylabel="share that starts to abstain", title="Calibration", ylim=(-0.03, 1.03))
    legend(ax)
    return ax


def layer_probes(layers: pd.DataFrame, *, first_block: int, ax: Axes) -> Axes:
    """Draw the plain model's probes on both models."""
    ax = _by_layer(ax, layers, first_block)
    for name, colour in (("plain", GREY), ("taught", COLOURS[3])):
        ax.plot(layers["layer"], layers[f"{name}_auroc"], color=colour, label=name)
        ax.fill_between(layers["layer"], layers[f"{name}_low"], layers[f"{name}_high"], color=colour, alpha=0.15, lw=0)
    reference_line(ax, 0.5)
    ax.set(ylabel="AUROC of the plain model's probe", ylim=(0, 1.03), title="What the probe reads")
    legend(ax, place="lower right")
    return ax


def layer_moves(layers: pd.DataFrame, *, first_block: int, ax: Axes) -> Axes:
    ax = _by_layer(ax, layers, first_block)
    for name in ("voids", "controls"):
        ax.plot(layers["layer"], layers[f"{name}_moved"], color=_COLOUR_OF[name], label=name)
    ax.set(ylabel="change, as a share of the length", title="How far the adapter moves the last token")
    legend(ax, place="upper left")
    return ax


def _by_layer(ax: Axes, layers: pd.DataFrame, first_block: int) -> Axes:
    ax = prepared(ax)
    ax.axvspan(first_block, layers["layer"].max(), color=GREY, alpha=0.08, linewidth=0, label="trained blocks")
    ax.set(xlabel="layer", xlim=(0, layers["layer"].max()))
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return ax


def erasure(erased: pd.DataFrame, *, ax: Axes) -> Axes:
    """Draw the voids' abstentions with the probe's direction erased, beside each random one."""
    ax = prepared(ax)
    whole, arms = erased[erased["erased_at"] == NOTHING], erased[erased["erased_at"] != NOTHING]
    places = list(arms["erased_at"].unique())
    ax.axhline(whole["abstains"].item(), color="black", linewidth=1, linestyle="--", label="nothing erased")
    for direction, colour, name in (("probe", COLOURS[3], "the probe's direction"), ("random", GREY, "random ones")):
        rows = arms[arms["direction"] == direction]
        at = rows["erased_at"].map(places.index) + 0.14 * (rows["draw"] - np.median(arms["draw"]))
        ax.plot(at, rows["abstains"], "o", color=colour, label=name)
        ax.vlines(at, rows["low"], rows["high"], color=colour, linewidth=1)
    ax.set_xticks(range(len(places)), [f"erased at {place}" for place in places])
    ax.set(xlim=(-0.5, len(places) - 0.5), ylim=(-0.03, 1.03), ylabel="voids with an abstention", title="Erasure")
    legend(ax)
    return ax
