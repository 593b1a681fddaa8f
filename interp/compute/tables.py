"""Analyses of activations, kept in the cache like everything else that is slow."""

from collections.abc import Callable

import pandas as pd

from interp.cache.stores import RecordStore
from interp.compute.keys import model_labels, model_scope
from interp.core.activations import Activations
from interp.core.digests import digest, source_digest
from interp.core.files import Cache, cache_root
from interp.media.arrays import FILE_WEIGHTS

Tables = dict[str, pd.DataFrame]


def kept_tables(acts: Activations, settings: object, compute: Callable[[], Tables], cache: Cache) -> Tables:
    """The tables that `compute` gives, from the cache until the activations, clips, settings or code change."""
    if acts._origin is None and not acts.model.weights.startswith(FILE_WEIGHTS):  # Arrays in memory have no name.
        return compute()
    inputs = acts._origin.keys.tolist() if acts._origin else None
    store = RecordStore(cache_root(cache), "tables", model_scope(acts.model), model_labels(acts.model))
    key = digest([inputs, acts.clips._digest, str(acts.site), settings, source_digest()])
    if key in store:
        (record,) = store.read([key])
        return {name: pd.DataFrame(columns).astype(dtypes) for name, (columns, dtypes) in record.items()}
    tables = compute()
    record = {name: [table.to_dict("list"), table.dtypes.astype(str).to_dict()] for name, table in tables.items()}
    with store:
        store.add(key, record)
    return tables
