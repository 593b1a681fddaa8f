import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import biased_arrays
from sklearn.metrics import roc_auc_score

import interp
from interp.compute.texts import text_embeddings
from interp.core.classes import Classes
from interp.core.model import Completion
from interp.methods.trove.audit import AuditInputs
from interp.methods.trove.clusters import unit_rows
from interp.methods.trove.naming import _choose_and_check, name_clusters, phrases_in
from interp.methods.trove.stills import sample_frames, shuffled_frames, still_clips
from interp.methods.trove.vocabulary import VOCABULARY

WIDTH = 96
SCENERIES = ("a tent", "snow", "a zither")  # The vocabulary lacks the last.


def meaning(text):
    vector = np.random.default_rng(zlib.crc32(text.encode())).standard_normal(WIDTH)
    return vector / np.linalg.norm(vector)


class Reader:
    """A frame's pixels are its embedding, and each text has a direction of its own."""

    version, d_model, templates = "1", WIDTH, ("{}",)

    def __init__(self):
        self.frames_seen, self.texts_seen = 0, []

    def embed_videos(self, videos):
        self.frames_seen += len(videos)
        return videos.mean(axis=(1, 2, 4)) - 128

    def embed_texts(self, texts):
        self.texts_seen += texts
        return np.array([meaning(text) for text in texts])


def audit_of(sceneries=SCENERIES, scenes=54):
    """Two clips a scene, of two related frames: a plain wall, in cluster 3, and one of three sceneries, in its own."""
    rng = np.random.default_rng(0)
    looks = np.array([sum(map(meaning, scenery.split("+"))) for scenery in (*sceneries, "a plain wall")])
    scene = np.arange(2 * scenes) // 2
    labels = scene // 3 % 2
    kinds = np.column_stack([scene % 3, np.full_like(scene, 3)])
    shared = 0.5 * rng.standard_normal((scenes, 1, WIDTH))[scene]
    vectors = looks[kinds] + (shared + 0.1 * rng.standard_normal((len(scene), 2, WIDTH))) / WIDTH**0.5
    videos = np.tile((128 + 120 * vectors).clip(0, 255).astype(np.uint8)[:, :, None, :, None], 3)
    clips = interp.ClipSet(interp.Clip(str(n), interp.ArrayVideo(video)) for n, video in enumerate(videos))
    arrays = {
        "class_names": np.array(["a", "b"]),
        "labels": labels,
        "scene": scene,
        "sequence_logits": np.eye(2)[labels],
        "frame_embeddings": vectors.reshape(-1, WIDTH),
        "frame_logits": np.zeros((kinds.size, 2)),
        "frame_sequence": np.arange(kinds.size) // 2,
    }
    audit = interp.audit_arrays(arrays, clusters=[4])
    return replace(  # With the true clusters, which k-means may miss.
        audit,
        clusters=audit.clusters.assign(cluster=kinds.ravel()),
        _clustering=replace(audit._clustering, centroids=unit_rows(looks)),
        _inputs=AuditInputs(clips, Classes(("a", "b"), ("{}",)), None, "all_mean"),
    )


@pytest.fixture(scope="module")
def audit():
    return audit_of()


@pytest.mark.parametrize("frames", [1, 8, None])
def test_planted_sceneries_are_named_whatever_the_namers_frame_count(audit, frames):
    names = name_clusters(audit, [1, 0], interp.load(Reader(), frames=frames))
    assert names[["cluster", "name", "name_note"]].to_numpy().tolist() == [[1, "snow", ""], [0, "a tent", ""]]
    assert (names["name_low"] < 0.9).all()  # A perfect ranking of eight scenes is no certainty.


@pytest.mark.slow
def test_a_feature_with_no_word_is_rarely_named_though_wrong_phrases_separate_it(audit):
    sample = sample_frames(audit, shuffled_frames(audit, 0), 0)
    texts = np.array([meaning(phrase) for phrase in VOCABULARY])
    rng = np.random.default_rng(0)
    names = []
    for _ in range(200):
        frames = rng.standard_normal((2, WIDTH))[sample["inside"].to_numpy(int)]
        cosines = unit_rows(frames + 0.3 * rng.standard_normal(frames.shape)) @ texts.T
        names.append(_choose_and_check(sample, list(VOCABULARY), np.tile(cosines, 2), 0))
    assert np.mean([name.name_low > 0.6 for name in names]) > 0.95
    assert np.mean([bool(name.name) for name in names]) <= 0.03


def test_a_users_phrase_must_be_right_and_not_just_the_best_of_theirs(audit):
    namer = interp.load(Reader(), frames=1)
    zither = [2]
    assert name_clusters(audit, zither, namer, phrases=["a harp", " a  zither", "", "a harp"])["name"][0] == "a zither"
    assert name_clusters(audit, zither, namer, phrases=["a harp", "a lute"])["name"][0] == ""


def test_a_phrase_that_separates_but_is_not_true_of_the_frames_is_no_name(audit):
    class Contrary(Reader):
        def embed_texts(self, texts):
            absence = -meaning("a plain wall") - meaning("a tent") - meaning("snow")
            return np.array([absence if text == "nothing else" else meaning(text) for text in texts])

    row = name_clusters(audit, [2], interp.load(Contrary()), phrases=["nothing else"]).iloc[0]
    assert row["name_low"] > 0.6
    assert row["name"] == ""
    assert "fits" in row["name_note"]


