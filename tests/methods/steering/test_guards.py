"""What steering refuses, and what it warns of, whether or not its responses are cached."""

import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import interp
from interp.cache.stores import RecordStore
from interp.core.sites import Site
from interp.methods.steering.responses import responses_to_steers
from interp.methods.steering.steer import Steer

KEPT = Path(__file__).parents[2] / "release"
TEXT = interp.ClipSet([interp.Clip("why", question="Why?")])


def steer(model, clips, direction, alpha=1.0):
    options = {"regime": "{question}", "max_new_tokens": 0, "openings": ["No"], "cache": None}
    return responses_to_steers(model, clips, [[Steer(direction, alpha)]] * len(clips), **options)


def any_direction(model, layer, size=1.0):
    vector = np.random.default_rng(0).standard_normal(32)
    return interp.Direction(vector / np.linalg.norm(vector), 1.0, size, layer, Site(), "", model.identity)


def said(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", interp.InterpWarning)
        work()
    return " ".join(str(each.message) for each in caught if each.category is interp.InterpWarning)


@pytest.mark.parametrize("setting", [{"frames": 2}, {"fps": 1.0}, {"system_prompt": True}, {"resolution": 64}])
def test_a_direction_refuses_a_model_that_is_given_its_clips_otherwise(model, setting):
    direction = replace(any_direction(model, 2), model=replace(model.identity, **setting))
    with pytest.raises(interp.InterpError, match=f"was fitted on .* with {next(iter(setting))} "):
        steer(model, TEXT, direction)


def test_a_direction_that_is_moved_to_another_frame_count_still_knows_its_footage(model, tiny_folder, clips):
    clips, fewer = clips.where(dataset="wall"), interp.load(tiny_folder, frames=2)
    direction = replace(interp.mean_differences(interp.record(model, clips[:2]), 2)["wall"], model=fewer.identity)
    with pytest.raises(interp.InterpError, match="would flatter it"):
        steer(fewer, clips[:1], direction)
    assert steer(fewer, clips[2:3], direction)


def test_a_direction_of_format_1_guards_its_footage(tiny_folder, tmp_path):
    kept, model = shutil.copytree(KEPT / "format_1", tmp_path / "kept"), interp.load(tiny_folder, frames=2)
    direction, clips = interp.Direction.load(kept / "direction.safetensors"), interp.read_manifest(kept)
    direction = replace(direction, model=model.identity)
    with pytest.raises(interp.InterpError, match="would flatter it"):
        steer(model, clips, direction)
    assert steer(model, clips.where(pair=3), direction)


def test_a_dose_that_bfloat16_rounds_away_is_reported_also_from_the_cache(family_folder):
    exact, half = (interp.load(family_folder("llama"), dtype=dtype) for dtype in ("float32", "bfloat16"))
    direction = any_direction(exact, 2, float(np.linalg.norm(interp.record(exact, TEXT)[2])))

    def arriving(model, alpha):
        seen = []
        norm = model._hooked.module.model.layers[2].input_layernorm
        with norm.register_forward_pre_hook(lambda _, args: seen.append(args[0].float())):
            text = said(lambda: steer(model, TEXT, direction, alpha))
        return seen[0], text

    starts = {model: arriving(model, 0)[0] for model in (exact, half)}
    for alpha, lost in [(1e-4, True), (0.2, False)]:
        (wanted, quiet), (got, warned) = (arriving(model, alpha) for model in (exact, half))
        wanted, got = wanted - starts[exact], got - starts[half]
        error = float(torch.linalg.norm(got - wanted, dim=-1).sum() / torch.linalg.norm(wanted, dim=-1).sum())
        assert (error > 0.9 if lost else error < 0.05) and not quiet and ("rounds away" in warned) == lost
        assert said(lambda alpha=alpha: steer(half, TEXT, direction, alpha)) == warned
        with warnings.catch_warnings(action="ignore"):
            assert steer(half, TEXT, direction, alpha)[0][0].rounding_error == pytest.approx(error, abs=0.01)


def test_responses_cached_with_no_measure_of_rounding_are_served_with_a_warning(family_folder, monkeypatch):
    half, add = interp.load(family_folder("llama"), dtype="bfloat16"), RecordStore.add
    monkeypatch.setattr(RecordStore, "add", lambda store, key, value: add(store, key, value[:2]))
    assert "do not say how much" in said(lambda: steer(half, TEXT, any_direction(half, 2)))


def test_an_edit_among_gemma_4s_shared_blocks_is_announced(family_folder):
    model = interp.load(family_folder("gemma4"))
    module, ids = model._hooked.module, torch.tensor([[256, 5, 6, 7]])

    def push_all_but_the_last_token(_, args):
        return args[0] + torch.tensor([3.0, 3.0, 3.0, 0.0])[:, None], *args[1:]

    for layer, shared in [(1, False), (2, True)]:
        with module.model.language_model.layers[layer].register_forward_pre_hook(push_all_but_the_last_token):
            edited = module(ids).logits[0, -1]
        assert torch.equal(edited, module(ids).logits[0, -1]) == shared
        text = said(lambda layer=layer: steer(model, TEXT, any_direction(model, layer)))
        assert ("steer below layer 2" in text) == shared
