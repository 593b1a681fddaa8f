import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import false_discovery_control, fisher_exact

from interp.methods.trove.evidence import Evidence, fit_temperature, top_k_correct
from interp.methods.trove.scores import score_clusters


@given(st.integers(0, 999), st.integers(1, 2), st.sampled_from([0.5, 1.0, 3.0]), st.integers(2, 30))
def test_scores_equal_the_definitions_computed_by_loops(seed, top_k, temperature, n):
    rng = np.random.default_rng(seed)
    labels, logits = rng.integers(0, 3, n), rng.standard_normal((n, 3))
    frame_clip = rng.permutation(np.repeat(np.arange(n), rng.integers(1, 4, n)))
    frame_logits, cluster = rng.standard_normal((len(frame_clip), 3)), rng.integers(0, 4, len(frame_clip))
    evidence = Evidence(("0", "1", "2"), labels, logits, frame_logits, frame_logits, frame_clip)
    table = score_clusters(evidence, cluster, temperature, top_k, False)
    right = [labels[s] in np.argsort(-logits[s])[:top_k] for s in range(n)]
    assert len(table) == len(set(zip(labels[frame_clip], cluster, strict=True)))
    for row in table.itertuples():
        own = np.flatnonzero(labels == int(row.label))
        inside = [right[s] for s in own if row.cluster in cluster[frame_clip == s]]
        outside = [right[s] for s in own if row.cluster not in cluster[frame_clip == s]]
        wrong = [(f, s) for f, s in enumerate(frame_clip) if cluster[f] == row.cluster and s in own and not right[s]]
        ecs = np.mean(outside) - np.mean(inside) if outside else np.nan
        sbs = np.mean([softmax(frame_logits[f] / temperature)[logits[s].argmax()] for f, s in wrong] or np.nan)
        assert (row.n_with, row.n_without) == (len(inside), len(outside))
        assert (row.ecs, row.sbs) == pytest.approx((ecs, sbs), nan_ok=True)
        assert (row.reason == "") == (ecs > 0.1 + 1e-9 and sbs > 1 / 3)
        given_instead = [logits[s].argmax() for s in {s for _, s in wrong}]
        assert row.mistaken_for == (str(np.bincount(given_instead).argmax()) if wrong else "")
        if outside:
            counts = [[sum(side), len(side) - sum(side)] for side in (inside, outside)]
            assert row.p_value == pytest.approx(fisher_exact(counts, alternative="less").pvalue)
    tested = table.dropna(subset="p_value")
    np.testing.assert_allclose(tested.q_value, false_discovery_control(tested.p_value) if len(tested) else [])
    assert table.score.dropna().is_monotonic_decreasing


def test_a_learned_cause_outranks_a_bystander_with_the_higher_ecs():
    labels, failed = np.zeros(40, int), np.arange(40) < 10
    # Cluster 1, the cause, is in 14 clips; cluster 2 only in the 10 that fail.
    cluster = np.concatenate([np.arange(40) < 14, 2 * failed])
    frame_logits = np.array([[0, 0, 0], [0, 3, 0], [0, 0.3, 0]])[cluster]
    evidence = Evidence(("a", "b", "c"), labels, np.eye(3)[1 * failed], frame_logits, frame_logits, np.arange(80) % 40)
    table = score_clusters(evidence, cluster, 1.0, 1, False)
    assert table.cluster[:2].tolist() == [1, 2] and table.ecs[1] > table.ecs[0]


def test_ties_do_not_count_as_correct_for_every_class():
    assert top_k_correct(np.zeros((3, 3)), np.arange(3), 1).tolist() == [True, False, False]


@pytest.mark.parametrize("temperature", [0.02, 1.0, 40.0])
def test_a_planted_temperature_is_recovered(temperature):
    rng = np.random.default_rng(0)
    logits = 2 * rng.standard_normal((8000, 5))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(logits * temperature, labels) == (pytest.approx(temperature, rel=0.05), True)
    assert fit_temperature(logits, logits.argmax(1)) == fit_temperature(logits, logits.argmin(1)) == (1, False)
