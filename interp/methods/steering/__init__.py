"""Steering along a direction, and the response to each dose."""

from interp.methods.steering.options import SteeringOptions
from interp.methods.study import Deferred, Study

STUDY = Study(
    name="steer",
    summary="Push the residual stream along void directions, and measure abstention at each dose.",
    example="interp steer clips/manifest.csv --model HuggingFaceTB/SmolVLM2-500M-Video-Instruct --source occlusion",
    options=SteeringOptions,
    run=Deferred(f"{__name__}.study:steering_study"),
    workloads=Deferred(f"{__name__}.study:workloads"),
    report=Deferred(f"{__name__}.report:steering_sections"),
    main_tables=("dose_response", "projection"),
)
