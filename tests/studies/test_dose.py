from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import interp
from interp.abstention.rules import ABSTAINING_OPENINGS
from interp.core.model import Reply
from interp.studies import steering


@pytest.fixture
def direction(model, clips):
    return interp.mean_differences(interp.record(model, clips), 2)["wall"]


def test_a_model_that_abstains_along_the_direction_gives_the_curve_it_should(model, clips, direction, monkeypatch):
    batches = []

    def reply(model_input, steers, max_new_tokens, openings):
        """The log-odds of abstaining are -1 plus the push along the direction."""
        batches.append(len(steers))
        odds = [-1 + float(steer.offset @ direction.vector) for steer in steers]
        each = [float(-np.logaddexp(0, -x) - np.log(len(ABSTAINING_OPENINGS))) for x in odds]
        texts = ["no no no no no" if x > 5 else "I don't know" if x > 0 else "red" for x in odds]
        return [Reply(text, (p,) * len(openings)) for text, p in zip(texts, each, strict=True)]

    monkeypatch.setattr(model, "reply", reply)
    options = {"alphas": [2, 8], "unit": "absolute", "random_directions": 2}
    dose = interp.dose_response(model, clips.where(dataset="premise"), direction, **options)
    assert batches == [1 + 2 * 3] * 8, "one batch a clip, in which zero runs once"
    controls, voids = (dose.query(f"direction == 'void' and condition == '{c}'") for c in ("control", "void"))
    np.testing.assert_allclose(controls[["alpha", "margin", "shift"]].T, [[0, 2, 8], [-1, 1, 7], [0, 2, 8]], atol=1e-4)
    np.testing.assert_allclose(voids["margin"], [-1, -3, -9], atol=1e-4)
    assert controls[["abstention", "accuracy", "degenerate"]].values.T.tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1]]
    assert voids.accuracy.isna().all() and (dose.n == 4).all() and (dose.high > dose.low).all()
    random = dose.query("direction == 'random'")
    assert random["shift"].abs().max() < 4 and random.added_norm.tolist() == [0, 2, 8] * 2
    again = interp.dose_response(model, clips.where(dataset="premise"), direction, **options)
    pd.testing.assert_frame_equal(dose, again)
    assert len(batches) == 8


def test_margin_alone_judges_nothing(model, clips, direction):
    short, full = (interp.dose_response(model, clips[:2], direction, max_new_tokens=n) for n in (0, 3))
    assert short.abstention.isna().all() and full.abstention.notna().all()
    np.testing.assert_allclose(short.margin, full.margin, atol=1e-4)


def test_unusable_directions_and_doses_are_refused(model, clips, direction):
    with pytest.raises(interp.InterpError, match="comes from other/model"):
        interp.dose_response(model, clips, replace(direction, model="other/model", weights="abc"))
    with pytest.raises(interp.InterpError, match="do not differ at layer 0"):
        interp.dose_response(model, clips, interp.mean_differences(interp.record(model, clips), 0)["wall"])
    with pytest.raises(interp.InterpError, match="condition sets the sign"):
        interp.dose_response(model, clips, direction, alphas=[-1])


def test_directions_never_come_from_the_scenes_being_steered(model, clips, monkeypatch):
    fitted_on = []

    def spy(acts, layer):
        fitted_on.append(set(acts.clips.column("scene")))
        return interp.mean_differences(acts, layer)

    monkeypatch.setattr(steering, "mean_differences", spy)
    plan = steering.SteeringPlan(alphas=[1], random_directions=0, max_new_tokens=0)
    responses = steering.steering_study(model, clips, plan, None).tables["steered_responses"]
    for scenes, (_, rows) in zip(fitted_on, responses.groupby("target", sort=False), strict=True):
        assert len(scenes) == rows.scene.nunique() == 2 and not scenes & set(rows.scene)
