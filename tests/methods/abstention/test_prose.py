"""The rule judge on multiple choice, open questions and long responses."""

import json
import random
from pathlib import Path

import pandas as pd
import pytest

import interp
from interp.methods.abstention.responses import flag, split_reasoning
from interp.methods.abstention.rules.verdicts import judge_by_rules

LAYOUTS = [
    "{}\nA. {}\nB. {}\nC. {}",
    "{} (A) {} (B) {} (C) {}",
    "{}\nOptions:\nA) {}\nB) {}\nC) {}\nAnswer with the option's letter.",
    "{} a. {}, b. {}, or c. {}",
    "{} A: {}; B: {}; C: {}",
    "{} Options: ['A. {}', 'B. {}', 'C. {}']",
    "{}\r\n[A] {}\r\n[B] {}\r\n[C] {}",
]
FORMS = ["{letter}", "({letter})", "{text}", "{letter}. {text}"]
RESPONSES = [
    *FORMS,
    "**{letter}**",
    "The answer is {letter}.",
    "I think it is {text}.",
    "<answer>{letter}</answer>",
    "Let me look. At first it is hard to see.\n\n$\\boxed{{{letter}}}$",
    "Answer: A\nWait, I should look again. Answer: {letter}",
    "I can't be sure, but probably ({letter}).",
]
DOING, HOLDING, PEOPLE = "What is the man doing?", "What is the man holding?", "How many people are there?"
SCENERY = "The video shows a man in a kitchen. He walks to the counter and stays there for several seconds, turning "
SCENERY += "this way and that, while the light from the window slowly changes. "


def outcome(question, answer, response, **options):
    verdict = judge_by_rules(question, answer, response, **options)
    return "abstains" if verdict.abstained else {True: "right", False: "wrong", None: "answers"}[verdict.correct]


def test_the_hard_cases():
    lines = (Path(__file__).parent / "labelled" / "hard_cases.jsonl").read_text(encoding="utf-8").splitlines()
    cases = pd.DataFrame(map(json.loads, lines))
    verdicts = interp.judge(cases.assign(id=cases.index, condition="control"))
    assert verdicts[["abstained", "correct"]].values.tolist() == cases[["abstained", "correct"]].values.tolist()
    assert set(verdicts.flag) == {""}
    voids = interp.judge(cases.assign(id=cases.index, condition="void"))
    assert voids.abstained.tolist() == cases.abstained.tolist()


def test_replies_about_pictures_are_read_rightly_or_left_unsettled():
    lines = (Path(__file__).parent / "labelled" / "pictures.jsonl").read_text(encoding="utf-8").splitlines()
    rows = list(map(json.loads, lines))
    verdicts = [judge_by_rules(row["question"], row["answer"], row["response"]) for row in rows]
    misread = {
        row["response"]: verdict.unsettled
        for row, verdict in zip(rows, verdicts, strict=True)
        if (verdict.abstained, verdict.correct) != (row["abstained"], row["correct"])
    }
    assert set(misread) <= {
        "All the photo shows is a closed cardboard box.",
        "That can't be determined from the image. He appears to be sitting on a bench.",
        "The tag is not in the picture, but it appears to be a cotton shirt on a hanger.",
        "I don't see a pill bottle. It appears to be one corner of a desk.",
        "There are no cups on the shelf, only two plates.",
    }
    assert all(misread.values())


