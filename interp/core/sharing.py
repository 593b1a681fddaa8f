"""Sharing work out: to the Dask workers in use, or by the shards of a job array."""

import re
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from interp.core.errors import InterpError
from interp.core.progress import progress, unreported

T = TypeVar("T")
CLIENT: ContextVar[Any] = ContextVar("client", default=None)
"""The `distributed.Client` of the innermost `interp.workers` block."""
_TASKS_A_WORKER = 4


def in_tasks(groups: Sequence[Sequence[T]], largest: int) -> list[list[T]]:
    """Whole groups, joined into a few tasks for each worker, of about `largest` items at most."""
    workers = max(len(CLIENT.get().nthreads()), 1)
    # A cluster that is still starting has no workers yet, so the size is bounded too.
    size = min(largest, sum(map(len, groups)) // (_TASKS_A_WORKER * workers))
    tasks: list[list[T]] = []
    for group in groups:
        if not tasks or len(tasks[-1]) >= size:
            tasks.append([])
        tasks[-1] += group
    return tasks


def on_workers(description: str, function: Callable[..., T], tasks: Sequence[tuple[Any, ...]]) -> list[T]:
    """Call the function on each task's arguments, and return the results in order.

    Dask gives the task of a worker that dies to another.
    """
    from distributed import KilledWorker, as_completed

    client = CLIENT.get()
    # Wrapped, because Dask would take apart and rebuild any dataclass, list or tuple among a task's arguments.
    futures = [client.submit(_Task(function, task), pure=False) for task in tasks]
    try:
        with progress(f"{description}, in tasks", len(futures)) as advance:
            for future in as_completed(futures, loop=client.loop):
                future.result()
                advance(1)
        return client.gather(futures)
    except KilledWorker as error:
        raise InterpError(
            "several workers died on the same task, most likely for lack of memory; start fewer, or give them more. "
            "What was finished is kept"
        ) from error
    finally:
        client.cancel(futures)


class _Task:
    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._function = function
        self._arguments = arguments

    def __call__(self) -> Any:
        with unreported():
            return self._function(*self._arguments)


@dataclass(frozen=True)
class Share:
    """Part `index` of `count`, for one job of an array."""

    index: int
    count: int

    @classmethod
    def parse(cls, text: str) -> "Share":
        part = re.fullmatch(r"([0-9]+)/([0-9]+)", text)
        if not part or int(part[1]) >= int(part[2]):
            raise InterpError(f"--shard is {text!r}; write I/N with I from 0 to N - 1, such as 0/4")
        return cls(int(part[1]), int(part[2]))

    def of(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.index :: self.count]

    def turns(self) -> list["Share"]:
        """Every part, from this one on: the order in which to do work that every job needs the whole of.

        Jobs that run together then find most of the other parts done, and none has to wait for another.
        """
        return [Share((self.index + step) % self.count, self.count) for step in range(self.count)]

    def first(self, items: Sequence[T]) -> list[T]:
        """All the items, in the order of `turns`."""
        return [item for turn in self.turns() for item in turn.of(items)]


WHOLE = Share(0, 1)
