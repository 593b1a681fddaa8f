"""What a model keeps of the tokens that it has run: keys and values, and the states of any recurrent blocks."""

from copy import copy

import torch
from torch import Tensor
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


def forked(cache: DynamicCache) -> DynamicCache:
    """Make a cache that more tokens can run on while this one stays as it is. The two share their keys and values."""
    fork = copy(cache)
    fork.layers = [copy(layer) for layer in cache.layers]
    return fork


def repeat_single_rows(cache: DynamicCache, rows: int) -> None:
    """Give every row a copy of what was kept by the blocks below an edit, which ran on a single row."""
    for layer in cache.layers:
        kept = layer.conv_states[0] if isinstance(layer, _RecurrentLayer) else layer.keys
        if len(kept) < rows:
            layer.reorder_cache(torch.zeros(rows, dtype=torch.long))
