"""Time and peak memory of `interp demo`, with an empty cache and then again. Download the weights first."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np

matrix = np.ones((3000, 3000), np.float32)
started = time.perf_counter()
matrix @ matrix
print(f"this machine multiplies float32 matrices at {2 * 3000**3 / (time.perf_counter() - started) / 1e9:.0f} GFLOPS")

with tempfile.TemporaryDirectory() as folder:
    for run in ("cold", "warm"):
        started = time.perf_counter()
        demo = subprocess.Popen([sys.executable, "-m", "interp", "demo", "--cache", folder, "--out", "results/demo"])
        _, status, usage = os.wait4(demo.pid, 0)
        if status:
            sys.exit("the demo failed")
        print(f"{run}: {time.perf_counter() - started:.0f} s, {usage.ru_maxrss / 1e6:.2f} GB")
