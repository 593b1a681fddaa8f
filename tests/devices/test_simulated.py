import subprocess
import sys
from pathlib import Path

import pytest

# The simulated device is slow, and each of these has a case beside it that splits the same model over two devices.
LEFT_TO_REAL_DEVICES = "qwen3_vl-one qwen3_5-one gemma4-one [CLIP-one Siglip-one smolvlm-False gemma4-False".split()


@pytest.mark.slow
def test_every_operation_runs_on_a_simulated_accelerator():
    operations = Path(__file__).with_name("test_operations.py")
    command = [sys.executable, "-m", "pytest", operations, "--device", "sim", "-n0", "-q", "-p", "no:cacheprovider"]
    command += ["-k", f"not ({' or '.join(LEFT_TO_REAL_DEVICES)})"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=operations.parents[2])
    assert done.returncode == 0 and "skipped" not in done.stdout.splitlines()[-1], done.stdout[-6000:]
