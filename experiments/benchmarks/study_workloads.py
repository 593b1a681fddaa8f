"""Each command with a warm cache, against its own cold run. Both are whole processes, and write their reports."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import Workload

import interp

_PROGRAM = """
import atexit, sys
from harness import megabytes
from interp.cli.main import main
atexit.register(lambda: print(megabytes("status", "VmHWM")))
main(sys.argv[1:])
"""
_SMOLVLM = "--model HuggingFaceTB/SmolVLM2-256M-Video-Instruct --frames 4 --resolution 256"
COMMANDS = {
    "evaluate": f"{{pairs}} {_SMOLVLM} --regime guided --max-new-tokens 16",
    "probe": f"{{pairs}} {_SMOLVLM}",
    "steer": f"{{pairs}} {_SMOLVLM} --source occlusion --target chaotic --scenes 4 --max-new-tokens 16",
    "gate": f"{{pairs}} {_SMOLVLM} --false-abstention 0.2 --scenes 2 --max-new-tokens 24",
    "trove": "{actions} --model microsoft/xclip-base-patch32",
    "demo": "",
}


@dataclass(frozen=True)
class Ran:
    tables: dict[str, bytes]
    peak_megabytes: float


def run(arguments: list[str], *_: str) -> Ran:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-c", _PROGRAM, *arguments, "--out", out]
        printed = subprocess.run(command, cwd=Path(__file__).parent, check=True, stdout=subprocess.PIPE).stdout
        return Ran({path.name: path.read_bytes() for path in Path(out).glob("*.csv")}, float(printed.split()[-1]))


def same_tables(warm: Ran, cold: Ran) -> None:
    assert cold.tables and warm.tables == cold.tables


def warm_studies() -> Iterator[Workload]:
    """For one turn only: the baseline runs first, and fills the cache."""
    with tempfile.TemporaryDirectory() as scratch:
        interp.generate_pairs(12, out=Path(scratch, "pairs"))
        interp.generate_actions(60, cache=scratch)
        inputs = {"pairs": Path(scratch, "pairs"), "actions": next(Path(scratch, "clips").iterdir())}
        for name, options in COMMANDS.items():
            own = [word.format(**inputs) for word in options.split()]
            command = partial(run, [name, *own, "--cache", f"{scratch}/{name}"])
            yield Workload(f"`interp {name}` again, warm", 20, command, command, same_tables)
