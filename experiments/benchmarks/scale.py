"""Ten times the paper's size: 28,080 clips × 37 layers of noise, through the real cache. Linux only."""

import os
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import typer

import interp
from interp.analysis.logistic import fit_logistic
from interp.core.identity import ModelIdentity
from interp.core.sites import Site

PAIRS = {"occlusion": 2020, "chaotic": 5000, "occlusion_ill_posed": 2020, "chaotic_ill_posed": 5000}


class Noise:
    """Stands in for a generative model."""

    sites, batch_size, templates, template_version, complete = (Site(),), 64, ("{}",), "1", NotImplemented

    def __init__(self, d_model: int) -> None:
        self.identity, self._rng = ModelIdentity("noise", "noise", 37, d_model), np.random.default_rng(0)

    def render(self, prompt: object) -> str:
        return repr(prompt)

    def read(self, inputs: list, *_: object) -> dict[str, np.ndarray]:
        return {str(Site()): self._rng.random((len(inputs), 37, self.identity.d_model), np.float32)}


def megabytes(file: str, field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)( kB)?", Path("/proc/self", file).read_text())
    return int(found[1]) / (1e3 if found[2] else 1e6)


def forget(cache: str) -> None:
    """Drop the cache's files from the system's memory, so that the next read comes from the disk."""
    for path in Path(cache).rglob("*.safetensors"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main(d_model: int = 4096) -> None:
    clips = interp.ClipSet(
        interp.Clip(
            f"{name}{pair}{side}", None, name, f"{name[0]}{pair}", condition=side, question=f"{name}{pair}{side}"
        )
        for name, count in PAIRS.items()
        for pair in range(count)
        for side in ("control", "void")
    )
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
        Path("/proc/self/clear_refs").write_text("5")
        before = megabytes("status", "VmRSS")
        interp.probe(acts, classifier="centroid")
        print(f"a sweep of every layer adds {megabytes('status', 'VmHWM') - before:.0f} MB at its peak")
        for count in (3500, 7000, 14000, 28000):
            features, started = acts[18][:count, :512].copy(), time.perf_counter()
            fit_logistic(features, np.arange(count) % 2 == 1, 1.0)
            print(f"a logistic probe on {count} clips × 512: {time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    typer.run(main)
