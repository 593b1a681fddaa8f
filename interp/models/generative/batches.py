"""Stacking prompts and frames into the tensors that a language model takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Int
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from interp.models.generative.adapter import GenerativeAdapter
from interp.models.generative.masks import attention_mask
from interp.models.generative.rows import MarkedRow
from interp.models.hooks.tokens import TokenMasks, in_vision
from interp.models.sources.hardware import move_to_model
from interp.models.transformers_types import Arguments


@dataclass(frozen=True, eq=False)
class Batch:
    """The `arguments` of `forward` and the `masks` of the token groups, for the tokens of some prompts that are to run.

    `first_keys` says where each prompt's tokens start in the cache.
    """

    arguments: Arguments
    masks: TokenMasks
    first_keys: Int[Tensor, " row"]


def stacked(
    adapter: GenerativeAdapter, module: PreTrainedModel, rows: Sequence[MarkedRow], starts: Sequence[int]
) -> Batch:
    """Pad the rows' tokens from `starts` on, on the right. Those before are in a cache that is padded on the left.

    No real token can attend to right padding or be renumbered by it, so whole rows need no attention mask.
    """
    rest = [row.after(start) for row, start in zip(rows, starts, strict=True)] if any(starts) else rows
    longest = max(len(row.ids) for row in rest)

    def padded(values: list[Tensor], fill: int = 0) -> Tensor:
        return torch.stack([pad(each, (0, longest - each.shape[-1]), value=fill) for each in values], dim=-2)

    groups = [group for group in rest[0].groups if all(group in row.groups for row in rest)]
    masks = {group: pad_sequence([row.groups[group] for row in rest], batch_first=True) for group in groups}
    arguments: Arguments = {"input_ids": padded([row.ids for row in rest], adapter.tokenizer.eos_token_id or 0)}
    arguments |= {name: padded([row.by_token[name] for row in rest]) for name in rest[0].by_token}
    if rows[0].has_pixels:
        (row,) = rows
        arguments |= row.visual or {}
        steps = adapter.frame_steps(row.source.prompt)
        every_step = torch.arange(steps[-1] + 1)[None]
        masks |= {in_vision(f"frame:{frame}"): every_step == step for frame, step in enumerate(steps)}
    elif visuals := [row.visual for row in rest if row.visual is not None]:
        arguments |= adapter.visual_arguments(visuals)
    arguments = move_to_model(arguments, module)
    first_keys = max(starts) - torch.tensor(starts)
    if any(starts):
        device = arguments["input_ids"].device
        places = torch.arange(max(starts) + longest, device=device)
        distances = (places[-longest:, None] - places)[None]
        visible = (distances >= 0) & (places >= first_keys.to(device)[:, None, None])
        arguments["attention_mask"] = attention_mask(module, visible, distances)
    return Batch(arguments, masks, first_keys)
