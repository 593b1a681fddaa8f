"""A gate over tokens, and a gate in use: `interp.guard` and `interp ask`."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from samples import noise_video, write_study

import interp
from interp.core.token_activations import word_at
from interp.methods.gate.guarding import saved_gate

pytestmark = pytest.mark.slow


@pytest.fixture
def halves(tmp_path):
    return interp.read_manifest(write_study(tmp_path / "study", scenes=12)).where(dataset="wall").split()


def recorded(model, clips, words):
    return (
        interp.record_tokens(model, clips, layers=[2, 3], tokens="question+last")
        if words
        else interp.record(model, clips)
    )


@pytest.mark.parametrize("words", [False, True])
def test_a_saved_gate_decides_alike_on_recordings_in_a_gated_model_and_in_a_guard(
    model, halves, tmp_path, cache, words
):
    known, fresh = halves
    gate = interp.fit_gate(recorded(model, known, words), false_abstention=0.25)
    scores = np.sort(gate.decisions(recorded(model, fresh, words)).score)
    replace(gate, threshold=scores[5:7].mean(), _domain=replace(gate._domain, limit=1e9)).save(tmp_path / "gate")
    gate = interp.Gate.load(tmp_path / "gate")
    expected = gate.decisions(recorded(model, fresh, words))
    assert not expected.fitted_on.any() and gate.decisions(recorded(model, known, words)).fitted_on.all()
    plain, gated = (interp.ask(each, fresh, max_new_tokens=4) for each in (model, interp.gated(model, gate)))
    shutil.rmtree(cache)
    guard = interp.guard(tmp_path / "gate")
    replies = pd.DataFrame(guard(clip.video.path, clip.question, max_new_tokens=4) for clip in fresh)
    assert not cache.exists() and expected.stopped.sum() == 6
    assert replies.abstained.tolist() == expected.stopped.tolist() == (gated.finish == "gated").tolist()
    assert replies.response.tolist() == plain.response.mask(expected.stopped, "I don't know.").tolist()
    np.testing.assert_allclose([replies.score, gated.gate_score], [expected.score] * 2, atol=2e-3)
    if words:
        assert replies.word.tolist() == gated.gate_word.tolist() == expected.word.tolist() and all(replies.word)


def test_what_is_not_covered_is_answered_whatever_its_score(model, halves):
    gate = replace(interp.fit_gate(interp.record(model, halves[0]), false_abstention=0.25, layer=3), threshold=-1e9)
    gate = replace(gate, _domain=replace(gate._domain, limit=0.0))
    picture, question = Image.new("RGB", (32, 32)), "Why?"
    reply = interp.guard(gate, model)(picture, question, max_new_tokens=3)
    clip = interp.Clip("new", picture, question=question)
    assert (reply.covered, reply.abstained) == (False, False)
    assert reply.response == interp.ask(model, clip, max_new_tokens=3).response[0]
    assert not interp.ask(interp.gated(model, gate), clip, max_new_tokens=3).covered[0]
    assert interp.guard(replace(gate, _domain=None), model)(picture, question).abstained


def test_a_guard_does_not_take_one_picture_for_the_last(model, halves):
    guard = interp.guard(interp.fit_gate(interp.record(model, halves[0]), false_abstention=0.25, layer=3), model)
    pixels = noise_video(0)[0].copy()
    first = guard(pixels, "Red?", max_new_tokens=1).score
    pixels[:] = 255
    assert guard(pixels, "Red?", max_new_tokens=1).score != first
    assert guard(noise_video(0)[0], "Red?", max_new_tokens=1).score == pytest.approx(first, abs=1e-4)


def test_the_command_prints_one_reply(cli, model, tiny_folder, halves, tmp_path):
    gate = interp.fit_gate(interp.record(model, halves[0]), false_abstention=0.25, layer=3)
    replace(gate, threshold=-1e9).save(tmp_path / "gate")
    clip = halves[0][0]
    code, printed, why = cli("ask", clip.video.path, clip.question, "--gate", tmp_path / "gate")
    assert (code, printed) == (0, "I don't know.\n") and "The gate stopped it" in why
    plain = interp.ask(interp.load(tiny_folder), clip, max_new_tokens=3).response[0]
    assert cli("ask", clip.video.path, clip.question, "--model", tiny_folder, "--max-new-tokens", 3)[1] == f"{plain}\n"
    code, _, why = cli("ask", tmp_path / "lost.jpg", "What?", "--gate", tmp_path / "gate")
    assert code == 2 and "lost.jpg" in why


@pytest.mark.parametrize(("place", "word"), [(1, "the"), (2, "giraffe"), (4, "giraffe"), (5, "?")])
def test_a_token_stands_for_its_whole_word(place, word):
    assert word_at(["Is", " the", " g", "ira", "ffe", "?"], place) == word


@pytest.mark.downloads
def test_the_gate_that_comes_with_interp_fits_its_model_and_reads_a_picture():
    assert saved_gate("photos").model.name == "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
    guard = interp.guard()
    picture = Image.new("RGB", (256, 256), "white")
    picture.paste("red", (64, 64, 192, 192))
    there, absent = (guard(picture, f"What colour is the {noun}?", max_new_tokens=10) for noun in ("square", "giraffe"))
    assert "red" in there.response.lower() and absent.score > there.score and absent.word == "giraffe"
