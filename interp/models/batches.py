"""Prompts and encoded frames as the tensors that a language model takes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from einops import einsum
from jaxtyping import Float
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from interp.core.errors import InterpError
from interp.core.model import ModelInput
from interp.core.sites import LANGUAGE_POOLINGS
from interp.models.inputs import InputBuilder


def assemble(
    builder: InputBuilder, inputs: Sequence[ModelInput], module: Any
) -> tuple[dict[str, Any], Callable[[Float[Tensor, "row token d"]], Float[Tensor, "pooling row d"]], list[int]]:
    """Arguments of `forward`, a function that pools a layer in each of the `LANGUAGE_POOLINGS`, and rows' lengths.

    Rows are padded on the right. No real token can attend to that padding or be renumbered by it, so no
    attention mask is needed.
    """
    rows, weights = zip(*(_tokenise(builder, model_input) for model_input in inputs), strict=True)
    limit = module.config.get_text_config().max_position_embeddings
    if (longest := max(map(len, rows))) > limit:
        raise InterpError(f"a prompt has {longest} tokens and the model takes {limit}; use fewer frames or pixels")
    ids = pad_sequence(list(rows), batch_first=True, padding_value=builder.tokenizer.eos_token_id)
    features = [torch.from_numpy(item.frames).to(module.device) for item in inputs if item.frames is not None]
    arguments = {"input_ids": ids.to(module.device), **(builder.visual_arguments(features) if features else {})}
    shares = pad_sequence(list(weights), batch_first=True)

    def pool(residual: Float[Tensor, "row token d"]) -> Float[Tensor, "pooling row d"]:
        return einsum(shares.to(residual.device), residual, "r t p, r t d -> p r d")

    return arguments, pool, list(map(len, rows))


def _tokenise(builder: InputBuilder, model_input: ModelInput) -> tuple[Tensor, Float[Tensor, "token pooling"]]:
    text, start = builder.render(model_input.prompt)
    encoded = builder.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, return_tensors="pt")
    ids, spans = encoded["input_ids"][0], encoded["offset_mapping"][0] - start
    first, last = model_input.prompt.question_span
    members = {
        "last": torch.arange(len(ids)) == len(ids) - 1,
        "visual_mean": ids == builder.visual_token_id,
        "question_mean": (spans[:, 1] > first) & (spans[:, 0] < last),
        "all_mean": torch.ones(len(ids), dtype=torch.bool),
    }
    weights = torch.stack([members[pooling] for pooling in LANGUAGE_POOLINGS], dim=1).float()
    return ids, weights / weights.sum(dim=0).clamp(min=1)
