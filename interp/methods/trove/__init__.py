"""TRoVe: finding the static features that cause a model's errors."""

from interp.methods.study import Deferred, Study
from interp.methods.trove.options import AuditOptions

STUDY = Study(
    name="trove",
    summary="Find the static features that cause a model's errors on labelled clips or multiple choice.",
    example="interp trove actions/ --model microsoft/xclip-base-patch32 --out results/audit",
    options=AuditOptions,
    run=Deferred(f"{__name__}.study:audit_study"),
    workloads=Deferred(f"{__name__}.study:workloads"),
    report=Deferred(f"{__name__}.report:audit_sections"),
    main_tables=("biases", "mitigation"),
    run_on_arrays=Deferred(f"{__name__}.study:audit_file"),
    is_table=Deferred(f"{__name__}.table_arrays:is_table"),
    compare=Deferred(f"{__name__}.study:compare_models"),
)
