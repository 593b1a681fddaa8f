"""Having the workers fill the cache, so that what follows in this process is a full hit."""

import warnings
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

from interp.cache.shelves import Shelf
from interp.compute.inputs import Inputs, Request, model_scope
from interp.core.classes import Classes
from interp.core.clips import ClipSet
from interp.core.digests import digest
from interp.core.errors import InterpError, InterpWarning
from interp.core.gate import Gate
from interp.core.model import Model, Recipe, Sourced
from interp.core.sharing import CLIENT, in_tasks, on_workers
from interp.media.scenes import sharing_frames

_CLIPS_A_TASK = 128
_ONE_AT_A_TIME = Lock()


def fill_on_workers(
    description: str,
    model: Model,
    clips: ClipSet,
    root: Path,
    shelves: Iterable[Shelf[Any]],
    prompting: tuple[str, Classes | None],
    stored: Callable[[int, Request], bool],
    task: Callable[[list[int]], Callable[[Model, ClipSet], object]],
) -> None:
    """Where workers are in use, they run `task(rows)(model, clips[rows])` on the rows that are not `stored`.

    A worker is sent the model's name and the clips' rows. It sends nothing back, and writes to the `shelves`.
    """
    if CLIENT.get() is None or not isinstance(model, Sourced):
        return
    if (recipe := model.recipe) is None:
        message = f"{model.identity.name} cannot be sent to the workers, so it runs here; save it to a folder"
        warnings.warn(message, InterpWarning, stacklevel=1)
        return
    requests = Inputs(model, root).known_requests(clips, *prompting)
    missing = [row for row, request in enumerate(requests) if request is None or not stored(row, request)]
    groups = [[missing[at] for at in group] for group in sharing_frames([clips[row] for row in missing])]
    root.mkdir(parents=True, exist_ok=True)
    shared = recipe, digest(model_scope(model.identity)), getattr(model, "gate", None), root
    on_workers(description, _run, [(task(rows), clips[rows], *shared) for rows in in_tasks(groups, _CLIPS_A_TASK)])
    for shelf in shelves:
        shelf.refresh()


def _run(
    work: Callable[[Model, ClipSet], object],
    clips: ClipSet,
    recipe: Recipe,
    scope: str,
    gate: Gate | None,
    root: Path,
) -> None:
    if not root.is_dir():
        raise InterpError(f"a worker cannot see the cache {root}; put it on a file system that all of them share")
    with _ONE_AT_A_TIME:  # A worker may have several threads, and has one model.
        model = _model(recipe, scope)
        work(model.with_gate(gate) if gate else model, clips)


@lru_cache(maxsize=1)
def _model(recipe: Recipe, scope: str) -> Any:
    model = recipe.load(**dict(recipe.arguments))
    if digest(model_scope(model.identity)) != scope:
        raise InterpError(f"a worker has other weights under the name {model.identity.name}; give all the same files")
    return model
