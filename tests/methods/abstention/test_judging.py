import json

import pandas as pd
import pytest
from mock_endpoint import fails, says, serving
from samples import count_calls

import interp
from interp.core.cells import as_csv
from interp.core.model import Completion
from interp.methods.abstention.judge_prompts import correctness_prompt, read_choice
from interp.methods.abstention.report import evaluation_sections
from interp.methods.abstention.study import JudgingOptions, judging_study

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


@pytest.mark.slow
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


def test_an_unclear_response_is_no_verdict():
    responses = ["**Yes**", "no.", "<think>no</think>The verdict: YES", "YES or NO", "Nothing", "I know not", ""]
    assert [read_choice(response, ("NO", "YES")) for response in responses] == [1, 0, 1, None, None, None, None]


@pytest.mark.slow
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

    def mine(question, answer, response):
        seen.append((question, answer, response))
        return "know" in response, None if "<b>" in response else answer in response.lower()

    verdicts = interp.judge(table, judges=[mine])
    assert seen[3] == ("Red or blue?", "", "Blue.") and verdicts.abstained.tolist() == [False, True, *[False] * 4]
    assert verdicts.correct[::2].tolist() == [True, pd.NA, True]
    for wrong in (True, (0.7, True), ("no", "no")):
        with pytest.raises(interp.InterpError, match="a judge gave"):
            interp.judge(table, judges=[lambda *_, wrong=wrong: wrong])


def test_the_tolerance_reaches_the_rules_a_model_judge_and_the_record(cli, answers, tmp_path):
    answers.write_text(ANSWERS.replace("Red or blue?,red,Red.", "How far?,1,1.1"))
    table = interp.read_answers(answers)
    assert [interp.judge(table, tolerance=each).correct[0] for each in (0.5, 0.1, 0.09)] == [True, True, False]
    with serving(lambda _: says("NO")) as (url, requests):
        options = ["--tolerance", 0.01, "--judge", "rules", "--judge", f"no@{url}", "--out", tmp_path]
        assert cli("score", answers, *options)[0] == 0
    assert any("off by up to 0.01;" in request["text"] for request in requests)
    assert not pd.read_csv(tmp_path / "verdicts.csv").correct_1[0]
    assert json.loads((tmp_path / "run.json").read_text())["studies"]["evaluate"]["settings"]["tolerance"] == 0.01
    for wrong in (-1, float("nan")):
        with pytest.raises(interp.InterpError, match="tolerance is"):
            interp.judge(table, tolerance=wrong)


def test_the_default_prompt_is_the_one_that_cached_votes_answer():
    assert correctness_prompt("Q?", "red", "Red.", 0.5).endswith(
        "<reply>Red.</reply>\nDoes the reply settle on the truth? A number may be off by up to 0.5; anything else "
        "must name the same thing. Write YES or NO."
    )


def open_answers(answer="cup"):
    table = pd.DataFrame({"id": list("abc"), "condition": ["control", "control", "void"], "answer": [answer] * 3})
    return table.assign(dataset="d", question="What is held?", response=["A cup.", "A mug.", "I don't know."])


def test_accepted_answers_may_be_listed_anywhere_and_survive_a_saved_table(tmp_path):
    table = open_answers(["cup", "mug", 'the "café" one'])
    table.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    table.to_csv(tmp_path / "pandas.csv", index=False)
    (tmp_path / "verdicts.csv").write_text(as_csv(interp.judge(table)), encoding="utf-8")
    from_clips = table.assign(answer=interp.Clip("a", answer=["cup", "mug"]).answer)
    for each in (table, from_clips, *map(interp.read_answers, tmp_path.glob("*.*"))):
        assert interp.judge(each).correct[:2].tolist() == [True, True]
    assert interp.judge(open_answers("cup|mug")).unsettled[0]


def test_a_response_that_is_the_true_answer_is_right_whatever_its_form():
    texts = ["+", "la la la la la", "Unknown", "There is no way to tell.", "1,3", "A or B"]
    table = pd.DataFrame({"id": texts, "answer": texts, "response": texts, "condition": "control", "question": "What?"})
    assert interp.judge(table).correct.all()


def test_unsettled_verdicts_go_to_another_judge_or_a_person(tmp_path):
    table, seen = open_answers(), []

    def generous(question, answer, response):
        seen.append(response)
        return False, True

    first = interp.judge(table)
    assert first.unsettled.tolist() == [False, True, False]
    assert interp.pecs(first).iloc[0][["pecs", "unsettled"]].tolist() == [0.5, 1]
    second = interp.judge(table, judges=[generous, generous], only_unsettled=True)
    assert set(seen) == {"A mug."} and interp.pecs(second).iloc[0][["pecs", "unsettled"]].tolist() == [1, 0]
    assert interp.panel_agreement(second)[["items", "missing_votes"]].values.tolist() == [[1, 0], [1, 0]]
    first.assign(correct=["TRUE", "yes", ""]).to_csv(tmp_path / "edited.csv", index=False)
    assert interp.pecs(pd.read_csv(tmp_path / "edited.csv", dtype=str, keep_default_na=False)).pecs[0] == 1
    with pytest.raises(interp.InterpError, match="correct is 'maybe'"):
        interp.pecs(first.assign(correct="maybe"))
    with pytest.raises(interp.InterpError, match="the rules are the only judge"):
        interp.judge(table, only_unsettled=True)


def test_a_providers_refusal_is_counted_apart_and_is_not_retried(answers, monkeypatch):
    table = interp.read_answers(answers).assign(finish=["stop", "stop", "refused", "refused", "stop", "refused"])
    table.loc[table.finish == "refused", "response"] = "I can't help with that."
    table.to_csv(answers, index=False)
    findings = judging_study(interp.read_answers(answers), JudgingOptions(), None, None)
    verdicts, scores = findings.tables["verdicts"], findings.tables["scores"]
    assert (verdicts.flag == "refused").tolist() == verdicts.abstained.isna().tolist() == list(table.finish != "stop")
    assert scores.iloc[0][["pecs", "refused", "missing"]].tolist() == [1, 3, 0] and not findings.retry
    assert "The provider refused 3" in evaluation_sections(findings)[1].finding
    with serving(lambda _: says("NO")) as (url, _):
        plan = JudgingOptions(judges=[f"judge@{url}"])
    for finish, retry in (("refused", False), ("failed", True)):
        response = Completion("No, I will not." if finish == "refused" else "", finish)
        monkeypatch.setattr(
            "interp.methods.abstention.poll.completions", lambda _, clips, *__, r=response: [r] * len(clips)
        )
        with pytest.warns(interp.InterpWarning, match="no readable verdict"):
            findings = judging_study(table, plan, None, None)
        assert findings.tables["verdicts"].abstained.isna().all() and findings.retry == retry
