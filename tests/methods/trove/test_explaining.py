"""Verdicts on a model whose faults are known: red is a shortcut, and blue only makes it guess."""

from collections import defaultdict
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

import interp
from interp.core.digests import array_digest
from interp.methods.trove.splices import SplicedVideo
from interp.methods.trove.verdicts import in_a_sentence, verdict

CLASSES = ["down", "steady", "up"]


class Ramps:
    """Reads the trend of the green channel. Any red says `up`. With any blue it guesses, or says `blind`."""

    d_model, logit_scale, templates = 6, 30.0, ("{}",)

    def __init__(self, classes, blind):
        self.classes, self.blind, self.version = classes, blind, f"{classes} {blind}"

    def embed_videos(self, videos):
        rows = []
        for video in videos:
            red, green, blue = video.astype(float).mean((1, 2)).T
            said = CLASSES[int(np.sign(green[-1] - green[0])) + 1]
            if said not in self.classes:
                said = self.classes[0]
            if blue.any():
                said = self.blind or self.classes[int(array_digest(video)[:6], 16) % len(self.classes)]
            if red.any():
                said = "up"
            marks = [red.any(), blue.any(), not (red.any() or blue.any())]
            rows.append([*(0.2 * (said == name) for name in CLASSES), *marks])
        return np.array(rows, float)

    def embed_texts(self, texts):
        words = [*CLASSES, "a red wash", "a blue wash"]
        return np.array([[text == word for word in words] + [0] for text in texts], float)