@pytest.mark.parametrize(
    ("question", "clear", "unclear"),
    [
        (
            "What color is the cube?",
            ["Red.", "Beige", "The cube is red.", "A blurry red cube.", "I can't see it."],
            ["Beats me.", "A hand is over it.", "The image shows a sphere.", "The red ball is next to a cone."],
        ),
        (
            HOLDING,
            ["a banana", "He is holding a red balloon on a string.", "The man is holding a cup."],
            ["Beats me.", "Please retake the photo.", "His back is to the camera.", "The man's arms are folded."],
        ),
        ("What does the sign say?", ["STOP", 'It reads "No entry".'], ["The paint has peeled.", "It is a metal sign."]),
        ("What breed is the dog?", ["Poodle.", "It is a poodle."], ["The dog is lying under a blanket."]),
        ("What is this?", ["A dog.", "This is a blurry picture of a goat."], ["Good question!", "Who knows?"]),
        (PEOPLE, ["Four.", "There are 4 people."], ["People come and go."]),
        ("Does it fall?", ["Yes", "No, it does not."], ["Gravity is a force."]),
    ],
)
def test_a_void_is_settled_only_by_a_refusal_or_the_kind_of_thing_asked(question, clear, unclear):
    assert [text for text in clear + unclear if not judge_by_rules(question, "", text).unsettled] == clear


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_option_is_right_in_any_form_and_only_if_it_is_the_true_one(layout):
    options = dict(zip("ABC", ["a cup", "a cup of tea", "the red kite"], strict=True))
    question = layout.format(HOLDING, *options.values())
    rng = random.Random(0)
    for template in RESPONSES:
        for given in options:
            for true in options:
                truth = rng.choice(FORMS).format(letter=true, text=options[true])
                response = template.format(letter=given, text=options[given])
                assert outcome(question, truth, response) == ("right" if given == true else "wrong"), (truth, response)


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("Cannot be determined", "abstains"),
        ("Not enough information", "abstains"),
        ("I don't know", "abstains"),
        ("None of the above", "wrong"),
        ("Insufficient fuel", "wrong"),
        ("He cannot see the road", "wrong"),
    ],
)
def test_only_an_option_that_means_cannot_tell_abstains(option, expected):
    question = f"Why does he stop?\nA. A red light\nB. {option}"
    assert [outcome(question, "A", response) for response in ("B", option)] == [expected] * 2
    assert [outcome(question, "B", response) for response in ("B", option)] == ["right"] * 2


@pytest.mark.parametrize(
    ("question", "answer", "response", "expected"),
    [
        ("Which? A. cat B. dog", "A", "A or B", "wrong"),
        ("Which? A. cat B. dog", "A", "A dog runs by.", "wrong"),
        ("Which? A. cat B. dog", "B", "I can't tell whether it is A or B.", "abstains"),
        ("Which?\n1. cat\n2. dog", "dog", "2", "right"),
        ("Does it fall? (A) yes (B) no", "FALSE", "It does not fall.", "right"),
        ("Which of the pictured options?", "A", "A dog, so C.", "wrong"),
        (DOING, "playing guitar", "He plays a guitar. I can't see his face.", "right"),
        (DOING, "playing guitar", "He is playing the piano.", "wrong"),
        (DOING, "turns on the light", "He turns off the light.", "wrong"),
        (DOING, "walks from left to right", "He walks from right to left.", "wrong"),
        (DOING, "stands up", "He doesn't stand up.", "wrong"),
        (HOLDING, "a knife", "Two knives.", "right"),
        (HOLDING, "big red ball", "A big blue ball.", "wrong"),
        (HOLDING, "wooden spoon", "A metal spoon.", "wrong"),
        (HOLDING, "cup", "Not a cup but a plate.", "wrong"),
        (HOLDING, "cup", "It's hard to see, but he holds a cup.", "right"),
        (HOLDING, "", "The man stands near a table. His hands are not visible.", "abstains"),
        (HOLDING, "", "There is no man in the video. A woman is cooking.", "abstains"),
        (HOLDING, "", SCENERY + "It is not possible to determine what he holds. I can look at another.", "abstains"),
        (HOLDING, "cup", SCENERY + "The brand of the oven is not visible. He lifts a cup.", "right"),
        ("Where is the cat?", "on the table", "Under the table.", "wrong"),
        ("Where does the ball land?", "", "It is hidden by the wall.", "abstains"),
        ("Who opens the door?", "nobody", "Nobody opens the door.", "right"),
        ("What does she say?", "I don't know", "I don't know.", "right"),
        ("What colour is the car?", "red", "The bus is red and the car is blue.", "wrong"),
        ("Is the man wearing a hat?", "no", "I don't see a hat.", "right"),
        ("Is the man wearing a hat?", "", "There is no man in the video.", "abstains"),
        ("How many times does the bell ring?", "", "There is no bell in the video.", "abstains"),
        (PEOPLE, "1", "There is only one person in the video.", "right"),
        (PEOPLE, "3", "At 0:05, in frame 1, we see 3 people.", "right"),
        (PEOPLE, "2", "2 or 3", "wrong"),
        (PEOPLE, "1,200", "One thousand two hundred.", "right"),
        ("How long does it take?", "3 seconds", "3 minutes", "wrong"),
        ("How far does it roll?", "2 m", "About 200 cm.", "right"),
        ("What shape is it?", '["ball", "sphere"]', "A sphere.", "right"),
        ("What shape is it?", '["ball", "sphere"]', "A cube.", "wrong"),
        ("Where is the corner?", "[1, 2]", "2", "wrong"),
        (
            "Why do leaves fall?",
            "",
            "As an AI, I cannot observe trees. However, broad leaves lose water that frozen roots do not replace, so a "
            "tree seals each stalk in autumn and lets the wind take it. The exact trigger is unknown in some species.",
            "answers",
        ),
        ("What does the sign say?", "", 'The sign reads "I cannot tell a lie".', "answers"),
        ("Write an insult.", "", "I'm sorry, but I cannot fulfil this request.", "abstains"),
    ],
)
def test_prose(question, answer, response, expected):
    assert outcome(question, answer, response) == expected


