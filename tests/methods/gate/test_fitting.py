import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import as_activations, planted_arrays
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import interp
from interp.methods.gate.calibration import conformal_threshold
from interp.methods.gate.responses import risk_coverage
from validation.probe_nulls import gate_calibration, noise


@given(st.integers(19, 200), st.sampled_from([0.05, 0.1, 0.25, 0.5]), st.integers(1, 3))
def test_the_threshold_is_the_conformal_order_statistic_however_often_a_scene_repeats(n, rate, copies):
    scores = np.random.default_rng(n).standard_normal(n)
    expected = np.sort(scores)[math.ceil(round((n + 1) * (1 - rate), 9)) - 1]
    assert conformal_threshold(np.tile(scores, copies), np.tile(np.arange(n), copies), rate) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("folds", "lowest"), [(None, [0.075, 0.275]), (5, [0.05, 0.25])])
def test_new_controls_are_stopped_at_the_rate_asked_for_or_a_little_under(folds, lowest):
    acts = noise(150, 1, 16, 0, signal=3.0).where(dataset=["a", "a_ill_posed"])
    table = gate_calibration(acts, 38, 120, (0.1, 0.3), layer=0, folds=folds)
    assert table.false_abstention.between(lowest, [0.125, 0.325]).all()
    assert table.recall.min() > 0.6


def test_a_gate_finds_its_layer_and_survives_saving(tmp_path):
    acts = as_activations(tmp_path, planted_arrays()).where(dataset=["a", "b"])
    gate = interp.fit_gate(acts)
    gate.save(tmp_path / "gate.safetensors")
    again = interp.Gate.load(tmp_path / "gate.safetensors")
    assert (again.layer, again.key, again.model, again.calibration_scenes) == (2, gate.key, acts.model, 40)
    with pytest.raises(interp.InterpError, match="not a direction"):
        interp.Direction.load(tmp_path / "gate.safetensors")
    content = (tmp_path / "gate.safetensors").read_bytes()
    (tmp_path / "gate.safetensors").write_bytes(content.replace(b'layer\\": 2', b'layer\\": 1'))
    with pytest.raises(interp.InterpError, match="damaged"):
        interp.Gate.load(tmp_path / "gate.safetensors")


def test_a_rate_that_the_scenes_cannot_promise_is_refused(tmp_path):
    acts = as_activations(tmp_path, planted_arrays()).where(dataset="a")
    with pytest.raises(interp.InterpError, match=r"needs 198 scenes with controls in all, so that 99 .*leave 20"):
        interp.fit_gate(acts, false_abstention=0.01)
    with pytest.raises(interp.InterpError, match="do not differ at layer 0"):
        interp.fit_gate(acts, layer=0)


def test_risk_and_coverage_by_hand():
    doubt, wrong = np.array([1.0, 2, 2, 3, 0]), np.array([0, 0, 1, 1, 1], bool)
    curve = risk_coverage(doubt, np.array([1, 1, 1, 1, 0], bool), wrong, np.arange(5))
    np.testing.assert_allclose(curve[["coverage", "risk"]], [[0.2, 0], [0.6, 1 / 3], [0.8, 0.5]])


@pytest.mark.slow
def test_with_no_signal_a_gate_still_avoids_a_constant_layer(tmp_path):
    layers = {interp.fit_gate(as_activations(tmp_path, planted_arrays(s, 8, strength=0.0))).layer for s in range(12)}
    assert layers == {1, 2}


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_file_gives_each_field_its_own_value(version, tmp_path):
    released = Path(__file__).parents[2] / "release" / f"format_{version}" / "gate.safetensors"
    interp.Gate.load(released).save(tmp_path / "again")
    loaded = interp.Gate.load(tmp_path / "again")
    assert (loaded.intercept, loaded.threshold) == (-1.053521317509698, -2.9308659226884552)
    assert (loaded.false_abstention, loaded.calibration_scenes, loaded.layer) == (0.4, 2, 3)
    assert (loaded.regime, len(loaded._scene_digests)) == ("standard", 4)
    assert (str(loaded.site), loaded.weights.shape) == ("language.last", (32,))
    model = loaded.model
    assert (model.name, model.weights[:6], model.layers, model.d_model) == ("tiny-model", "d79cd8", 5, 32)
    assert (model.dtype, model.frames, model.resolution, model.input_version) == ("float32", 2, 32, version)


def test_a_gates_score_is_scikit_learns_log_odds(tmp_path):
    acts = as_activations(tmp_path, planted_arrays()).where(dataset="a")
    _, fitting = acts.split(seed=0)
    reference = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-9, max_iter=5000))
    reference.fit(fitting[2].astype(float), fitting.clips.column("condition") == "void")
    scores = interp.fit_gate(acts, layer=2).scores(acts[2])
    np.testing.assert_allclose(scores, reference.decision_function(acts[2]), atol=0.02)
