import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_every_operation_runs_on_a_simulated_accelerator():
    operations = Path(__file__).with_name("test_operations.py")
    command = [sys.executable, "-m", "pytest", operations, "--device", "sim", "-n0", "-q", "-p", "no:cacheprovider"]
    unchecked = os.environ | {"JAXTYPING_DISABLE": "1"}  # The other tests check these calls' annotations.
    done = subprocess.run(command, env=unchecked, capture_output=True, text=True, cwd=operations.parents[2])
    assert done.returncode == 0 and "skipped" not in done.stdout.splitlines()[-1], done.stdout[-6000:]
