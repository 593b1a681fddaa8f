from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from samples import biased_arrays, noise_video
from scipy.stats import fisher_exact, t

import interp
from interp.media.video import write_lossless
from interp.methods.trove.evidence import Evidence
from interp.methods.trove.report import audit_sections
from interp.methods.trove.scores import score_clusters
from interp.methods.trove.significance import SceneCounts, scene_p_values
from interp.methods.trove.study import audit_findings
from validation.audit_nulls import DESIGNS, audit_calibration, windows


def scored(wrong, cluster, scenes=None, confidence=3.0):
    """One class's clips, of one frame each. The row of cluster 1."""
    logits, count = np.eye(2)[np.asarray(wrong, int)], len(wrong)
    stills = np.reshape(confidence, (-1, 1)) * logits
    evidence = Evidence(("a", "b"), np.zeros(count, int), logits, stills, stills, np.arange(count), scenes)
    return score_clusters(evidence, np.asarray(cluster, int), 1.0, 1, False).set_index("cluster").loc[1]


@pytest.mark.parametrize("design", DESIGNS)
def test_windows_of_unbiased_videos_are_seldom_significant(design):
    figures = audit_calibration(range(10), 80, design)
    assert figures["any_q"] <= 0.2 and figures["covers"] > 0.9


@pytest.mark.parametrize("design", DESIGNS)
def test_a_planted_bias_is_still_found(design):
    assert audit_calibration(range(2), 480, design, harm=0.9)["found"] == 1


