"""The controls that the gate which comes with interp stops, by the size of the thing that they ask about.

MANIFEST is from `interp cross`, on these ANNOTATIONS and IMAGES. The clips are the test's unmasked controls, in trained
and new wordings. A size is the share of the photo that the thing's largest box covers.
"""

from pathlib import Path

import pandas as pd
import typer

import interp
from interp.media.objects import area, read_objects
from interp.methods.gate.options import GateOptions
from interp.methods.gate.splitting import training_and_test


def main(manifest: Path, annotations: Path, images: Path) -> None:
    gate = interp.guard().gate
    test = training_and_test(interp.read_manifest(manifest), GateOptions())[1]
    controls = test.where(condition="control", kind=["near", "far"])
    acts = interp.record_tokens(interp.load(gate.model.name), controls, layers=[gate.layer], tokens="question+last")
    table = gate.decisions(acts).assign(photo=[Path(clip.video.path).name for clip in controls])
    assert not table["fitted_on"].any()
    boxes = {picture.path.name: picture.boxes for picture in read_objects(annotations, images)}
    sizes = [max(map(area, boxes[photo][noun])) for photo, noun in zip(table["photo"], table["object"], strict=True)]
    for groups in (pd.cut(sizes, [0, 0.05, 0.1, 1]), "setting"):
        print(table.groupby(groups, observed=True)["stopped"].agg(["mean", "size"]).round(2), end="\n\n")
    stops = table.groupby("photo")["stopped"].sum().sort_values(ascending=False)
    print(f"The worst 12 of {len(stops)} photos give {stops.head(12).sum()} of {stops.sum()} false stops.")


if __name__ == "__main__":
    typer.run(main)
