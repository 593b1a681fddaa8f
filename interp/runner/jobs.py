"""A study file's jobs, each run until it has finished once."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from interp.compute.workload import Workload
from interp.core.clips import ClipSet
from interp.core.files import publish
from interp.core.options import Options
from interp.core.sharing import Share
from interp.methods.abstention.study import judge_share
from interp.methods.study import Study
from interp.report.output import write_report
from interp.runner.shares import fill_share
from interp.runner.study_file import ModelEntry

_RECEIPT = ".finished"


@dataclass(frozen=True, eq=False)
class Job:
    """One study of one model at one setting. `key` changes with anything that could change its results."""

    study: Study
    name: str
    model: ModelEntry
    clips: ClipSet
    options: Options
    labels: dict[str, str]
    workloads: list[Workload]
    key: str

    def finished(self, out: Path) -> bool:
        receipt = out / self.name / _RECEIPT
        return receipt.is_file() and receipt.read_bytes() == self.key.encode()


def run_unfinished(jobs: list[Job], out: Path, cache: Path | None, settings: Mapping[str, Any]) -> None:
    """A job counts as finished only once its report is written. `settings` go to each run.json."""
    for entry, own in groupby((job for job in jobs if not job.finished(out)), lambda job: job.model):
        model = entry.load(cache)
        for job in own:
            _announce(job, jobs)
            (out / job.name / _RECEIPT).unlink(missing_ok=True)
            findings = job.study.run(model, job.clips, job.options, cache)
            write_report(out / job.name, findings, job.study.report, settings, title=job.name, cache=cache)
            if not findings.retry:
                publish(out / job.name / _RECEIPT, job.key)


def fill_shares(jobs: list[Job], out: Path, cache: Path | None, share: Share) -> None:
    """Cache one share of the model's work for each unfinished job. Nothing is written to `out`."""
    for entry, own in groupby((job for job in jobs if not job.finished(out)), lambda job: job.model):
        model = entry.load(cache)
        to_judge = {}
        for job in own:
            _announce(job, jobs)
            to_judge[job] = fill_share(model, job.workloads, share, cache)
        del model  # Its weights go before a judge's are loaded.
        for job, tables in to_judge.items():
            if job.study.has_judges:
                judge_share(tables, job.options, cache, None)


def _announce(job: Job, jobs: list[Job]) -> None:
    print(f"Job {jobs.index(job) + 1} of {len(jobs)}: {job.name}", file=sys.stderr, flush=True)
