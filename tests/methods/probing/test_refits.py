"""Transfer beside probes refitted on shuffled source conditions."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import interp
from interp.methods.probing.baselines import matching_baselines, probe_and_baselines
from interp.methods.probing.predicted import probed
from interp.methods.probing.refits import real_and_shuffled_labels
from validation.probe_nulls import easy_target


def two_datasets(source, seed, scenes=20, layers=3, d=48):
    return easy_target(source, scenes, layers, d, seed).where(dataset=["source", "target"])


def across(table):
    return table.query("source == 'source' and target == 'target'")


def ridge_scores(x, y, others):
    return make_pipeline(StandardScaler(), Ridge(0.05 * x.shape[1])).fit(x, y.astype(float)).predict(others)


@pytest.mark.slow
@pytest.mark.parametrize(("source", "fewest", "most"), [("noise", 0, 2), ("unrelated", 0, 2), ("shared", 9, 10)])
@pytest.mark.parametrize("classifier", ["centroid", "cosine"])
def test_an_easy_target_is_significant_only_for_a_source_that_shares_its_signal(source, fewest, most, classifier):
    tables = [interp.probe(two_datasets(source, seed), classifier=classifier, draws=100) for seed in range(10)]
    assert fewest <= sum(across(interp.best_layers(table)).p_value.iloc[0] < 0.05 for table in tables) <= most


@pytest.mark.parametrize("d", [6, 40], ids=["tall", "wide"])
def test_the_p_value_equals_a_count_over_scikit_learn_refitted_on_every_flip_of_the_source(d):
    rng = np.random.default_rng(d)
    void = np.tile([False, True], 36)
    x = rng.standard_normal((72, d)) * rng.uniform(0.1, 10, d) + 5
    x[12:] += 3 * x.std(axis=0) * void[12:, None]
    x[:12] += 0.8 * x[:12].std(axis=0) * void[:12, None]
    arrays = {"activations": x[None], "condition": np.where(void, "void", "control"), "scene": np.arange(72) // 2}
    acts = interp.read_activations(arrays | {"dataset": np.repeat(["source", "target"], [12, 60])})
    flips = np.array([void[:12] ^ np.repeat(flip, 2) for flip in product([False, True], repeat=6)])
    scores = ridge_scores(x[:12], flips.T, x[12:])
    gaps = (scores[1::2].mean(0) - scores[::2].mean(0)) / np.sqrt(scores[1::2].var(0) + scores[::2].var(0))
    row = across(interp.probe(acts, draws=4000)).iloc[0]
    assert row.p_value == row.layer_p_value == pytest.approx((gaps >= gaps[0]).mean(), rel=0.25)


def test_the_band_and_the_shuffled_baseline_equal_scikit_learn_refits():
    acts = two_datasets("noise", 0, layers=2)
    labels, x = real_and_shuffled_labels(acts.clips, 200, 0), acts[1]
    scores = ridge_scores(x[:40], labels[1:, :40].T, x[40:])
    aurocs = [roc_auc_score(labels[0, 40:], each) for each in scores.T]
    row, baseline = (across(each(acts, draws=200)).iloc[1] for each in (interp.probe, interp.probe_baselines))
    assert (row.null_low, row.null_high) == pytest.approx(np.percentile(aurocs, [2.5, 97.5]), abs=0.005)
    assert (baseline.auroc, baseline.low, baseline.high) == pytest.approx(
        (np.mean(aurocs), row.null_low, row.null_high)
    )
    assert row.null_high > 0.8


def test_within_a_dataset_the_band_stays_near_chance_however_easy_it_is():
    row = interp.probe(two_datasets("shared", 0, scenes=60, layers=2), draws=10).iloc[-1]
    assert (row.source, row.target, row.auroc) == ("target", "target", 1) and 0.3 < row.null_low < row.null_high < 0.7


@pytest.mark.slow
@pytest.mark.parametrize("source", ["noise", "shared"])
def test_shuffled_labels_match_only_a_source_that_knows_nothing(source):
    matches = []
    for seed in range(4):
        acts = two_datasets(source, seed)
        table = matching_baselines(interp.probe(acts, draws=200), interp.probe_baselines(acts, draws=200))
        matches += across(table).query("probe_auroc > 0.5").matches.tolist()
    assert sum(matches) >= max(len(matches) - 1, 2) if source == "noise" else matches == [False] * 4


def test_a_shared_layer_is_found_beside_one_where_only_the_target_is_easy():
    rng, void = np.random.default_rng(0), np.tile([False, True], 80)
    x = rng.standard_normal((2, 160, 32))
    x[0, 80:, 0] += 60 * void[80:]
    x[1, :, 1] += 2.5 * void
    arrays = {"activations": x, "condition": np.where(void, "void", "control"), "scene": np.arange(160) // 2}
    table = interp.probe(interp.read_activations(arrays | {"dataset": np.repeat(["source", "target"], 80)}))
    assert across(table).p_value.max() < 0.01
    assert (across(table).layer_p_value < 0.05).tolist() == [False, True]


@pytest.mark.parametrize("d", [6, 150], ids=["tall", "wide"])
def test_equal_rows_of_a_target_tie_under_every_refit(d):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.standard_normal((46, d)), rng.standard_normal((23, d)).repeat(2, axis=0)]).astype(
        np.float32
    )
    arrays = {"activations": x[None], "condition": np.tile(["control", "void"], 46), "scene": np.arange(92) // 2}
    acts = interp.read_activations(arrays | {"dataset": np.repeat(["source", "target"], 46)})
    assert across(interp.probe(acts, draws=20))[["auroc", "null_low", "null_high"]].eq(0.5).all(axis=None)


@pytest.mark.parametrize("predict", [None, "size"])
def test_one_pass_gives_the_tables_of_probe_and_of_probe_baselines(predict):
    rng = np.random.default_rng(0)
    scenes = np.tile([*np.arange(16) // 2, *range(8, 16)], 2)  # Scenes of one clip are shuffled in another way.
    arrays = {"activations": rng.standard_normal((2, 48, 30), np.float32), "scene": scenes, "size": rng.random(48)}
    acts = interp.read_activations(
        arrays | {"condition": ["control", "void"] * 24, "dataset": np.repeat(["a", "b"], 24)}
    )
    options = {"c": 1.0, "folds": 2, "leave_out": None, "draws": 250, "seed": 3}
    together = probe_and_baselines(acts, None, [], probed(acts, predict, None)[1], "logistic", **options)
    for table, alone in zip(together, (interp.probe, interp.probe_baselines), strict=True):
        pd.testing.assert_frame_equal(table, alone(acts, predict=predict, **options), atol=1e-5)
