"""What the first token of a response says of a model's doubt, through the cache."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from interp.cache.stores import RecordStore
from interp.compute.cached import Computation, fill
from interp.compute.inputs import Inputs, Request
from interp.compute.keys import model_labels, model_scope
from interp.compute.kinds import require_generative
from interp.core.clips import ClipSet
from interp.core.files import Cache, cache_root
from interp.core.model import Model


def first_token_figures(
    model: Model, clips: ClipSet, regime: str, kind: str, cache: Cache
) -> Float[np.ndarray, "clip _"]:
    """For each clip, the figures of one `kind` that `models/generative/first_tokens.py` computes."""
    require_generative(model, "show its first token's probabilities")
    identity = model.identity
    store = RecordStore(
        cache_root(cache), "first-tokens", model_scope(identity) | {"of": kind}, model_labels(identity, kind)
    )

    def compute(inputs: Inputs, batch: Sequence[Request]) -> None:
        from interp.models.generative.first_tokens import FIGURES

        figures = FIGURES[kind](require_generative(inputs.model), list(map(inputs.build, batch)))
        for request, own in zip(batch, figures.tolist(), strict=True):
            store.add(request.key, own)

    computation = Computation("Running a rival", [store], lambda each: ((store, each.key),), compute, regime)
    return np.array(store.read([request.key for request in fill(model, clips, cache, computation)]), float)
