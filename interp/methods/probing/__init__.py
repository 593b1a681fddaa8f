"""Probes, directions and their geometry."""

from interp.methods.probing.options import ProbeOptions
from interp.methods.study import Deferred, Study

STUDY = Study(
    name="probe",
    summary="Probe every layer for void against control, or any column, within and across datasets.",
    example="interp probe clips/manifest.csv --model HuggingFaceTB/SmolVLM2-500M-Video-Instruct --out results/probe",
    options=ProbeOptions,
    run=Deferred(f"{__name__}.study:probe_study"),
    workloads=Deferred(f"{__name__}.study:workloads"),
    report=Deferred(f"{__name__}.report:probe_sections"),
    main_tables=("transfer", "best_layers", "source_layers", "transfer_means", "baselines", "cosines"),
    run_on_arrays=Deferred(f"{__name__}.study:probe_arrays"),
)
