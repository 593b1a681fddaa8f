"""The one loop that fills the cache with what a model has yet to compute, here or on workers."""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from interp.cache.stores import Store
from interp.compute.batching import Batcher
from interp.compute.inputs import Inputs, Request
from interp.compute.remote import Work, run_on_workers, workers_recipe
from interp.core.classes import Classes
from interp.core.clips import ClipSet
from interp.core.model import Model, ModelInput
from interp.core.progress import progress

Entry = tuple[Store[Any], str]
"""A store, and a key in it."""


@dataclass(frozen=True)
class Computation:
    """One kind of result that a model gives for a request.

    A request is done when the cache holds all its `entries`. `compute` runs the model on a batch of at most
    `batch_size` requests that are not, and adds the results to the `stores`. `on_worker` gives the function that does
    the same work for some of the clips in another process. With `needs_pixels`, the inputs hold pixels even where the
    cache keeps encoded frames.
    """

    description: str
    stores: Collection[Store[Any]]
    entries: Callable[[Request], tuple[Entry, ...]]
    batch_size: int
    compute: Callable[[Sequence[Request], list[ModelInput]], None]
    on_worker: Callable[[ClipSet], Work]
    needs_pixels: bool = False

    def is_done(self, request: Request) -> bool:
        return all(key in store for store, key in self.entries(request))


class Filler:
    """Puts some clips to one model, under a regime or with classes to choose from.

    What the regimes `alongside` lack is computed too, so that one pass over a video serves the prompts of all of them.
    Call `fill_on_workers` before anything else, so that with workers this process need not load even a tokenizer.
    """

    def __init__(
        self,
        model: Model,
        clips: ClipSet,
        root: Path,
        regime: str,
        classes: Classes | None = None,
        alongside: Sequence[str] = (),
    ) -> None:
        self._model = model
        self._clips = clips
        self._root = root
        self._regime = regime
        self._classes = classes
        self._other_regimes = [other for other in alongside if other != regime]

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self._model, self._root)

    @cached_property
    def requests(self) -> list[Request]:
        """One for each clip. Videos and prompts that the cache has not seen are decoded and rendered."""
        return self.inputs.requests(self._clips, self._regime, self._classes)

    def fill_on_workers(self, computation: Computation) -> None:
        """Does nothing unless workers are in use, and can load the model."""
        recipe = workers_recipe(self._model)
        if recipe is None:
            return
        inputs = Inputs(self._model, self._root)
        known = [
            inputs.known_requests(self._clips, each, self._classes) for each in (self._regime, *self._other_regimes)
        ]
        missing = [
            clip
            for clip, *requests in zip(self._clips, *known, strict=True)
            if not all(request and computation.is_done(request) for request in requests)
        ]
        run_on_workers(computation.description, self._model, recipe, missing, self._root, computation.on_worker)
        for store in computation.stores:
            store.refresh()

    def fill(self, computation: Computation) -> None:
        """Compute in this process whatever is still missing, once for each distinct input."""
        missing = {computation.entries(each): each for each in self.requests if not computation.is_done(each)}
        for regime in self._other_regimes if missing else ():
            others = self.inputs.requests(self._clips, regime, self._classes)
            missing |= {computation.entries(each): each for each in others if not computation.is_done(each)}
        ordered = self.inputs.prepare(missing.values(), pixels=computation.needs_pixels)
        with ExitStack() as stack, progress(computation.description, len(ordered)) as advance:
            for store in computation.stores:
                stack.enter_context(store)

            def run(batch: Sequence[Request]) -> None:
                computation.compute(batch, [self.inputs.build(request, computation.needs_pixels) for request in batch])
                advance(len(batch))

            Batcher(computation.batch_size).run(ordered, run)
