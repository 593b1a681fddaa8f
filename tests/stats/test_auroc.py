import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from interp.stats.auroc import row_wins, weighted_auroc


@given(st.integers(0, 999), st.integers(1, 3))
def test_weighted_auroc_is_scikit_learns_with_ties_and_folds(seed, fold_count):
    rng = np.random.default_rng(seed)
    scores, y, folds = rng.integers(0, 5, 36).astype(float), np.arange(36) % 2 == 0, np.arange(36) // 2 % fold_count
    weights = rng.integers(1, 4, (36, 2)).astype(np.float32)
    for w, ours in zip(weights.T, weighted_auroc(scores, y, folds, weights), strict=True):
        parts = [folds == fold for fold in range(fold_count)]
        each = [roc_auc_score(y[part], scores[part], sample_weight=w[part]) for part in parts]
        assert ours == pytest.approx(np.average(each, weights=[w[p & y].sum() * w[p & ~y].sum() for p in parts]))


@given(st.integers(0, 999), st.integers(1, 30), st.sampled_from([1, 4]))
def test_row_wins_count_every_couple(seed, clips, label_rows):
    rng = np.random.default_rng(seed)
    values = np.array([-3e38, -1, -1e-40, -0.0, 0, 1e-40, 1, 1 + 2**-23, 3e38], np.float32)
    scores, positive = rng.choice(values, (clips, 4)).T, rng.random((label_rows, clips)) < 0.4
    a, b, couples = scores[:, :, None], scores[:, None], positive[:, :, None] & ~positive[:, None]
    assert row_wins(scores, positive).tolist() == (((a > b) + (a == b) / 2) * couples).sum(axis=(1, 2)).tolist()
