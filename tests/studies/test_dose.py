from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import write_study

import interp
from interp.abstention.rules import ABSTAINING_OPENINGS
from interp.analysis.directions import random_like
from interp.core.model import Reply
from interp.studies import steering
from interp.studies.dose import steered_responses


@pytest.fixture
def direction(model, tmp_path):
    others = interp.read_manifest(write_study(tmp_path / "more", scenes=6)).where(pair=[4, 5])
    return interp.mean_differences(interp.record(model, others), 2)["wall"]


def test_a_model_that_abstains_along_the_direction_gives_the_curve_it_should(model, clips, direction, monkeypatch):
    batches = []

    def reply(model_input, steers, max_new_tokens, openings):
        """The log-odds of abstaining are -1 plus the push along the direction."""
        batches.append(len(steers))
        odds = [-1 + float(steer.offset @ direction.vector) if steer else 3 for steer in steers]
        each = [float(-np.logaddexp(0, -x) - np.log(len(ABSTAINING_OPENINGS))) for x in odds]
        texts = ["no no no no no" if x > 5 else "I don't know" if x > 0 else "red" for x in odds]
        return [Reply(text, (p,) * len(openings)) for text, p in zip(texts, each, strict=True)]

    monkeypatch.setattr(model, "reply", reply)
    options = {"alphas": [2, 8], "unit": "absolute", "random_directions": 2}
    dose = interp.dose_response(model, clips.where(dataset="premise"), direction, **options)
    assert batches == [1 + 2 * 3] * 8 + [1] * 8, "one batch a clip, in which zero runs once"
    controls, voids = (dose.query(f"direction == 'void' and condition == '{c}'") for c in ("control", "void"))
    np.testing.assert_allclose(controls[["alpha", "margin", "shift"]].T, [[0, 2, 8], [-1, 1, 7], [0, 2, 8]], atol=1e-4)
    np.testing.assert_allclose(voids["margin"], [-1, -3, -9], atol=1e-4)
    assert controls[["abstention", "accuracy", "degenerate"]].values.T.tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1]]
    assert voids.accuracy.isna().all() and (dose.n == 4).all() and (dose.high > dose.low).all()
    assert not controls.wrong_way.any() and controls.example.tolist() == ["red", "I don't know", "no no no no no"]
    np.testing.assert_allclose(
        controls[["guided_abstention", "guided_shift", "guided_accuracy"]], [[1, 4, 0]] * 3, atol=1e-4
    )
    random = dose.query("direction == 'random'")
    assert random["shift"].abs().max() < 4 and random.added_norm.tolist() == [0, 2, 8] * 2
    backward = np.mean([each.vector @ direction.vector < 0 for each in random_like(direction, 2, 0)])
    assert random.wrong_way.tolist() == [0, backward, backward] * 2
    again = interp.dose_response(model, clips.where(dataset="premise"), direction, **options)
    pd.testing.assert_frame_equal(dose, again)
    assert len(batches) == 16


def test_margin_alone_judges_nothing(model, clips, direction):
    short, full = (interp.dose_response(model, clips[:2], direction, max_new_tokens=n) for n in (0, 3))
    assert short.abstention.isna().all() and full.abstention.notna().all()
    np.testing.assert_allclose(short.margin, full.margin, atol=1e-4)


def test_unusable_directions_and_doses_are_refused(model, clips, direction):
    with pytest.raises(interp.InterpError, match="comes from other/model"):
        interp.dose_response(
            model, clips, replace(direction, model=replace(direction.model, name="other/model", weights="abc"))
        )
    with pytest.raises(interp.InterpError, match="do not differ at layer 0"):
        interp.dose_response(model, clips, interp.mean_differences(interp.record(model, clips), 0)["wall"])
    with pytest.raises(interp.InterpError, match="condition sets the sign"):
        interp.dose_response(model, clips, direction, alphas=[-1])


def test_a_direction_refuses_the_scenes_that_it_came_from_even_after_saving(model, clips, tmp_path):
    first, second = interp.record(model, clips).split()
    interp.mean_differences(first, 2)["wall"].save(tmp_path / "v")
    direction = interp.Direction.load(tmp_path / "v")
    with pytest.raises(interp.InterpError, match="taken from the scenes"):
        interp.dose_response(model, clips.where(dataset="premise"), direction)
    assert len(interp.dose_response(model, second.clips[:1], direction, project=True, max_new_tokens=0)) == 4


def test_the_sweep_picks_the_layer_that_works_on_scenes_that_serve_nothing_else(model, tmp_path, monkeypatch):
    clips, used = interp.read_manifest(write_study(tmp_path, scenes=6)), []

    def spy(model, clips, directions, *rest):
        used.append((set(clips.column("scene")), set().union(*(each._marks for each in directions))))
        return steered_responses(model, clips, directions, *rest)

    def reply(model_input, steers, max_new_tokens, openings):
        """Layer 3 responds to the real direction. Layer 1 responds more, but to any push at all."""
        pushes = [(s.direction.layer, s.direction.source != "random", s.alpha) if s else (0, 0, 0) for s in steers]
        return [Reply("red", (-20.0 + alpha * {1: 5, 3: real}.get(k, 0),) * len(openings)) for k, real, alpha in pushes]

    monkeypatch.setattr(steering, "steered_responses", spy)
    monkeypatch.setattr(model, "reply", reply)
    plan = steering.SteeringPlan(
        sources=["wall"], transfers=["domain"], layers=[1, 2, 3], regimes=["standard", "guided"]
    )
    tables = steering.steering_study(model, clips, plan, None).tables
    dose = tables["dose_response"]
    assert set(dose.layer) == set(tables["steering_sweep"].query("chosen").layer) == {3}
    assert len(dose.groupby(["direction_regime", "regime"])) == 4 and set(dose.target) == {"premise"}
    (swept, sweep_marks), (steered, marks) = used[:2]
    assert len(swept) == len(steered) == 2 and not swept & steered and (len(sweep_marks), len(marks)) == (4, 8)
