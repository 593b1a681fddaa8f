"""A direction read as tokens, through the unembedding."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from interp.cache.stores import RecordStore
from interp.compute.keys import model_labels, model_scope, promoted_tokens_key
from interp.compute.kinds import require_generative
from interp.core.arguments import public
from interp.core.errors import AbsentModelError, InterpWarning, require_at_least
from interp.core.files import Cache, cache_root
from interp.core.model import Model
from interp.methods.probing.direction import Direction, require_nonzero, require_own_direction
from interp.models.generative.undertrained import promoted


@public
def promoted_tokens(model: Model, direction: Direction, *, count: int = 10, cache: Cache = None) -> pd.DataFrame:
    """List the tokens whose logits a direction raises most, and those that it lowers most.

    The direction goes straight through the final norm and the unembedding, so what later blocks would make of it is
    left out. So are the tokens that the unembedding shows to be under-trained.

    Args:
        model: The model that the direction came from.
        direction: From `interp.mean_differences`.
        count: How many tokens to list on each side.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        One row for each token, with its `effect` (`raised` or `lowered`), its `rank`, and its `logit` relative to the
        mean over the vocabulary. `filtered` is always true.
    """
    generative = require_generative(model)
    require_own_direction(model.identity, direction)
    require_at_least("count", count, 1)
    require_nonzero(direction)
    root = cache_root(cache)
    model.prepare_cache(root)
    # interp 0.2.0 left out any scaling of the logits, which only an architecture with no tests can have.
    scope = model_scope(model.identity) | ({} if generative.is_vouched_for else {"logits": "the model's own"})
    store = RecordStore(root, "tokens", scope, model_labels(model.identity))
    key = promoted_tokens_key(direction.vector, count)
    if key not in store:
        with model.turn(), store:
            store.add(key, promoted(generative, direction.vector, count))
    tokens = pd.DataFrame(store.read([key])[0], columns=["token", "logit"])
    per_side = len(tokens) // 2
    labels = {
        "source": direction.source,
        "layer": direction.layer,
        "effect": np.repeat(["raised", "lowered"], per_side),
        "rank": np.tile(np.arange(1, per_side + 1), 2),
    }
    return pd.DataFrame(labels).join(tokens).assign(filtered=True)


def token_tables(model: Model, directions: Sequence[Direction], cache: Cache) -> dict[str, pd.DataFrame]:
    """A study's table `tokens`. Its other tables may be all in the cache, so they are not lost for want of weights."""
    try:
        return {"tokens": pd.concat(promoted_tokens(model, each, cache=cache) for each in directions)}
    except AbsentModelError:
        warnings.warn("tokens.csv is left out, since it needs the model's weights", InterpWarning, stacklevel=1)
        return {}
