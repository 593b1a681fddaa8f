"""Attention weights, worked out for a few query tokens beside a pass that keeps none."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from interp.core.edits import Read
from interp.core.errors import InterpError
from interp.core.model import ModelInput
from interp.core.sites import HookPoint
from interp.models.generative.model import GenerativeModel
from interp.models.generative.passes import Pass
from interp.models.generative.rows import marked_row

_WEIGHTS_AT_ONCE = 2**24
_ONE_AT_A_TIME = Lock()  # Every model looks its attention function up in the same place.


def attended(
    model: GenerativeModel, model_input: ModelInput, tokens: str, read: Read | None = None
) -> tuple[Float[np.ndarray, "layer head key"], Pass]:
    """Run one prompt uncut, and give the mean weights of these tokens in each block whose attention is not linear."""
    module = model._module
    implementation = module.config.get_text_config()._attn_implementation
    if implementation not in ("sdpa", "eager"):
        raise InterpError(f"{implementation} hides its mask; call model.set_attn_implementation('sdpa') first")
    queries = marked_row(model._adapter, module, model_input).members(tokens).nonzero()[:, 0]
    if not len(queries):
        raise InterpError(f"the prompt {model_input.prompt.text[:60]!r} has no token in {tokens!r}; choose others")
    stack, blocks = model._hooked.stack(), module.get_submodule(model._hooked.paths.blocks)
    parts = {part for block in blocks for part in block.modules()}
    weights = []

    def listen(eager: Callable[..., Any], part: nn.Module, *tensors: Any, **options: Any) -> None:
        if part in parts:
            weights.append(_rows(queries, eager, part, *tensors, **options))

    with _listening(listen):
        read = read or Read(points=(HookPoint(stack.blocks),), tokens="last")
        run = model.forward([model_input], read=read, cut=False)
    if len(weights) != stack.blocks - len(stack.recurrent):
        raise InterpError("this model does not use the attention functions of transformers, so it shows no weights")
    return np.stack(weights), run


@contextmanager
def _listening(listen: Callable[..., None]) -> Iterator[None]:
    """Show `listen` each attention's arguments, with the plain function that its family would use in eager mode."""

    def get_interface(implementation: str, eager: Callable[..., Any]) -> Callable[..., Any]:
        def attend(*arguments: Any, **options: Any) -> Any:
            listen(eager, *arguments, **options)
            return own(implementation, eager)(*arguments, **options)

        return attend

    with _ONE_AT_A_TIME:
        own = ALL_ATTENTION_FUNCTIONS.get_interface
        with patch.object(ALL_ATTENTION_FUNCTIONS, "get_interface", get_interface):
            yield


def _rows(
    queries: Int[Tensor, " query"],
    eager: Callable[..., Any],
    part: nn.Module,
    query: Float[Tensor, "1 head token width"],
    key: Float[Tensor, "1 group token width"],
    value: Float[Tensor, "1 group token _"],
    attention_mask: Tensor | None,
    **options: Any,
) -> Float[np.ndarray, "head key"]:
    _, heads, count, _ = query.shape
    key, value, sums = key.float(), value.float(), torch.zeros(heads, count, device=query.device)
    for rows in queries.to(query.device).split(max(_WEIGHTS_AT_ONCE // (heads * count), 1)):
        # transformers leaves a plain causal mask out.
        causal = torch.arange(count, device=rows.device) <= rows[:, None]
        mask = causal if attention_mask is None else attention_mask[..., rows, :]
        if mask.dtype == torch.bool:
            mask = torch.where(mask, 0.0, -torch.inf)
        _, weights = eager(part, query[:, :, rows].float(), key, value, mask.float(), **options)
        sums += weights[0].sum(dim=1)
    return (sums / len(queries)).cpu().numpy()
