"""Running only the end of a prompt, on the keys and values that its beginning has left."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from transformers import DynamicCache, PreTrainedModel

from interp.models.generative.adapter import GenerativeAdapter
from interp.models.generative.batches import Batch
from interp.models.generative.masks import attention_mask


@dataclass(frozen=True, eq=False)
class Prefix:
    """The first `length` tokens of a prompt, whose keys and values are the first in `cache`."""

    cache: DynamicCache
    length: int

    def copied(self, rows_in_block: Callable[[int], int]) -> DynamicCache:
        """Make a cache of the prefix alone, with as many rows at each block as will pass through it."""
        cache = DynamicCache()
        for block, layer in enumerate(self.cache.layers):
            shape = rows_in_block(block), -1, -1, -1
            keys, values = (each[:1, :, : self.length].expand(shape) for each in (layer.keys, layer.values))
            cache.update(keys, values, block)
        return cache

    def rest_of(self, batch: Batch, module: PreTrainedModel) -> Batch:
        """Cut the prefix off a batch of one prompt."""
        ids = batch.arguments["input_ids"]
        places = torch.arange(ids.shape[1], device=ids.device)
        distances = (places[self.length :, None] - places)[None]
        masks = {group: mask[:, self.length :] for group, mask in batch.masks.items()}
        arguments = batch.arguments if masks["visual"].any() else {}
        arguments = {name: value for name, value in arguments.items() if not name.endswith("type_ids")}
        arguments |= {
            "input_ids": ids[:, self.length :],
            "position_ids": batch.arguments.get("position_ids", places[None])[..., self.length :],
            "attention_mask": attention_mask(module, distances >= 0, distances),
        }
        lengths = [length - self.length for length in batch.lengths]
        return replace(batch, arguments=arguments, lengths=lengths, masks=masks)


def reusable_length(adapter: GenerativeAdapter, batch: Batch, first_changed: int) -> int:
    """Count the tokens at a prompt's start that need not run again, if none before `first_changed` changes.

    A model places its frames' features all at once, so a prefix holds all the visual tokens or none. A recurrent
    block's state cannot be cut back to a prefix at all.
    """
    if adapter.is_recurrent:
        return 0
    visual = batch.masks["visual"][0].nonzero()
    if not len(visual) or first_changed > visual.max():
        return first_changed
    return 0 if adapter.attends_ahead or not adapter.tested else min(first_changed, int(visual.min()))
