"""In half precision, two results differ only by what was done to them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import noise_video

import interp
from interp.core.sites import Site
from interp.models.hooks.edits import rounded

pytestmark = pytest.mark.filterwarnings("ignore:patching .* too alike")
FAMILIES = ["smolvlm", "qwen3_vl", "gemma4", "qwen3_5"]
CONTROL = interp.Clip("control", noise_video(0, 4, 32, 32), question="Is it a cat?", pair="a", condition="control")
VOID = replace(CONTROL, id="void", question="Is it a dog?", condition="void")


@pytest.fixture
def half(family_folder, family):
    return interp.load(family_folder(family), frames=2, dtype="bfloat16")


def direction_of(model):
    vector = np.random.default_rng(0).standard_normal(32).astype(np.float32)
    return interp.Direction(vector / np.linalg.norm(vector), 1.0, 4.0, 2, Site(), "a", model.identity)


@pytest.mark.parametrize("family", FAMILIES)
def test_what_changes_nothing_has_an_effect_of_exactly_zero(half):
    table = interp.patch(half, [CONTROL, VOID], tokens=["visual", "question", "last"], layers=[0, 2], measure="margin")
    same = table.eval("tokens == 'visual' or (tokens == 'last' and layer == 0)")
    assert (table.effect[same] == 0).all() and (table.effect[~same] != 0).any()
    plain = np.asarray(interp.record(half, CONTROL))
    np.testing.assert_array_equal(interp.record(interp.edited(half, lambda x: x, layer=1), CONTROL), plain)


@pytest.mark.parametrize("family", FAMILIES)
def test_no_result_depends_on_its_batch_or_on_what_ran_before(half, family_folder, family):
    others = [
        interp.Clip("text", question="Why?"),
        replace(CONTROL, id="long", pair="", question="What is it that falls?"),
    ]
    fresh = interp.load(family_folder(family), frames=2, dtype="bfloat16")
    together = interp.record(half, [*others, CONTROL], cache=False)
    np.testing.assert_array_equal(np.asarray(together)[:, 2], np.asarray(interp.record(fresh, CONTROL))[:, 0])
    options = {"random_directions": 0, "guided": False, "max_new_tokens": 0, "cache": False}
    many, one = (interp.dose_response(half, CONTROL, direction_of(half), alphas=a, **options) for a in ([1, 2], [2]))
    assert many["shift"].iloc[-1] == one["shift"].iloc[-1] != 0


@pytest.mark.parametrize("family", ["smolvlm"])
def test_a_function_gets_the_whole_prompt_at_once_though_it_runs_in_parts(half):
    before = interp.record_tokens(half, CONTROL, layers=[1])[1]
    flipped = interp.edited(interp.edited(half, lambda x: x.flip(0), layer=1), lambda x: x.roll(1, 0), layer=1)
    np.testing.assert_array_equal(interp.record_tokens(flipped, CONTROL, layers=[1])[1], np.roll(before[::-1], 1, 0))


@pytest.mark.parametrize("family", ["smolvlm", "gemma4"])
def test_rows_that_ran_alone_are_decoded_together_as_they_are_alone(family_folder, family, monkeypatch):
    """In float32, where no near tie can fall either way."""
    clips = [CONTROL, interp.Clip("text", question="Why?"), replace(VOID, question="What is it that falls?")]
    model = interp.edited(interp.load(family_folder(family), frames=2), lambda x: 2 * x, layer=1, tokens="reply")
    alone = [interp.ask(model, clip, max_new_tokens=6).response[0] for clip in clips]
    assert interp.ask(model, clips, max_new_tokens=6).response.tolist() == alone and len(set(alone)) > 1


@pytest.mark.parametrize("family", ["smolvlm"])
def test_a_dose_far_below_the_rounding_step_arrives_on_average(half):
    before = interp.record_tokens(half, CONTROL, layers=[2])[2]
    dose = 2**-12 * float(np.median(np.abs(before)))
    nearest = (torch.tensor(before) + dose).bfloat16().float().numpy()
    after = interp.record_tokens(interp.edited(half, lambda x: x + dose, layer=2), CONTROL, layers=[2])[2]
    assert (nearest - before).mean() < 0.2 * dose and (after - before).mean() == pytest.approx(dose, rel=0.25)


@given(st.sampled_from([torch.bfloat16, torch.float16]), st.integers(-6, 8), st.integers(0, 99))
def test_rounding_keeps_what_needs_none_and_is_unbiased(dtype, power, seed):
    generator = torch.Generator().manual_seed(seed)
    values = (2.0**power * torch.randn(200, 500, generator=generator)).to(dtype)
    assert torch.equal(rounded(values.float(), dtype), values)
    dose = 2.0**power * torch.finfo(dtype).eps / 20 * torch.randn(500, generator=generator)
    arrived = rounded(values.float() + dose, dtype).float() - values.float()
    assert float(arrived.mean(0) @ dose / (dose @ dose)) == pytest.approx(1, abs=0.08)
