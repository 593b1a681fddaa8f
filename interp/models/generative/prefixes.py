"""What the first tokens of a prompt leave behind, so that only its end need run."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache

from interp.core.sites import HookPoint

KEPT_BYTES = 512 * 2**20

Piece = tuple[str, dict[HookPoint, Tensor]]
"""A name for all that a part of a prompt depends on, and what was read of it. The last or an edited one has none."""


@dataclass(frozen=True, eq=False)
class Prefix:
    """A prompt's first tokens: their `keys` and `values` in each block that has any, and what was read of them.

    `sums` has, for each layer that was pooled, their part in each of the `LANGUAGE_POOLINGS`.
    """

    keys: Sequence[Float[Tensor, "_ _ _"]]
    values: Sequence[Float[Tensor, "_ _ _"]]
    sums: dict[int, Float[Tensor, "_ _"]]
    pieces: Sequence[Piece]

    @property
    def length(self) -> int:
        return self.keys[0].shape[1] if self.keys else 0

    @property
    def size(self) -> int:
        read = (each for _, piece in self.pieces for each in piece.values())
        return sum(each.nbytes for each in (*self.keys, *self.values, *self.sums.values(), *read))


NO_PREFIX = Prefix((), (), {}, ())


class KeptPrefixes(OrderedDict[Hashable, Prefix]):
    """The unedited prefixes that one model used last: up to `KEPT_BYTES` of them, and always the very last."""

    _bytes = 0

    def keep(self, key: Hashable, prefix: Prefix) -> None:
        if key not in self:
            self[key] = prefix
            self._bytes += prefix.size
        self.move_to_end(key)
        while self._bytes > KEPT_BYTES and len(self) > 1:
            self._bytes -= self.popitem(last=False)[1].size


def cache_of(prefixes: Sequence[Prefix], rows_in_block: Callable[[int], int]) -> DynamicCache:
    """Make a cache with a row for each prefix, padded on the left. A single one fills every row of each block."""
    width = max(prefix.length for prefix in prefixes)

    def joined(parts: list[Tensor], rows: int) -> Tensor:
        if all(part is parts[0] for part in parts):
            return parts[0].expand(rows, -1, -1, -1)
        return torch.stack([pad(part, (0, 0, width - part.shape[1], 0)) for part in parts])

    cache = DynamicCache()
    for block in range(len(prefixes[0].keys)):
        rows = max(len(prefixes), rows_in_block(block))
        keys = joined([prefix.keys[block] for prefix in prefixes], rows)
        cache.update(keys, joined([prefix.values[block] for prefix in prefixes], rows), block)
    return cache
