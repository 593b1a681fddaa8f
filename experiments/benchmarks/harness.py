"""Timing a workload beside its baseline. Memory is measured on Linux only."""

import gc
import re
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Workload:
    """`ours` is given an empty folder for a cache. `agree` raises unless the two results are the same.

    `target` is the least ratio of the baseline's time to ours. A baseline that is too slow to run whole does
    `baseline_share` of the work, and its time is scaled up.
    """

    name: str
    target: float
    ours: Callable[[str], Any]
    baseline: Callable[[], Any]
    agree: Callable[[Any, Any], None]
    baseline_share: float = 1.0


def megabytes(file: str, field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)( kB)?", Path("/proc/self", file).read_text())
    return int(found[1]) / (1e3 if found[2] else 1e6)


def measured(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float, float]:
    """The result, the seconds, and the peak memory in megabytes: this process's, unless the result has its own."""
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")
    started = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - started, getattr(result, "peak_megabytes", megabytes("status", "VmHWM"))


def compare(workload: Workload, repeats: int) -> str:
    """The two sides take turns, so that a slow spell of the machine falls on both."""
    rows = []
    for _ in range(repeats):
        expected, *baseline = measured(workload.baseline)
        baseline[0] /= workload.baseline_share
        with tempfile.TemporaryDirectory() as cache:
            result, *ours = measured(workload.ours, cache)
        workload.agree(result, expected)
        rows.append((baseline[0] / ours[0], *ours, *baseline))
    ratio, seconds, peak, baseline_seconds, baseline_peak = np.median(rows, axis=0)
    return (
        f"| {workload.name} | {ratio:.2f} | {workload.target:.2g} | {'yes' if ratio >= workload.target else 'no'} | "
        f"{seconds:.3g} s, {peak:.0f} MB | {baseline_seconds:.3g} s, {baseline_peak:.0f} MB |"
    )


def close(tolerance: float) -> Callable[[Any, Any], None]:
    """As a share of the largest expected value."""
    return lambda ours, expected: np.testing.assert_allclose(ours, expected, atol=tolerance * np.abs(expected).max())


def matrix_speeds() -> dict[str, float]:
    """The best GFLOPS of NumPy and of torch at a large float32 product."""
    import torch

    matrix = np.ones((2048, 2048), np.float32)
    return {
        library: 2 * 2048**3 / min(measured(lambda square: square @ square, each)[1] for _ in range(5)) / 1e9
        for library, each in {"NumPy": matrix, "torch": torch.from_numpy(matrix)}.items()
    }