def test_ten_copies_of_each_clip_are_worth_one():
    rng = np.random.default_rng(0)
    cluster = np.arange(40) < 12
    wrong, confidence = rng.random(40) < 0.25 + 0.4 * cluster, rng.uniform(1, 3, 40)
    once = scored(wrong, cluster, None, confidence)
    copied = scored(wrong.repeat(10), cluster.repeat(10), np.arange(400) // 10, confidence.repeat(10))
    exact = fisher_exact(pd.crosstab(cluster, wrong), alternative="greater").pvalue
    assert once.p_value == pytest.approx(exact) and copied.p_value == pytest.approx(exact, rel=0.4)
    same = ["ecs", "ecs_low", "ecs_high", "sbs", "sbs_low", "sbs_high", "scenes_with", "scenes_without", "scenes_wrong"]
    assert copied[same].tolist() == pytest.approx(once[same].tolist()) and copied.n_with == 120
    beliefs = 1 / (1 + np.exp(-confidence[wrong & cluster]))
    interval = t.interval(0.95, len(beliefs) - 1, beliefs.mean(), beliefs.std(ddof=1) / len(beliefs) ** 0.5)
    assert (copied.sbs_low, copied.sbs_high) == pytest.approx(interval)


def test_the_p_value_equals_a_count_over_every_deal_and_sign(monkeypatch):
    monkeypatch.setattr("interp.methods.trove.significance._ENOUGH_MATCHES", 5000)
    rng = np.random.default_rng(1)
    scenes = np.repeat(np.arange(5), [3, 6, 4, 8, 5])
    touches = rng.random(26) < 0.4
    wrong = rng.random(26) < 0.3 + 0.3 * touches
    own = [(touches[scenes == scene], wrong[scenes == scene]) for scene in range(5)]
    shares, rates = np.array([(x.mean(), e.mean()) for x, e in own]).T
    within = np.array([np.cov(x, e, bias=True)[0, 1] for x, e in own])
    values = [
        5 * np.cov(shares, dealt, bias=True)[0, 1] + within @ signs
        for dealt in permutations(rates)
        for signs in product([1, -1], repeat=5)
    ]
    found = scene_p_values(SceneCounts(scenes, wrong, touches[:, None]), np.zeros(1), 0.0, rng)
    assert found.item() == pytest.approx(np.mean(np.array(values) >= values[0] - 1e-9), rel=0.05)


def test_a_few_single_clips_among_long_videos_are_judged_as_few():
    wrong = np.r_[np.ones(3), np.random.default_rng(0).random(600) < 0.4]
    row = scored(wrong, np.arange(603) < 3, np.r_[100:103, np.arange(600) // 20])
    assert row.p_value == pytest.approx(wrong.mean() ** 3, rel=0.05)


@pytest.mark.parametrize("errors", [1, 2])
def test_a_bias_that_rests_on_one_clip_is_a_lead(errors):
    labels, marked = np.arange(600) % 2, np.arange(600) < 2 * errors
    logits = 3 * np.eye(2)[np.where(marked, 1, labels)]
    arrays = {"class_names": ["a", "b"], "labels": labels, "sequence_logits": logits, "frame_logits": logits}
    arrays |= {"frame_embeddings": np.eye(2)[1 * marked], "frame_sequence": np.arange(600)}
    audit = interp.audit_arrays(arrays, clusters=[2], temperature=1.0)
    assert audit.biases.q_value.item() < 0.05 and audit.biases.significant.item() == (errors == 2)
    headline = "1 static bias found at q < 0.05." if errors == 2 else "No bias found at q < 0.05, and 1 lead with"
    section, _ = audit_sections(audit_findings(audit))
    assert section.finding.startswith(headline) and next(iter(section.tables)) == ("Biases" if errors == 2 else "Leads")
    counts, harmed = interp.compare_audits({"x": audit, "y": audit})
    assert counts.significant.tolist() == [errors - 1] * 2 and harmed.significant_in_all.item() == (errors == 2)


def test_scenes_come_from_a_file_and_their_names_and_order_change_nothing(tmp_path):
    arrays = windows(60, "runs of windows", 0)
    order = np.random.default_rng(0).permutation(600)
    moved = {name: arrays[name][order] for name in arrays if name not in ("class_names", "frame_sequence")}
    np.savez(tmp_path / "a.npz", **arrays | moved | {"scene": np.char.add("video ", (-moved["scene"]).astype(str))})
    plain, from_file = (interp.audit_arrays(each, clusters=[8]) for each in (arrays, tmp_path / "a.npz"))
    pd.testing.assert_frame_equal(plain.candidates, from_file.candidates)
    assert "600 clips from 60 scenes" in from_file.summary


@pytest.mark.parametrize(
    ("scene", "message"),
    [(np.arange(39), "each of 40 clips"), (["x"] * 39 + [" "], "row 39"), ([np.nan] * 40, "empty in row 0")],
)
def test_a_bad_scene_array_is_refused(scene, message):
    with pytest.raises(interp.InterpError, match=message):
        interp.audit_arrays(biased_arrays(sequences=40) | {"scene": scene})


class Brightness:
    """Takes a bright clip for `day`."""

    version, d_model, frames = "1", 2, 1

    def embed_videos(self, videos):
        level = videos.mean(axis=(1, 2, 3, 4)) / 255
        return np.c_[level, 1 - level]

    def embed_texts(self, texts):
        return np.array([[1.0, 0.0] if "day" in text else [0.0, 1.0] for text in texts])


def test_a_manifests_windows_of_one_file_are_one_scene(tmp_path):
    rows = []
    for video, label in enumerate(["day", "day", "day", "night"]):
        write_lossless(tmp_path / f"{video}.mp4", noise_video(video, frames=10) // 4 + np.uint8(180 * (video == 0)), 1)
        rows += [(f"{video}.mp4", label, start, start + 1) for start in range(10)]
    pd.DataFrame(rows, columns=["video", "label", "start", "end"]).to_csv(tmp_path / "m.csv", index=False)
    audit = interp.find_static_biases(interp.load(Brightness()), interp.read_manifest(tmp_path / "m.csv"), clusters=2)
    (bias,) = audit.biases.itertuples()
    assert (bias.n_with, bias.scenes_with, bias.scenes_without) == (20, 2, 1)
    assert bias.p_value == pytest.approx(1 / 3, abs=0.05) and bias.ecs_low < 0


def test_a_shot_that_happens_to_be_wrong_in_every_video_of_a_poor_model_is_no_finding():
    shot = np.arange(300) // 5
    cluster = shot % 6 == 0
    wrong = cluster | (np.random.default_rng(0).random(60) < 0.8)[shot]
    assert scored(wrong, cluster, shot // 6).p_value > 0.05


@pytest.mark.slow
def test_the_interval_holds_where_a_few_long_videos_outweigh_the_rest():
    covered = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        video = np.repeat(np.arange(16), rng.choice([1, 1, 2, 30], 16))
        row = scored((rng.random(16) < 0.4)[video], video % 2, video)
        covered.append(row.ecs_low <= 0 <= row.ecs_high)
    assert np.mean(covered) > 0.9
