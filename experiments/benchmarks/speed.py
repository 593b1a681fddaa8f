"""Every workload beside the script that a researcher would write. Run nothing else meanwhile."""

from contextlib import nullcontext
from importlib import import_module

import typer
from harness import compare, matrix_speeds
from threadpoolctl import threadpool_limits

# Each group's module, and how many turns it takes for each of `repeats`. The slowest take one turn in all.
GROUPS = {
    "probe_fits": ("array_workloads", 1),
    "transfer": ("array_workloads", 0),
    "probe_command": ("array_workloads", 0),
    "trove": ("array_workloads", 1),
    "reading": ("array_workloads", 5),
    "windows": ("video_workloads", 0),
    "audit_decoding": ("video_workloads", 0),
    "damaged_shards": ("cache_workloads", 1),
    "recording": ("recording_workloads", 0),
    "crossed": ("recording_workloads", 0),
    "distinct": ("recording_workloads", 1),
    "bfloat16": ("recording_workloads", 1),
    "questions": ("recording_workloads", 1),
    "lone_prompt": ("recording_workloads", 5),
    "every_token": ("recording_workloads", 1),
    "asking": ("recording_workloads", 0),
    "guarding": ("model_workloads", 1),
    "dosing": ("model_workloads", 1),
    "patching": ("tracing_workloads", 1),
    "teaching": ("teaching_workloads", 0),
    "static_repeats": ("model_workloads", 1),
    "warm_studies": ("study_workloads", 0),
}

# scikit-learn's thread pools fight each other, which makes it several times slower on two threads than on one.
ON_ONE_THREAD = ("probe_fits", "transfer", "probe_command")


def main(only: list[str] | None = None, repeats: int = 3) -> None:
    print(f"This machine multiplies float32 matrices at {max(matrix_speeds().values()):.0f} GFLOPS.\n")
    print("| workload | ratio | target | met | ours | baseline |\n|---|---|---|---|---|---|")
    for group in only or GROUPS:
        module, turns = GROUPS[group]
        for workload in getattr(import_module(module), group)():
            with threadpool_limits(1) if group in ON_ONE_THREAD else nullcontext():
                print(compare(workload, max(turns * repeats, 1)), flush=True)


if __name__ == "__main__":
    typer.run(main)
