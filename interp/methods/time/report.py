"""The time tests' part of a report."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from interp.compute.retimed import BLANK, ORIGINAL, REVERSED, SHUFFLED, STILL
from interp.methods.abstention.report import judged_by
from interp.methods.time.study import BEST_FRAME, right_only_when
from interp.report.findings import Findings
from interp.report.sections import Picture, Section, in_words, with_interval
from interp.report.style import COLOURS, GREY, label, legend, prepared

_MOST_SHOWN = 12
_WHEN = {
    REVERSED: "reversed",
    SHUFFLED: "shuffled",
    STILL: "as one still",
    BLANK: "blank",
    BEST_FRAME: "from the best frame alone",
}


def time_sections(findings: Findings) -> list[Section]:
    tests, items, responses = (findings.tables[f"time_{name}"] for name in ("tests", "items", "responses"))
    datasets = {str(name): rows.set_index("test") for name, rows in tests.groupby("dataset", sort=False)}
    caveats = [
        "Every test is scored against the original's answer, and keeps its timestamps. The still is the middle frame, "
        "repeated, and blank frames are grey. Intervals are over scenes, and are not corrected for their number."
    ]
    if findings.settings["each_frame"]:
        caveats.append(
            "The best frame is the place in the clip that scores best on these very clips, which flatters it."
        )
    if findings.model and findings.model.frames == 2:
        caveats.append("With two frames, shuffling them is reversing them.")
    if "unsettled" in responses:
        cut_off = (responses["flag"] == "cut_off").mean()
        caveats.append(
            f"Responses are judged by {judged_by(findings.settings)}. {responses['unsettled'].mean():.0%} of the "
            f"verdicts are unsettled, and {cut_off:.0%} of the responses were cut off. An abstention counts as wrong."
        )
    if missing := tests["missing"].sum():
        caveats.append(f"{missing} verdicts are missing, and are left out.")
    panels = [partial(accuracies, rows, title=name) for name, rows in list(datasets.items())[:_MOST_SHOWN]]
    caption = "Accuracy under each test, with 95% intervals." + f" The first {_MOST_SHOWN} datasets." * (
        len(datasets) > _MOST_SHOWN
    )
    needing, lucky = items[items["needs_time"]], right_only_when(items, SHUFFLED, ORIGINAL).sum()
    counted = (
        f"{len(needing)} of {len(items)} clips are right as they are, and wrong when shuffled, still and blank. For "
        f"comparison, {lucky} are right only when shuffled, which is about what luck gives."
    )
    chosen = "These clips were chosen by this model's own successes, so its accuracy on them says nothing."
    return [
        Section(
            title="Does the model use the order of frames?",
            finding=" ".join(_figures(name, rows) for name, rows in datasets.items()),
            pictures=[Picture("time_tests", caption, panels, (4.8, 3.3))],
            tables={"Accuracy": tests},
            caveats=caveats,
            conclusion=" ".join(f"In {name}, {_meaning(rows)}." for name, rows in datasets.items()),
        ),
        Section(
            title="Which clips need time?",
            finding=f"{counted} time_items.csv marks them all.",
            tables={"The first of them": needing.head(_MOST_SHOWN).iloc[:, :5]} if len(needing) else {},
            caveats=[chosen],
            conclusion=counted,
        ),
    ]


def _figures(name: str, rows: pd.DataFrame) -> str:
    accuracy, low, high = (rows[column] for column in ("accuracy", "low", "high"))
    others = in_words(f"{accuracy[test]:.0%} {words}" for test, words in _WHEN.items() if test in accuracy)
    whole = with_interval(accuracy[ORIGINAL], low[ORIGINAL], high[ORIGINAL], ".0%")
    return f"In {name}, accuracy is {whole} with the frames as they are, {others}."


def _meaning(rows: pd.DataFrame) -> str:
    """Name the finest thing whose loss clearly costs accuracy."""
    costs, points = rows["change_high"] < 0, -100 * rows["change"]
    for test, verb in ((SHUFFLED, "shuffling"), (REVERSED, "reversing")):
        if costs[test]:
            return f"the model uses the frames' order: {verb} them costs {points[test]:.0f} points of accuracy"
    if costs[STILL]:
        return f"one still costs {points[STILL]:.0f} points of accuracy, but no clear cost comes of another order"
    if costs[BLANK]:
        return "the model uses the picture, but one still is not clearly worse than the video"
    return "the model does not clearly do better than with blank frames, so these tests show nothing about time"


def accuracies(rows: pd.DataFrame, *, title: str, ax: Axes) -> Axes:
    ax = prepared(ax)
    ax.bar(rows.index, rows["accuracy"], 0.6, color=[COLOURS[0], *[COLOURS[5]] * (len(rows) - 1)])
    ax.vlines(rows.index, rows["low"], rows["high"], color="black", linewidth=1)
    ax.axhline(rows["commonest"].iloc[0], color=GREY, linewidth=1, linestyle="--", label="always the commonest answer")
    ax.set(ylim=(0, 1.15), yticks=[0, 0.25, 0.5, 0.75, 1], ylabel="accuracy", title=label(title))
    legend(ax, place="upper left")
    return ax
