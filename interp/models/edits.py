"""Edits to a residual stream, as functions of a tensor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from interp.core.steering import Projection, Steer

Edits = Mapping[int, Callable[[Tensor], Tensor]]


@dataclass(frozen=True, eq=False)
class Add:
    """Adds each row's offset to all of its tokens.

    A single input row broadcasts against the offsets, so the blocks below the first edit run once for all rows.
    """

    offsets: Float[Tensor, "row d_model"]

    def __call__(self, residual: Float[Tensor, "_ token d_model"]) -> Float[Tensor, "row token d_model"]:
        return residual + self.offsets[:, None].to(residual)


def adding(steers: Sequence[Steer | None], layers: int, d_model: int) -> Edits:
    """One row for each steer. With no steer at all, zeros at the last layer still give that many rows."""
    edited = {steer.direction.layer for steer in steers if steer} or {layers - 1}
    offsets = {layer: torch.zeros(len(steers), d_model) for layer in edited}
    for row, steer in enumerate(steers):
        if steer:
            offsets[steer.direction.layer][row] = torch.from_numpy(steer.offset)
    return {layer: Add(rows) for layer, rows in offsets.items()}


def keeping_rows(edits: Edits, rows: list[int]) -> Edits:
    return {layer: Add(edit.offsets[rows]) if isinstance(edit, Add) else edit for layer, edit in edits.items()}


def projecting(projection: Projection | None) -> Edits:
    if projection is None:
        return {}

    def project(residual: Float[Tensor, "*token d_model"]) -> Float[Tensor, "*token d_model"]:
        vector = torch.tensor(projection.vector, dtype=torch.float32, device=residual.device)
        excess = residual.float() @ vector - projection.level
        return residual - (excess[..., None] * vector).to(residual)

    return {projection.layer: project}