def test_a_phrase_that_is_true_of_half_a_cluster_is_no_name(audit):
    tent, snow = 0, 1
    mixed = replace(audit, clusters=audit.clusters.replace({"cluster": {snow: tent}}))

    class Lopsided(Reader):  # Snow is nearer to "a tent" than the rest is, so the AUROC is high.
        def embed_texts(self, texts):
            tilted = meaning("a tent") - 0.4 * meaning("a plain wall") - 0.4 * meaning("a zither")
            return np.array([tilted if text == "a tent" else meaning(text) for text in texts])

    row = name_clusters(mixed, [tent], interp.load(Lopsided()), phrases=["a tent"]).iloc[0]
    assert row["name_low"] > 0.6
    assert "fits too few" in row["name_note"]


def test_an_encoder_that_knows_one_word_can_name_only_that(audit):
    class Terse(Reader):
        def embed_texts(self, texts):
            return np.array([meaning(text) * (text == "snow") for text in texts])

    names = name_clusters(audit, [1, 0], interp.load(Terse()))
    assert names["name"].tolist() == ["snow", ""]


def test_a_feature_that_is_cut_into_two_clusters_is_still_named():
    audit = audit_of(["snow+snow+fog", "snow+snow+rain", "a tent"])
    names = name_clusters(audit, [0, 1], interp.load(Reader(), frames=1))
    assert names["name"].tolist() == ["snow", "snow"]


def test_the_check_uses_other_scenes_and_the_same_classes(audit):
    cluster = 2
    sample = sample_frames(audit, shuffled_frames(audit, 3), cluster)
    assert len(sample) == 26
    assert (sample.groupby("scene")["checks"].nunique() == 1).all()
    assert not sample.duplicated(["scene", "inside"]).any()
    assert ((sample["cluster"] == cluster) == sample["inside"]).all()
    counts = pd.crosstab([sample["checks"], sample["label"]], sample["inside"])
    assert (counts[True] == counts[False]).all()

    checking = sample[sample["checks"]]
    frames = np.array([clip.video.sample(1).pixels[0, 0, :, 0] - 128.0 for clip in still_clips(audit, checking)])
    expected = roc_auc_score(checking["inside"], frames @ meaning("a lute") / np.linalg.norm(frames, axis=1))
    names = name_clusters(audit, [cluster], interp.load(Reader()), phrases=["a lute"], seed=3)
    assert 0 < expected < 1
    assert names["name_auroc"][0] == pytest.approx(expected)


def test_many_frames_of_few_scenes_get_no_name_and_cost_nothing():
    audit = audit_of(scenes=21)
    reader = Reader()
    row = name_clusters(audit, [0], interp.load(reader, frames=1)).iloc[0]
    assert (row["name"], reader.frames_seen, reader.texts_seen) == ("", 0, [])
    assert "lies in 7" in row["name_note"]
    assert np.isnan(row["name_auroc"])


@pytest.mark.slow
def test_frames_are_shared_and_nothing_is_embedded_twice(audit):
    reader = Reader()
    namer = interp.load(reader, frames=1)
    first = name_clusters(audit, range(4), namer)
    seen = reader.frames_seen
    assert seen < 4 * 20
    pd.testing.assert_frame_equal(name_clusters(audit, [2], namer), first[2:3].reset_index(drop=True))
    name_clusters(audit, [2], namer, phrases=["a zither"])
    assert reader.frames_seen == seen
    assert reader.texts_seen == [*VOCABULARY, "a zither"]


def test_captions_supply_a_word_that_the_vocabulary_lacks(audit, model, monkeypatch):
    def complete(inputs, decoding, seeds, deliver):
        for row in range(len(inputs)):
            deliver(row, Completion("The image shows a zither on a rug.", "stop"))

    monkeypatch.setattr(model, "complete", complete)
    names = name_clusters(audit, [2], interp.load(Reader(), frames=1), captioner=model)
    assert names["name"][0] == "a zither"


def test_a_caption_is_cut_into_the_things_that_it_names():
    caption = "There is a red T-shirt in front of an in-line skate, and **two cafés** in the background."
    assert phrases_in(caption) == ["a red t-shirt", "an in-line skate", "two cafés"]


@pytest.mark.parametrize("family", ["CLIP", "Siglip", "XCLIP"])
def test_text_embeddings_are_those_of_plain_transformers(contrastive_folders, loading_forbidden, family):
    from transformers import AutoModel, AutoProcessor

    folder = contrastive_folders[family]
    texts = ["high jump", "run", "high  jump"]
    got = text_embeddings(interp.load(folder, device="cpu"), texts, None)
    module = AutoModel.from_pretrained(folder)
    length = module.config.text_config.max_position_embeddings
    tokenizer = AutoProcessor.from_pretrained(folder).tokenizer
    tokens = tokenizer(texts, padding="max_length", max_length=length, return_tensors="pt")
    np.testing.assert_allclose(got, module.get_text_features(**tokens).pooler_output.detach(), atol=1e-5)
    with loading_forbidden():
        np.testing.assert_array_equal(text_embeddings(interp.load(folder, device="cpu"), texts[::-1], None), got[::-1])


def test_bad_input_is_refused(audit, model):
    namer = interp.load(Reader())
    with pytest.raises(interp.InterpError, match="does not embed texts"):
        name_clusters(audit, [0], model)
    with pytest.raises(interp.InterpError, match="no cluster '9'"):
        name_clusters(audit, [9], namer)
    with pytest.raises(interp.InterpError, match="give a list"):
        name_clusters(audit, [0], namer, phrases="snow")
    with pytest.raises(interp.InterpError, match="no text"):
        name_clusters(audit, [0], namer, phrases=[" "])
    with pytest.raises(interp.InterpError, match="made from arrays"):
        name_clusters(interp.audit_arrays(biased_arrays(), clusters=[8]), [0], namer)
    assert list(name_clusters(audit, [], namer)) == list(name_clusters(audit, [0], namer))
