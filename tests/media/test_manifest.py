import json
import shutil

import numpy as np
import pandas as pd
import pytest
from samples import planted_arrays

import interp


@pytest.mark.parametrize("form", ["tsv", "jsonl", "excel"])
def test_other_forms_read_the_same(manifest, clips, form):
    table, path = pd.read_csv(manifest, dtype=str, keep_default_na=False), manifest.with_suffix(f".{form}")
    if form == "jsonl":
        path.write_text("\n".join(json.dumps(row | {"pair": int(row["pair"])}) for row in table.to_dict("records")))
    elif form == "tsv":
        table.to_csv(path, sep="\t", index=False)
    else:
        table.rename(columns=str.title).to_csv(path, sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    assert list(interp.read_manifest(path)) == list(clips)


def test_text_stays_text_and_extra_columns_are_kept(tmp_path):
    (tmp_path / "m.csv").write_text("id,video,question,answer,lab\n007,,Who?,NA,1.10\n")
    (clip,) = interp.read_manifest(tmp_path / "m.csv")
    assert (clip.id, clip.answer, clip.extra, clip.video) == ("007", "NA", {"lab": "1.10"}, None)


def test_scenes_merge_by_pair_and_by_shared_footage(manifest):
    shutil.copy(manifest.parent / "0-void.mp4", manifest.parent / "copy.mp4")
    manifest.write_text(
        "dataset,pair,video,start,end\n"
        "a,1,0-control.mp4,,\na,1,0-void.mp4,,\n"
        "b,9,copy.mp4,,\nb,9,1-void.mp4,,\n"
        "b,1,2-void.mp4,0,1\nb,2,2-void.mp4,1,2\nb,3,2-void.mp4,1.5,3\n"
    )
    assert interp.read_manifest(manifest).column("scene").tolist() == ["a/1"] * 4 + ["b/1"] * 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("file,question\na,b", "no 'video' column"),
        ("video\nabsent.mp4", r"line 2: there is no video at .*absent\.mp4"),
        ("video,condition\n0-void.mp4,maybe", "line 2: condition is 'maybe'"),
        ("id,video\nx,0-void.mp4\nx,1-void.mp4", "line 3: the id 'x' is also used"),
        ("video,question\n0-void.mp4,red, or blue?", "line 2: 3 cells under 2"),
        ('video,question\n0-void.mp4,"open\n1-void.mp4,q', "line 2: .*close every quote"),
        ("video,start,end\n0-void.mp4,2,1", "not after start"),
        ("video,start\n0-void.mp4,nan", "start is 'nan'"),
        ("video,Video\na,b", "more than one column"),
        ("video,manifest_version\n0-void.mp4,2", "upgrade interp"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*no 'pair' or 'scene' column")
def test_mistakes_name_their_place(manifest, text, message):
    manifest.write_text(text)
    with pytest.raises(interp.InterpError, match=message):
        interp.read_manifest(manifest)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"activations": np.zeros((24, 3, 5))}, r"must be \[layer, clip, d\]"),
        ({"activations": np.full((1, 24, 5), np.nan)}, "NaN or infinity at layer 0"),
        ({"condition": np.zeros(24, int)}, "write 'control' or 'void'"),
        ({"dataset": np.array(["a"] * 24, object)}, "'dataset' cannot be read"),
    ],
)
def test_bad_arrays_are_named(tmp_path, change, message):
    np.savez(tmp_path / "a.npz", **planted_arrays(scenes=4) | change)
    with pytest.raises(interp.InterpError, match=message):
        interp.read_activations(tmp_path / "a.npz")


def test_twins_that_nothing_joins_are_warned_about(manifest):
    manifest.write_text(manifest.read_text().replace("pair", "pair_id"))
    with pytest.warns(interp.InterpWarning, match="no 'pair' or 'scene' column"):
        interp.read_manifest(manifest)
