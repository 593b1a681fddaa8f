"""Where a difference between twins is carried: patching, attention knockout and the logit lens."""

from interp.methods.study import Deferred, Study
from interp.methods.tracing.options import TraceOptions

STUDY = Study(
    name="trace",
    summary="Find where a control differs from its void: by patching, attention knockout and the logit lens.",
    example="interp trace clips/manifest.csv --model HuggingFaceTB/SmolVLM2-256M-Video-Instruct --scenes 8",
    options=TraceOptions,
    run=Deferred(f"{__name__}.study:trace_study"),
    workloads=Deferred(f"{__name__}.study:workloads"),
    report=Deferred(f"{__name__}.report:trace_sections"),
    main_tables=("patching", "knockout", "lens"),
    compared_axes=("layers",),
)
