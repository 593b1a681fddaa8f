"""Probes on pure noise and on a planted signal."""

import typer

from interp.studies.nulls import null_calibration


def main(studies: int = 400, scenes: int = 60, layers: int = 8, d_model: int = 256) -> None:
    for title, table in (
        ("pure noise", null_calibration(studies, scenes, layers, d_model)),
        ("a signal in the middle layer", null_calibration(studies // 10, scenes, layers, d_model, signal=4.0)),
    ):
        print(f"\n{title}\n{table.round(3).to_string()}")


if __name__ == "__main__":
    typer.run(main)
