"""Stores: folders of shards that hold one kind of result for one model and site.

There is no index and no lock. A reader lists the folder, and a writer only ever adds a whole file to it.
"""

import json
import re
import time
import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from jaxtyping import Float, Shaped

from interp.cache.gathering import Gathering
from interp.cache.shards import (
    FORMAT_VERSION,
    SET_ASIDE,
    DamagedShardError,
    InMemoryShard,
    NewerFormatError,
    Shard,
    shards_in,
    write_shard,
)
from interp.core.digests import digest
from interp.core.errors import InterpError, InterpWarning
from interp.core.files import HELD, remove_abandoned
from interp.core.identity import UNNAMED

SHARD_BYTES = 64 * 2**20
SHARD_SECONDS = 20
_ATTEMPTS = 3
# These are made again without running a model, so a full or read-only cache is no reason to stop.
_DISPENSABLE_KINDS = ("samples", "surfaces", "prompts", "sizes", "tables", "figures")

T = TypeVar("T")
Arrays = Mapping[str, Float[np.ndarray, "..."]]


def stores_folder(root: Path) -> Path:
    for folder in root.glob("v*"):
        if re.fullmatch("v[0-9]+", folder.name) and int(folder.name[1:]) > FORMAT_VERSION:
            raise NewerFormatError(folder, folder.name[1:])
    return root / f"v{FORMAT_VERSION}"


