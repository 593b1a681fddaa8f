from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import as_activations, planted_arrays
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import interp
from validation.probe_nulls import null_calibration


def test_a_planted_axis_transfers_where_it_is_shared_and_nowhere_else(tmp_path):
    table = interp.probe(as_activations(tmp_path, planted_arrays(scenes=100)))
    auroc = table.set_index(["layer", "source", "target"])["auroc"].sort_index()
    assert (auroc[0] == 0.5).all()
    assert auroc[1].between(0.35, 0.65).all()
    assert min(auroc[2, "a", "a"], auroc[2, "a", "b"], auroc[2, "c", "c"]) > 0.93
    assert abs(auroc[2, "a", "c"] - 0.5) < 0.2
    assert ((table.low <= table.auroc) & (table.auroc <= table.high)).all()
    best = interp.best_layers(table).set_index(["source", "target", "selection"])
    assert best.loc[("a", "b", "held_out"), "layer"] == best.loc[("a", "b", "oracle"), "layer"] == 2
    assert best.loc[("a", "a", "held_out"), "layer"] == 2
    assert best.loc[("a", "b", "held_out"), "p_value"] < 0.005


def test_datasets_that_share_no_scene_match_scikit_learn_fitted_on_the_whole_source(tmp_path):
    arrays = planted_arrays(strength=1.0)
    x, y, a, b = arrays["activations"][2], arrays["condition"] == "void", *(arrays["dataset"] == n for n in "ab")
    reference = make_pipeline(StandardScaler(), LogisticRegression()).fit(x[a], y[a]).decision_function(x[b])
    table = interp.probe(as_activations(tmp_path, arrays)).query("source == 'a' and target == 'b' and layer == 2")
    assert table.auroc.item() == pytest.approx(roc_auc_score(y[b], reference), abs=0.005)


