import json

import numpy as np
import pandas as pd
import pytest
import torch
from samples import biased_arrays
from scipy.special import softmax

import interp
from interp.core.errors import InterpError, InterpWarning

NAMES = ["walk", "007", "café", "bend"]  # Not in alphabetical order.
ARRAYS = biased_arrays(sequences=120) | {"class_names": np.array(NAMES)}


def table(arrays=ARRAYS, dtype=np.float64):
    """The arrays as TRoVe's authors hold them."""
    of_clip = [arrays["frame_sequence"] == clip for clip in range(len(arrays["labels"]))]
    return pd.DataFrame(
        {
            "filepath": [f"val/{clip}.mp4" for clip in range(len(of_clip))],
            "label": arrays["class_names"][arrays["labels"]],
            "sequence_embs": [arrays["frame_embeddings"][rows].mean(0) for rows in of_clip],
            "sequence_probs": list(softmax(arrays["sequence_logits"], axis=1).astype(dtype)),
            "image_embs": [arrays["frame_embeddings"][rows] for rows in of_clip],
            "image_probs": [softmax(arrays["frame_logits"][rows], axis=1).astype(dtype) for rows in of_clip],
        }
    )


TABLE = table()


def audited(source, **options):
    return interp.audit_arrays(source, clusters=[8], **options)


def assert_same(found, expected, tolerance=1e-6):
    assert len(expected.biases) and found.temperature == pytest.approx(expected.temperature, rel=tolerance)
    pd.testing.assert_frame_equal(found.candidates, expected.candidates, atol=tolerance)
    pd.testing.assert_frame_equal(found.clusters, expected.clusters, atol=tolerance)
    pd.testing.assert_frame_equal(found.sequences.drop(columns="id"), expected.sequences.drop(columns="id"))


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    path = tmp_path_factory.mktemp("arrays") / "a.npz"
    np.savez(path, **ARRAYS)
    return audited(path)


def with_cells(change, source=TABLE, columns=("sequence_probs", "image_probs")):
    return source.assign(**{name: [change(cell) for cell in source[name]] for name in columns})


def as_lists(source):
    return source.map(lambda cell: np.asarray(cell).tolist())


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t,
        as_lists,
        lambda t: t.set_index("filepath"),
        lambda t: t.set_axis(t.index[::-1] // 2),
        lambda t: t.assign(label=ARRAYS["labels"]),
        lambda t: t.assign(label=ARRAYS["labels"].astype(float)),
        lambda t: t.assign(label=pd.Categorical(t["label"].str.normalize("NFD") + " ")),
        lambda t: with_cells(lambda cell: cell[None], columns=["sequence_probs"]),
        lambda t: with_cells(lambda cell: cell * (1 - 0.04 * cell[..., :1])),
        lambda t: with_cells(torch.tensor),
    ],
)
def test_a_table_in_memory_gives_what_the_npz_gives(change, expected):
    found = audited(change(TABLE), classes=NAMES)
    assert_same(found, expected)
    assert found.sequences["id"].tolist() == TABLE["filepath"].tolist()


@pytest.mark.parametrize("suffix", ["parquet", "feather", "jsonl"])
def test_a_file_with_its_classes_beside_it_gives_what_the_npz_gives(suffix, expected, tmp_path):
    path = tmp_path / f"t.{suffix}"
    if suffix == "jsonl":
        TABLE.to_json(path, orient="records", lines=True)
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    else:
        getattr(as_lists(TABLE), f"to_{suffix}")(path)
    (tmp_path / "t.json").write_text(json.dumps({"class_labels": NAMES}))
    assert_same(audited(path), expected)


def test_a_pickle_is_refused_with_a_conversion_that_works(expected, cli, tmp_path, undrawn):
    TABLE.to_pickle(tmp_path / "t.pkl")
    code, _, err = cli("trove", tmp_path / "t.pkl")
    assert code == 2 and "is a pickle" in err
    eval(err.split("convert it with ")[1], {"pandas": pd, "numpy": np})

    (tmp_path / "classes.txt").write_text("\n".join(NAMES), encoding="utf-8")
    flags = ["--classes", tmp_path / "classes.txt", "--clusters", 8, "--out", tmp_path / "out"]
    assert cli("trove", tmp_path / "t.parquet", *flags)[0] == 0
    written = pd.read_csv(tmp_path / "out/biases.csv", dtype={"label": str})
    assert written["label"].tolist() == expected.biases["label"].tolist()
    np.testing.assert_allclose(written["score"], expected.biases["score"], atol=1e-6)
    assert "already holds a model's outputs" in cli("trove", tmp_path / "t.parquet", "--where", "label=a")[2]
    assert "has no 'video' column" in cli("trove", tmp_path / "t.parquet", "--model", "any")[2]


