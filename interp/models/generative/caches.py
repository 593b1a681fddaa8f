"""What a model keeps of the tokens that it has run: keys and values, and the states of any recurrent blocks."""

from collections.abc import Sequence
from copy import copy

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache, PreTrainedModel
from transformers.cache_utils import LinearAttentionLayer


class _RecurrentLayer(LinearAttentionLayer):
    """Replaces its state where transformers overwrites it, which would spoil forks and gradients."""

    def update_recurrent_state(self, recurrent_states: Tensor, state_idx: int = 0, **_: object) -> Tensor:
        self.recurrent_states[state_idx] = recurrent_states
        self.is_recurrent_states_initialized[state_idx] = True
        return recurrent_states

    def __copy__(self) -> "_RecurrentLayer":
        layer = _RecurrentLayer()
        layer.__dict__ = {name: copy(value) for name, value in vars(self).items()}
        # These hold the last few tokens, and the convolution itself overwrites them.
        layer.conv_states = {at: state if state is None else state.clone() for at, state in self.conv_states.items()}
        return layer


def empty_cache(module: PreTrainedModel, is_recurrent: bool) -> DynamicCache:
    if not is_recurrent:
        # Without the model's configuration a cache keeps every token, so that a sliding window can be wound back.
        return DynamicCache()
    cache = DynamicCache(config=module.config)
    cache.layers = [
        _RecurrentLayer(layer.number_of_states) if isinstance(layer, LinearAttentionLayer) else layer
        for layer in cache.layers
    ]
    return cache


def is_recurrent(cache: DynamicCache) -> bool:
    return any(isinstance(layer, _RecurrentLayer) for layer in cache.layers)


def forked(cache: DynamicCache) -> DynamicCache:
    """Make a cache that more tokens can run on while this one stays as it is. The two share their keys and values."""
    fork = copy(cache)
    fork.layers = [copy(layer) for layer in cache.layers]
    return fork


def fill_rows(cache: DynamicCache, rows: int) -> None:
    """Give the rows that branched above a block a copy of what its first row left there."""
    for layer in cache.layers:
        has = len(layer.conv_states[0] if isinstance(layer, _RecurrentLayer) else layer.keys)
        if has < rows:
            layer.reorder_cache(pad(torch.arange(has), (0, rows - has)))


def joined(caches: Sequence[DynamicCache]) -> DynamicCache:
    """Move the rows of several caches into one, padded on the left. It goes a block at a time, to spare memory."""
    width = max(cache.get_seq_length() for cache in caches)
    result = DynamicCache()
    for block in range(len(caches[0].layers)):
        layers = [cache.layers.pop(0) for cache in caches]
        keys = torch.cat([pad(each.keys, (0, 0, width - each.keys.shape[2], 0)) for each in layers])
        values = torch.cat([pad(each.values, (0, 0, width - each.values.shape[2], 0)) for each in layers])
        result.update(keys, values, block)
    return result
