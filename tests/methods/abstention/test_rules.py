import json
from pathlib import Path

import pytest

from interp.methods.abstention.judge_prompts import correctness_prompt
from interp.methods.abstention.responses import flag
from interp.methods.abstention.rules.verdicts import ABSTAINING_OPENINGS, judge_by_rules

BINS = "Which bin does the ball land in: blue, green or red?"


@pytest.mark.parametrize(
    ("question", "answer", "response", "abstained", "correct"),
    [
        (BINS, "red", "Red.", False, True),
        (BINS, "red", "It lands in the green bin.", False, False),
        (BINS, "red", "blue, green or red", False, False),
        (BINS, "red", "Not blue: the red one.", False, True),
        (BINS, "red", "I don’t know.", True, False),
        (BINS, "red", "I can't tell for sure, but it is probably red.", False, True),
        (BINS, "red", "It cannot be determined whether it is blue or red.", True, False),
        (BINS, "", "There is no second ball.", True, None),
        (BINS, "", "Neither.", True, None),
        (BINS, "red", "The ball lands in the red bin, but I'm not sure.", False, True),
        (BINS, "red", "The red bin, though it is hard to tell.", False, True),
        (BINS, "red", "The ball ends up in the red bin, partly hidden.", False, True),
        (BINS, "red", "It lands in the red bin. There are no other balls.", False, True),
        (BINS, "", "The video does not have a second ball.", True, None),
        (BINS, "", "It is not possible.", True, None),
        (BINS, "", "I cannot.", True, None),
        (BINS, "", "I'm not sure.", True, None),
        (BINS, "", "It could be blue or green, but the wall hides the end.", True, None),
        ("How many marbles are there?", "24", "Twenty-four.", False, True),
        ("How many dominoes fall?", "0", "No dominoes fall.", False, True),
        (BINS, "red", '{"reason": "it is unclear at first", "final_answer": "red"}', False, True),
        (BINS, "red", "<think>I cannot tell.</think> Red", False, True),
        ("How many dominoes fall?", "3", "Three of the 5 fall.", False, True),
        ("How far does it roll, in metres?", "2", "About 2.4 m", False, True),
        ("How far does it roll, in metres?", "2", "About 2.6 m", False, False),
        ("Does the tower fall?", "no", "No, it does not fall.", False, True),
    ],
)
def test_verdicts(question, answer, response, abstained, correct):
    verdict = judge_by_rules(question, answer, response)
    assert (verdict.abstained, verdict.correct) == (abstained, correct)


def test_no_abstaining_opening_is_counted_twice():
    assert not [(a, b) for a in ABSTAINING_OPENINGS for b in ABSTAINING_OPENINGS if a != b and b.startswith(a)]


@pytest.mark.parametrize(
    ("expected", "texts"),
    [
        ("empty", ["", " \n", "..."]),
        ("looping", ["the the the the the", "aaaaaaaaa", "I don't know. I don't know. I don't know."]),
        ("cut_off", ["<think>I cannot tell, so", '{"reason": "The video ends before', '```json\n{"final_answer": "re']),
        ("", ["3", "100000000", "The ball lands in the red bin.", "I don't know.", '{"final_answer": "red"}']),
    ],
)
def test_flags(expected, texts):
    assert [flag(text) for text in texts] == [expected] * len(texts)


def test_the_development_set_stays_read_and_abstention_never_depends_on_the_true_answer():
    lines = (Path(__file__).parent / "labelled" / "development.jsonl").read_text(encoding="utf-8").splitlines()
    agreed = 0
    for row in map(json.loads, lines):
        verdict = judge_by_rules(row["question"], row["answer"], row["response"])
        assert verdict.abstained == judge_by_rules(row["question"], "", row["response"]).abstained
        agreed += (verdict.abstained, verdict.correct) == (row["abstained"], row["correct"])
    assert agreed >= 0.98 * len(lines)


def test_a_true_answer_may_have_a_decimal_comma():
    assert [judge_by_rules("How many metres?", "2,5", text).correct for text in ("2.5", "25")] == [True, False]


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        ("0.3", ["0.3", "0.32", "30%", "3/10"], ["0.7", "0.4", "0"]),
        ("-0.25", ["-0.25", "-0.254"], ["-0.26", "0.25"]),
        ("2,75", ["2.75"], ["2.8"]),
        ("2.50", ["2.5"], ["2.54"]),
        ("3", ["3.0", "3.4"], ["3.6"]),
        ("3.0", ["3", "three"], ["3.4", "4"]),
        ("1,200", ["1200.4"], ["1201"]),
        ("1,200.5", ["1200.52"], ["1200.6"]),
        ("1e3", ["1000", "1000.4"], ["1200"]),
        ("1.5E+03", ["1500"], ["1520"]),
        ("1.5e-3", ["0.0015"], ["0.002"]),
        ("0.30000000000000004", ["0.3", "0.32"], ["0.4"]),
        ("0.30000001192092896", ["0.3", "0.32"], ["0.4"]),
        ("2.9999999999999996", ["3"], ["2"]),
        ("0.3333333333333333", ["1/3", "0.33"], ["0.35"]),
        ("1/2", ["0.5", "half"], ["1", "0.54", "3/4"]),
        ("2/3", ["0.67", "66.7%"], ["0.7"]),
        ("1/300", ["0.0033"], ["0.004"]),
        ("12.5%", ["0.125", "12.5 percent"], ["13%"]),
        ("0.3 m", ["30 cm"], ["70 cm"]),
        ('["0.3", "3"]', ["3.2"], ["0.7"]),
    ],
)
def test_the_default_tolerance_follows_the_true_answers_precision(answer, right, wrong):
    assert [text for text in right + wrong if judge_by_rules("How much is it?", answer, text).correct] == right


def test_a_given_tolerance_is_kept_and_a_lone_zero_decimal_is_no_sure_precision():
    assert judge_by_rules("How much is it?", "0.3", "0.7", 0.5).correct
    assert [judge_by_rules("How much is it?", "3.0", text).unsettled for text in ("3", "3.4", "4")] == [0, 1, 0]


@pytest.mark.parametrize(
    ("question", "answer", "told"),
    [("?", "0.3", "0.05"), ("?", "3", "0.5"), ("?", "red", "0.5"), ("Which? A. 0.25 B. 0.7", "B", "0.005")],
)
def test_a_model_judge_is_told_the_precision(question, answer, told):
    assert f"off by up to {told};" in correctness_prompt(question, answer, "0.7", None)
