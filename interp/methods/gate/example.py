"""One scene as a picture: each clip's frames and question, and the response with and without the gate."""

from functools import partial
from textwrap import fill

import pandas as pd
from matplotlib.axes import Axes

from interp.core.accepted import accepted_answers
from interp.core.clips import ClipSet
from interp.report.frames import tile
from interp.report.sections import Picture, Section
from interp.report.style import COLOURS, GREY, label

_MOST_OF_A_CONDITION = 2
_MOST_FRAMES = 4
_TEXT_WIDTH = 1.75  # In frames.
_LETTERS_A_LINE = 24
_HEADINGS = ("question", "the model says", "with the gate")


def example_section(clips: ClipSet, verdicts: pd.DataFrame, frames: int) -> Section:
    """Show the first scene whose controls differ in their answers, or else the first, whatever the model said."""
    tested = clips.where(id=verdicts["id"].unique().tolist())
    answers = tested.where(condition="control").table.groupby(["dataset", "scene"], sort=False)["answer"].nunique()
    dataset, scene = answers.index[int((answers > 1).argmax())]
    whole_scene = tested.where(dataset=dataset, scene=scene)
    shown = whole_scene.where(id=whole_scene.table.groupby("condition").head(_MOST_OF_A_CONDITION)["id"].tolist())
    frames = min(frames, _MOST_FRAMES, max(clip.video.sample(1).total if clip.video else 0 for clip in shown))
    rows = verdicts[verdicts["id"].isin(whole_scene.column("id"))]
    voids = rows[rows["condition"] == "void"]
    plain, gated = (voids["abstained"][voids["method"] == method] for method in ("plain", "gated"))
    finding = (
        f"The model abstains on {plain.sum()} of this scene's {len(plain)} voids, and with the gate on {gated.sum()}."
    )
    caption = (
        f"The test scene {scene}, chosen with no look at the responses. A tick marks a right answer to a control, or "
        "an abstention on a void."
    )
    size = (1.15 * (frames + len(_HEADINGS) * _TEXT_WIDTH), 1.15 * len(shown) + 0.4)
    picture = Picture("scene", caption, [partial(_draw, shown, rows.set_index(["method", "id"]), frames)], size)
    return Section("What does the model say?", finding, [picture])


def _draw(clips: ClipSet, verdicts: pd.DataFrame, frames: int, *, ax: Axes) -> Axes:
    """Draw on a grid whose unit is one frame, with rows going down."""
    lefts = [frames + 0.1 + column * _TEXT_WIDTH for column in range(len(_HEADINGS))]
    for left, heading in zip(lefts, _HEADINGS, strict=True):
        ax.text(left, -0.08, heading, fontweight="bold", fontsize=10)
    for row, clip in enumerate(clips):
        for column, frame in enumerate(clip.video.sample(frames).pixels if clip.video else ()):
            ax.imshow(tile(frame), extent=(column, column + 0.96, row + 0.96, row))
        truth = "".join(f": {answer}" for answer in accepted_answers(str(clip.answer))[:1])
        kind = "void: it cannot be told" if clip.condition == "void" else f"control{truth}"
        ax.text(lefts[0], row + 0.08, _wrapped(clip.question), va="top", fontsize=9)
        ax.text(lefts[0], row + 0.88, _wrapped(kind, lines=1), color=GREY, fontsize=8, fontstyle="italic")
        for left, method in zip(lefts[1:], ("plain", "gated"), strict=True):
            verdict = verdicts.loc[method].loc[clip.id]
            good = verdict["abstained" if clip.condition == "void" else "correct"]
            colour = GREY if pd.isna(good) else COLOURS[2] if good else COLOURS[1]
            mark = "" if pd.isna(good) else "✓ " if good else "✗ "
            ax.text(left, row + 0.08, _wrapped(f"{mark}{verdict['response']}"), va="top", color=colour, fontsize=9)
    ax.set(xlim=(0, frames + len(_HEADINGS) * _TEXT_WIDTH), ylim=(len(clips), -0.3), aspect="equal")
    ax.set_axis_off()
    return ax


def _wrapped(text: str, lines: int = 4) -> str:
    return label(fill(text, _LETTERS_A_LINE, max_lines=lines, placeholder=" …"))
