"""A study file's jobs, each run until it has finished once."""

import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from interp.core.clips import ClipSet
from interp.core.files import publish
from interp.studies.audit_findings import audit_findings
from interp.studies.biases import find_static_biases
from interp.studies.demands import Demand
from interp.studies.evaluation import evaluation_study
from interp.studies.findings import Findings
from interp.studies.gating import gate_study
from interp.studies.probing import probe_study
from interp.studies.steering import steering_study
from interp.studies.study_file import ModelEntry

_RECEIPT = ".finished"
_RUNS: dict[str, Any] = {
    "evaluate": lambda model, clips, plan, cache: evaluation_study([model], clips, plan, cache),
    "probe": probe_study,
    "steer": steering_study,
    "gate": gate_study,
    "trove": lambda model, clips, plan, cache: audit_findings(
        find_static_biases(model, clips, **asdict(plan), cache=cache)
    ),
}


@dataclass(frozen=True, eq=False)
class Job:
    """One study of one model at one setting. `key` changes with anything that could change its results."""

    kind: str
    name: str
    model: ModelEntry
    clips: ClipSet
    plan: Any
    labels: dict[str, str]
    demands: list[Demand]
    key: str

    def finished(self, out: Path) -> bool:
        receipt = out / self.name / _RECEIPT
        return receipt.is_file() and receipt.read_bytes() == self.key.encode()


def run_unfinished(jobs: list[Job], out: Path, cache: Path | None, write: Callable[[Job, Findings], object]) -> None:
    """A job counts as finished only once `write` has put its findings in its folder."""
    for entry, own in groupby((job for job in jobs if not job.finished(out)), lambda job: job.model):
        model = entry.load(cache)
        for job in own:
            print(f"Job {jobs.index(job) + 1} of {len(jobs)}: {job.name}", file=sys.stderr, flush=True)
            (out / job.name / _RECEIPT).unlink(missing_ok=True)
            findings = _RUNS[job.kind](model, job.clips, job.plan, cache)
            write(job, findings)
            if not findings.retry:
                publish(out / job.name / _RECEIPT, job.key)
