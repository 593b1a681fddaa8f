"""The words by which a response is correct. Each case has them between « and »."""

import pytest

from interp.methods.abstention.rules import answer_span

METAL = "Which is a metal?\nA. Gold\nB. Wood"
COLOUR = "What color is the ball?"
COUNT = "How many balls are there?"
CASES = [
    (METAL, "A", "«Gold» is a metal"),
    (METAL, "A", "A metal would be «gold»."),
    (METAL, "A", "«A». Gold"),
    (METAL, "B", "It is not a hard one. The answer is (**«B»**)."),
    (METAL, "A", "Wood is a material."),
    (COLOUR, "red", "blue, not red"),
    (COLOUR, "red", "I cannot tell if it is red."),
    (COLOUR, "red", "«Red»"),
    (COLOUR, "red", "Not blue, but «red»."),
    (COLOUR, "red", "The ball is «red», a deep red."),
    (COLOUR, "red", "The ball is «red». The cube is blue."),
    (COLOUR, "red", "The red cube is next to a ball, and the ball is «red»"),
    (COLOUR, "red", "The red cube is next to a ball, and the ball is blue"),
    (COLOUR, "red", "<think>red, I think</think>\n«red»"),
    (COLOUR, "red", "It looks red.</think>It is «red»."),
    (COLOUR, "red", "<think>It is red"),
    (COLOUR, "red", "It looks red. Final answer: «red»"),
    (COLOUR, "red", '{"reason": "red", "final_answer": "«red»", "note": "red"}'),
    (METAL, "A", "<answer>«a»</answer>"),
    ("Does it fall?", "yes", '{"reason": "yes, true", "final_answer": «true»}'),
    ("Does it fall?", "no", "«No», it does not."),
    (COUNT, "3", "There are «three» balls"),
    (COUNT, "3", "In frame 3 there are «3» balls."),
    (COUNT, "23", "I count «twenty-three»."),
    ("What is the slope?", "-0.25", "It is «-0.25»."),
    ("Which team is it?", "New York Yankees", "It’s the «New York Yankees», from the Bronx."),
    ("What is it?", '["couch", "sofa"]', "A green «sofa»."),
    ("Which sign is it?", "+", "«+»"),
    ("这是什么?", "香蕉", "这是«香蕉»。"),
]


@pytest.mark.parametrize(("question", "answer", "marked"), CASES)
def test_the_span_is_the_mention_that_gives_the_answer(question, answer, marked):
    expected = (marked.index("«"), marked.index("»") - 1) if "«" in marked else None
    assert answer_span(question, answer, marked.replace("«", "").replace("»", "")) == expected
