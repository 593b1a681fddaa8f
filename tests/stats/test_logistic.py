import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from interp.stats import newton_steps
from interp.stats.logistic import fit_logistic


@given(st.integers(0, 999), st.integers(6, 80), st.integers(1, 120), st.sampled_from([0.01, 1.0, 100.0]))
def test_the_optimum_is_scikit_learns(seed, n, d, c):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 3 == 0
    x = (rng.standard_normal((n, d)) + y[:, None] * rng.uniform(0, 2)) * rng.uniform(0.01, 100, d) + 5
    reference = make_pipeline(StandardScaler(), LogisticRegression(C=c, tol=1e-12, solver="newton-cholesky")).fit(x, y)
    np.testing.assert_allclose(fit_logistic(x, y, c).scores(x), reference.decision_function(x), atol=2e-3)


@pytest.mark.parametrize(("n", "d"), [(300, 960), (600, 40)])
@pytest.mark.parametrize("signal", [0.0, 0.05, 0.3])
def test_auroc_is_within_0_005_of_default_scikit_learn(n, d, signal):
    rng = np.random.default_rng(0)
    y = np.arange(2 * n) % 2 == 0
    shared = rng.standard_normal((2 * n, 8)) @ rng.standard_normal((8, d))
    x = (rng.standard_normal((2 * n, d)) + shared + signal * y[:, None]).astype(np.float32)
    reference = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)).fit(x[:n], y[:n])
    ours = roc_auc_score(y[n:], fit_logistic(x[:n], y[:n], 1.0).scores(x[n:]))
    assert ours == pytest.approx(roc_auc_score(y[n:], reference.decision_function(x[n:])), abs=0.005)


def test_float32_rounding_is_not_a_signal():
    y = np.arange(20) % 2 == 0
    x = np.tile(np.random.default_rng(0).standard_normal(16).astype(np.float32), (20, 1))
    x[y] = np.nextafter(x[y], np.inf)
    assert len(set(fit_logistic(x, y, 1.0).scores(x))) == 1


@given(
    st.integers(0, 999), st.integers(4, 200), st.sampled_from([0.0, 1.0, 3.0, 8.0]), st.sampled_from([0.1, 1.0, 100.0])
)
@example(seed=0, n=194, slope=8.0, c=100.0)
def test_float32_features_reach_the_same_optimum_however_correlated_or_repeated(seed, n, slope, c):
    rng = np.random.default_rng(seed)
    y, latent = np.arange(n) % 3 == 0, rng.standard_normal((n, 400)) * np.arange(1, 401) ** (-slope / 2)
    x = (latent[rng.integers(0, n, n)] @ rng.standard_normal((400, 400)) + 1000).astype(np.float32)
    exact = fit_logistic(x.astype(float), y, c).scores(x)
    np.testing.assert_allclose(fit_logistic(x, y, c).scores(x), exact, atol=0.01 * max(np.abs(exact).max() / 5, 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_probe_fitted_on_identical_twins_ranks_nothing(dtype):
    x, others = np.random.default_rng(0).standard_normal((2, 30, 200)).astype(dtype)
    assert len(set(fit_logistic(np.repeat(x, 2, axis=0), np.arange(60) % 2 == 0, 1.0).scores(others))) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("slope", "distinct", "c"), [(0, 150, 1), (1, 150, 0.01), (1, 9, 1), (2.4, 150, 100), (8, 150, 1)]
)
def test_conjugate_gradients_reach_the_optimum_that_factorising_does(monkeypatch, slope, distinct, c, dtype):
    rng = np.random.default_rng(0)
    y, latent = np.arange(150) % 4 == 0, rng.standard_normal((300, 200)) * np.arange(1, 201) ** (-slope / 2)
    x, others = np.split((latent @ rng.standard_normal((200, 200)) + 100).astype(dtype), 2)
    x = x[np.arange(150) % distinct]
    exact = fit_logistic(x, y, c).scores(others)
    monkeypatch.setattr(newton_steps, "_FEWEST_CLIPS_TO_ITERATE", 1)
    if slope <= 1:
        monkeypatch.setattr(newton_steps, "cho_factor", lambda *_, **__: pytest.fail("the iterations gave up"))
    np.testing.assert_allclose(fit_logistic(x, y, c).scores(others), exact, atol=2e-3)


def test_a_large_flat_fit_has_scikit_learns_optimum_whether_or_not_the_iterations_give_up(monkeypatch):
    rng = np.random.default_rng(0)
    y = np.arange(600) % 3 == 0
    x = rng.standard_normal((600, 640), np.float32) + np.float32(0.1) * y[:, None]
    reference = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10, solver="newton-cg"))
    expected = reference.fit(x.astype(float), y).decision_function(x)
    for iterations in (60, 2):
        monkeypatch.setattr(newton_steps, "_MOST_ITERATIONS", iterations)
        np.testing.assert_allclose(fit_logistic(x, y, 1.0).scores(x), expected, atol=2e-3)
