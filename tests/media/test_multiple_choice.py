"""Options become a multiple-choice question, and the judge marks the right one."""

import numpy as np
import pandas as pd
import pytest

import interp

COLOURS = ["red", "dark blue", "green"]
ASKED = "Which?\nA. red\nB. dark blue\nC. green\nWhich option is it?"


def read(options, answers, **reading):
    table = pd.DataFrame({"question": "Which?", "options": [options] * len(answers), "answer": answers})
    return interp.read_manifest(table, **reading)


@pytest.mark.parametrize(
    "options",
    [
        COLOURS,
        str(COLOURS),
        str([COLOURS]),
        ["A. red", "B. dark\nblue", "C. green", None],
        ["(a) red", "(b) dark blue", "(c) green"],
        {"B": "dark blue", "A": "red", "C": "green"},
        {"label": ["A", "B", "C"], "text": COLOURS},
        [{"label": number, "text": text} for number, text in enumerate(COLOURS, start=1)],
        "['red' 'dark blue'\n 'green']",
        "red\r\ndark blue\r\n\r\ngreen",
        "A. red\nB. dark\nblue\nC. green",
        "1) red\n2) dark blue\n3) green",
        "(A) red (B) dark blue (C) green",
        "A: red, B: dark blue, C: green",
        "red | dark blue | green",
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
    assert list(interp.read_manifest(table)) == list(interp.read_manifest(table, choices=["A", "B", "C"]))
    assert interp.read_manifest(table, choices="none")[0].question == "Which?"


@pytest.mark.parametrize(
    "names",
    [
        *(f"{stem}1,{stem}2,{stem}3" for stem in ("option", "Option ", "choice_", "opt", "ans", "candidate-")),
        *(f"{stem}0,{stem}1,{stem}2" for stem in ("a", "answer_", "options/", "ending")),
        *(f"{stem}a,{stem}b,{stem}c" for stem in ("choice_", "op", "Option", "answer ", "answer_choice_")),
        "(A),(B),(C)",
        "option_a_text,option_b_text,option_c_text",
    ],
)
def test_a_series_of_columns_reaches_the_question_by_default(names):
    options = dict(reversed(list(zip(names.split(","), COLOURS, strict=True))))
    table = pd.DataFrame([{"id": 1, "question": "Which?", **options, "answer": "C", "response": "green"}])
    assert [(clip.question, clip.answer) for clip in interp.read_manifest(table)] == [(ASKED, "C")]
    answers = interp.read_answers(table, constants={"dataset": "d", "condition": "control"})
    assert interp.judge(answers)["correct"].tolist() == [True]


@pytest.mark.parametrize(("first", "answer"), [(0, 1), (1, 2), (1, "Option 2")])
def test_a_number_counts_as_the_columns_names_do(first, answer):
    options = {f"option{number}": text for number, text in enumerate(COLOURS, start=first)}
    assert interp.read_manifest(pd.DataFrame([{"question": "Which?", "answer": answer} | options]))[0].answer == "B"


def test_rows_may_keep_their_options_in_different_columns():
    table = pd.DataFrame([{"options": COLOURS}, {"candidates": COLOURS}]).assign(question="Which?", answer="A")
    assert interp.read_manifest(table).column("question").tolist() == [ASKED] * 2


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"caption_a": "red", "caption_b": "blue", "answer": "B"}, "'caption_a', 'caption_b' may hold options"),
        ({"Option One": "red", "Option Two": "blue", "answer": "red"}, "may hold options"),
        ({"options_en": COLOURS, "answer": "red"}, "may hold options"),
        ({"pool": COLOURS, "answer": "B"}, "'pool' may hold options"),
        ({"answer1": "red", "answer2": "pink", "answer": "red"}, "may hold options"),
        ({"distractor1": 5, "distractor2": 7, "answer": 2}, "may hold options"),
        ({"A": "red", "B": "blue", "D": "pink", "answer": "B"}, "skip one"),
        ({"options": COLOURS, "choices": COLOURS[::-1], "answer": "B"}, "hold other options"),
    ],
)
def test_columns_that_may_hold_options_are_not_dropped_in_silence(cells, message):
    table = pd.DataFrame([{"question": "Which?"} | cells])
    with pytest.raises(interp.InterpError, match=message):
        interp.read_manifest(table)
    assert interp.read_manifest(table, choices="none")[0].question == "Which?"


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (ASKED, "B"),
        ("Which? (a) red (b) dark blue (c) green", "B"),
        ("Which?\n1. red\n2. dark blue\n3. green", "dark blue"),
    ],
)
def test_options_that_a_question_lists_are_not_listed_again(question, answer):
    table = pd.DataFrame([{"question": question, "options": COLOURS, "answer": "B"}])
    assert [(clip.question, clip.answer) for clip in interp.read_manifest(table)] == [(question, answer)]


def test_a_question_that_lists_them_in_another_order_is_refused():
    table = pd.DataFrame([{"question": "Which?\nA. green\nB. red\nC. dark blue", "options": COLOURS, "answer": "B"}])
    with pytest.raises(interp.InterpError, match="another order"):
        interp.read_manifest(table)


def test_other_series_and_columns_of_a_pattern_are_no_options():
    cells = {"question": "Which?", "answer": "B", "correct_1": True, "correct_2": False, "choice": "B", "x": 1, "y": 2}
    assert interp.read_manifest(pd.DataFrame([cells]))[0].question == "Which?"
    table = pd.DataFrame([{"stem": "Add", "a": 1, "b": 2, "answer": 3}])
    assert interp.read_manifest(table, columns={"question": "{stem} {a} and {b}"})[0].question == "Add 1 and 2"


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
        (["red"], ["A"], "give 2 to 26"),
        ("A. red\nC. green", ["A"], "write a list"),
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
