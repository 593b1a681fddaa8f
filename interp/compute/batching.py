"""Working through items in batches that shrink when memory runs out."""

import gc
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from interp.core.errors import InterpError, InterpWarning, is_out_of_memory
from interp.core.model import Model

T = TypeVar("T")


class Batcher:
    """Gives a model batches of its `batch_size`, and halves that for good whenever memory runs out."""

    def __init__(self, model: Model, size: int | None = None) -> None:
        self._model = model
        self._size = size or model.batch_size
        self._fitted = False

    def attempts(self, items: Sequence[T]) -> Iterator[AbstractContextManager[Sequence[T]]]:
        """Use each as `with attempt as batch:`, in which it is the model's turn. A batch that fails comes again."""
        done = 0
        while done < len(items):
            batch = items[done : done + self._size]
            yield self._attempt(batch)
            if self._fitted:
                done += len(batch)
                continue
            gc.collect()
            if len(batch) == 1:
                raise InterpError(
                    "one input alone does not fit in memory; use fewer frames or pixels, a smaller dtype, or "
                    "device 'auto'. What was finished is kept"
                )
            self._size = len(batch) // 2
            warnings.warn(f"out of memory; going on with batches of {self._size}", InterpWarning, stacklevel=1)

    @contextmanager
    def _attempt(self, batch: Sequence[T]) -> Iterator[Sequence[T]]:
        self._fitted = False
        with self._model.turn():
            try:
                yield batch
            except (MemoryError, RuntimeError) as error:
                if not is_out_of_memory(error):
                    raise
            else:
                self._fitted = True
