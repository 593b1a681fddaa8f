"""Every read and edit of a Hugging Face model's residual stream, through nnsight.

Hooks live only as long as one trace, so an interrupted run leaves nothing on the model.
"""

from collections.abc import Callable, Collection, Mapping
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from nnsight import NNsight
from torch import Tensor

from interp.models.edits import Edits


class Hooked:
    """Layer k is the input of block k. The last layer enters `final_norm`, or without one leaves the last block."""

    def __init__(self, module: Any, blocks: str, final_norm: str | None) -> None:
        self.module, self._final_norm = module, final_norm
        self._traced = NNsight(module)
        self._layers = [(block, "input") for block in attrgetter(blocks)(self._traced)]
        last = (attrgetter(final_norm)(self._traced), "input") if final_norm else (self._layers[-1][0], "output")
        self._layers.append(last)

    @torch.no_grad()
    def run(
        self,
        arguments: Mapping[str, Any],
        edits: Edits,
        pool: Callable[[Tensor], Tensor] | None = None,
        finish: bool = True,
        layers: Collection[int] | None = None,
    ) -> tuple[list[Tensor], Any]:
        """`pool` of the float32 residual stream at `layers` (by default all), and the model's output.

        A layer is edited before it is read. Unless `finish`, the pass stops at the last layer and has no output.
        """
        pooled, outputs = [], [None]
        with self._traced.trace(**arguments) as tracer:
            for index, (envoy, side) in enumerate(self._layers):
                if index in edits:
                    setattr(envoy, side, edits[index](getattr(envoy, side)))
                if pool is not None and (layers is None or index in layers):
                    pooled.append(pool(getattr(envoy, side).float()).cpu())
            if not finish:
                tracer.stop()
            outputs.append(self._traced.output)
        return pooled, outputs[-1]

    @torch.no_grad()
    def unembed(self, vector: Float[np.ndarray, " d_model"]) -> Float[Tensor, " vocabulary"]:
        """The logits that a residual stream would give if it held only this vector, less those of an empty one."""
        head, norm = self.module.get_output_embeddings(), attrgetter(self._final_norm or "")(self.module)
        # At the length of a real residual, so that the norm's epsilon plays no part.
        rows = torch.tensor(np.stack([vector, 0 * vector]) * len(vector) ** 0.5)
        logits = head(norm(rows.to(self.module.device, self.module.dtype))).float().cpu()
        return logits[0] - logits[1]
