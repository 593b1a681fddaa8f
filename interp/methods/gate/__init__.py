"""A probe that stops the model from answering."""

from interp.methods.gate.options import GateOptions
from interp.methods.study import Deferred, Study

STUDY = Study(
    name="gate",
    summary="Fit an abstention gate, and score it beside its rivals and the plain, guided and steered model.",
    example="interp gate clips/manifest.csv --model HuggingFaceTB/SmolVLM2-500M-Video-Instruct --false-abstention 0.1",
    options=GateOptions,
    run=Deferred(f"{__name__}.study:gate_study"),
    workloads=Deferred(f"{__name__}.study:workloads"),
    report=Deferred(f"{__name__}.report:gate_sections"),
    main_tables=("gate_scores",),
)
