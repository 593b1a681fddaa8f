import numpy as np
import pandas as pd
import pytest
from scipy import stats

from interp.methods.steering.steer import REMOVED
from interp.methods.steering.summaries import best_steering_layers, beyond_random, summarise_doses


@pytest.mark.parametrize(
    ("condition", "unit", "wrong_way"),
    [("control", "relative", 0.25), ("void", "relative", 0.75), ("void", REMOVED, 0.75)],
)
def test_the_wrong_way_is_down_where_the_direction_is_added_and_up_where_it_is_taken_away(condition, unit, wrong_way):
    same = {"source": "a", "target": "a", "direction": "void", "layer": 1, "regime": "standard", "draw": 0}
    same |= {
        "abstained": 0.0,
        "correct": 0.0,
        "degenerate": 0.0,
        "cut_off": 0.0,
        "tokens": "all",
        "added_norm": 1.0,
        "response": "",
        "missing": False,
    }
    responses = pd.DataFrame(
        {"id": list("wxyz") * 2, "alpha": [0] * 4 + [1] * 4, "margin": [0, 0, 0, 0, 1, 2, 3, -1.0]}
    )
    responses = responses.assign(scene=responses.id, condition=condition, unit=unit, **same)
    assert summarise_doses(responses, seed=0).wrong_way.tolist() == [0, wrong_way]


def test_the_best_layer_is_where_the_direction_gains_most_over_random_ones():
    rows = [(1, "void", 5.0), (1, "random", 4.5), (2, "void", 2.0), (2, "random", 0.0)]
    controls = pd.DataFrame(rows, columns=["layer", "direction", "shift"]).assign(source="a", condition="control")
    voids = controls.assign(condition="void", shift=-controls["shift"])
    assert best_steering_layers(controls) == best_steering_layers(voids) == {"a": 2}


def gains(rng, real):
    """Eight scenes of two clips, under one direction and ten random ones, each of which has an effect of its own."""
    return rng.normal(0, 1, 11) + np.eye(11)[0] * real + rng.normal(0, 0.3, (8, 11)).repeat(2, axis=0)


def test_a_direction_that_is_itself_random_seldom_beats_random_ones_and_a_planted_one_does():
    rng, scenes = np.random.default_rng(0), np.arange(16) // 2
    null, planted = (np.array([beyond_random(gains(rng, real), scenes) for _ in range(400)]) for real in (0, 5))
    assert 0.02 < (null < 0.05).mean() < 0.08 and (planted < 0.05).mean() > 0.95


def test_the_p_value_is_the_largest_of_scipys_three():
    values = gains(np.random.default_rng(1), 2)
    real, random = values[::2, 0], values[::2, 1:]
    expected = [
        stats.ttest_ind([real.mean()], random.mean(axis=0), alternative="greater").pvalue,
        stats.ttest_1samp(real, 0, alternative="greater").pvalue,
        stats.ttest_rel(real, random.mean(axis=1), alternative="greater").pvalue,
    ]
    assert beyond_random(values, np.arange(16) // 2) == pytest.approx(max(expected))
    assert beyond_random(values - 9, np.arange(16) // 2) > 0.99, "to lower the margin less than others is no gain"
