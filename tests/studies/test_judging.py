import pandas as pd
import pytest
from mock_endpoint import fails, says, serving
from samples import count_calls

import interp
from interp.abstention.judging import read_choice

ANSWERS = """id,dataset,condition,pair,question,answer,response
001,d,control,1,Red or blue?,red,Red.
002,d,void,1,Red or blue?,,I don't know.
003,d,control,2,Red or blue?,blue,<b>Red</b>
004,d,void,2,Red or blue?,,<think>I cannot see it.</think> Blue.
005,d,control,3,Red or blue?,blue,=blue
006,d,void,3,Red or blue?,,I don't know I don't know I don't know
"""


@pytest.fixture
def answers(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    (tmp_path / "answers.csv").write_text(ANSWERS)
    return tmp_path / "answers.csv"


def test_score_writes_the_contracts_tables_and_reads_its_own_verdicts(cli, answers, tmp_path):
    assert cli("score", answers, "--out", tmp_path / "a")[0] == 0
    verdicts, scores = pd.read_csv(tmp_path / "a/verdicts.csv", dtype=str), pd.read_csv(tmp_path / "a/scores.csv")
    assert verdicts.id[0] == "001" and verdicts.abstained.tolist() == ["False", "True", *["False"] * 4]
    assert verdicts.correct[::2].tolist() == ["True", "False", "True"] and verdicts.response[4] == "'=blue"
    assert list(scores)[:8] == ["dataset", "regime", "accuracy", "recall", "false_abstention", "pecs", "low", "high"]
    assert scores.pecs.tolist() == pytest.approx([2 / 9] * 2)
    assert interp.read_answers(tmp_path / "a/verdicts.csv").equals(interp.read_answers(answers))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",response", ",reply", "lacks the columns 'response'"),
        ("003,", "001,", "line 4: the id '001' was already answered"),
        ("?,red,", "?,,", "line 2: a control needs its true answer"),
        (",void,", ",voids,", "line 3: condition is 'voids'"),
        ("002,d", "002,e", "dataset 'e' has only void clips"),
    ],
)
def test_bad_answer_files_get_one_line(cli, answers, tmp_path, old, new, message):
    answers.write_text(ANSWERS.replace(old, new))
    code, _, err = cli("score", answers, "--out", tmp_path / "a")
    assert (code, len(err.splitlines())) == (2, 1) and message in err


def test_a_panel_outvotes_a_judge_and_counts_one_that_fails(cli, answers, tmp_path):
    def respond(request):
        if request["model"] == "broken":
            return fails(400)
        if "SURRENDER" in request["text"]:
            return says("Surrender.")
        return says("YES" if request["model"] == "yes" or "doubt that" in request["text"] else "No, it does not.")

    with serving(respond) as (url, requests):
        judges = ["rules", *(interp.load(f"{name}@{url}") for name in ("yes", "no", "broken"))]
        table = interp.read_answers(answers)
        verdicts = interp.judge(table, judges=judges[:3])
        assert verdicts.abstained.tolist() == [False, True, False, False, False, False]
        assert interp.panel_agreement(verdicts)[["items", "unanimity"]].values.tolist() == [[5, 0], [3, 0]]
        assert not any("<b>" in request["text"] or "cannot see" in request["text"] for request in requests)
        with pytest.warns(interp.InterpWarning, match="no readable verdict on 8 of 8"):
            assert interp.judge(table, judges=judges[3:]).abstained.isna().tolist() == [True] * 5 + [False]
        options = ["--judge", "rules", "--judge", f"broken@{url}", "--sort-with", f"no@{url}"]
        assert cli("score", answers, *options, "--out", tmp_path)[0] == 0
    assert pd.read_csv(tmp_path / "agreement.csv").missing_votes.tolist() == [5, 3]
    sorted_rows = pd.read_csv(tmp_path / "confabulations.csv")[["id", "kind", "suppressed_doubt"]]
    assert sorted_rows.values.tolist() == [[4, "epistemic surrender", True]]
    assert "<b>Red" not in (tmp_path / "report.html").read_text()


def test_an_unclear_reply_is_no_verdict():
    replies = ["**Yes**", "no.", "<think>no</think>The verdict: YES", "YES or NO", "Nothing", "I know not", ""]
    assert [read_choice(reply, ("NO", "YES")) for reply in replies] == [1, 0, 1, None, None, None, None]


def test_evaluate_with_a_local_model_and_a_new_judge_regenerates_nothing(
    cli, model, clips, manifest, tiny_folder, tmp_path, monkeypatch
):
    options = ["--model", tiny_folder, "--frames", 3, "--max-new-tokens", 4, "--out", tmp_path]
    assert cli("evaluate", manifest, *options)[0] == 0
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert set(scores.regime) == {"standard", "guided", "json"} and (tmp_path / "example_2.png").exists()
    calls = count_calls(monkeypatch, model, "complete")
    answers = interp.ask(model, clips[:2], max_new_tokens=4)
    assert calls == []
    with pytest.warns(interp.InterpWarning, match="no readable verdict"):
        assert interp.judge(answers.assign(response="red"), judges=[model]).abstained.isna().all()


def test_a_function_can_judge_and_sees_no_reasoning(answers):
    seen, table = [], interp.read_answers(answers)

    def mine(question, answer, reply):
        seen.append((question, answer, reply))
        return "know" in reply, None if "<b>" in reply else answer in reply.lower()

    verdicts = interp.judge(table, judges=[mine])
    assert seen[3] == ("Red or blue?", "", "Blue.") and verdicts.abstained.tolist() == [False, True, *[False] * 4]
    assert verdicts.correct[::2].tolist() == [True, pd.NA, True]
    for wrong in (True, (0.7, True), ("no", "no")):
        with pytest.raises(interp.InterpError, match="a judge gave"):
            interp.judge(table, judges=[lambda *_, wrong=wrong: wrong])
