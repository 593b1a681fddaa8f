import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from samples import as_activations, planted_arrays
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import interp
from interp.analysis.folds import plan_paths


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
    leaky = interp.probe(as_activations(tmp_path, arrays | {"scene": np.arange(240) // 2}))
    assert honest.auroc.between(0.3, 0.7).all()
    assert leaky.query("source != target").auroc.min() == 1.0


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 12), st.booleans()), min_size=25, max_size=60))
def test_no_scene_is_on_both_sides_of_any_fit(rows):
    clips = interp.ClipSet(
        interp.Clip(str(i), dataset=dataset, scene=f"s{scene}", condition="void" if void else "control")
        for i, (dataset, scene, void) in enumerate(rows)
    )
    try:
        paths = plan_paths(clips, 5, 0)
    except interp.InterpError:
        assume(False)
    scenes, conditions = clips.column("scene"), clips.column("condition")
    for path in paths:
        for fold in set(path.target_folds.tolist()):
            training = path.training_rows(fold)
            assert not set(scenes[training]) & set(scenes[path.target_rows[path.target_folds == fold]])
            assert set(conditions[training]) == {"control", "void"}
        assert not set(scenes[path.target_rows[path.held_out]]) & set(scenes[path.target_rows[~path.held_out]])


def test_row_order_changes_nothing(tmp_path):
    arrays = planted_arrays(scenes=12)
    order = np.random.default_rng(0).permutation(72)
    shuffled = {name: a[:, order] if name == "activations" else a[order] for name, a in arrays.items()}
    a, b = (interp.probe(as_activations(tmp_path, each)) for each in (arrays, shuffled))
    pd.testing.assert_frame_equal(*(t.sort_values(["source", "target", "layer"], ignore_index=True) for t in (a, b)))


def test_on_noise_intervals_cover_chance_and_only_the_oracle_is_biased(tmp_path):
    arrays = planted_arrays(scenes=30) | {"activations": np.random.default_rng(1).standard_normal((40, 180, 6))}
    table = interp.probe(as_activations(tmp_path, arrays), draws=300)
    across = table.query("source != target")
    assert 0.88 < ((across.low <= 0.5) & (across.high >= 0.5)).mean() < 0.99
    means = interp.best_layers(table).groupby("selection").auroc.mean()
    assert means["oracle"] > 0.62 and abs(means["held_out"] - 0.5) < 0.08


def test_one_condition_or_one_scene_is_refused(tmp_path):
    arrays = planted_arrays(scenes=4)
    with pytest.raises(interp.InterpError, match="'a' has only void"):
        interp.probe(as_activations(tmp_path, arrays).where(condition="void"))
    with pytest.raises(interp.InterpError, match="only one scene"):
        interp.probe(as_activations(tmp_path, arrays | {"scene": np.zeros(24, int)}))


def test_a_perfect_ranking_of_few_scenes_keeps_a_wide_interval(tmp_path):
    few, many = (
        interp.probe(as_activations(tmp_path, planted_arrays(scenes=n, d=3, strength=50.0))).iloc[5] for n in (4, 100)
    )
    assert (few.source, few.target, few.layer, few.auroc, many.auroc) == ("a", "b", 2, 1, 1)
    assert few.low < 0.7 and 0.97 < many.low < 1
