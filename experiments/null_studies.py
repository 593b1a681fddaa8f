"""Probes and audits on data with nothing to find, and with a planted signal."""

import pandas as pd
import typer

from validation.audit_nulls import DESIGNS, audit_calibration
from validation.column_nulls import column_nulls
from validation.probe_nulls import SOURCES, null_calibration, transfer_calibration

# The variance of the k-th principal component falls as k ** -slope. The steep one is SmolVLM2's on our clips.
SPECTRA = {"flat": 0.0, "steep": 2.4}


def noise(studies: int) -> dict[str, pd.DataFrame]:
    return {
        "pure noise": null_calibration(studies, scenes=60, layers=8, d_model=256),
        "a signal in the middle layer": null_calibration(studies // 5, scenes=60, layers=8, d_model=256, signal=4.0),
    }


def transfer(studies: int) -> dict[str, pd.DataFrame]:
    tables = {}
    for name, slope in SPECTRA.items():
        for source in SOURCES:
            seeds = range(studies // 4 if source == "shared" else studies)
            tables[name, source] = transfer_calibration(source, seeds, scenes=40, layers=4, d_model=128, slope=slope)
    return {"transfer to an easy target": pd.concat(tables)}


def columns(studies: int) -> dict[str, pd.DataFrame]:
    return {"columns that the activations know nothing of": column_nulls(studies)}


def audits(studies: int) -> dict[str, pd.DataFrame]:
    unbiased = {design: audit_calibration(range(studies), videos=200, design=design) for design in DESIGNS}
    biased = {design: audit_calibration(range(studies // 4), videos=400, design=design, harm=0.9) for design in DESIGNS}
    return {
        "audits with no bias": pd.DataFrame(unbiased).T[["any_q", "covers"]],
        "audits with a planted bias": pd.DataFrame(biased).T[["found"]],
    }


PARTS = {"noise": noise, "transfer": transfer, "columns": columns, "audits": audits}


def main(only: list[str] | None = None, studies: int = 200) -> None:
    for part in only or PARTS:
        for title, table in PARTS[part](studies).items():
            print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    typer.run(main)
