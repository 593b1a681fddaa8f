"""Running a study file's jobs into one folder, with a page that leads to them all."""

import sys
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from interp.core.files import publish
from interp.report.output import write_report
from interp.studies.findings import Findings
from interp.studies.sweep import RECEIPT, Job

_COMBINED = "scores transfer best_layers transfer_means baselines cosines dose_response projection gate_scores biases"


def write_sweep(jobs: list[Job], out: Path, title: str, settings: dict[str, Any], cache: Path | None) -> Path:
    """Jobs that an earlier run finished are kept. Returns the page's path."""
    for entry, own in groupby((job for job in jobs if not job.finished(out)), lambda job: job.model):
        model = entry.load(cache)
        for job in own:
            print(f"Job {jobs.index(job) + 1} of {len(jobs)}: {job.name}", file=sys.stderr, flush=True)
            (out / job.name / RECEIPT).unlink(missing_ok=True)
            findings = job.run(model, cache)
            write_report(out / job.name, job.name, [findings], settings, cache=cache)
            if not findings.retry:
                publish(out / job.name / RECEIPT, job.key)
    tables = {"jobs": pd.DataFrame(job.labels for job in jobs).fillna("")}
    for name in _COMBINED.split():
        if parts := [_labelled(job, path) for job in jobs if (path := out / job.name / f"{name}.csv").exists()]:
            tables[name] = pd.concat(parts, ignore_index=True).fillna("")
    return write_report(out, title, [Findings("sweep", None, {"jobs": len(jobs)}, tables)], settings)


def _labelled(job: Job, path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    return table.assign(**{name: value for name, value in job.labels.items() if name not in table})
