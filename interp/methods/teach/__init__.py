"""Teaching a model to abstain, with a low-rank adapter that runs anywhere."""

from interp.methods.study import Deferred, Study
from interp.methods.teach.options import TeachOptions

STUDY = Study(
    name="teach",
    summary="Train an adapter with which the model abstains by itself, test it, and explain it.",
    example="interp teach photos/manifest.csv --model HuggingFaceTB/SmolVLM2-500M-Video-Instruct --out taught",
    options=TeachOptions,
    run=Deferred(f"{__name__}.study:teach_study"),
    workloads=Deferred(f"{__name__}.study:workloads"),
    report=Deferred(f"{__name__}.report:teach_sections"),
    main_tables=("teach_scores",),
)
