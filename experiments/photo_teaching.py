"""Teach SmolVLM2-500M on crossed photos: over three seeds, and on fewer scenes. MANIFEST is from `interp cross`."""

from pathlib import Path

import typer

import interp
from interp.core.model import Model
from interp.methods.teach.folders import side_by_side

MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
OPTIONS = {"max_new_tokens": 16, "epochs": 2}
SEEDS = (1, 2, 3)
FEWER_SCENES = (7, 14, 29)


def loaded(**options: object) -> Model:
    return interp.load(MODEL, batch_size=32, **options)


def unmasked(manifest: Path) -> interp.ClipSet:
    """The masked objects are kept for `teaching_elsewhere.py`."""
    clips = interp.read_manifest(manifest)
    return clips[clips.column("kind") != "hidden"]


def main(manifest: Path, out: Path = Path("results/teaching"), only: list[str] | None = None) -> None:
    """`--only seed-1` does one run, so that several processes can share the work."""
    runs = {f"seed-{seed}": {"seed": seed, "explain": seed == SEEDS[0]} for seed in SEEDS}
    alone = {"seed": SEEDS[0], "rivals": False, "explain": False}
    runs |= {f"scenes-{count}": alone | {"training_scenes": count} for count in FEWER_SCENES}
    for name in only or runs:
        taught = interp.teach(loaded(), unmasked(manifest), out / name, **OPTIONS, **runs[name])
        scores = taught.tables["teach_scores"]
        print(
            name, taught.summary, side_by_side(scores).to_string(), taught.tables["teach_gains"], sep="\n", flush=True
        )


if __name__ == "__main__":
    typer.run(main)
