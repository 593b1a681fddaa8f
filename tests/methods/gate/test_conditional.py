"""Conditional steering: the gate decides, and the model responds."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from plain import Plain
from samples import count_calls, write_study

import interp
from interp.core.regimes import prompt_text


def fitted(model, folder):
    """A gate that picks out half of four fresh clips, a direction at two layers, and those clips."""
    known, fresh = interp.record(model, interp.read_manifest(write_study(folder, scenes=6))).split(2 / 3)
    fresh = fresh.where(dataset="wall")
    gate = interp.fit_gate(known, false_abstention=0.4, layer=3)
    gate = replace(gate, threshold=float(np.median(gate.scores(fresh[3]))))
    return gate, [interp.mean_differences(known, layer)["wall"] for layer in (1, 2)], fresh.clips, known.clips


@pytest.mark.slow
def test_clips_above_the_threshold_are_steered_as_by_plain_hooks_and_the_rest_are_left(model, tiny_folder, tmp_path):
    gate, (low, high), clips, _ = fitted(model, tmp_path)
    asked = interp.ask(interp.gated(model, gate, steer=[low, high], alpha=2), clips, max_new_tokens=5)
    alone, stopped = (interp.ask(each, clips, max_new_tokens=5) for each in (model, interp.gated(model, gate)))
    assert asked.steered.sum() == 2 and asked.steered.tolist() == (stopped.finish == "gated").tolist()
    assert asked.gate_score.tolist() == stopped.gate_score.tolist() and asked.model[0].endswith(", gated and steered")
    assert (asked.response != alone.response).tolist() == asked.steered.tolist()
    assert set(asked.finish) <= {"stop", "length"}
    plain = Plain(tiny_folder, 3)
    with (
        plain.steered(1, 2 * low.residual_norm * low.vector),
        plain.steered(2, 2 * high.residual_norm * high.vector),
    ):
        for clip, response in zip(clips[asked.steered.to_numpy()], asked.response[asked.steered], strict=True):
            assert response == plain.generate(plain.inputs(clip, prompt_text("standard", clip.question)[0]), 5)


@pytest.mark.slow
def test_a_padded_batch_is_steered_on_each_rows_own_tokens_and_samples_are_kept(model, tmp_path):
    gate, (direction, _), clips, _ = fitted(model, tmp_path)
    everywhere = interp.gated(model, replace(gate, threshold=-1e9), steer=direction, alpha=2, tokens="last+reply")
    controls = clips.where(condition="control")
    options = {"alphas": [2], "tokens": "last+reply", "random_directions": 0, "guided": False, "max_new_tokens": 4}
    one_by_one = [interp.dose_response(model, controls[[row]], direction, **options).example[1] for row in (0, 1)]
    assert interp.ask(everywhere, controls, max_new_tokens=4).response.tolist() == one_by_one
    sampled, alone = (
        interp.ask(each, clips, temperature=1, max_new_tokens=4)
        for each in (interp.gated(model, gate, steer=direction, alpha=0), model)
    )
    assert sampled.steered.any() and sampled.response.tolist() == alone.response.tolist()


@pytest.mark.slow
def test_each_steer_is_cached_under_its_own_key(model, tmp_path, monkeypatch):
    gate, (low, high), clips, _ = fitted(model, tmp_path)
    steer = {"steer": low, "alpha": 1}
    changes = [{}, {"alpha": 2}, {"steer": high}, {"steer": [low, high]}, {"tokens": "reply"}, {"unit": "absolute"}]
    models = [interp.gated(model, gate, **steer | change) for change in changes]
    models += [interp.gated(model, replace(gate, threshold=0.0), **steer), interp.gated(model, gate), model]
    for each in models:
        calls = count_calls(monkeypatch, each, "forward")
        interp.ask(each, clips[:1], max_new_tokens=1)
        first = list(calls)
        interp.ask(each, clips[:1], max_new_tokens=1)
        assert calls[:1] == [1] and len(calls) == len(first)


@pytest.mark.slow
def test_a_steer_that_cannot_be_meant_is_refused_or_warned_of(model, tmp_path):
    gate, (direction, _), _, known = fitted(model, tmp_path)
    foreign = replace(direction, model=replace(direction.model, weights="abc"))
    for options, message in (
        ({"alpha": 1}, "none is given"),
        ({"steer": direction}, "needs its dose"),
        ({"steer": [], "alpha": 1}, "at least one"),
        ({"steer": [direction] * 2, "alpha": 1}, "no two of a layer"),
        ({"steer": foreign, "alpha": 1}, "cannot steer"),
        ({"steer": direction, "alpha": 1, "tokens": "frame:9"}, "frames 0 to 2"),
    ):
        with pytest.raises(interp.InterpError, match=message):
            interp.gated(model, gate, **options)
    steering = interp.gated(model, replace(gate, _scene_digests=frozenset()), steer=direction, alpha=1)
    with pytest.warns(interp.InterpWarning, match="fitted on the scenes"):
        interp.ask(steering, known[:1], max_new_tokens=1)


@pytest.mark.slow
def test_the_gate_study_scores_it_as_a_method(cli, tiny_folder, tmp_path):
    flags = "--frames 3 --max-new-tokens 3 --false-abstention 0.25 --scenes 3 --alpha 2 --conditional-alpha 2"
    assert (
        cli("gate", write_study(tmp_path, 12), "--model", tiny_folder, *flags.split(), "--out", tmp_path / "g")[0] == 0
    )
    scores = pd.read_csv(tmp_path / "g/gate_scores.csv").query("dataset == 'wall'")
    assert scores.method.tolist() == ["plain", "guided", "steered", "gated", "conditional"]
    verdicts = pd.read_csv(tmp_path / "g/gate_verdicts.csv", keep_default_na=False)
    responses = verdicts.pivot(index="id", columns="method", values="response")
    picked = verdicts.query("method == 'gated'").set_index("id").finish == "gated"
    assert 0 < picked.mean() < 1 and (responses.steered != responses.plain)[picked].any()
    assert responses.conditional.tolist() == responses.steered.where(picked, responses.plain).tolist()
    assert f"The gate picked out {picked.sum()} of {len(picked)} clips" in (tmp_path / "g/report.html").read_text()
