import numpy as np
import pytest
from scipy import stats

from interp.stats.ratios import ratio_interval, scene_mean, scene_p_value


def test_a_mean_of_single_clips_has_students_interval():
    values = np.random.default_rng(0).normal(size=7)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert scene_mean(values, np.arange(7)) == pytest.approx((values.mean(), *expected))


@pytest.mark.parametrize("seed", range(5))
def test_each_end_is_a_ratio_that_a_t_test_of_the_scenes_just_rejects(seed):
    rng = np.random.default_rng(seed)
    scenes = np.repeat(np.arange(6), 2)
    gaps = rng.normal(3, 1, 12)
    effects = 0.4 * gaps + rng.normal(size=12)
    ratio, low, high = ratio_interval(effects, gaps, scenes)
    assert low < ratio == pytest.approx(effects.mean() / gaps.mean())
    assert ratio < high
    for end in (low, high):
        assert stats.ttest_1samp((effects - end * gaps).reshape(6, 2).sum(1), 0).pvalue == pytest.approx(0.05)


def test_the_interval_covers_with_few_scenes_of_related_clips():
    rng = np.random.default_rng(0)
    scenes = np.repeat(np.arange(5), 3)
    covered = 0
    for _ in range(1000):
        gaps = 4 + rng.normal(size=5)[scenes] + rng.normal(size=15)
        _, low, high = ratio_interval(2 + rng.normal(size=5)[scenes] + 0.2 * rng.normal(size=15), gaps, scenes)
        covered += low <= 0.5 <= high
    assert 930 <= covered <= 970


def test_a_gap_that_could_be_zero_bounds_nothing():
    assert ratio_interval(np.ones(3), np.array([1.0, -1, 2]), np.arange(3))[1:] == (-np.inf, np.inf)
    assert scene_mean(np.array([1.0, 2]), np.zeros(2)) == (1.5, -np.inf, np.inf)


def test_the_p_value_of_a_mean_is_scipys_over_the_scenes():
    values = np.random.default_rng(0).normal(0.4, 1, 9)
    expected = stats.ttest_1samp(values, 0, alternative="greater").pvalue
    assert scene_p_value(values.repeat(3), np.arange(27) // 3) == pytest.approx(expected)
    assert np.isnan(scene_p_value(values, np.zeros(9)))