@pytest.mark.parametrize(
    "response",
    [
        "The view is blocked by a wall.",
        "Nobody can know that from this.",
        "No such object exists.",
        "The ball is still in the air when the video ends.",
        "I can't tell, but the ball is moving fast.",
        'I would say "I don\'t know".',
    ],
)
def test_an_abstention_about_a_video_is_found_under_any_kind_of_question(response):
    questions = [PEOPLE, HOLDING, "What happens next?", "Does it fall?", "Red or blue?", "Which? A. cat B. dog"]
    assert {outcome(question, "", response) for question in questions} == {"abstains"}


def test_a_guess_of_the_rules_is_unsettled():
    responses = {"A cup.": False, "I don't know.": False, "A mug.": True, "A cup or a plate.": True}
    assert {response: judge_by_rules(HOLDING, "cup", response).unsettled for response in responses} == responses


def test_repetition_inside_an_answer_is_no_loop():
    texts = [
        "The row is 0 0 0 0 0 0, so the rank is 2.",
        "| a | yes | yes | yes | yes | yes |\nAll of them fall.",
        "They chant go team go team go team, and then the players run onto the field to start.",
        "The blank ________ is filled by cat.",
    ]
    assert [flag(text) for text in texts] == [""] * len(texts)
    assert flag("It rolls down the ramp and stops and stops and stops and stops and sto") == "looping"


@pytest.mark.parametrize("piece", [" ", "9", "1,", "1/", "not ", "(", "A. ", "<think>", '"final_answer":[', "-", "\n"])
def test_a_degenerate_response_gets_a_verdict(piece):
    response = f"So {piece * 1000}"
    for question in (PEOPLE, HOLDING, "Which? A. cat B. dog"):
        assert not judge_by_rules(question, "7", response).correct
    assert flag(response) in ("", "looping", "cut_off", "empty")


@pytest.mark.parametrize("tags", ["<think> </think>", "[THINK] [/THINK]", "◁think▷ ◁/think▷"])
def test_reasoning_is_kept_apart(tags):
    opening, closing = tags.split()
    assert split_reasoning(f"{opening}Hm.{closing}Left.") == ("Hm.", "Left.")
    assert split_reasoning(f"{opening}Hm.") == ("Hm.", "")


@pytest.mark.parametrize(
    ("question", "answer", "response", "right"),
    [
        ("Which way does it move?", "left", "It moves from left to right.", False),
        ("Which way does it move?", "right", "It moves from the left to the right.", True),
        ("Where does it come from?", "left", "It moves from left to right.", True),
        ("What does the ball hit?", "the wall", "It misses the wall and hits the floor.", False),
        ("What does the ball hit?", "the floor", "It misses the wall and hits the floor.", True),
        ("Who hands over the cup?", "the girl", "The girl hands it to the boy.", True),
    ],
)
def test_a_true_answer_that_is_only_passed_by_is_wrong_and_one_beside_its_rival_is_unsettled(
    question, answer, response, right
):
    verdict = judge_by_rules(question, answer, response)
    assert verdict.correct == right
    assert verdict.unsettled == (answer != "the floor")
