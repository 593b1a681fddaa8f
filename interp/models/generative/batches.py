"""Stacking prompts and frames into the tensors that a language model takes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from einops import einsum
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache, PreTrainedModel

from interp.core.errors import InterpError
from interp.core.model import ModelInput
from interp.core.sites import LANGUAGE_POOLINGS
from interp.models.generative.adapter import GenerativeAdapter
from interp.models.generative.caches import empty_cache
from interp.models.generative.lengths import length_limits
from interp.models.generative.masks import attention_mask
from interp.models.generative.prefixes import Prefix, cache_of
from interp.models.generative.rows import MarkedRow, marked_row
from interp.models.hooks.edits import BatchEdits
from interp.models.hooks.tokens import TokenMasks, in_vision
from interp.models.sources.hardware import move_to_model
from interp.models.transformers_types import Arguments


@dataclass(frozen=True, eq=False)
class Batch:
    """Prompts that are ready for one pass. `is_recurrent` is the adapter's.

    The `rows` are whole prompts. Where each has one of the `prefixes`, only the tokens after it are in the `arguments`
    of `forward`, and in the `masks` of the token groups.
    """

    rows: Sequence[MarkedRow]
    prefixes: Sequence[Prefix]
    arguments: Arguments
    masks: TokenMasks
    is_recurrent: bool

    @property
    def lengths(self) -> list[int]:
        return [len(row.ids) for row in self.rows]

    @property
    def first_keys(self) -> list[int]:
        """Where each row's tokens start in the cache."""
        return _left_padding(self.prefixes).tolist() if self.prefixes else [0] * len(self.rows)

    def starting_cache(self, module: PreTrainedModel, edits: BatchEdits) -> DynamicCache:
        if not self.prefixes:
            return empty_cache(module, self.is_recurrent)
        return cache_of(self.prefixes, edits.rows_in_block)

    @cached_property
    def _pooled_tokens(self) -> Float[Tensor, "row token pooling"]:
        return torch.stack([self.masks[group] for group in LANGUAGE_POOLINGS.values()], dim=2).float()

    def sum_up(self, values: Float[Tensor, "row token d"]) -> Float[Tensor, "row pooling d"]:
        """Add up the tokens of this pass that are in the group of each of the `LANGUAGE_POOLINGS`."""
        return einsum(self._pooled_tokens.to(values.device), values, "row token pooling, row token d -> row pooling d")

    def whole_sums(self, sums: Sequence[Tensor], layers: Sequence[int]) -> Float[Tensor, "row layer pooling d"]:
        """Add the prefixes' part to what `sum_up` gave for the residual stream at these layers."""
        total = torch.stack(list(sums), dim=1)
        for row, prefix in enumerate(self.prefixes):
            assert prefix.sums is not None
            total[row] += prefix.sums[list(layers)]
        return total

    def means(self, sums: Sequence[Tensor], layers: Sequence[int]) -> Float[Tensor, "row layer pooling d"]:
        """Turn the same into each pooling of the whole prompts."""
        counts = torch.tensor([[row.groups[group].sum() for group in LANGUAGE_POOLINGS.values()] for row in self.rows])
        return self.whole_sums(sums, layers) / counts.clamp(min=1)[:, None, :, None]


def batches(
    adapter: GenerativeAdapter, module: PreTrainedModel, inputs: Sequence[ModelInput], new_tokens: int = 0
) -> Iterator[tuple[list[int], Batch]]:
    """Yield batches in which no row can change another's result, each with its rows' indices in `inputs`.

    That is a single batch, but for rows that could reach a length at which the model changes or stops. And a
    recurrent block would take in the padding between a prompt and its `new_tokens`, so there each length is a batch.
    """
    rows = [_marked(adapter, module, model_input) for model_input in inputs]
    limits = length_limits(module)
    can_pad = not (adapter.is_recurrent and new_tokens)
    together: dict[int | None, list[int]] = defaultdict(list)
    alone = []
    for index, row in enumerate(rows):
        if limits.can_share_a_pass(len(row.ids) + new_tokens):
            together[None if can_pad else len(row.ids)].append(index)
        else:
            alone.append([index])
    for indices in (*together.values(), *alone):
        yield indices, stacked(adapter, module, [rows[at] for at in indices])


def single_prompt_batch(
    adapter: GenerativeAdapter, module: PreTrainedModel, model_input: ModelInput, copies: int = 1
) -> Batch:
    return stacked(adapter, module, [_marked(adapter, module, model_input)] * copies)


def pixel_batch(adapter: GenerativeAdapter, module: PreTrainedModel, model_input: ModelInput) -> Batch:
    """Make a batch of one prompt whose frames are pixels, so that its pass runs the vision tower too."""
    if model_input.frames is None:
        raise InterpError(f"the prompt {model_input.prompt.text[:60]!r} has no video, so the vision tower does not run")
    row = marked_row(adapter, module, model_input, adapter.pixel_row(module, model_input))
    batch = stacked(adapter, module, [replace(row, visual=None)])
    steps = adapter.frame_steps(model_input.prompt)
    in_tower = {
        in_vision(f"frame:{frame}"): torch.arange(steps[-1] + 1)[None] == step for frame, step in enumerate(steps)
    }
    arguments = batch.arguments | move_to_model(row.visual or {}, module)
    return replace(batch, arguments=arguments, masks={**batch.masks, **in_tower})


def _marked(adapter: GenerativeAdapter, module: PreTrainedModel, model_input: ModelInput) -> MarkedRow:
    return marked_row(adapter, module, model_input, adapter.row(module, model_input))


def stacked(
    adapter: GenerativeAdapter, module: PreTrainedModel, rows: Sequence[MarkedRow], prefixes: Sequence[Prefix] = ()
) -> Batch:
    """Pad the rows, or what is left of them after their `prefixes`, on the right, whichever side the tokenizer pads.

    No real token can attend to that padding or be renumbered by it, so without prefixes no attention mask is needed.
    """
    rest = [row.after(prefix.length) for row, prefix in zip(rows, prefixes, strict=True)] if prefixes else rows
    longest = max(len(row.ids) for row in rest)

    def padded(values: list[Tensor], fill: int = 0) -> Tensor:
        return torch.stack([pad(each, (0, longest - each.shape[-1]), value=fill) for each in values], dim=-2)

    arguments: Arguments = {"input_ids": padded([row.ids for row in rest], adapter.tokenizer.eos_token_id or 0)}
    arguments |= {name: padded([row.by_token[name] for row in rest]) for name in rest[0].by_token}
    if visuals := [row.visual for row in rest if row.visual is not None]:
        arguments |= adapter.visual_arguments(visuals)
    arguments = move_to_model(arguments, module)
    if prefixes:
        device = arguments["input_ids"].device
        places = torch.arange(max(prefix.length for prefix in prefixes) + longest, device=device)
        distances = (places[-longest:, None] - places)[None]
        visible = (distances >= 0) & (places >= _left_padding(prefixes).to(device)[:, None, None])
        arguments["attention_mask"] = attention_mask(module, visible, distances)
    groups = [group for group in rest[0].groups if all(group in row.groups for row in rest)]
    masks = {group: pad_sequence([row.groups[group] for row in rest], batch_first=True) for group in groups}
    return Batch(rows, prefixes, arguments, masks, adapter.is_recurrent)


def _left_padding(prefixes: Sequence[Prefix]) -> Int[Tensor, " row"]:
    lengths = torch.tensor([prefix.length for prefix in prefixes])
    return lengths.max() - lengths
