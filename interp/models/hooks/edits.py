"""Applying edits to the tensors of a batch."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import pad

from interp.core.edits import EARLIER, Edit, Intervention, Knockout
from interp.core.errors import InterpError
from interp.core.sites import HookPoint
from interp.models.hooks.tokens import TokenMasks, from_earlier_frames, members

_GOLDEN_RATIO = 0.6180339887
_EXPONENT_BITS = 0x7F800000


def require_all_tokens(edit: Edit, where: str) -> None:
    """Refuse an edit of a token group in a place that has no prompt, where it would silently change nothing."""
    if edit.tokens != "all":
        raise InterpError(f"{where} has no token group {edit.tokens!r}; edit 'all' tokens there")


def head_columns(point: HookPoint, width: int, heads: int) -> slice:
    """Give the part of a tensor's last axis that a hook point stands for."""
    if point.head is None:
        return slice(None)
    return slice(point.head * width // heads, (point.head + 1) * width // heads)


class BatchEdits:
    """Edits that are `common` to every row of a batch, and then those that each row has as its `own`.

    At each layer of `branches` the batch grows to that many rows, by copies of its first. So the blocks below a row's
    first edit run once for all. The layer -1 is the input.
    `prompt_masks` are those of the whole prompt, in which a `Knockout` finds its keys.
    """

    def __init__(
        self,
        common: Intervention = (),
        own: Sequence[Intervention] = (),
        branches: Mapping[int, int] | None = None,
        prompt_masks: TokenMasks | None = None,
    ) -> None:
        self.common = common
        self.own = own
        self._branches = branches or {}
        self._prompt_masks = prompt_masks or {}
        self._edits_at: dict[HookPoint, list[tuple[int | None, Edit | Knockout]]] = defaultdict(list)
        self.points = {HookPoint(layer) for layer in self._branches if layer >= 0}
        for row, edits in [(None, common), *enumerate(own)]:
            for edit in edits:
                self.points.update(edit.points)
                for point in edit.points:
                    self._edits_at[point.whole].append((row, edit))

    def rows_in_block(self, layer: int) -> int:
        """Count the rows that a single input row has become by this block."""
        return max((rows for at, rows in self._branches.items() if at <= layer), default=1)

    def apply(
        self, point: HookPoint, values: Float[Tensor, "_ token d"], masks: TokenMasks | None = None, heads: int = 0
    ) -> Float[Tensor, "_ token d"]:
        """Apply the edits that belong at this hook point to its tensor, which may hold the outputs of `heads` heads."""
        missing = max(self._branches.get(point.layer, 0) - len(values), 0)
        if not missing and point not in self._edits_at:
            return values
        edited = torch.cat([values, values[:1].expand(missing, -1, -1)])
        for owner, edit in self._edits_at.get(point, ()):
            assert isinstance(edit, Edit)
            columns = head_columns(edit.point, values.shape[-1], heads)
            chosen = members(masks, edit.tokens, values.shape[1], point.vision).expand(len(edited), -1)
            for row in range(len(edited)) if owner is None else [owner]:
                if len(tokens := chosen[row].nonzero()[:, 0]):
                    result = called(edit, edited[row, tokens, columns].float())
                    edited[row, tokens, columns] = rounded(result, values.dtype)
        return edited

    def blocked(
        self, point: HookPoint, masks: TokenMasks | None, rows: int, queries: int, keys: int
    ) -> Bool[Tensor, "row 1 query key"]:
        """Mark what each row's tokens may not attend to in this block. The queries are the last of the keys."""
        blocked = torch.zeros(rows, 1, queries, keys, dtype=torch.bool)
        prompt_length = self._prompt_masks["prompt"].shape[1]
        for row, edit in self._edits_at[point]:
            assert isinstance(edit, Knockout)
            if edit.keys == EARLIER:
                across = pad(from_earlier_frames(self._prompt_masks, edit.tokens), (0, keys - prompt_length) * 2)
                blocked[slice(None) if row is None else row] |= across[-queries:]
                continue
            in_prompt = members(self._prompt_masks, edit.keys, prompt_length)[0]
            hidden = pad(in_prompt, (0, keys - prompt_length), value=bool(members(None, edit.keys, 1)))
            blocked[slice(None) if row is None else row] |= members(masks, edit.tokens, queries)[0, :, None] & hidden
        blocked[..., range(queries), range(keys - queries, keys)] = False
        return blocked


def called(edit: Edit, values: Float[Tensor, "token d"]) -> Float[Tensor, "token d"]:
    """Call an edit's function, which may be a user's."""
    result = edit.function(values)
    if not isinstance(result, Tensor) or result.shape != values.shape:
        given = f"shape {tuple(result.shape)}" if isinstance(result, Tensor) else f"a {type(result).__name__}"
        raise InterpError(
            f"the edit at layer {edit.point.layer} returned {given}; it must return a tensor of the shape that it was "
            f"given, {tuple(values.shape)}"
        )
    return result.to(values)


def rounded(exact: Float[Tensor, "token d"], dtype: torch.dtype) -> Float[Tensor, "token d"]:
    """Round to half precision so that the errors cancel. To the nearest value, a small dose would be lost whole.

    A value that lies a share s of the way from one step to the next goes up with a chance of s. Its column and its
    size stand in for chance, so the same input always gives the same result, and one on a step stays as it is.
    """
    if dtype == torch.float32:
        return exact
    kind = torch.finfo(dtype)
    plain = exact.detach()
    power_of_two = (plain.view(torch.int32) & _EXPONENT_BITS).view(torch.float32)
    step = power_of_two.clamp(min=max(kind.tiny, 1e-30)) * kind.eps
    below = (plain / step).floor()
    columns = torch.arange(plain.shape[1], device=plain.device)
    chance = (columns * _GOLDEN_RATIO % 1 + below * 2**0.5) % 1
    return ((below + (plain / step - below > chance)) * step + (exact - plain)).to(dtype)
