"""The part of an audit's report that says what the model gets right, and how much of that needs motion."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from interp.methods.trove.audit import Audit
from interp.report.sections import Picture, Section, with_interval
from interp.report.style import COLOURS, label, legend, prepared

_MOST_CLASSES = 20


def accuracy_section(audit: Audit) -> Section:
    accuracy = audit.accuracy
    overall, by_class = accuracy.iloc[0], accuracy.iloc[1:]
    gain = with_interval(100 * overall["motion_gain"], 100 * overall["gain_low"], 100 * overall["gain_high"], ".0f")
    if overall["gain_low"] > 0:
        reading = f"So it does better on the videos, by {gain} points."
    elif overall["gain_high"] < 0:
        reading = f"So it does worse on the videos: the gain is {gain} points."
    else:
        reading = f"These clips do not show that motion helps it: the gain is {gain} points."
    finding = (
        f"The model is right on {overall['accuracy']:.0%} of the videos, and on {overall['still']:.0%} of their frames "
        f"when it sees one alone. {reading}"
    )
    shown = by_class.nsmallest(_MOST_CLASSES, "accuracy").sort_index()
    caption = "Accuracy with 95% intervals, and the share of each class's clips that get each prediction."
    if len(shown) < len(by_class):
        caption += f" These are the {len(shown)} least accurate of {len(by_class)} classes."
    panels = [partial(_video_and_still, shown), partial(_confusion, audit.confusion, shown["label"].tolist())]
    picture = Picture("accuracy", caption, panels, (5.6, 2.4 + 0.22 * len(shown)))
    columns = ["label", "clips", "accuracy", "low", "high", "still", "motion_gain", "gain_low", "gain_high"]
    tables = {"Accuracy by class": pd.concat([accuracy.head(1), shown])[columns]}
    caveats = ["A still frame is shown as a whole clip in which nothing moves, which the model may never have seen."]
    return Section("Does it need motion at all?", finding, [picture], tables, caveats)


def _video_and_still(classes: pd.DataFrame, *, ax: Axes) -> Axes:
    ax = prepared(ax)
    places = np.arange(len(classes))
    kinds = {"the video": ("accuracy", "low", "high"), "one still frame": ("still", "still_low", "still_high")}
    for shift, colour, (name, (rate, low, high)) in zip((-0.15, 0.15), COLOURS, kinds.items(), strict=False):
        ax.hlines(places + shift, classes[low], classes[high], color=colour, linewidth=1)
        ax.plot(classes[rate], places + shift, "o", color=colour, label=name)
    ax.set_yticks(places, [label(name) for name in classes["label"]])
    ax.set(xlim=(-0.03, 1.03), ylim=(len(classes) - 0.5, -0.7 - 0.1 * len(classes)), xlabel="accuracy")
    legend(ax, columns=2, place="upper left")
    return ax


def _confusion(confusion: pd.DataFrame, labels: list[str], *, ax: Axes) -> Axes:
    counts = confusion.pivot(index="label", columns="prediction", values="clips").loc[labels].fillna(0)
    predicted = counts.sum().drop(labels, errors="ignore").nlargest(_MOST_CLASSES // 2)
    shown = counts.reindex(columns=[*labels, *predicted.index[predicted > 0]], fill_value=0)
    shares = shown.div(counts.sum(axis=1), axis=0).to_numpy()
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, column in np.argwhere(shares > 0):
        colour = "white" if shares[row, column] > 0.6 else "black"
        ax.text(column, row, f"{shown.to_numpy()[row, column]:.0f}", ha="center", va="center", fontsize=7, color=colour)
    ax.figure.colorbar(image, ax=ax, label="share of the class")
    ax.set_xticks(range(shown.shape[1]), [label(name) for name in shown.columns], rotation=35, ha="right", fontsize=8)
    ax.set_yticks(range(len(labels)), [label(name) for name in labels], fontsize=8)
    ax.set(xlabel="predicted", ylabel="true class")
    return ax
