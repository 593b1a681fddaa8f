"""What the first tokens of a prompt leave behind, so that only its end need run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache

from interp.models.generative.adapter import GenerativeAdapter


@dataclass(frozen=True, eq=False)
class Prefix:
    """The `keys` and `values` of a prompt's first tokens, for each block that has any.

    Where residuals are to be pooled, `sums` has these tokens' part in each of the `LANGUAGE_POOLINGS`.
    """

    keys: Sequence[Float[Tensor, "_ _ _"]]
    values: Sequence[Float[Tensor, "_ _ _"]]
    sums: Float[Tensor, "layer pooling d_model"] | None = None

    @property
    def length(self) -> int:
        return self.keys[0].shape[1]


def prefix_in(cache: DynamicCache, row: int, tokens: slice) -> Prefix:
    """View some tokens of one row of a cache."""
    keys = [layer.keys[row, :, tokens] for layer in cache.layers]
    return Prefix(keys, [layer.values[row, :, tokens] for layer in cache.layers])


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


def reusable_length(adapter: GenerativeAdapter, is_visual: Bool[Tensor, " token"], first_changed: int) -> int:
    """Count the tokens at a prompt's start that need not run again, if none before `first_changed` changes.

    A model places its frames' features all at once, so a prefix holds all the visual tokens or none. A recurrent
    block's state cannot be cut back to a prefix at all.
    """
    if adapter.is_recurrent:
        return 0
    visual = is_visual.nonzero()
    if not len(visual) or first_changed > visual.max():
        return first_changed
    return 0 if adapter.attends_ahead or not adapter.tested else min(first_changed, int(visual.min()))
