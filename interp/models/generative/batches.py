"""Stacking prompts and frames into the tensors that a language model takes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from einops import einsum
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from interp.core.errors import InterpError
from interp.core.model import ModelInput
from interp.core.sites import LANGUAGE_POOLINGS
from interp.models.generative.adapter import GenerativeAdapter, Row
from interp.models.generative.lengths import length_limits
from interp.models.hooks.tokens import TokenMasks, in_vision
from interp.models.sources.hardware import move_to_model
from interp.models.transformers_types import Arguments


@dataclass(frozen=True, eq=False)
class Batch:
    """Prompts that are ready for one pass, with the `arguments` of `forward` and the `masks` of their token groups.

    A row has `lengths` real tokens, and its response is numbered from `next_positions`. `is_recurrent` is the
    adapter's.
    """

    arguments: Arguments
    lengths: list[int]
    next_positions: list[int]
    masks: TokenMasks
    is_recurrent: bool

    @cached_property
    def _pooling_weights(self) -> Float[Tensor, "row token pooling"]:
        members = torch.stack([self.masks[group] for group in LANGUAGE_POOLINGS.values()], dim=2).float()
        return members / members.sum(dim=1, keepdim=True).clamp(min=1)

    def pool(self, values: Float[Tensor, "row token d"]) -> Float[Tensor, "pooling row d"]:
        """Take the mean over the token group of each of the `LANGUAGE_POOLINGS`."""
        weights = self._pooling_weights.to(values.device)
        return einsum(weights, values, "row token pooling, row token d -> pooling row d")


def batches(
    adapter: GenerativeAdapter, module: PreTrainedModel, inputs: Sequence[ModelInput], new_tokens: int = 0
) -> Iterator[tuple[list[int], Batch]]:
    """Yield batches in which no row can change another's result, each with its rows' indices in `inputs`.

    That is a single batch, but for rows that could reach a length at which the model changes or stops. And a
    recurrent block would take in the padding between a prompt and its `new_tokens`, so there each length is a batch.
    """
    rows = [_checked_row(adapter, module, model_input) for model_input in inputs]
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
        yield indices, _stack(adapter, module, [inputs[at] for at in indices], [rows[at] for at in indices])


def single_prompt_batch(
    adapter: GenerativeAdapter, module: PreTrainedModel, model_input: ModelInput, copies: int = 1
) -> Batch:
    row = _checked_row(adapter, module, model_input)
    return _stack(adapter, module, [model_input] * copies, [row] * copies)


def pixel_batch(adapter: GenerativeAdapter, module: PreTrainedModel, model_input: ModelInput) -> Batch:
    """Make a batch of one prompt whose frames are pixels, so that its pass runs the vision tower too."""
    if model_input.frames is None:
        raise InterpError(f"the prompt {model_input.prompt.text[:60]!r} has no video, so the vision tower does not run")
    row = _checked(adapter.pixel_row(module, model_input), module, model_input)
    batch = _stack(adapter, module, [model_input], [replace(row, visual=None)])
    steps = adapter.frame_steps(model_input.prompt)
    in_tower = {
        in_vision(f"frame:{frame}"): torch.arange(steps[-1] + 1)[None] == step for frame, step in enumerate(steps)
    }
    arguments = batch.arguments | move_to_model(row.visual or {}, module)
    return replace(batch, arguments=arguments, masks={**batch.masks, **in_tower})


def _checked_row(adapter: GenerativeAdapter, module: PreTrainedModel, model_input: ModelInput) -> Row:
    return _checked(adapter.row(module, model_input), module, model_input)


def _checked(row: Row, module: PreTrainedModel, model_input: ModelInput) -> Row:
    context = length_limits(module).context
    if len(row.ids) > context:
        advice = "shorten it" if model_input.frames is None else "shorten it, or use fewer frames or pixels"
        raise InterpError(
            f"the prompt {model_input.prompt.text[:60]!r} has {len(row.ids)} tokens and the model takes {context:.0f}; "
            f"{advice}"
        )
    return row


def _stack(
    adapter: GenerativeAdapter, module: PreTrainedModel, inputs: Sequence[ModelInput], rows: Sequence[Row]
) -> Batch:
    """Pad the rows on the right, whichever side the tokenizer pads.

    No real token can attend to that padding or be renumbered by it, so no attention mask is needed.
    """
    lengths = [len(row.ids) for row in rows]
    longest = max(lengths)

    def padded(values: list[Tensor], fill: int = 0) -> Tensor:
        return torch.stack([pad(each, (0, longest - each.shape[-1]), value=fill) for each in values], dim=-2)

    arguments = {"input_ids": padded([row.ids for row in rows], adapter.tokenizer.eos_token_id or 0)}
    arguments |= {name: padded([row.by_token[name] for row in rows]) for name in rows[0].by_token}
    if visuals := [row.visual for row in rows if row.visual is not None]:
        arguments |= adapter.visual_arguments(visuals)
    row_masks = [_token_groups(adapter, row, model_input) for row, model_input in zip(rows, inputs, strict=True)]
    groups = [group for group in row_masks[0] if all(group in each for each in row_masks)]
    masks = {group: pad_sequence([each[group] for each in row_masks], batch_first=True) for group in groups}
    next_positions = [_next_position(row) for row in rows]
    return Batch(move_to_model(arguments, module), lengths, next_positions, masks, adapter.is_recurrent)


def _next_position(row: Row) -> int:
    if "position_ids" in row.by_token:
        return int(row.by_token["position_ids"][0, -1]) + 1
    return len(row.ids)


def _token_groups(adapter: GenerativeAdapter, row: Row, model_input: ModelInput) -> dict[str, Bool[Tensor, " token"]]:
    places = torch.arange(len(row.ids))
    last = places == places[-1]
    visual = torch.from_numpy(adapter.visual_mask(row.ids))
    question = torch.from_numpy(adapter.question_mask(model_input.prompt, len(places)))
    groups = {
        "last": last,
        "visual": visual,
        "question": question,
        "suffix": (places > (places * question).max()) & ~last,
        "prompt": places >= 0,
        "reply": places < 0,
        "all": places >= 0,
    }
    if model_input.prompt.system:
        groups["system"] = torch.from_numpy(adapter.system_mask(model_input.prompt, row.ids))
    steps = adapter.frame_steps(model_input.prompt)
    if steps and adapter.tested:
        # Rounded down, because some families end a video with one more token, which is of no frame.
        tokens_a_step = int(visual.sum()) // (steps[-1] + 1)
        step_of_token = (visual.cumsum(0) - 1) // tokens_a_step
        groups |= {f"frame:{frame}": visual & (step_of_token == step) for frame, step in enumerate(steps)}
    return groups
