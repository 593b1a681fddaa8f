"""Ten times the paper's size: 28,080 clips × 37 layers of noise, through the real cache. Linux only."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import typer
from array_workloads import Noise, paper_clips
from harness import megabytes

import interp
from interp.stats.logistic import fit_logistic


def forget(cache: str) -> None:
    """Drop the cache's files from the system's memory, so that the next read comes from the disk."""
    for path in Path(cache).rglob("*.safetensors"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main(d_model: int = 4096) -> None:
    clips = paper_clips(times=10)
    with tempfile.TemporaryDirectory() as cache:
        interp.record(Noise(d_model), clips, cache=cache)
        started = time.perf_counter()
        acts = interp.record(Noise(d_model), clips, cache=cache)
        print(f"opening {acts.shape}, {4 * np.prod(acts.shape) / 1e9:.1f} GB: {time.perf_counter() - started:.2f} s")
        forget(cache)
        before, started = megabytes("io", "read_bytes"), time.perf_counter()
        size = acts[18].nbytes / 1e6
        read = megabytes("io", "read_bytes") - before
        print(f"a layer of {size:.0f} MB: {read:.0f} MB from the disk, in {time.perf_counter() - started:.2f} s")
        for count in (3500, 7000, 14000, 28000):
            features, started = acts[18][:count, :512].copy(), time.perf_counter()
            fit_logistic(features, np.arange(count) % 2 == 1, 1.0)
            print(f"a logistic probe on {count} clips × 512: {time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    typer.run(main)
