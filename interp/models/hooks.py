"""Every read and edit of a Hugging Face model's residual stream, through nnsight.

Hooks live only as long as one trace, so an interrupted run leaves nothing on the model.
"""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import torch
from einops import einsum
from jaxtyping import Float
from nnsight import NNsight
from torch import Tensor


class Hooked:
    """Layer k is the input of block k, and the last layer is the input of the final norm."""

    def __init__(self, module: Any, blocks: str, final_norm: str) -> None:
        self.module = module
        self._traced = NNsight(module)
        self._layers = [*attrgetter(blocks)(self._traced), attrgetter(final_norm)(self._traced)]

    @torch.no_grad()
    def pool(
        self, arguments: Mapping[str, Any], weights: Float[Tensor, "row pooling token"]
    ) -> Float[Tensor, "pooling row layer d_model"]:
        """Weighted sums over tokens at every layer, in float32. The pass stops before the vocabulary logits."""
        pooled = []
        with self._traced.trace(**arguments, use_cache=False) as tracer:
            for layer in self._layers:
                residual = layer.input.float()
                pooled.append(einsum(weights.to(residual.device), residual, "r p t, r t d -> p r d").cpu())
            tracer.stop()
        return torch.stack(pooled, dim=2)

    @torch.no_grad()
    def forward(self, arguments: Mapping[str, Any], offsets: Mapping[int, Float[Tensor, "row d_model"]]) -> Any:
        """The model's output when each row's offset is added to all of its tokens at the given layers.

        A single input row broadcasts against the offsets, so the blocks below the first edit run once for all rows.
        """
        outputs = []
        with self._traced.trace(**arguments):
            for index in sorted(offsets):
                layer = self._layers[index]
                layer.input = layer.input + offsets[index][:, None].to(layer.input)
            outputs.append(self._traced.output)
        return outputs[0]