def test_a_json_lines_manifest_is_still_a_manifest(cli, tmp_path):
    (tmp_path / "m.jsonl").write_text('{"video": "absent.mp4", "label": "a"}\n')
    assert "add --model" in cli("trove", tmp_path / "m.jsonl")[2]
    assert "absent.mp4" in cli("trove", tmp_path / "m.jsonl", "--model", "any")[2]


def test_half_precision_and_its_zeros_change_little():
    sharp = ARRAYS | {"frame_logits": 6 * ARRAYS["frame_logits"]}
    halved = table(sharp, np.float16)
    assert (np.concatenate(halved["image_probs"]) == 0).sum() > 20
    assert_same(audited(halved, classes=NAMES), audited(sharp), tolerance=2e-3)


def test_a_true_class_with_no_probability_is_warned_of():
    certain = with_cells(lambda cell: np.eye(4, dtype=int)[cell.argmax(-1)])
    wrong = (ARRAYS["sequence_logits"].argmax(1) != ARRAYS["labels"]).sum()
    with pytest.warns(InterpWarning, match=f"probability 0 in {wrong} of 120 clips"):
        audit = audited(certain, classes=NAMES, temperature=1.0)
    assert audit.biases.iloc[0][["label", "mistaken_for"]].tolist() == ["007", "bend"] and audit.biases["sbs"][0] > 0.9


def test_classes_in_the_wrong_order_are_warned_of():
    with pytest.warns(InterpWarning, match="in another order"):
        audited(TABLE, classes=sorted(NAMES))


@pytest.mark.parametrize(("classes", "names"), [(None, [0, 1, 2, 3]), ([3, 1, 2, 0], [3, 1, 2, 0])])
def test_numbers_can_be_the_classes(classes, names):
    arrays = ARRAYS | {"class_names": np.array(names)}
    assert_same(audited(table(arrays), classes=classes), audited(arrays))


@pytest.mark.parametrize("column", ["scene", "filepath"])
def test_clips_of_one_scene_or_one_file_are_one_piece_of_evidence(column):
    scenes = np.char.add("video ", (np.arange(120) // 8).astype(str))
    assert_same(audited(TABLE.assign(**{column: scenes}), classes=NAMES), audited(ARRAYS | {"scene": scenes}))


@pytest.mark.parametrize(
    ("source", "classes", "message"),
    [
        (TABLE, None, "does not say which probability is whose"),
        (TABLE, NAMES[:3], "3 classes are named for 4"),
        (TABLE, ["run", *NAMES[1:]], "'walk' in row 0, which is outside"),
        (TABLE, ["bend", *NAMES[1:]], "more than once"),
        (TABLE[:0], NAMES, "no rows"),
        (TABLE.drop(columns="image_probs"), NAMES, "lacks 'image_probs'"),
        (TABLE.assign(label=ARRAYS["labels"] + 1), NAMES, "'4' in row 3, which is outside"),
        (TABLE.assign(label=TABLE["label"].mask(TABLE.index == 5)), NAMES, "empty in row 5"),
        (TABLE.assign(scene=None), NAMES, "'scene' is empty in row 0"),
        (TABLE.assign(image_embs=TABLE["sequence_embs"]), NAMES, "1 frames in 'image_embs'"),
        (TABLE.assign(sequence_probs=TABLE["image_probs"]), NAMES, "it must hold one for the clip"),
        (with_cells(np.log), NAMES, "take the softmax"),
        (with_cells(lambda cell: cell / 2), NAMES, "sums to 0.5"),
        (with_cells(lambda cell: cell * np.nan), NAMES, "in row 0 holds NaN"),
        (with_cells(str), NAMES, "must be a vector or a matrix of numbers"),
        (with_cells(lambda cell: [[1.0], [0.5, 0.5]]), NAMES, "equally long"),
        (ARRAYS, NAMES, "hold their own 'class_names'"),
    ],
)
def test_an_unusable_table_is_refused(source, classes, message):
    with pytest.raises(InterpError, match=message):
        audited(source, classes=classes)


@pytest.mark.parametrize("suffix", ["parquet", "feather", "jsonl"])
def test_a_damaged_file_is_refused(suffix, tmp_path):
    (tmp_path / f"t.{suffix}").write_text('{"label": [1, ')
    with pytest.raises(InterpError, match="cannot be read as a table"):
        audited(tmp_path / f"t.{suffix}")
