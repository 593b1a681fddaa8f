import numpy as np
import pytest
from samples import as_activations, planted_arrays
from sklearn.decomposition import PCA

import interp
from validation.probe_nulls import noise


def test_a_shared_axis_is_reliable_and_outside_its_null(tmp_path):
    table = interp.cosines(as_activations(tmp_path, planted_arrays(scenes=200))).set_index(["layer", "a", "b"])
    shared, apart, nothing = (table.loc[key] for key in ((2, "a", "b"), (2, "a", "c"), (1, "a", "b")))
    # Each half's direction is the axis, of squared length 9, plus noise of squared length 24 × 2 / 100.
    np.testing.assert_allclose(shared[["reliability_a", "reliability_b", "across_halves"]], 9 / 9.48, atol=0.03)
    assert shared.cosine > 0.9 and -0.6 < shared.null_low < 0 < shared.null_high < 0.6
    assert apart.null_low < apart.cosine < apart.null_high and abs(nothing.reliability_a) < 0.3
    assert table.loc[0].isna().all().all()


def test_shared_controls_raise_the_cosine_and_its_null_but_not_across_halves():
    row = interp.cosines(noise(40, 1, 2000, 0)).query("a == 'a' and b == 'a_ill_posed'").iloc[0]
    assert 0.4 < row.null_low < row.cosine < row.null_high < 0.6 and abs(row.across_halves) < 0.05


def test_cosines_across_layers_equal_those_of_the_directions(tmp_path):
    acts = as_activations(tmp_path, planted_arrays())
    table = interp.layer_cosines(acts).set_index(["dataset", "layer_a", "layer_b"]).cosine
    one, two = (interp.mean_differences(acts, layer)["b"].vector for layer in (1, 2))
    assert table["b", 1, 2] == pytest.approx(one @ two, abs=1e-6) and np.isnan(table["b", 0, 2])


@pytest.mark.parametrize(("d", "largest_gram"), [(24, 1500), (400, 1500), (150, 100)])
def test_principal_components_equal_scikit_learn(tmp_path, monkeypatch, d, largest_gram):
    monkeypatch.setattr("interp.methods.probing.geometry._LARGEST_GRAM", largest_gram)
    arrays = planted_arrays(d=d)
    table, reference = interp.principal_components(as_activations(tmp_path, arrays), 2), PCA(2, svd_solver="full")
    np.testing.assert_allclose(
        table[["pc1", "pc2"]].abs(), abs(reference.fit_transform(arrays["activations"][2])), atol=2e-3
    )
    np.testing.assert_allclose(
        table.loc[0, ["share1", "share2"]].tolist(), reference.explained_variance_ratio_, atol=1e-5
    )
    assert not interp.principal_components(as_activations(tmp_path, arrays), 0).pc1.any()


@pytest.mark.slow
def test_on_noise_a_cosine_is_outside_its_null_one_time_in_twenty():
    table = interp.cosines(noise(12, 300, 40, 0)).query("a == 'a' and b == 'a_ill_posed'")
    assert 0.02 < 1 - table.cosine.between(table.null_low, table.null_high).mean() < 0.11
    assert interp.cosines(noise(4, 1, 40, 0)).null_low.isna().all()
