"""A contrastive model's embeddings of texts, through the cache."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from interp.cache.stores import ArrayStore
from interp.compute.batching import Batcher
from interp.compute.keys import model_labels, model_scope, text_key
from interp.compute.kinds import require_contrastive
from interp.core.errors import InterpError
from interp.core.files import Cache, cache_root
from interp.core.model import Model
from interp.core.progress import progress


def text_embeddings(model: Model, texts: Sequence[str], cache: Cache) -> Float[np.ndarray, "text d"]:
    """One for each text. Each is stored by itself, so a longer list costs only its new texts."""
    embedder = require_contrastive(model)
    root = cache_root(cache)
    model.prepare_cache(root)
    identity = model.identity
    store = ArrayStore(root, "texts", model_scope(identity), model_labels(identity))

    def fill() -> None:
        missing = [text for text in dict.fromkeys(texts) if text_key(text) not in store]
        with store, progress("Embedding phrases", len(missing)) as advance:
            for attempt in Batcher(model).attempts(missing):
                with attempt as batch:
                    for text, embedding in zip(batch, embedder.text_embeddings(batch), strict=True):
                        if not np.isfinite(embedding).all():
                            raise InterpError(
                                f"{text!r} gives NaN or infinity in {identity.name} ({identity.dtype}); check the "
                                "weights, or try float32"
                            )
                        store.add(text_key(text), {"embedding": embedding})
                    advance(len(batch))

    return store.read([text_key(text) for text in texts], "embedding", fill)
