from dataclasses import replace

import numpy as np
import pytest
from plain import Plain
from samples import noise_video

import interp
from interp.compute import keys
from interp.core.classes import Classes

CLIP = interp.Clip("a", interp.ArrayVideo(noise_video(0)), question="What is it?")
GREY = replace(CLIP, id="grey", video=interp.ArrayVideo(np.full_like(noise_video(0), 128)))


def logits(model, clip, names, **options):
    return interp.record(model, interp.ClipSet([clip]), classes=names, **options).logits[0]


@pytest.mark.parametrize(("family", "space"), [("smolvlm", " "), ("qwen3_vl", "")])
def test_a_logit_is_the_plain_models_choice_less_its_choice_with_grey_frames(family, space, family_folder):
    names, templates = ["hop", "hop high", "hold", "Run"], ["{}.", "see {}."]
    plain = Plain(family_folder(family), 2)

    def chosen(clip, template):
        texts = [template.format(name) for name in names]
        spellings = [{space + text, space + text[0].upper() + text[1:]} for text in texts]
        every = sorted(set().union(*spellings))
        log_probs = dict(zip(every, plain.choice_log_probs(plain.inputs(clip, clip.question), every), strict=True))
        return np.array([np.logaddexp.reduce([log_probs[text] for text in own]) for own in spellings])

    expected = np.mean([chosen(CLIP, template) - chosen(GREY, template) for template in templates], axis=0)
    assert np.ptp(expected) > 1e-3
    found = logits(interp.load(family_folder(family), frames=2), CLIP, names, templates=templates)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_no_name_is_favoured_where_there_is_nothing_to_see_and_a_longer_name_loses_nothing(model):
    np.testing.assert_allclose(logits(model, GREY, ["a", "a b", "a b c", "swinging on the rings"]), 0, atol=1e-4)
    short, long = (logits(model, CLIP, [name, "run"]) for name in ("hop", "hopping on one leg"))
    np.testing.assert_allclose(long, short, atol=1e-5)


def test_a_text_that_starts_another_gets_only_what_does_not_go_on(model, tiny_folder):
    text, plain = replace(CLIP, video=None), Plain(tiny_folder, 3)
    inputs = plain.inputs(text, text.question)
    goes_on = np.exp(plain.log_prob(inputs, " Hops") - plain.log_prob(inputs, " Hop"))
    np.testing.assert_allclose(
        np.exp(logits(model, text, ["Hop", "Hops"], templates=["{}"])), [1 - goes_on, goes_on], rtol=1e-3
    )


def test_names_that_differ_only_by_a_capital_stay_apart(model):
    assert np.exp(logits(model, replace(CLIP, video=None), ["turkey", "Turkey"])).sum() == pytest.approx(1)


def test_scores_that_the_release_stored_are_not_served(model, monkeypatch):
    classes = Classes(("hop", "run"), ("{}.",))
    with monkeypatch.context() as patch:
        released = {"classes": {"names": classes.names, "templates": classes.templates}, "edit": None}
        assert keys.logits_scope(classes, None) == released
        patch.setattr("interp.compute.record.logits_scope", lambda *_: released)
        patch.setattr("interp.models.generative.class_scores.ClassScorer.logits", lambda *_: np.array([-9.0, -7.0]))
        assert logits(model, GREY, classes.names).tolist() == [-9, -7]
    np.testing.assert_allclose(logits(model, GREY, classes.names), 0, atol=1e-4)


def test_a_model_that_reasons_first_is_refused(model, monkeypatch):
    monkeypatch.setattr("interp.models.generative.adapter.GenerativeAdapter.reasons", True)
    with pytest.raises(interp.InterpError, match="open with reasoning"):
        logits(model, CLIP, ["hop", "run"])
