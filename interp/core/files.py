"""Where the cache is, and writing a file so that readers see all of it or none of it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from interp.core.errors import InterpError

PARTIAL = ".partial"


def cache_root(cache: str | Path | None) -> Path:
    """The folder given, else `INTERP_CACHE`, else `./cache`."""
    root = Path(cache or os.environ.get("INTERP_CACHE") or "cache").expanduser().absolute()
    if root.exists() and not root.is_dir():
        raise InterpError(f"the cache {root} is a file; name a folder")
    return root


@contextmanager
def publishing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. On success it is flushed to disk and renamed to `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def publish(path: Path, content: bytes | str) -> None:
    with publishing(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)
