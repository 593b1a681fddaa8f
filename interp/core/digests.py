"""SHA-256 names for content. Cache keys are built from these, so their output is part of the cache format."""

import hashlib
import json
from functools import cache
from pathlib import Path

import numpy as np
from jaxtyping import Shaped


def digest(value: object) -> str:
    """Of anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, allow_nan=False).encode()).hexdigest()


def array_digest(array: Shaped[np.ndarray, "..."]) -> str:
    """Of an array's dtype, shape and values."""
    hasher = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
    hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def source_digest() -> str:
    """Of interp's own code, for results that any change to it could change."""
    return digest([file_digest(path) for path in sorted(Path(__file__).parents[1].rglob("*.py"))])
