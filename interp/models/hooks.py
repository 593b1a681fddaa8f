"""Every read and edit of a Hugging Face model's residual stream, through nnsight.

Hooks live only as long as one trace, so an interrupted run leaves nothing on the model.
"""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

import torch
from nnsight import NNsight
from torch import Tensor

from interp.models.edits import Edits


class Hooked:
    """Layer k is the input of block k. The last layer enters `final_norm`, or without one leaves the last block."""

    def __init__(self, module: Any, blocks: str, final_norm: str | None) -> None:
        self.module = module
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
    ) -> tuple[list[Tensor], Any]:
        """`pool` of the float32 residual stream at every layer, and the model's output.

        A layer is edited before it is read. Unless `finish`, the pass stops at the last layer and has no output.
        """
        pooled, outputs = [], [None]
        with self._traced.trace(**arguments) as tracer:
            for index, (envoy, side) in enumerate(self._layers):
                if index in edits:
                    setattr(envoy, side, edits[index](getattr(envoy, side)))
                if pool is not None:
                    pooled.append(pool(getattr(envoy, side).float()).cpu())
            if not finish:
                tracer.stop()
            outputs.append(self._traced.output)
        return pooled, outputs[-1]
