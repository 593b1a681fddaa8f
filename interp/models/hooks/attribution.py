"""Replacements to first order, from one backward pass."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from interp.core.edits import Replace
from interp.core.sites import HookPoint
from interp.models.hooks.edits import BatchEdits, head_columns
from interp.models.hooks.tokens import TokenMasks, members


class Attribution(BatchEdits):
    """Applies every replacement to one row as x ← x + w · (replacement − x), with each w at 0.

    So the pass is unchanged, and a result's derivative by an edit's w is that edit's effect to first order.
    """

    needs_gradients = True

    def __init__(self, edits: Sequence[Replace]) -> None:
        super().__init__([tuple(edits)])
        self._weights = {edit: torch.zeros((), requires_grad=True) for edit in edits}

    def apply(
        self, point: HookPoint, values: Float[Tensor, "_ token d"], masks: TokenMasks | None = None, heads: int = 0
    ) -> Float[Tensor, "_ token d"]:
        plain = values.detach()
        for _, edit in self._edits_at.get(point, ()):
            assert isinstance(edit, Replace)
            columns = head_columns(edit.point, values.shape[-1], heads)
            chosen = members(masks, edit.tokens, values.shape[1], point.vision).to(values.device)
            step = torch.zeros_like(plain)
            step[..., columns] = self._replaced(edit, plain[..., columns], chosen, masks is None) - plain[..., columns]
            values = values + self._weights[edit] * step
        return values

    def effects(self, result: Float[Tensor, ""]) -> list[float]:
        """Give each edit's effect on a result of the passes so far."""
        if not result.requires_grad:  # It was read below all the edits.
            return [0.0] * len(self._weights)
        slopes = torch.autograd.grad(result, list(self._weights.values()), retain_graph=True, materialize_grads=True)
        return [float(slope) for slope in slopes]