def test_shared_clips_do_not_leak_between_datasets(tmp_path):
    noise = np.random.default_rng(0).standard_normal((1, 120, 300))
    arrays = {
        "activations": np.concatenate([noise, noise], axis=1),
        "condition": np.tile(["control", "void"], 120),
        "dataset": np.repeat(["a", "b"], 120),
    }
    honest = interp.probe(as_activations(tmp_path, arrays | {"scene": np.arange(240) % 120 // 2}))
    assert honest.auroc.between(0.3, 0.7).all()


def test_row_order_changes_nothing(tmp_path):
    arrays = planted_arrays(scenes=12)
    order = np.random.default_rng(0).permutation(72)
    shuffled = {name: a[:, order] if name == "activations" else a[order] for name, a in arrays.items()}
    a, b = (interp.probe(as_activations(tmp_path, each)) for each in (arrays, shuffled))
    pd.testing.assert_frame_equal(*(t.sort_values(["source", "target", "layer"], ignore_index=True) for t in (a, b)))


@pytest.mark.slow
def test_on_noise_intervals_cover_chance_and_only_the_oracle_is_biased(tmp_path):
    arrays = planted_arrays(scenes=30) | {"activations": np.random.default_rng(1).standard_normal((40, 180, 6))}
    table = interp.probe(as_activations(tmp_path, arrays), draws=300)
    across = table.query("source != target")
    assert 0.88 < ((across.low <= 0.5) & (across.high >= 0.5)).mean() < 0.99
    means = interp.best_layers(table).groupby("selection").auroc.mean()
    assert means["oracle"] > 0.62 > means["held_out"]


def test_one_condition_or_one_scene_is_refused(tmp_path):
    arrays = planted_arrays(scenes=4)
    with pytest.raises(interp.InterpError, match="'a' has only void"):
        interp.probe(as_activations(tmp_path, arrays).where(condition="void"))
    with pytest.raises(interp.InterpError, match="only one scene"):
        interp.probe(as_activations(tmp_path, arrays | {"scene": np.zeros(24, int)}))


@pytest.mark.slow
def test_a_perfect_ranking_of_few_scenes_keeps_a_wide_interval(tmp_path):
    few, many = (
        interp.probe(as_activations(tmp_path, planted_arrays(scenes=n, d=3, strength=50.0))).iloc[5] for n in (4, 100)
    )
    assert (few.source, few.target, few.layer, few.auroc, many.auroc) == ("a", "b", 2, 1, 1)
    assert few.low < 0.7 and 0.97 < many.low < 1


@pytest.mark.slow
def test_on_noise_the_held_out_figures_are_calibrated_even_where_scenes_are_shared():
    table = null_calibration(studies=40, scenes=40, layers=2, d_model=32).loc["held_out"]
    assert table.auroc.between(0.47, 0.53).all() and table.covers.mean() >= 0.9 and table.significant.mean() <= 0.11


@pytest.mark.parametrize(
    ("classifier", "reference"),
    [("centroid", NearestCentroid()), ("LogisticRegression", LogisticRegression()), (KNeighborsClassifier(),) * 2],
)
def test_other_classifiers_equal_scikit_learn(tmp_path, classifier, reference):
    arrays = planted_arrays(strength=1.0)
    x, y, a, b = arrays["activations"][2], arrays["condition"] == "void", *(arrays["dataset"] == n for n in "ab")
    fitted = make_pipeline(StandardScaler(), reference).fit(x[a], y[a])
    if classifier == "centroid":
        scores = np.subtract(*(((fitted[0].transform(x[b]) - c) ** 2).sum(1) for c in reference.centroids_))
    else:
        scores = fitted.predict_proba(x[b])[:, 1]
    table = interp.probe(as_activations(tmp_path, arrays), classifier=classifier, draws=0)
    assert table.set_index(["source", "target", "layer"]).auroc["a", "b", 2] == pytest.approx(
        roc_auc_score(y[b], scores)
    )
    with pytest.raises(interp.InterpError, match="'Ridge' cannot rank"):
        interp.probe(as_activations(tmp_path, arrays), classifier="Ridge")


def test_leaving_a_scene_type_out_exposes_a_cue_that_each_type_has_to_itself(tmp_path):
    arrays = planted_arrays(scenes=120, strength=0.0)
    kind, void = arrays["scene"] % 4, np.flatnonzero(arrays["condition"] == "void")
    arrays["activations"][2, void, kind[void]] += 6
    acts = as_activations(tmp_path, arrays).where(dataset="a")
    acts = replace(acts, clips=interp.ClipSet(replace(c, extra={"type": str(int(c.scene) % 4)}) for c in acts.clips))
    assert interp.probe(acts).auroc[2] > 0.9 and interp.probe(acts, leave_out="type").auroc[2] < 0.65
    assert interp.best_layers(interp.probe(acts.where(type=["1", "2"]), leave_out="type")).layer[0] == 2
    with pytest.raises(interp.InterpError, match="only one type"):
        interp.probe(acts.where(type="1"), leave_out="type")


@pytest.mark.slow
def test_means_follow_what_changes_between_source_and_target(tmp_path):
    arrays = planted_arrays(scenes=60)
    table = interp.probe(as_activations(tmp_path, arrays))
    named = table.replace({"b": "a_ill_posed"})
    means = interp.transfer_means(named).query("selection == 'oracle'").set_index("transfer")
    assert means.paths.to_dict() == {"same": 3, "modality": 2, "domain": 2, "both": 2}
    assert means.auroc["modality"] > 0.9 > 0.7 > means.auroc["both"]
    decoyed = interp.transfer_means(table.replace({"c": "a_decoy"})).query("selection == 'oracle'")
    assert decoyed.set_index("transfer").paths.to_dict() == {"same": 3, "domain": 2, "decoy": 4}
    stated = interp.transfer_means(table, datasets={"a": ("x", "wall"), "b": ("x", "words"), "c": ("y", "wall")})
    pd.testing.assert_frame_equal(stated, interp.transfer_means(named))
