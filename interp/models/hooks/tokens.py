"""Which tokens of a pass are in a token group."""

from collections.abc import Mapping

import torch
from jaxtyping import Bool
from torch import Tensor

from interp.core.errors import InterpError, listing
from interp.core.sites import numbered, token_groups

TokenMasks = Mapping[str, Bool[Tensor, "_ _"]]
"""For each token group, a `[row, token]` mask of its members in one pass. A mask of one row or column serves all.

A vision tower that feeds a language model has its groups under `in_vision(group)`. Its tokens are one row, and each
column of a mask stands for an equal share of them.
"""

_EVERY_TOKEN = torch.ones(1, 1, dtype=torch.bool)


class NoSuchTokensError(InterpError):
    """A pass lacks the tokens that an edit is for."""


def in_vision(group: str) -> str:
    return f"vision {group}"


def members(masks: TokenMasks | None, tokens: str, count: int, vision: bool = False) -> Bool[Tensor, "_ _"]:
    """Mark the members of a group, or of several that are joined, among a pass's `count` tokens, as `[row, token]`.

    A pass with no masks holds only tokens of the reply.
    """
    marked = torch.zeros(1, count, dtype=torch.bool)
    for group in token_groups(tokens):
        if group == "all" and masks and group in masks and not vision:  # Padding is no token.
            marked = marked | masks[group]
        elif group == "all" or (group == "reply" and masks is None):
            marked = marked | _EVERY_TOKEN
        elif masks is not None:
            mask = _mask_of(masks, group, vision)
            marked = marked | mask.repeat_interleave(count // mask.shape[1], dim=1)
    return marked


def from_earlier_frames(masks: TokenMasks, tokens: str) -> Bool[Tensor, "query key"]:
    """Mark, in one prompt, the attention from each frame of a group to the frames before it.

    The text between two frames counts with the later one, or it would pass on what the earlier one holds.
    """
    ends = {int(mask[0].nonzero().max()) for name, mask in masks.items() if numbered("frame", name) is not None}
    if len(ends) < 2:
        raise NoSuchTokensError("no frame has tokens that come before another's; give the model more frames")
    places = torch.arange(masks["visual"].shape[1])
    steps = torch.bucketize(places, torch.tensor(sorted(ends)))
    in_video = (places >= masks["visual"][0].int().argmax()) & (steps < len(ends))
    is_query = torch.isin(steps, steps[members(masks, tokens, len(places))[0]]) & in_video
    return is_query[:, None] & in_video & (steps < steps[:, None])


def _mask_of(masks: TokenMasks, group: str, vision: bool) -> Bool[Tensor, "_ _"]:
    name = in_vision(group) if vision else group
    if name in masks:
        return masks[name]
    frames = [each for each in masks if numbered("frame", each) is not None]
    if numbered("frame", group) is not None:
        has = f"frames 0 to {len(frames) - 1}" if frames else "no frame whose tokens can be told"
        raise NoSuchTokensError(f"there is no token group {group!r}; the model is given {has}")
    if group == "system" and not vision:
        raise NoSuchTokensError(
            "there is no token group 'system'; it needs system_prompt, and a regime with instructions"
        )
    raise InterpError(f"a vision tower has no token group {group!r}; choose from {listing(['all', 'frame:K'])}")
