"""The cache at its worst."""

import shutil
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Workload
from safetensors.numpy import load_file

from interp.cache.shards import write_shard
from interp.cache.stores import ArrayStore
from interp.cache.upkeep import shard_paths
from interp.core.digests import digest

ROWS = 8


def damaged_shards(count: int = 3000) -> Iterator[Workload]:
    """Every shard but one has a changed byte. Both sides work on a copy, in which they rename the damaged ones."""
    keys = [[f"{shard}-{row}" for row in range(ROWS)] for shard in range(count + 1)]
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for own in keys:
            path = write_shard(root, root / "v1/zeros" / digest({})[:32], {}, own, {"x": np.zeros((ROWS, 64), "f4")})
            if own is not keys[0]:
                path.write_bytes(path.read_bytes()[:-1] + b"\1")

        def ours(cache: str) -> int:
            store = ArrayStore(shutil.copytree(root, Path(cache, "copy")), "zeros", {}, {})
            with warnings.catch_warnings(action="ignore"):
                store.verify()
            return sum(key in store for own in keys for key in own)

        def baseline() -> int:
            """It knows that a whole shard is all zeros, so it needs no checksums and no keys."""
            whole = 0
            with tempfile.TemporaryDirectory() as cache:
                for path in shard_paths(shutil.copytree(root, Path(cache, "copy"))):
                    if load_file(path)["x"].any():
                        path.rename(path.with_suffix(".damaged"))
                    else:
                        whole += ROWS
            return whole

        yield Workload(f"passing over {count:,} damaged shards", 1 / 3, ours, baseline, np.testing.assert_equal)
