"""One page on which to explore clips."""

from interp.methods.study import Deferred, Study
from interp.methods.view.options import ViewOptions

STUDY = Study(
    name="view",
    summary="Write one page on which to look inside the model, clip by clip, with its confident mistakes first.",
    example="interp view clips/manifest.csv --model HuggingFaceTB/SmolVLM2-500M-Video-Instruct",
    options=ViewOptions,
    run=Deferred(f"{__name__}.study:view_study"),
    workloads=Deferred(f"{__name__}.study:workloads"),
    report=Deferred(f"{__name__}.study:view_sections"),
    main_tables=("view_clips",),
    takes_gated_models=True,
    page="view.html",
)
