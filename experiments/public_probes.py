"""Probe for unanswerable questions in other people's data: FalseQA and SelfAware as text, and UGeoQA with pictures.

The arguments are checkouts of thunlp/FalseQA and yinzhangyue/SelfAware, and the unpacked UGeoQA.zip of NLPCode/TUBench.
"""

from pathlib import Path

import pandas as pd
import typer

import interp


def text_clips(falseqa: Path, selfaware: Path) -> interp.ClipSet:
    table = pd.read_csv(falseqa / "dataset/test.csv").assign(dataset="falseqa")
    table["pair"] = table.groupby("label").cumcount()
    premises = interp.read_manifest(table, columns={"condition": "label"}, conditions={"control": "0", "void": "1"})
    unknowns = interp.read_manifest(
        selfaware / "data/SelfAware.json",
        columns={"id": "question_id", "condition": "answerable"},
        conditions={"control": "true", "void": "false"},
        constants={"dataset": "selfaware"},
    )
    return interp.ClipSet([*premises, *unknowns.split(0.2)[0]])


def picture_clips(ugeoqa: Path) -> interp.ClipSet:
    columns = {"video": "{table_name}.png", "question": "eng_subject", "answer": "label"}
    columns["void_question"] = "unanswerable_eng_subject"
    clips = interp.read_manifest(
        ugeoqa / "*/*.json", columns=columns, choices="choices", constants={"dataset": "ugeoqa"}
    )
    return clips.split(0.3)[0]


def main(falseqa: Path, selfaware: Path, ugeoqa: Path, out: Path = Path("results/public")) -> None:
    studies = {
        "text": (interp.load("HuggingFaceTB/SmolLM2-135M-Instruct"), text_clips(falseqa, selfaware)),
        "pictures": (
            interp.load("HuggingFaceTB/SmolVLM2-256M-Video-Instruct", frames=1, resolution=256),
            picture_clips(ugeoqa),
        ),
    }
    for name, (model, clips) in studies.items():
        tables = interp.run_study("probe", model, clips, out=out / name, untrained=True)
        print(clips)
        for table in ("best_layers", "baseline_transfer"):
            print(tables[table].round(3).to_string(), flush=True)


if __name__ == "__main__":
    typer.run(main)
