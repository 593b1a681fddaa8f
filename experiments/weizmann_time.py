"""The time tests of X-CLIP on real footage. FOLDER is as in `weizmann_audit.py`."""

from pathlib import Path

import typer

import interp
from weizmann_audit import read_clip


def main(folder: Path, out: Path = Path("results/weizmann_time")) -> None:
    clips = interp.ClipSet(read_clip(path, marked=False) for path in sorted(folder.glob("*/*.jpg")))
    tables = interp.run_study("time", interp.load("microsoft/xclip-base-patch32"), clips, out=out)
    print(tables["time_tests"].round(2).to_string())
    print(tables["time_items"].drop(columns=["id", "dataset", "scene", "question"]).groupby("answer").sum().to_string())


if __name__ == "__main__":
    typer.run(main)