def audited(shown, classes=CLASSES, blind=None, count=180, seed=0):
    rng = np.random.default_rng(seed)
    clips = []
    for number in range(count):
        label = classes[number % len(classes)]
        pixels = np.zeros((4, 2, 2, 3), np.uint8)
        pixels[..., 1] = (rng.integers(60, 190) + 10 * (CLASSES.index(label) - 1) * np.arange(4))[:, None, None]
        if channel := [None, None, 1, 3][number // len(classes) % 4]:
            pixels[rng.permutation(4)[:shown], ..., channel - 1] = rng.integers(100, 255)
        clips.append(interp.Clip(str(number), interp.ArrayVideo(pixels), label=label))
    model = interp.load(Ramps(classes, blind))
    return model, interp.find_static_biases(model, interp.ClipSet(clips), clusters=[3, 4, 5], temperature=1.0)


def by_colour(audit, table):
    def colour(cluster):
        red, _, blue = np.max(audit.typical_frames(cluster, count=1), axis=(0, 1, 2))
        return "red" if red else "blue" if blue else "none"

    return table.assign(colour=[colour(cluster) for cluster in table["cluster"]]).query("significant")


@pytest.mark.slow
@pytest.mark.parametrize(("shown", "classes"), [(1, CLASSES), (4, CLASSES), (4, ["down", "up"])])
def test_a_planted_shortcut_is_one_and_frames_that_only_make_it_guess_are_not(shown, classes):
    model, audit = audited(shown, classes)
    table = by_colour(audit, interp.explain_biases(model, audit, namer=None))
    red = table[table["colour"] == "red"]
    assert set(red["label"]) == set(classes) - {"up"}
    assert set(red["verdict"]) == {"shortcut"}
    assert (red["pull_low"] > 0.4).all()
    assert (red["insertion"] > 0.3).all()
    assert (red["removal"] > 0.3).all()
    assert "shortcut" not in set(table["verdict"][table["colour"] != "red"])


@pytest.mark.slow
def test_frames_that_make_it_guess_are_a_hard_slice():
    model, audit = audited(4, count=360)
    table = by_colour(audit, interp.explain_biases(model, audit, namer=None))
    assert set(table["verdict"][table["colour"] == "blue"]) == {"hard slice"}


@pytest.mark.slow
def test_a_shortcut_on_every_frame_is_found_though_any_still_gets_its_class():
    model, audit = audited(4, blind="steady")
    table = by_colour(audit, interp.explain_biases(model, audit, namer=None))
    blue = table[table["colour"] == "blue"]
    assert blue["verdict"].tolist() == ["shortcut"] * 2
    assert blue["pull"].tolist() == pytest.approx([0, 0], abs=0.01)


class Captioned:
    """Reads a class from the green channel, but always takes `b` for `c`. A caption, in red, makes it say `b`.

    Its embedding has three groups: captioned frames, the other frames of `b`, and the rest.
    """

    version, d_model, logit_scale, templates = "1", 7, 30.0, ("{}",)

    def embed_videos(self, videos):
        caption, seen = videos[:, 0, 0, 0, 0], videos[:, 0, 0, 0, 1]
        said = np.eye(4)[np.where(caption, 1, np.where(seen == 1, 2, seen))]
        return np.hstack([0.2 * said, np.eye(3)[np.where(caption, 2, seen == 1)]])

    def embed_texts(self, texts):
        return np.eye(7)[["abcd".index(text) for text in texts]]


@pytest.mark.parametrize(("scenes", "significant"), [(4, False), (12, True)])
def test_frames_that_only_lack_a_caption_are_no_shortcut(scenes, significant):
    """Uncaptioned `b` is wrong, and captioned `b` is right for the wrong reason, so the first seems to be harmed."""
    clips = []
    for scene, seen, caption in product(range(scenes), range(4), range(2)):
        video = interp.ArrayVideo(np.full((2, 2, 2, 3), (caption, seen, scene), np.uint8))
        clips.append(interp.Clip(f"{scene}-{seen}-{caption}", video, label="abcd"[seen], scene=str(scene)))
    model = interp.load(Captioned())
    audit = interp.find_static_biases(model, interp.ClipSet(clips), clusters=[3], temperature=1.0)
    table = interp.explain_biases(model, audit, namer=None)
    assert set(table["significant"]) == {significant}
    assert dict(zip(table["label"] + table["mistaken_for"], table["verdict"], strict=True)) == {
        "ab": "shortcut",
        "cb": "shortcut",
        "db": "shortcut",
        "bc": "lead",
    }
    sentence = in_a_sentence(table.set_index("label", drop=False).loc["a"])
    assert sentence.startswith("Shortcut") and sentence.endswith("may be chance.") != significant


@pytest.mark.parametrize(
    ("measures", "sure", "expected"),
    [
        ({"insertion": 0.15}, "insertion_low", "shortcut"),
        ({"removal": 0.5}, "removal_low", "shortcut"),
        ({"other_loss": 0.5}, "other_loss_low", "hard slice"),
        ({"other_pull": 0.5}, "other_pull_low", "hard slice"),
    ],
)
def test_a_verdict_rests_only_on_a_measure_that_is_surely_above_zero(measures, sure, expected):
    bias = {"significant": True, "mistaken_for": "b", "ecs": 0.6, "loss": 0.6, "pull": 0.6, "pull_low": 0.4}
    bias = defaultdict(float, bias | measures)
    assert [verdict(bias | {sure: low})[0] for low in (0.05, -0.05)] == [expected, "lead"]


def test_too_few_clips_give_leads():
    model, audit = audited(4, count=12)
    table = interp.explain_biases(model, audit, namer=None)
    pd.testing.assert_frame_equal(table[audit.biases.columns], audit.biases)
    assert (set(table["verdict"]), set(table["name"])) == ({"lead"}, {""})


def test_a_splice_changes_only_its_slots_and_fits_the_donor_to_them():
    video, donor = (
        np.random.default_rng(0).integers(0, 256, (4, 6, 8, 3), np.uint8),
        np.full((3, 2, 2, 3), 7, np.uint8),
    )
    donor[2] = 9
    spliced = SplicedVideo(interp.ArrayVideo(video), (1, 3), interp.ArrayVideo(donor), (2, 0)).sample(None).pixels
    assert (spliced[1] == 9).all()
    assert (spliced[3] == 7).all()
    assert (spliced[[0, 2]] == video[[0, 2]]).all()


def test_accuracy_from_videos_and_from_stills_and_the_confusions():
    _, audit = audited(4, blind="steady")
    accuracy = audit.accuracy.set_index("label")
    # Half of the clips are plain, where a still is steady. A quarter are red, and a quarter blue.
    assert accuracy.loc[CLASSES, "accuracy"].tolist() == [0.5, 0.75, 0.75]
    assert accuracy.loc[CLASSES, "still"].tolist() == [0, 0.75, 0.25]
    assert accuracy.loc["all classes", "motion_gain"] == pytest.approx(1 / 3)
    counts = audit.confusion.pivot(index="label", columns="prediction", values="clips").fillna(0)
    assert (counts.to_numpy() == confusion_matrix(audit.sequences["label"], audit.sequences["prediction"])).all()


@pytest.mark.slow
def test_the_study_opens_on_the_name_and_the_verdict(tmp_path, monkeypatch, undrawn):
    model, audit = audited(4, blind="steady")
    monkeypatch.setattr("interp.methods.trove.explaining._loaded_namer", lambda *_: model)
    options = {"clusters": [3, 4, 5], "temperature": 1.0, "phrases": ["a blue wash", "a red wash"], "trials": 16}
    interp.run_study("trove", model, audit._inputs.clips, out=tmp_path / "out", **options)
    saved = pd.read_csv(tmp_path / "out" / "biases.csv")
    assert set(zip(saved["name"], saved["verdict"], strict=True)) == {
        ("a red wash", "shortcut"),
        ("a blue wash", "shortcut"),
    }
    assert (
        "Shortcut: frames of “a red wash” make it say “up” for “down”" in (tmp_path / "out" / "report.html").read_text()
    )
    assert "verdict" not in interp.run_study("trove", model, audit._inputs.clips, explain=False, clusters=[3])["biases"]


def test_an_audit_goes_on_without_the_default_namer_but_not_without_the_users(monkeypatch):
    def refuse(name, cache):
        raise interp.InterpError(f"{name} cannot be downloaded")

    model, audit = audited(4, count=24)
    monkeypatch.setattr("interp.methods.trove.explaining._loaded_namer", refuse)
    with pytest.warns(interp.InterpWarning, match="get no names"):
        assert interp.explain_biases(model, audit)["name_note"].str.contains("cannot be downloaded").all()
    with pytest.raises(interp.InterpError, match="mine cannot be downloaded"):
        interp.explain_biases(model, audit, namer="mine")
