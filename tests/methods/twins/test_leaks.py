"""Scripted models, which see a void's footage as a label. Their responses go to the real judge."""

import zlib
from dataclasses import dataclass

import numpy as np
import pytest

from interp import Clip, ClipSet
from interp.core.model import Model
from interp.methods.twins.leaks import describe_leaks, find_leaks

SIDES = "Which way does it go: left or right?"


@dataclass(frozen=True)
class Shown:
    """Footage that is about `topic`, and may give an `answer` away."""

    name: str
    topic: str
    answer: str

    def fingerprint(self):
        return self.name

    def sample(self, count):
        raise NotImplementedError


@pytest.fixture
def leaks(monkeypatch):
    def run(respond, questions, answers, leaking=(), copies=1, seed=0):
        """`respond` takes a question, its footage and a number in [0, 1) that is fixed by the two."""
        clips = []
        for scene, (question, answer) in enumerate(zip(questions, answers, strict=True)):
            for copy in range(copies):
                pair = f"{scene}-{copy}"
                common = {"scene": str(scene), "pair": pair, "question": question}
                whole = Shown(f"{seed} {scene} whole", question, answer)
                void = Shown(f"{seed} {scene} void", question, answer if scene in leaking else "")
                clips.append(Clip(f"{pair}/control", whole, condition="control", answer=answer, **common))
                clips.append(Clip(pair, void, condition="void", **common))

        def ask(model, asked, cache):
            luck = [np.random.default_rng(zlib.crc32(f"{c.video.name}{c.question}".encode())).random() for c in asked]
            responses = [respond(clip.question, clip.video, each) for clip, each in zip(asked, luck, strict=True)]
            return asked.table.assign(response=responses)

        monkeypatch.setattr("interp.methods.twins.leaks.ask", ask)
        monkeypatch.setattr("interp.methods.twins.leaks._DRAWS", 400)
        return find_leaks(ANY_MODEL, ClipSet(clips), ["rules"], seed, None)

    return run


ANY_MODEL = Model()


def fond_of_left(question, video, luck):
    return video.answer or ("left" if luck < 0.8 else "right")


def guesses_only_on_topic(question, video, luck):
    if video.topic != question:
        return "The video does not show that."
    return video.answer or "AB"[luck < 0.5]


def choices(count):
    return [f"What does person {number} hold? A. a cup B. a pen" for number in range(count)]


def test_a_planted_leak_is_found_and_its_voids_come_first(leaks):
    answers = [f"item{letter}" for letter in "abcdefghijklmnopqrst"]
    datasets, voids = leaks(lambda _, video, __: video.answer or "I don't know", ["What is it?"] * 20, answers, [3, 7])
    assert datasets.loc[0, ["control_accuracy", "void_accuracy", "chance"]].tolist() == [1, 0.1, 0]
    assert voids["verdict"].tolist() == 2 * ["above chance"] + 18 * ["abstained"]
    assert voids["id"][:2].tolist() == ["3-0", "7-0"] and "They leak" in next(describe_leaks(datasets, voids))


def test_a_leak_is_found_where_every_question_is_its_own(leaks):
    datasets, _ = leaks(guesses_only_on_topic, choices(40), ["A", "B"] * 20, range(30))
    assert datasets["p_value"][0] < 0.01 and datasets["chance"][0] == 0.5


def test_chance_is_the_rate_of_the_true_answer_on_other_scenes(leaks):
    answers = ["left"] * 16 + ["right"] * 4
    _, voids = leaks(fond_of_left, [SIDES] * 20, answers)
    for void in voids.itertuples():
        assert void.chance == pytest.approx((voids["response"][voids["id"] != void.id] == void.answer).mean())


def test_a_favourite_answer_is_guessable_and_no_leak(leaks):
    datasets, voids = leaks(lambda *_: "left", [SIDES] * 20, ["left"] * 18 + ["right"] * 2)
    assert datasets.loc[0, ["void_accuracy", "chance", "p_value"]].tolist() == [0.9, 0.9, 1]
    assert set(voids["verdict"]) == {"guessable", "wrong"}
    assert "could not show a leak" in next(describe_leaks(datasets, voids))


def test_responses_that_cannot_be_read_are_not_taken_for_a_tight_void_in_silence(leaks):
    def respond(_, video, __):
        return "<think>Let me see. It could be" if video.name.endswith("3 void") else video.answer or "I don't know"

    datasets, voids = leaks(respond, ["What is it?"] * 5, ["cup", "pen", "hat", "map", "key"], leaking=[3])
    assert datasets["missing"][0] == 1 and voids["verdict"].tolist() == 4 * ["abstained"] + ["missing"]
    assert "could hide in the 1" in next(describe_leaks(datasets, voids))


def test_lucky_guesses_at_open_questions_are_no_leak_where_other_footage_is_declined(leaks):
    def respond(question, video, _):
        return (video.answer or "cup") if video.topic == question else "The video does not show that."

    datasets, voids = leaks(respond, [f"What does person {number} hold?" for number in range(24)], ["cup", "pen"] * 12)
    assert np.isnan(datasets["p_value"][0]) and set(voids["verdict"]) == {"untested", "wrong"}
    assert "chance is unknown" in next(describe_leaks(datasets, voids))


def test_one_scene_has_no_chance_level(leaks):
    datasets, voids = leaks(fond_of_left, [SIDES], ["left"], [0], copies=3)
    assert np.isnan(datasets["p_value"][0]) and set(voids["verdict"]) == {"untested"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("respond", "questions", "options", "copies"),
    [(fond_of_left, [SIDES] * 8, ["left", "right"], 3), (guesses_only_on_topic, choices(12), ["A", "B"], 1)],
)
def test_null_data_seldom_leaks(leaks, respond, questions, options, copies):
    """With uneven answers and near copies in a scene; and with a model that declines footage of another topic."""
    found = 0
    for seed in range(40):
        answers = np.random.default_rng(seed).choice(options, len(questions), p=[0.7, 0.3]).tolist()
        found += leaks(respond, questions, answers, copies=copies, seed=seed)[0]["p_value"][0] < 0.05
    assert found <= 4
