"""Whether a model uses the order of frames."""

from interp.methods.study import Deferred, Study
from interp.methods.time.options import TimeOptions

STUDY = Study(
    name="time",
    summary="Score the frames as they are, reversed, shuffled, as one still and blank, and list what needs time.",
    example="interp time clips/manifest.csv --model HuggingFaceTB/SmolVLM2-500M-Video-Instruct",
    options=TimeOptions,
    run=Deferred(f"{__name__}.study:time_study"),
    workloads=Deferred(f"{__name__}.study:workloads"),
    report=Deferred(f"{__name__}.report:time_sections"),
    main_tables=("time_tests",),
)
