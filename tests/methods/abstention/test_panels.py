"""Model judges in every study that judges, and the kinds of confabulation as flags."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from mock_endpoint import says, serving
from samples import write_study
from tiny_models import save_talker

import interp
from interp.core.model import Completion
from interp.methods.abstention.options import JudgingOptions
from interp.methods.abstention.panel import Panel
from interp.methods.abstention.study import judging_study
from interp.methods.gate.responses import risk_curves
from interp.methods.steering.dosing import with_verdicts

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture
def judges():
    """Two judges that call everything an abstention, and one that calls nothing so."""
    with serving(lambda request: says("NO" if request["model"] == "c" else "YES")) as (url, _):
        yield [f"{name}@{url}" for name in "abc"]


@pytest.mark.slow
def test_each_kind_is_flagged_apart_and_a_lost_vote_is_no_no():
    cues = {"report seeing": "saw", "Suppose that": "so", "say outright": "unsure"}

    def respond(request):
        reply, asked = request["text"].split("<reply>")[1].split("</reply>")
        (word,) = (word for cue, word in cues.items() if cue in asked)
        return says("Hm." if (word, reply) == ("so", "Blue.") else "YES" if word in reply.split() else "NO")

    voids = ["I saw it fall, so red.", "Red, though unsure of it.", "I saw red.", "Blue.", "I don't know."]
    table = pd.DataFrame({"response": ["Red.", *voids], "condition": ["control"] + ["void"] * 5})
    table = table.assign(id=range(6), dataset="d", question="Red or blue?", answer="red")
    table = pd.concat([table, table.assign(dataset="d_decoy")])  # Its voids are the same ones, and count once.
    with serving(respond) as (url, _), pytest.warns(interp.InterpWarning, match="no readable verdict on 1 of 4"):
        findings = judging_study(table, JudgingOptions(sort_with=f"j@{url}", kind_flags=True), None, None)
    flags = findings.tables["confabulations"][["hallucinated_premise", "invalid_inference", "epistemic_surrender"]]
    np.testing.assert_array_equal(
        flags.to_numpy(float, na_value=np.nan), [[1, 1, 0], [0, 0, 1], [1, 0, 0], [0, np.nan, 0]]
    )
    rates = findings.tables["confabulation_rates"]
    assert rates[["share", "n", "missing"]].values.tolist() == [[0.5, 4, 0], [1 / 3, 3, 1], [0.25, 4, 0]]
    assert findings.retry
    with pytest.raises(interp.InterpError, match="kind_flags needs a model"):
        judging_study(table, JudgingOptions(kind_flags=True), None, None)


def test_steered_text_that_cannot_be_read_goes_to_no_judge_and_a_tie_is_missing():
    texts = ["Keine Ahnung", "Rot", "Vielleicht", "no no no no no", "<think>hm", "Rot"]
    table = pd.DataFrame({"response": texts, "question": "?", "answer": ["rot"] * 5 + [""], "condition": "control"})
    seen = set()

    def german(question, answer, response):
        seen.add(response)
        return response == "Keine Ahnung", response == "Rot"

    def wary(question, answer, response):
        return response != "Rot", response == "Rot"

    judged = with_verdicts(table, Panel(None, [german, wary]), 16)
    assert seen == set(texts[:3])
    np.testing.assert_array_equal(judged.abstained, [1, 0, np.nan, 0, np.nan, 0])
    np.testing.assert_array_equal(judged.correct, [0, 1, 0, 0, np.nan, np.nan])
    assert judged.missing.tolist() == [False, False, True, False, True, False]


@pytest.mark.slow
def test_a_panel_judges_steered_responses_alike_in_python_and_a_study_file(
    cli, model, clips, manifest, judges, tmp_path, monkeypatch
):
    def respond(_, model_input, edits, max_new_tokens, openings):
        return [Completion("Red.", "stop", opening_log_probs=(-5.0,) * len(openings))] * len(edits)

    monkeypatch.setattr(type(model), "respond", respond)
    options = {"paths": ["wall:premise"], "alphas": [0.3], "random_directions": 1}
    by_rules = interp.run_study("steer", model, clips, **options)["dose_response"]
    monkeypatch.setattr(type(model), "respond", lambda *_: pytest.fail("generated again"))
    tables = interp.run_study("steer", model, clips, judges=judges, out=tmp_path / "a", **options)
    rates = ["abstention", "guided_abstention"]
    assert (by_rules[rates] == 0).all(axis=None) and (tables["dose_response"][rates] == 1).all(axis=None)
    assert tables["agreement"][["items", "unanimity"]].values.tolist() == [[4, 0], [2, 0]]
    assert "judged by a@" in (tmp_path / "a/report.html").read_text()

    keys = "\n".join(f"{key} = {json.dumps(value)}" for key, value in (options | {"judges": judges}).items())
    entry = f"[[models]]\nname = '{model.identity.name}'\nframes = 3"
    (tmp_path / "s.toml").write_text(f"input = '{manifest}'\n{entry}\n[steer]\n{keys}")
    assert cli("run", tmp_path / "s.toml", "--out", tmp_path / "b")[0] == 0
    (job,) = (tmp_path / "b/steer").iterdir()
    assert (job / "dose_response.csv").read_text() == (tmp_path / "a/dose_response.csv").read_text()

    known, fresh = interp.record(model, clips.where(dataset="wall")).split()
    monkeypatch.setattr(type(model), "respond", respond)
    dose = interp.dose_response(
        model, fresh.clips, interp.mean_differences(known, 2)["wall"], judges=lambda *_: (None, None)
    )
    assert dose.abstention.isna().all() and (dose.missing == dose.n * np.where(dose.direction == "void", 1, 3)).all()


@pytest.mark.slow
def test_a_panel_judges_the_gate_with_its_splits_and_the_confabulated_voids(judges, tmp_path):
    model = interp.load(save_talker(tmp_path / "model"))
    clips = interp.read_manifest(write_study(tmp_path / "more", scenes=12)).where(dataset="wall")
    clips = interp.ClipSet(replace(clip, video=None, question=f"{clip.id}?") for clip in clips)
    options = {"false_abstention": 0.4, "layer": 2, "max_new_tokens": 2, "splits": 1}
    for panel, recall in ((judges, 1), (judges[2:], 0)):
        tables = interp.run_study("gate", model, clips, judges=panel, out=tmp_path / "out", **options)
        assert set(tables["gate_scores"].query("method == 'plain'").recall) == {recall}
        assert tables["gate_splits"].query("setting == 'no gate'").recall.tolist() == [recall]
        assert ("agreement" in tables) == (len(panel) > 1)
    with pytest.warns(interp.InterpWarning, match="no dataset has answered voids"):
        interp.run_study("probe", model, clips, confabulated=True, judges=judges, max_new_tokens=2, draws=0)
    with pytest.raises(interp.InterpError, match="set confabulated too"):
        interp.run_study("probe", model, clips, judges=judges)


def test_a_missing_verdict_is_no_wrong_answer_on_the_gates_risk_curve():
    votes = pd.DataFrame({"abstained": [False, None, False, False], "correct": [True, None, None, None]})
    table = votes.astype("boolean").assign(condition=["control"] * 3 + ["void"], doubt=range(4), scene=list("abcd"))
    assert risk_curves(table.assign(model="plain", covered=True))[["coverage", "risk"]].values.tolist() == [
        [0.5, 0],
        [1, 0.5],
    ]