class Store(Generic[T]):
    """Values by key. `scope` is the part of the key that all share; `labels` are shown to people and key nothing.

    Add values inside `with store:`. They are published every few seconds or megabytes, and when the block ends,
    also by an error or an interrupt. With no `root`, or a scope that is `UNNAMED`, they are only held in memory.
    """

    def __init__(self, root: Path | None, kind: str, scope: Mapping[str, Any], labels: Mapping[str, str]) -> None:
        self._root = None if UNNAMED in scope else root
        self._folder = (stores_folder(root) if root else Path()) / kind / digest(scope)[:32]
        held = HELD.get()
        self._held: list[Shard] = [] if held is None else held.setdefault(self._folder, [])
        self._about = {"kind": kind, "scope": dict(scope), "labels": dict(labels)}
        self._places: dict[str, tuple[Shard, int]] = {}
        # The other places of a key that several shards hold, to fall back on.
        self._spares: dict[str, deque[tuple[Shard, int]]] = defaultdict(deque)
        self._pending: dict[str, T] = {}
        self._pending_bytes = 0
        self._published = time.monotonic()
        self._listed: set[Path] = set()
        self._shards: dict[Path, Shard] = {}
        self._stale = True

    def __reduce__(self) -> tuple[object, ...]:
        """A worker lists the folder for itself."""
        return type(self), (self._root, *self._about.values())

    def refresh(self) -> None:
        """Take in, on next use, what other processes have written."""
        self._stale = True

    def _list(self) -> None:
        self._stale = False
        if self._root is None:
            for shard in self._held:
                if shard.path not in self._listed:
                    self._index(shard)
            return
        remove_abandoned(self._folder)
        for path in shards_in(self._folder):
            if path not in self._listed:
                self._listed.add(path)
                with self._forgetting_if_unusable(path):
                    self._index(self._open(path))

    def _open(self, path: Path) -> Shard:
        return Shard(path)

    @contextmanager
    def _forgetting_if_unusable(self, path: Path) -> Iterator[None]:
        """A shard that turns out unusable is forgotten, so that its keys count as missing."""
        try:
            yield
            return
        except DamagedShardError as error:
            warnings.warn(f"{error}; it is set aside, and what it held is computed again", InterpWarning, stacklevel=1)
            with suppress(OSError):
                path.replace(path.with_suffix(SET_ASIDE))
        except PermissionError:
            warnings.warn(f"the cache shard {path} may not be read, so it is passed over", InterpWarning, stacklevel=1)
        except FileNotFoundError:  # Pruned or set aside by another process.
            pass
        with suppress(OSError):
            if not path.exists():  # Whoever computes the same values again gives them the same name.
                self._listed.discard(path)
        if shard := self._shards.pop(path, None):
            for key in shard.keys:
                self._relocate(key)

    def _relocate(self, key: str) -> None:
        """Move a key out of forgotten shards, to the next that holds it, if any does."""
        while (place := self._places.get(key)) and self._shards.get(place[0].path) is not place[0]:
            if spares := self._spares.get(key):
                self._places[key] = spares.popleft()
            else:
                del self._places[key]

    def verify(self) -> None:
        """Read every byte, and set aside what is damaged."""
        self._list()
        for shard in list(self._shards.values()):
            with self._forgetting_if_unusable(shard.path):
                shard.verify()

    def __contains__(self, key: object) -> bool:
        if self._stale:
            self._list()
        return key in self._places or key in self._pending

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._publish()

    def add(self, key: str, value: T) -> None:
        if key in self:
            return
        self._pending[key] = value
        self._pending_bytes += self._bytes(value)
        if self._pending_bytes >= SHARD_BYTES or time.monotonic() - self._published > SHARD_SECONDS:
            self._publish()

    def _publish(self) -> None:
        if self._pending:
            arrays = self._pack(list(self._pending.values()))
            self._index(self._write(list(self._pending), arrays))
        self._pending = {}
        self._pending_bytes = 0
        self._published = time.monotonic()

    def _write(self, keys: list[str], arrays: Mapping[str, Shaped[np.ndarray, "..."]]) -> Shard:
        if self._root is not None:
            try:
                return Shard(write_shard(self._root, self._folder, self._about, keys, arrays))
            except InterpError:
                if self._about["kind"] not in _DISPENSABLE_KINDS:
                    raise
        self._held.append(InMemoryShard(self._folder / f"held-{digest(keys)}", keys, arrays))
        return self._held[-1]

    def shard_of(self, key: str) -> Path:
        """Name the shard that holds a key. The keys of one shard were added in one call."""
        return next(shard.path for shard, _ in self._by_shard([key]))

    def _index(self, shard: Shard) -> None:
        self._listed.add(shard.path)
        if self._shards.setdefault(shard.path, shard) is not shard:  # Another process wrote the very same file.
            return
        for row, key in enumerate(shard.keys):
            if key in self._places:
                self._spares[key].append((shard, row))
            else:
                self._places[key] = (shard, row)

    def _by_shard(self, keys: Sequence[str]) -> Iterable[tuple[Shard, tuple[list[int], list[int]]]]:
        """For each shard that is needed: positions in `keys`, and the shard's rows for them."""
        self._publish()
        if self._stale:
            self._list()
        groups: dict[Shard, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for position, key in enumerate(keys):
            if key in self._places:
                shard, row = self._places[key]
                positions, rows = groups[shard]
                positions.append(position)
                rows.append(row)
        return groups.items()

    def _bytes(self, value: T) -> int:
        raise NotImplementedError

    def _pack(self, values: list[T]) -> dict[str, Shaped[np.ndarray, "..."]]:
        raise NotImplementedError


class ArrayStore(Store[Arrays]):
    """Each value is a set of named float32 arrays, with the same names and shapes for every key."""

    _gathering: Gathering | None = None

    def read(
        self, keys: Sequence[str], name: str, fill: Callable[[], object] = lambda: None
    ) -> Float[np.ndarray, "key ..."]:
        """One named array for each key. Only that array's bytes are touched. `fill` adds the keys that are missing."""
        for _ in range(_ATTEMPTS):
            # Only the very same tuple is sure to hold the same keys.
            if self._gathering is None or self._gathering.keys is not keys or not isinstance(keys, tuple):
                if not all(key in self for key in keys):
                    fill()
                self._gathering = Gathering(keys, self._by_shard(list(dict.fromkeys(keys))))
            if self._gathering.finds_every_key:
                result, failures = self._gathering.read(name)
                if not failures:
                    return result
                for path, error in failures.items():
                    with self._forgetting_if_unusable(path):
                        raise error
            self._gathering = None
        raise InterpError(f"what is written to {self._folder} does not come back whole; check the disk")

    def _bytes(self, value: Arrays) -> int:
        return sum(array.nbytes for array in value.values())

    def _pack(self, values: list[Arrays]) -> dict[str, Shaped[np.ndarray, "..."]]:
        return {name: np.stack([value[name] for value in values], dtype=np.float32) for name in values[0]}


class RecordStore(Store[Any]):
    """Each value is anything that JSON can hold."""

    def _open(self, path: Path) -> Shard:
        """Records are small, so they are checked at once, and a key that is present can be relied on."""
        shard = Shard(path)
        shard.verify()
        return shard

    def read(self, keys: Sequence[str]) -> list[Any]:
        found: dict[int, Any] = {}
        for shard, (positions, rows) in self._by_shard(keys):
            with self._forgetting_if_unusable(shard.path):
                records = json.loads(shard.read("records").tobytes())
                found |= {position: records[row] for position, row in zip(positions, rows, strict=True)}
        if len(found) < len(keys):
            raise InterpError(f"part of {self._folder} was removed or damaged during this run; run it again")
        return [found[position] for position in range(len(keys))]

    def _bytes(self, value: Any) -> int:
        return len(json.dumps(value))

    def _pack(self, values: list[Any]) -> dict[str, Shaped[np.ndarray, "..."]]:
        return {"records": np.frombuffer(json.dumps(values).encode(), np.uint8)}


class RaggedStore(Store[Shaped[np.ndarray, "..."]]):
    """Each value is one array of any shape, in float32 or bytes, which is read by itself."""

    def read(self, key: str) -> Shaped[np.ndarray, "..."]:
        for shard, (_, (row,)) in self._by_shard([key]):
            with self._forgetting_if_unusable(shard.path):
                return shard.read(str(row))
        raise InterpError(f"part of {self._folder} was removed or damaged; record the clips again")

    def _bytes(self, value: Shaped[np.ndarray, "..."]) -> int:
        return value.nbytes

    def _pack(self, values: list[Shaped[np.ndarray, "..."]]) -> dict[str, Shaped[np.ndarray, "..."]]:
        return {str(row): value for row, value in enumerate(values)}


class FileStore(Store[Mapping[str, bytes]]):
    """Each value is a set of named files, and has a shard to itself."""

    def read(self, key: str) -> dict[str, bytes] | None:
        for shard, _ in self._by_shard([key]):
            with self._forgetting_if_unusable(shard.path):
                return {name: shard.read(name).tobytes() for name in shard.names}
        return None

    def _bytes(self, value: Mapping[str, bytes]) -> int:
        return SHARD_BYTES

    def _pack(self, values: list[Mapping[str, bytes]]) -> dict[str, Shaped[np.ndarray, "..."]]:
        return {name: np.frombuffer(content, np.uint8) for name, content in values[0].items()}
