"""Each study with a warm cache, against its own cold run. Both write their tables, figures and report."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from harness import Workload
from model_workloads import FRAMES, RESOLUTION, SCRATCH, SMOLVLM, XCLIP, pairs

import interp
from interp.report.output import write_report
from interp.studies.biases import audit_findings
from interp.studies.evaluation import EvaluationPlan, evaluation_study
from interp.studies.gating import GatePlan, gate_study
from interp.studies.probing import ProbePlan, probe_study
from interp.studies.steering import SteeringPlan, steering_study


def warm_studies() -> Iterator[Workload]:
    smolvlm = partial(interp.load, SMOLVLM, frames=FRAMES, resolution=RESOLUTION)
    clips, actions = pairs(12), interp.generate_actions(36, cache=SCRATCH.name)
    studies: dict[str, Callable[[str], Any]] = {
        "evaluate": lambda cache: evaluation_study([smolvlm()], pairs(6), EvaluationPlan(max_new_tokens=16), cache),
        "probe": lambda cache: probe_study(smolvlm(), clips, ProbePlan(), cache),
        "steer": lambda cache: steering_study(
            smolvlm(), clips, SteeringPlan(["occlusion"], ["chaotic"], pairs=4), cache
        ),
        "gate": lambda cache: gate_study(smolvlm(), clips, GatePlan(false_abstention=0.2, pairs=4), cache),
        "trove": lambda cache: audit_findings(interp.find_static_biases(interp.load(XCLIP), actions, cache=cache)),
    }
    for name, study in studies.items():
        caches: list[str] = []

        def run(cold: bool, *_: str, study: Any = study, caches: list[str] = caches) -> dict[str, pd.DataFrame]:
            caches += [tempfile.mkdtemp(dir=SCRATCH.name)] * cold
            findings = study(caches[-1])
            write_report(Path(caches[-1], "out"), "", [findings], {})
            return findings.tables

        yield Workload(f"{name} again, warm", 20, partial(run, False), partial(run, True), same_tables)


def same_tables(ours: dict[str, pd.DataFrame], expected: dict[str, pd.DataFrame]) -> None:
    for name, table in expected.items():
        pd.testing.assert_frame_equal(ours[name], table)
