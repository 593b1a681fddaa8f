import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import NearestCentroid
from sklearn.preprocessing import StandardScaler

from interp.methods.probing.classifiers import cosine_scorer


@pytest.mark.parametrize(("seed", "d"), [(0, 2), (1, 9), (2, 200)])
def test_the_cosine_probe_equals_scikit_learn_with_unequal_classes(seed, d):
    rng = np.random.default_rng(seed)
    x, others = rng.standard_normal((2, 40, d)) * rng.uniform(0.1, 10, d) + 5
    labels = np.arange(40) < 9
    scaler = StandardScaler().fit(x)
    centroids = NearestCentroid().fit(scaler.transform(x), labels).centroids_
    to_control, to_void = cosine_similarity(centroids, scaler.transform(others))
    np.testing.assert_allclose(cosine_scorer(x, labels)(others), to_void - to_control, atol=1e-9)


def test_the_cosine_probe_makes_no_direction_out_of_rounding():
    rng = np.random.default_rng(0)
    x, labels = rng.standard_normal((10, 5)), np.arange(20) < 10
    crossed = np.concatenate([x, x[::-1]])
    for features in (crossed, np.ones((20, 5))):
        assert not cosine_scorer(features, labels)(x).any()
    assert cosine_scorer(np.array([[0.0], [2.0]]), labels[9:11])(np.array([[1.0]])) == [0]
