"""How often planted biases, and unbiased models, are called shortcuts. Run it again to resume."""

from pathlib import Path

import typer

from validation.testbed.grid import _unbiased, grid, run_step
from validation.testbed.verdicts import summarise_verdicts, verdicts


def main(out: Path = Path("results/testbed"), tried: int = 60, nulls: int = 30, seed: int = 0) -> None:
    configs = [*grid(seed)[:tried], *_unbiased(nulls, seed)]
    print(summarise_verdicts(run_step(out, verdicts, configs, "Explaining biases")).to_string())


if __name__ == "__main__":
    typer.run(main)
