"""What steering refuses, and what it warns of, whether or not its responses are cached."""

import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import interp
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
