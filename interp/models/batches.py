"""Prompts and frames as the tensors that a language model takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from einops import einsum
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from interp.core.errors import InterpError
from interp.core.model import ModelInput
from interp.core.sites import LANGUAGE_POOLINGS
from interp.models.hardware import placed
from interp.models.inputs import Row, TextInputs


@dataclass(frozen=True, eq=False)
class Batch:
    """The `arguments` of `forward`. A row has `lengths` tokens, and its reply is numbered from `next_positions`."""

    arguments: dict[str, Any]
    lengths: list[int]
    next_positions: list[int]
    shares: Float[Tensor, "row token pooling"]

    def pool(self, residual: Float[Tensor, "row token d"]) -> Float[Tensor, "pooling row d"]:
        """In each of the `LANGUAGE_POOLINGS`."""
        return einsum(self.shares.to(residual.device), residual, "r t p, r t d -> p r d")


def assemble(builder: TextInputs, inputs: Sequence[ModelInput], module: Any) -> Batch:
    """Rows are padded on the right, whichever side the tokenizer pads.

    No real token can attend to that padding or be renumbered by it, so no attention mask is needed.
    """
    rows = [builder.row(module, model_input) for model_input in inputs]
    lengths = [len(row.ids) for row in rows]
    longest, limit = max(lengths), _context_length(module.config.get_text_config())
    if limit and longest > limit:
        raise InterpError(f"a prompt has {longest} tokens and the model takes {limit}; use fewer frames or pixels")

    def padded(values: list[Tensor], fill: int = 0) -> Tensor:
        return torch.stack([pad(each, (0, longest - each.shape[-1]), value=fill) for each in values], dim=-2)

    arguments = {"input_ids": padded([row.ids for row in rows], builder.tokenizer.eos_token_id or 0)}
    arguments |= {name: padded([row.by_token[name] for row in rows]) for name in rows[0].by_token}
    if visuals := [row.visual for row in rows if row.visual is not None]:
        arguments |= builder.visual_arguments(visuals)
    ends = [
        int(row.by_token["position_ids"][0, -1]) + 1 if "position_ids" in row.by_token else len(row.ids) for row in rows
    ]
    shares = [_shares(builder, row, model_input) for row, model_input in zip(rows, inputs, strict=True)]
    return Batch(placed(arguments, module), lengths, ends, pad_sequence(shares, batch_first=True))


def _context_length(config: Any) -> int:
    """0 where none is stated. Scaled rotary positions stretch it, unless the length before scaling is given apart."""
    rope = getattr(config, "rope_parameters", None) or {}
    stated = getattr(config, "max_position_embeddings", None) or 0
    return int(max(stated, rope.get("original_max_position_embeddings", stated) * (rope.get("factor") or 1)))


def _shares(builder: TextInputs, row: Row, model_input: ModelInput) -> Float[Tensor, "token pooling"]:
    count = len(row.ids)
    members = {
        "last": torch.arange(count) == count - 1,
        "visual_mean": row.ids == builder.visual_token_id,
        "question_mean": torch.from_numpy(builder.question_tokens(model_input.prompt, count)),
        "all_mean": torch.ones(count, dtype=torch.bool),
    }
    weights = torch.stack([members[pooling] for pooling in LANGUAGE_POOLINGS], dim=1).float()
    return weights / weights.sum(dim=0).clamp(min=1)
