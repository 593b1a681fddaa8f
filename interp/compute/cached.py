"""The one driver: it fills the cache with what a model has yet to compute, here or on Dask workers."""

import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

from interp.cache.stores import Store
from interp.compute.batching import Batcher
from interp.compute.inputs import Inputs, Request
from interp.compute.keys import model_scope
from interp.core.classes import Classes
from interp.core.clips import ClipSet
from interp.core.edits import Edit
from interp.core.errors import InterpError, InterpWarning
from interp.core.files import Cache, cache_root
from interp.core.identity import UNNAMED
from interp.core.model import Model, PromptGate, Recipe
from interp.core.progress import progress
from interp.core.sharing import CLIENT, in_tasks, on_workers
from interp.media.scenes import sharing_frames
from interp.models.local_model import LocalModel

Entry = tuple[Store[Any], str]
"""A store, and a key in it."""

_CLIPS_A_TASK = 128
_ONE_AT_A_TIME = Lock()


@dataclass(frozen=True, eq=False)
class Computation:
    """One kind of result that a model gives for a clip, under a `regime` or with `classes` to choose from.

    A request is done when the cache holds all its `entries`. `compute` runs the model of its `Inputs` on a batch of
    requests that are not, and adds the results to the `stores`. Both go to workers, so neither may refer to a model.
    With `one_by_one`, a batch is one request. With `pixels`, inputs hold those even where frames' features are cached.
    What the regimes `alongside` lack is computed too, so that one pass over a video serves all their prompts.
    """

    description: str
    stores: Collection[Store[Any]]
    entries: Callable[[Request], tuple[Entry, ...]]
    compute: Callable[[Inputs, Sequence[Request]], None]
    regime: str
    classes: Classes | None = None
    alongside: Sequence[str] = ()
    one_by_one: bool = False
    pixels: bool = False

    def is_done(self, request: Request | None) -> bool:
        return request is not None and all(key in store for store, key in self.entries(request))

    @property
    def regimes(self) -> list[str]:
        return list(dict.fromkeys([self.regime, *self.alongside]))


def fill(model: Model, clips: ClipSet, cache: Cache, computation: Computation) -> list[Request]:
    """Compute whatever is missing, once for each distinct input, and return each clip's request."""
    fill_on_workers(model, clips, cache, computation)
    inputs = Inputs(model, cache, computation.pixels)
    requests = inputs.requests(clips, computation.regime, computation.classes)
    if all(map(computation.is_done, requests)):
        return requests
    others = [
        each for regime in computation.regimes[1:] for each in inputs.requests(clips, regime, computation.classes)
    ]
    missing = {computation.entries(each): each for each in (*requests, *others) if not computation.is_done(each)}
    ordered = inputs.prepare(missing.values())
    with ExitStack() as stack, progress(computation.description, len(ordered)) as advance:
        for store in computation.stores:
            stack.enter_context(store)
        for attempt in Batcher(model, 1 if computation.one_by_one else None).attempts(ordered):
            with attempt as batch:
                computation.compute(inputs, batch)
                advance(len(batch))
    return requests


def fill_on_workers(model: Model, clips: ClipSet, cache: Cache, computation: Computation) -> None:
    """Have any workers in use do the work, for which this process loads not even a tokenizer."""
    if CLIENT.get() is None or not isinstance(model, LocalModel):
        return
    root, scope = cache_root(cache), model_scope(model.identity)
    if model.recipe is None or root is None or UNNAMED in scope:
        advice = "save it to a folder" if model.recipe is None else "workers need a cache, and a key for each edit"
        message = f"{model.identity.name} cannot be sent to the workers, so it runs here; {advice}"
        warnings.warn(message, InterpWarning, stacklevel=1)
        return
    inputs = Inputs(model, root)
    known = [inputs.known_requests(clips, regime, computation.classes) for regime in computation.regimes]
    missing = [clip for clip, *own in zip(clips, *known, strict=True) if not all(map(computation.is_done, own))]
    root.mkdir(parents=True, exist_ok=True)
    # Clips that share frames stay in one part, so that no frame is encoded twice.
    parts = [ClipSet(missing[row] for row in rows) for rows in in_tasks(sharing_frames(missing), _CLIPS_A_TASK)]
    tasks = [(model.recipe, model.edits, model.gate, scope, part, root, computation) for part in parts]
    on_workers(computation.description, _fill_as_a_worker, tasks)
    for store in computation.stores:
        store.refresh()


def _fill_as_a_worker(
    recipe: Recipe,
    edits: Sequence[Edit],
    gate: PromptGate | None,
    scope: dict[str, Any],
    clips: ClipSet,
    root: Path,
    computation: Computation,
) -> None:
    if not root.is_dir():
        raise InterpError(f"a worker cannot see the cache {root}; put it on a file system that all of them share")
    with _ONE_AT_A_TIME:  # A worker may have several threads, and has one model.
        model = _loaded(recipe, scope["weights"]).with_(edits, gate)
        if model_scope(model.identity) != scope:
            raise InterpError(
                f"a worker has other weights under the name {model.identity.name}; give all the same files"
            )
        fill(model, clips, root, computation)


@lru_cache(maxsize=1)
def _loaded(recipe: Recipe, weights: str) -> Model:
    """A folder whose `weights` have changed is loaded again."""
    return recipe.load(**dict(recipe.arguments))
