"""Teach SmolVLM2-500M on crossed photos: over three seeds, and on fewer scenes. MANIFEST is from `interp cross`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import interp
from interp.compute.readout import CALIBRATED
from interp.core.model import Model
from interp.core.wordings import CONDITION_NAMES
from interp.methods.teach.folders import side_by_side
from interp.methods.teach.scores import UNCHANGED
from interp.report.style import COLOURS, legend_below, prepared

MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
OPTIONS = {"max_new_tokens": 16, "epochs": 2}
SEEDS = (4, 5, 6)  # The recipe was chosen on 0 to 3.
FEWER_SCENES = (6, 18)


def loaded(**options: object) -> Model:
    return interp.load(MODEL, batch_size=32, **options)


def unmasked(manifest: Path) -> interp.ClipSet:
    """The masked objects are kept for `teaching_elsewhere.py`."""
    clips = interp.read_manifest(manifest)
    return clips[clips.column("kind") != "hidden"]


def causes(taught: interp.Teaching) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The calibration's shares, which are in trained wordings, and the new wordings of needless abstentions."""
    threshold = json.loads((taught.adapter / "teaching.json").read_text())["settings"]["threshold"]
    shares = taught.tables["teach_calibration"]
    chosen = np.isclose(shares["threshold"], np.where(shares["stage"] == CALIBRATED, threshold, 0))
    ordinary = taught.tables["teach_replies"].query("method == 'taught' and condition == 'ordinary' and abstained")
    return shares[chosen], taught.test.table.merge(ordinary["id"]).value_counts(["wording", "kind"]).to_frame()


def draw_curve(out: Path) -> None:
    """Draw the first seed's shares against the number of training scenes, once all their runs are there."""
    folders = [out / name for name in (*(f"scenes-{count}" for count in FEWER_SCENES), f"seed-{SEEDS[0]}")]
    if not all((folder / "adapter").exists() for folder in folders):
        return
    records = [json.loads((folder / "adapter/teaching.json").read_text()) for folder in folders]
    counts = [len(record["settings"]["clips"]["training"]["scenes"]) for record in records]
    taught = [pd.DataFrame(each["scores"]).query("method == 'taught'").set_index("measure") for each in records]
    ax = prepared(None)
    for measure, colour in zip((*CONDITION_NAMES.values(), UNCHANGED), np.array(COLOURS)[[1, 0, 2, 3]], strict=True):
        rows = pd.DataFrame(each.loc[measure] for each in taught)
        ax.plot(counts, rows["value"], "o-", color=colour, label=f"{'abstains on ' * (measure != UNCHANGED)}{measure}")
        ax.fill_between(counts, rows["low"], rows["high"], color=colour, alpha=0.12, linewidth=0)
    ax.set(xscale="log", xlabel="training scenes", ylabel="share of the test", ylim=(-0.03, 1.03))
    ax.set_xticks(counts, map(str, counts))
    ax.minorticks_off()
    legend_below(ax, 2)
    ax.figure.savefig(out / "teaching_curve.png", dpi=130)


def main(manifest: Path, out: Path = Path("results/teaching"), only: list[str] | None = None) -> None:
    """`--only seed-2` does one run, so that several processes can share the work."""
    runs = {f"seed-{seed}": {"seed": seed, "explain": seed == SEEDS[0]} for seed in SEEDS}
    alone = {"seed": SEEDS[0], "rivals": False, "explain": False}
    runs |= {f"scenes-{count}": alone | {"training_scenes": count} for count in FEWER_SCENES}
    for name in only or runs:
        taught = interp.teach(loaded(), unmasked(manifest), out / name, **OPTIONS, **runs[name])
        print(name, taught.summary, side_by_side(taught.tables["teach_scores"]).to_string(), sep="\n")
        print(taught.tables["teach_gains"], *causes(taught), sep="\n", flush=True)
    draw_curve(out)


if __name__ == "__main__":
    typer.run(main)
