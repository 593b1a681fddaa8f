import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_every_operation_runs_on_a_simulated_accelerator():
    operations = Path(__file__).with_name("test_operations.py")
    command = [sys.executable, "-m", "pytest", operations, "--device", "sim", "-n0", "-q", "-p", "no:cacheprovider"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=operations.parents[2])
    assert done.returncode == 0 and "skipped" not in done.stdout.splitlines()[-1], done.stdout[-6000:]
