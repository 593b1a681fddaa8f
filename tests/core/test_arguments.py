"""A newcomer's slips get a clear error, or do what was meant."""

import inspect
import io

import numpy as np
import pandas as pd
import pytest
from samples import planted_arrays

import interp

ACTS = interp.read_activations(planted_arrays(scenes=6))
ANSWERS = pd.DataFrame(
    {
        "id": range(8),
        "condition": ["control", "void"] * 4,
        "question": "Red or blue?",
        "answer": ["red", ""] * 4,
        "response": ["Red", "I don't know.", "Blue", "...", "Red", "<think>Well", "Red", "Blue"],
    }
)


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda: interp.probe(ACTS.clips), "acts of probe has the type ClipSet; give Activations"),
        (lambda: interp.ask("a name", ACTS.clips), "give a model, from interp.load"),
        (lambda: interp.mean_differences(ACTS, [1, 2]), "give a whole number"),
        (lambda: interp.pecs(ANSWERS), "give one from interp.judge"),
        (lambda: interp.pecs(pd.concat([interp.judge(ANSWERS)] * 2)), "mixes runs"),
        (lambda: interp.judge(ANSWERS.replace("void", "Void")), "unknown condition 'Void'"),
        (lambda: interp.judge(ANSWERS.replace("Red", np.nan)), "not text"),
        (lambda: interp.plots.leaderboard(ANSWERS), "give one from interp.pecs"),
        (lambda: interp.best_layers(pd.concat([interp.probe(ACTS)] * 2)), "mixes runs"),
        (lambda: interp.plots.layer_sweep(interp.best_layers(interp.probe(ACTS))), "interp.probe|mixes runs"),
        (lambda: interp.fit_gate(ACTS, false_abstention=0.4).scores(np.asarray(ACTS)), "give one layer"),
    ],
)
def test_a_slip_is_named(slip, message):
    with pytest.raises(interp.InterpError, match=message):
        slip()


@pytest.mark.slow
def test_one_value_stands_for_a_list_and_numpys_numbers_for_pythons(tiny_folder, clips):
    model = interp.load(tiny_folder, frames=np.int64(2))
    known, fresh = interp.record(model, clips).split()
    directions = interp.mean_differences(known, 2)
    options = {"alphas": np.float32(0.5), "max_new_tokens": np.int64(1)}
    assert set(interp.dose_response(model, fresh.clips, directions["wall"], **options).alpha) == {0, 0.5}
    with pytest.raises(interp.InterpError, match=r"has the type dict; give a Direction"):
        interp.dose_response(model, fresh.clips, directions)
    with pytest.raises(interp.InterpError, match="the 'wall' direction was taken from"):
        interp.dose_response(model, known.clips, directions["wall"])
    with pytest.raises(interp.InterpError, match="only one class"):
        interp.record(model, clips, classes="cat")


def test_pair_zero_is_a_pair(monkeypatch):
    monkeypatch.setattr(interp.Clip, "__init__", inspect.unwrap(interp.Clip.__init__))  # With no check of its types.
    clips = [interp.Clip(f"{n}{side}", pair=n, condition=side) for n in range(2) for side in ("control", "void")]
    assert [clip.scene for clip in clips] == ["clips/0", "clips/0", "clips/1", "clips/1"]


def test_frames_from_a_reused_buffer_stay_as_they_were():
    video = interp.ArrayVideo(buffer := np.zeros((1, 2, 2, 3), np.uint8))
    buffer += 1
    assert not video.sample(1).pixels.any()


def test_verdicts_read_back_with_pandas_score_the_same():
    verdicts = interp.judge(ANSWERS)
    pd.testing.assert_frame_equal(interp.pecs(pd.read_csv(io.StringIO(verdicts.to_csv()))), interp.pecs(verdicts))


def test_judging_again_drops_the_old_votes_and_asks_about_no_wordless_text():
    def always(question, answer, response):
        return True, False

    verdicts = interp.judge(interp.judge(ANSWERS, judges=["rules"] * 3), judges=[always] * 2)
    assert verdicts.abstained.tolist() == [True, True, True, False, True, False, True, True]
    agreement = interp.panel_agreement(verdicts).iloc[0]
    assert (agreement["items"], agreement["unanimity"]) == (6, 1)


def test_latex_keeps_an_index_that_says_something():
    table = pd.DataFrame({"name": ["first"], "n": [1]})
    assert interp.to_latex(table.set_index("name")) == interp.to_latex(table)
