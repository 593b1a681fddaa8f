"""The sizes of a model's towers, through the cache, so that a full hit need not import transformers."""

from interp.cache.stores import RecordStore
from interp.compute.keys import model_labels, model_scope
from interp.compute.kinds import require_transformers
from interp.core.files import Cache, cache_root
from interp.core.model import Model
from interp.core.sites import Stack


def stack_of(model: Model, vision: bool, cache: Cache) -> Stack:
    store = RecordStore(cache_root(cache), "sizes", model_scope(model.identity), model_labels(model.identity))
    key = "vision" if vision else "own"
    if key not in store:
        stack = require_transformers(model).stack(vision)
        store.add(key, [stack.blocks, stack.d_model, stack.heads, stack.components, *stack.recurrent])
    ((blocks, d_model, heads, components, *recurrent),) = store.read([key])
    return Stack(blocks, d_model, heads, tuple(components), tuple(recurrent))
