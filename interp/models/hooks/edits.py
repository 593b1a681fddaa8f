"""Applying edits to the tensors of a batch."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import pad

from interp.core.edits import Add, Edit, Erase, Intervention, MaskAttention, Project, Replace, edits_of
from interp.core.errors import InterpError
from interp.core.sites import HookPoint
from interp.models.hooks.tokens import TokenMasks, members


def require_all_tokens(edit: Edit | None, where: str) -> None:
    """Refuse an edit of a token group in a place that has no prompt, where it would silently change nothing."""
    if edit is not None and edit.tokens != "all":
        raise InterpError(f"{where} has no token group {edit.tokens!r}; edit 'all' tokens there")


def head_columns(point: HookPoint, width: int, heads: int) -> slice:
    """Give the part of a tensor's last axis that a hook point stands for."""
    if point.head is None:
        return slice(None)
    return slice(point.head * width // heads, (point.head + 1) * width // heads)


class BatchEdits:
    """An intervention for each row of a batch. A single one serves every row.

    A single input row branches into a row for each intervention, so the blocks before the first edit run once for all.
    `hook_points` are where that and the edits happen, and `points` the whole tensors that those are part of, in order.
    `token_groups` are those that are edited.
    `rounding_errors` has each row's error from half precision in its first pass, as a share of the change.
    """

    needs_gradients = False

    def __init__(
        self,
        interventions: Sequence[Intervention] = (),
        branch_at: HookPoint | None = None,
        *,
        staggered: bool = False,
        prompt_masks: TokenMasks | None = None,
    ) -> None:
        """Work out where the rows branch.

        Args:
            interventions: One for each row.
            branch_at: Where the rows branch if none has an edit.
            staggered: Each row leaves the first only at the layer of its own first edit. The first row must have none,
                and the others must be in the order of those layers.
            prompt_masks: The token groups of the whole prompt, which a `MaskAttention` finds its keys in.
        """
        self._rows = [edits_of(each) for each in interventions]
        self._prompt_masks = prompt_masks
        self._edits_at: dict[HookPoint, list[tuple[int, Edit]]] = defaultdict(list)
        for row, edits in enumerate(self._rows):
            for edit in edits:
                self._edits_at[edit.point.whole].append((row, edit))
        self._rows_from = self._branches(branch_at, staggered)
        self.points = sorted({*self._edits_at, *self._rows_from})
        self.hook_points = {*self._rows_from, *(edit.point for edits in self._rows for edit in edits)}
        self.token_groups = sorted({edit.tokens for edits in self._rows for edit in edits})
        self.rounding_errors = [0.0] * len(self._rows)
        self._measured: set[HookPoint] = set()
        self._reply_tokens = slice(None)

    def _branches(self, branch_at: HookPoint | None, staggered: bool) -> dict[HookPoint, int]:
        """Give each point at which the batch grows, with its number of rows from there on."""
        if len(self._rows) <= 1:
            return {}
        firsts = {row: min(edit.point.layer for edit in edits) for row, edits in enumerate(self._rows) if edits}
        if staggered:
            return {HookPoint(layer): row + 1 for row, layer in firsts.items()}
        point = HookPoint(min(firsts.values())) if firsts else branch_at
        return {} if point is None else {point: len(self._rows)}

    def rows_in_block(self, layer: int) -> int:
        """Count the rows that a single input row has become by this block."""
        return max((rows for point, rows in self._rows_from.items() if point.layer <= layer), default=1)

    def apply(
        self, point: HookPoint, values: Float[Tensor, "_ token d"], masks: TokenMasks | None = None, heads: int = 0
    ) -> Float[Tensor, "_ token d"]:
        """Apply the edits that belong at this hook point to its tensor, which may hold the outputs of `heads` heads."""
        missing = self._rows_from.get(point, 0) - len(values)
        if missing <= 0 and point not in self._edits_at:
            return values
        edited = torch.cat([values, values[:1].expand(max(missing, 0), -1, -1)])
        for row, edit in self._edits_at.get(point, ()):
            rows = slice(None) if len(self._rows) == 1 else slice(row, row + 1)
            columns = head_columns(edit.point, values.shape[-1], heads)
            chosen = members(masks, edit.tokens, values.shape[1], point.vision)
            # Where there are several interventions, all rows have the same prompt.
            chosen = (chosen if len(self._rows) == 1 else chosen[:1]).to(values.device)
            edited[rows, :, columns] = self._edited(row, edit, edited[rows, :, columns], chosen, masks is None)
        self._measured.add(point)
        return edited

    def _edited(
        self, row: int, edit: Edit, values: Float[Tensor, "rows token d"], chosen: Bool[Tensor, "_ _"], in_reply: bool
    ) -> Float[Tensor, "rows token d"]:
        if isinstance(edit, Replace):
            return self._replaced(edit, values, chosen, in_reply)
        assert not isinstance(edit, MaskAttention)
        change = _change(edit, values) * chosen[..., None]
        edited = values + change.to(values.dtype)
        if edit.point.whole not in self._measured and values.dtype != torch.float32:
            error = _rounding_error(values[0], edited[0], change.expand_as(edited)[0])
            self.rounding_errors[row] = max(self.rounding_errors[row], error)
        return edited

    def blocked(
        self, point: HookPoint, masks: TokenMasks | None, rows: int, queries: int, keys: int
    ) -> Bool[Tensor, "row 1 query key"]:
        """Mark what each row's tokens may not attend to in this block. The queries are the last of the keys."""
        blocked = torch.zeros(rows, 1, queries, keys, dtype=torch.bool)
        assert self._prompt_masks is not None
        prompt_length = self._prompt_masks["prompt"].shape[1]
        for row, edit in self._edits_at[point]:
            assert isinstance(edit, MaskAttention)
            in_prompt = members(self._prompt_masks, edit.keys, prompt_length)[0]
            hidden = pad(in_prompt, (0, keys - prompt_length), value=bool(members(None, edit.keys, 1)))
            blocked[row] |= members(masks, edit.tokens, queries)[0, :, None] & hidden
        blocked[..., range(queries), range(keys - queries, keys)] = False
        return blocked

    def of_rows(self, rows: Sequence[int]) -> "BatchEdits":
        """Keep the edits of these rows, once the others have left the batch."""
        if len(self._rows) <= 1:
            return self
        return BatchEdits([self._rows[row] for row in rows], prompt_masks=self._prompt_masks)

    def of_reply_tokens(self, tokens: slice) -> "BatchEdits":
        """Give the same edits for a pass that holds only these of the tokens that a `Replace` has reply values for."""
        edits = copy(self)
        edits._reply_tokens = tokens
        return edits

    def _replaced(
        self, edit: Replace, values: Float[Tensor, "rows token d"], chosen: Bool[Tensor, "_ _"], in_reply: bool
    ) -> Float[Tensor, "rows token d"]:
        replacement = edit.reply_values[self._reply_tokens] if in_reply else edit.prompt_values
        result = values.clone()
        result[:, chosen[0]] = torch.from_numpy(replacement).to(values)
        return result


def _change(edit: Add | Project | Erase, values: Float[Tensor, "rows token d"]) -> Float[Tensor, "#rows #token d"]:
    """Compute what is to be added to `values`, in float32."""
    if isinstance(edit, Add):
        return torch.tensor(edit.offset, dtype=torch.float32, device=values.device)[None, None]
    vector = torch.tensor(edit.vector, dtype=torch.float32, device=values.device)
    if isinstance(edit, Erase):
        mean, reader = (torch.tensor(each).to(vector) for each in (edit.mean, edit.reader))
        return -((values.float() - mean) @ reader)[..., None] * (edit.share * vector)
    return -(values.float() @ vector - edit.level)[..., None] * (edit.share * vector)


@torch.no_grad()
def _rounding_error(
    before: Float[Tensor, "token d"], after: Float[Tensor, "token d"], change: Float[Tensor, "token d"]
) -> float:
    """Measure Σ‖after − before − change‖ / Σ‖change‖ over the tokens."""
    intended = float(change.norm(dim=-1).sum())
    error = float((after.float() - before.float() - change).norm(dim=-1).sum())
    return error / intended if intended else 0.0
