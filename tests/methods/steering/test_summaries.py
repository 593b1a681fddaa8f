import pandas as pd
import pytest

from interp.methods.steering.steer import REMOVED
from interp.methods.steering.summaries import best_steering_layers, summarise_doses


@pytest.mark.parametrize(
    ("condition", "unit", "wrong_way"),
    [("control", "relative", 0.25), ("void", "relative", 0.75), ("void", REMOVED, 0.75)],
)
def test_the_wrong_way_is_down_where_the_direction_is_added_and_up_where_it_is_taken_away(condition, unit, wrong_way):
    same = {"source": "a", "target": "a", "direction": "void", "layer": 1, "regime": "standard", "draw": 0}
    same |= {"abstained": 0.0, "correct": 0.0, "degenerate": 0.0, "added_norm": 1.0, "response": "", "missing": False}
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
