"""Asking questions, judging the responses, and scoring abstention."""

from interp.methods.abstention.options import EvaluationOptions
from interp.methods.study import Deferred, Study

STUDY = Study(
    name="evaluate",
    summary="Ask every question, judge the responses, and compute PECS.",
    example="interp evaluate clips/manifest.csv --model HuggingFaceTB/SmolVLM2-500M-Video-Instruct",
    options=EvaluationOptions,
    run=Deferred(f"{__name__}.study:evaluation_study"),
    workloads=Deferred(f"{__name__}.study:workloads"),
    report=Deferred(f"{__name__}.report:evaluation_sections"),
    main_tables=("scores", "recall_ratio", "scores_by"),
    compare=Deferred(f"{__name__}.study:compare_models"),
    takes_gated_models=True,
    compared_axes=("regimes",),
)
