"""Where the cache is, and writing a file so that readers see all of it or none of it."""

import os
import re
import shutil
import socket
import stat
import tempfile
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from interp.core.errors import InterpError

PARTIAL = ".partial"
_PARTIAL_NAME = re.compile(rf"\.(?P<machine>[0-9a-f]{{8}})(?P<process>[0-9a-f]{{8}})[0-9a-f]{{16}}\{PARTIAL}")
_ABANDONED_AFTER_SECONDS = 3600


Cache = str | Path | bool | None
"""A cache folder. None is `INTERP_CACHE`, else `./cache`, and False is no cache."""

HELD: ContextVar[dict[object, list[Any]] | None] = ContextVar("held", default=None)
"""What the public function that is running has computed and may not store. It is dropped when that function ends."""


def cache_root(cache: Cache) -> Path | None:
    if cache is False:
        return None
    named = None if cache is True else cache
    root = Path(named or os.environ.get("INTERP_CACHE") or "cache").expanduser().absolute()
    if root.exists() and not root.is_dir():
        raise InterpError(f"the cache {root} is a file; name a folder")
    return root


def folder_for_files(cache: Cache) -> Path:
    """Where files go that must exist, such as simulated videos. With no cache, they last as long as the process."""
    return cache_root(cache) or Path(_scratch().name)


_scratch = cache(tempfile.TemporaryDirectory)


def require_writable(folder: Path) -> None:
    """Raise now, before any slow work, if this output folder could not be written."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InterpError(f"cannot write to {folder} ({error.strerror}); choose another --out") from error


def _machine() -> str:
    """Name the processes whose ids this one can look up: those of its host, and on Linux of its container."""
    names = socket.gethostname() + Path("/proc/self/ns/pid").resolve().name
    return f"{zlib.crc32(names.encode()):08x}"


def _partial_in(folder: Path) -> Path:
    """Make a temporary name that says who writes to it."""
    return folder / f".{_machine()}{os.getpid():08x}{uuid.uuid4().hex[:16]}{PARTIAL}"


def is_abandoned(path: Path) -> bool:
    """Tell whether this is a temporary path whose writer has ended. Another machine's is, after an idle hour."""
    import psutil

    name = _PARTIAL_NAME.fullmatch(path.name)
    if name and name["machine"] == _machine():
        return not psutil.pid_exists(int(name["process"], 16))
    with suppress(FileNotFoundError):  # Its writer has just finished.
        return bool(name) and time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS
    return False


def remove_abandoned(folder: Path) -> None:
    """Remove what killed writers have left in a folder, as far as this user may."""
    with suppress(OSError):
        for path in filter(is_abandoned, folder.glob(f".*{PARTIAL}")):
            with suppress(OSError):
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()


# A listing for each of many files would take longer than writing them.
_remove_abandoned_once = cache(remove_abandoned)


@contextmanager
def staging_in(folder: Path) -> Iterator[Path]:
    """Yield an empty temporary folder inside this one, from which whole files can be renamed into place."""
    remove_abandoned(folder)
    staging = _partial_in(folder)
    staging.mkdir(parents=True)
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def publishing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. On success it is flushed to disk and renamed to `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_once(path.parent)
    temporary = _partial_in(path.parent)
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def publish(path: Path, content: bytes | str) -> None:
    """Write a whole file. One that already has this content is left alone, which a full or read-only disk allows."""
    if isinstance(content, str):
        # A file name or a JSON string can hold half a character, which UTF-8 cannot.
        content = content.encode(errors="backslashreplace")
    with suppress(OSError):
        if path.is_file() and path.read_bytes() == content:
            return
    with publishing(path) as temporary:
        temporary.write_bytes(content)


def publish_in_cache(root: Path, path: Path, content: bytes | str) -> None:
    """Write a whole file in the cache. It gives the group the access that `root` does, whatever the umask."""
    try:
        root.mkdir(parents=True, exist_ok=True)
        group = root.stat().st_mode & stat.S_IRWXG
        new_folders = [folder for folder in path.parents if root in folder.parents and not folder.exists()]
        for folder in reversed(new_folders):
            folder.mkdir(exist_ok=True)
            _grant(folder, group)
        with publishing(path) as temporary:
            temporary.write_bytes(content.encode() if isinstance(content, str) else content)
            _grant(temporary, group & stat.S_IRGRP)
    except OSError as error:
        raise InterpError(
            f"cannot write to the cache {root} ({error.strerror}); make room or get access, or name another with "
            "--cache. What it holds is unharmed"
        ) from error


def _grant(path: Path, bits: int) -> None:
    with suppress(OSError):  # Another user made it first, or the file system has no modes.
        path.chmod(stat.S_IMODE(path.stat().st_mode) | bits)
