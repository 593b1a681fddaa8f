from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from plain import offset_of
from samples import write_study

import interp
from interp.core.model import Completion
from interp.methods.abstention.rules.verdicts import ABSTAINING_OPENINGS
from interp.methods.steering import study as steering
from interp.methods.steering.dosing import steered_responses
from interp.methods.steering.steer import random_like
from interp.models.generative.passes import Pass


@pytest.fixture
def direction(model, tmp_path):
    others = interp.read_manifest(write_study(tmp_path / "more", scenes=6)).where(pair=[4, 5])
    return interp.mean_differences(interp.record(model, others), 2)["wall"]


def test_a_model_that_abstains_along_the_direction_gives_the_curve_it_should(model, clips, direction, monkeypatch):
    batches = []

    def respond(model_input, edits, max_new_tokens, openings):
        """The log-odds of abstaining are -1 plus the push along the direction."""
        batches.append(len(edits))
        odds = [
            3 if "know" in model_input.prompt.text else -1 + float(offset_of(each) @ direction.vector) for each in edits
        ]
        each = [float(-np.logaddexp(0, -x) - np.log(len(ABSTAINING_OPENINGS))) for x in odds]
        texts = ["no no no no no" if x > 5 else "I don't know" if x > 0 else "red" for x in odds]
        return [
            Completion(text, "stop", opening_log_probs=(p,) * len(openings))
            for text, p in zip(texts, each, strict=True)
        ]

    monkeypatch.setattr(model, "respond", respond)
    model.batch_size = 8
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


def test_a_late_answer_is_waited_for_and_a_response_that_is_cut_off_is_counted(model, clips, direction, monkeypatch):
    tokenizer = model._adapter.tokenizer
    said = [*tokenizer.encode("Looking at it closely, it is red.", add_special_tokens=False), *model._stop_tokens[:1]]
    assert len(said) > 24
    monkeypatch.setattr(Pass, "generate", lambda run, how, *_: [said[: how.max_new_tokens]] * len(run.rows))
    options = {"alphas": [0.1], "random_directions": 0}
    whole, cut = (
        interp.dose_response(model, clips[:1], direction, **options, **more) for more in ({}, {"max_new_tokens": 16})
    )
    assert whole[["accuracy", "cut_off", "guided_cut_off"]].values.tolist() == [[1, 0, 0]] * 2
    assert cut[["accuracy", "cut_off", "guided_cut_off"]].values.tolist() == [[0, 1, 1]] * 2


@pytest.mark.parametrize("count", [9, 10])
def test_a_direction_is_tested_only_against_ten_random_ones_or_more(model, clips, direction, count, monkeypatch):
    def respond(model_input, edits, max_new_tokens, openings):
        pushes = [float(offset_of(each) @ direction.vector) for each in edits]
        return [Completion("red", "stop", opening_log_probs=(-9 + push,) * len(openings)) for push in pushes]

    monkeypatch.setattr(model, "respond", respond)
    options = {"alphas": [1], "unit": "absolute", "random_directions": count, "guided": False}
    dose = interp.dose_response(model, clips.where(dataset="wall"), direction, **options)
    assert (dose.p_value < 0.01).tolist() == ((dose.direction == "void") & (dose.alpha > 0) & (count == 10)).tolist()


@pytest.mark.slow
def test_margin_alone_judges_nothing(model, clips, direction):
    short, full = (interp.dose_response(model, clips[:2], direction, max_new_tokens=n) for n in (0, 3))
    assert len(short) == len(full) == 16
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


@pytest.mark.slow
def test_the_sweep_picks_the_layer_that_works_on_scenes_that_serve_nothing_else(model, tmp_path, monkeypatch):
    clips, used, real = interp.read_manifest(write_study(tmp_path, scenes=6)), [], []

    def spy(model, clips, directions, *rest):
        used.append((set(clips.column("scene")), set().union(*(each._scene_digests for each in directions))))
        real[:] = [each.vector for each in directions]
        return steered_responses(model, clips, directions, *rest)

    def respond(model_input, edits, max_new_tokens, openings):
        """Layer 3 responds to the real direction. Layer 1 responds more, but to any push at all."""
        return [Completion("red", "stop", opening_log_probs=(-20.0 + effect(edit),) * len(openings)) for edit in edits]

    def effect(edit):
        if not edit or "add" not in edit[0].key:
            return 0.0
        cosine = max((offset_of(edit) @ vector / np.linalg.norm(offset_of(edit)) for vector in real), key=abs)
        return {1: 5.0, 3: float(cosine) * (abs(cosine) > 0.999)}.get(edit[0].point.layer, 0.0)

    monkeypatch.setattr(steering, "steered_responses", spy)
    monkeypatch.setattr(model, "respond", respond)
    plan = steering.SteeringOptions(
        sources=["wall"], transfers=["domain"], layers=[1, 2, 3], regimes=["standard", "guided"]
    )
    tables = steering.steering_study(model, clips, plan, None).tables
    dose = tables["dose_response"]
    assert set(dose.layer) == set(tables["steering_sweep"].query("chosen").layer) == {3}
    assert len(dose.groupby(["direction_regime", "regime"])) == 4 and set(dose.target) == {"premise"}
    (swept, sweep_digests), (steered, digests) = used[:2]
    assert len(swept) == len(steered) == 2 and not swept & steered and len(digests) == 2 * len(sweep_digests)
