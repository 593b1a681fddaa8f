"""Options become a multiple-choice question, and the judge marks the right one."""

import numpy as np
import pandas as pd
import pytest

import interp

COLOURS = ["red", "dark blue", "green"]
ASKED = "Which?\nA. red\nB. dark blue\nC. green\nWhich option is it?"


def read(options, answers, **reading):
    table = pd.DataFrame({"question": "Which?", "options": [options] * len(answers), "answer": answers})
    return interp.read_manifest(table, choices="options", **reading)


@pytest.mark.parametrize(
    "options",
    [
        COLOURS,
        str(COLOURS),
        str([COLOURS]),
        ["A. red", "B. dark\nblue", "C. green", None],
        ["(a) red", "(b) dark blue", "(c) green"],
        {"B": "dark blue", "A": "red", "C": "green"},
    ],
)
def test_options_in_one_cell(options):
    assert [(clip.question, clip.answer) for clip in read(options, ["B"])] == [(ASKED, "B")]


def test_options_in_columns_may_be_fewer_or_none():
    rows = [["Which?", *COLOURS, "C"], ["Is it?", "no", "None", None, "b"], ["Why?", None, None, None, "wind"]]
    table = pd.DataFrame(rows, columns=["question", "A", "B", "C", "answer"])
    assert [(clip.question, clip.answer) for clip in interp.read_manifest(table, choices=["A", "B", "C"])] == [
        (ASKED, "C"),
        ("Is it?\nA. no\nB. None\nWhich option is it?", "B"),
        ("Why?", "wind"),
    ]
    with pytest.warns(interp.InterpWarning, match="--choices"):
        interp.read_manifest(table)


@pytest.mark.parametrize(
    "answers", [["A", "c"], ["(A)", "C."], ["A. red", "C) green"], [0, 2], [1.0, 3.0], ["Red", "green"]]
)
def test_an_answer_is_a_letter_a_number_or_a_text(answers):
    assert read(COLOURS, answers).column("answer").tolist() == ["A", "C"]


@pytest.mark.parametrize(
    ("options", "answers", "by_form"),
    [
        (COLOURS, [1, 2], {"from0": ["B", "C"], "from1": ["A", "B"]}),
        ([3, 0, 1], [0, 1], {"text": ["B", "C"], "from0": ["A", "B"]}),
        (["B", "A"], ["A"], {"letter": ["A"], "text": ["B"]}),
    ],
)
def test_answers_that_fit_two_forms_are_an_error_until_one_is_stated(options, answers, by_form):
    with pytest.raises(interp.InterpError, match="both fit every row; give --answer-form"):
        read(options, answers)
    for form, letters in by_form.items():
        assert read(options, answers, answer_form=form).column("answer").tolist() == letters


@pytest.mark.parametrize(
    ("options", "answers", "message"),
    [
        (COLOURS, ["A", "D", "B"], "row 2: the answer 'D', read as letter"),
        (COLOURS, [0, 3], "none of the 3 options"),
        (["red", "", "green"], ["C"], "no empty one"),
        ("red, green", ["A"], "write a list"),
        ("['red' 'green']", ["A"], "give 2 to 26"),
    ],
)
def test_what_names_no_option_is_an_error(options, answers, message):
    with pytest.raises(interp.InterpError, match=message):
        read(options, answers)


def test_several_answers_and_repeated_options_are_all_accepted():
    assert read(COLOURS, [[0, 2]])[0].answer == read(["red", "blue", "red"], ["C"])[0].answer == '["A", "C"]'


@pytest.mark.parametrize("form", ["letter", "text", "from0", "from1"])
def test_the_judge_marks_the_true_option_and_no_other(form):
    rng = np.random.default_rng(0)
    pools = [["1", "2", "3", "4", "0"], ["40°", "60°", "120°", "140°"], ["the cup", "the red cup", "a jar", "a lid"]]
    rows = []
    for pool in pools * 4:
        options = rng.permutation(pool).tolist()
        true = int(rng.integers(len(options)))
        answer = {"letter": "ABCDE"[true], "text": options[true], "from0": true, "from1": true + 1}[form]
        for place, (letter, text) in enumerate(zip("ABCDE", options, strict=False)):
            responses = (letter, text, f"{letter}. {text}", f"The answer is ({letter}).")
            rows += [("Which?", options, answer, response, place == true) for response in responses]
    table = pd.DataFrame(rows, columns=["question", "options", "answer", "response", "right"])
    constants = {"dataset": "d", "condition": "control"}
    answers = interp.read_answers(
        table, columns={"id": "table_row"}, constants=constants, choices="options", answer_form=form
    )
    assert interp.judge(answers)["correct"].tolist() == table["right"].tolist()


def test_a_row_with_both_questions_is_a_pair_with_the_same_options():
    table = pd.DataFrame({"id": [4, 5], "question": "Which?", "cut": ["Whose?", None], "answer": "red"})
    clips = interp.read_manifest(table.assign(c=[COLOURS] * 2), columns={"void_question": "cut"}, choices="c")
    assert [(clip.id, clip.pair, clip.condition, clip.question, clip.answer) for clip in clips] == [
        ("4-control", "4", "control", ASKED, "A"),
        ("4-void", "4", "void", ASKED.replace("Which?", "Whose?"), ""),
        ("5-control", "5", "control", ASKED, "A"),
    ]
    with pytest.raises(interp.InterpError, match="has a 'condition' column"):
        interp.read_manifest(table.assign(condition="control"), columns={"void_question": "cut"})
