"""Seeing what a transformers model is given."""

import torch

import interp


def given(model, clips):
    """Give the `input_ids` and any `position_ids` of one clip's whole prompt, which may run in several passes."""
    seen = []
    model._runtime.drop_stale_state()  # No part of the prompt may be kept from before.
    with model._hooked.module.register_forward_pre_hook(lambda _, a, k: seen.append(k), with_kwargs=True):
        interp.record(model, clips, regime="{question}")
    names = [name for name in ("input_ids", "position_ids") if name in seen[0]]
    return {name: torch.cat([arguments[name] for arguments in seen], dim=-1) for name in names}
