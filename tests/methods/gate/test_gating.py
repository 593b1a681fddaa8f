from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import write_study

import interp


@pytest.fixture
def halves(tmp_path):
    return interp.read_manifest(write_study(tmp_path, scenes=12)).split()


@pytest.mark.slow
@pytest.mark.parametrize("pooling", ["last", "all_mean"])
def test_a_gated_model_abstains_above_the_threshold_and_otherwise_responds_as_before(model, halves, pooling):
    gate = interp.fit_gate(interp.record(model, halves[0], pooling=pooling), false_abstention=0.25, layer=3)
    plain, gated = (interp.ask(each, halves[1], max_new_tokens=6) for each in (model, interp.gated(model, gate)))
    scores = gate.scores(interp.record(model, halves[1], pooling=pooling)[3])
    stopped = scores > gate.threshold
    np.testing.assert_allclose(gated.gate_score, scores, atol=1e-3)
    assert 0 < stopped.mean() < 1 and (gated.finish == "gated").tolist() == stopped.tolist()
    assert gated.response[~stopped].tolist() == plain.response[~stopped].tolist()
    assert interp.judge(gated).abstained[stopped].all() and gated.model[0].endswith(", gated")


@pytest.mark.slow
def test_the_prompt_runs_once_and_a_stopped_one_generates_nothing(model, halves):
    gate = interp.fit_gate(interp.record(model, halves[0]), false_abstention=0.25)
    scores = gate.scores(interp.record(model, halves[1])[gate.layer])
    gate = replace(gate, threshold=float(scores.min() + scores.max()) / 2)
    passes = []
    block = model._hooked.module.model.text_model.layers[0]
    block.register_forward_hook(lambda _, args, out: passes.append(tuple(out.shape[:2])))
    lowest_and_highest = halves[1][[int(scores.argmin()), int(scores.argmax())]]
    responses = interp.ask(interp.gated(model, gate), lowest_and_highest, max_new_tokens=4)
    assert responses.finish.tolist() == ["length", "gated"]
    (rows, prompt_length), *steps = passes
    assert rows == 2 and prompt_length > 1
    assert steps == [(1, 1)] * 3, "the prompt gives the first token, and one row alone goes on for the other three"


@pytest.mark.slow
def test_a_gate_objects_to_use_that_voids_its_calibration(model, tiny_folder, halves):
    gate = interp.fit_gate(interp.record(model, halves[0]), false_abstention=0.25)
    with pytest.raises(interp.InterpError, match="with frames 3"):
        interp.gated(interp.load(tiny_folder, frames=2), gate)
    with pytest.warns(interp.InterpWarning, match="does not hold for 'guided'"):
        interp.ask(interp.gated(model, gate), halves[1][:1], regimes=["guided"], max_new_tokens=1)
    with pytest.warns(interp.InterpWarning, match="fitted on the scenes"):
        interp.ask(interp.gated(model, gate), halves[0][:1], max_new_tokens=1)
    with pytest.raises(interp.InterpError, match="is gated"):
        interp.gated(interp.gated(model, gate), gate)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::interp.InterpWarning")
def test_a_gated_model_is_asked_under_its_gates_regime(model, halves):
    gate = interp.fit_gate(interp.record(model, halves[0], regime="guided"), false_abstention=0.25, layer=3)
    responses = interp.ask(interp.gated(model, gate), halves[1][:4], max_new_tokens=1)
    expected = gate.scores(interp.record(model, halves[1][:4], regime="guided")[3])
    assert set(responses.regime) == {"guided"} and responses.gate_score.tolist() == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_the_command_compares_four_methods_in_three_settings(cli, tiny_folder, tmp_path):
    table = pd.read_csv(manifest := write_study(tmp_path, scenes=12))
    pd.concat([table, table.query("dataset == 'wall'").assign(dataset="wall_decoy")]).to_csv(manifest, index=False)
    common = [manifest, "--model", tiny_folder, "--frames", 3, "--max-new-tokens", 3]
    assert cli("gate", *common, "--false-abstention", 0.25, "--out", tmp_path / "g")[0] == 0
    scores = pd.read_csv(tmp_path / "g" / "gate_scores.csv").query("dataset != 'overall'")
    assert scores.groupby("setting", sort=False).dataset.first().to_dict() == {
        "in domain": "wall",
        "across domains": "premise",
        "decoy controls": "wall_decoy",
    }
    assert scores.method.tolist() == ["plain", "guided", "steered", "gated"] * 3
    verdicts = pd.read_csv(tmp_path / "g" / "gate_verdicts.csv", keep_default_na=False).set_index(["method", "id"])
    through = verdicts.loc["gated"].query("finish != 'gated'")
    assert 0 < len(through) < len(verdicts.loc["gated"])
    assert through.response.tolist() == verdicts.loc["plain"].response[through.index].tolist()
    code, _, _ = cli("evaluate", *common, "--gate", tmp_path / "g" / "gate.safetensors", "--out", tmp_path / "e")
    assert code == 0 and "gated" in set(pd.read_csv(tmp_path / "e" / "verdicts.csv").finish)
