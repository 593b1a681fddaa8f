"""Checks of a study's jobs that depend on this machine and on what the cache holds. They load no weights."""

from itertools import groupby
from pathlib import Path

from interp.compute.inputs import Inputs, require_template_fits
from interp.compute.workload import EDIT
from interp.models.generative.model import GenerativeModel
from interp.models.local_model import LocalModel
from interp.models.sources.hardware import choose_device
from interp.runner.jobs import Job


def require_runnable(jobs: list[Job], out: Path, cache: Path | None, on_this_machine: bool) -> None:
    """Raise unless every prompt can be made, and each model that has work to do has its device and its blocks.

    One whose results are all cached needs neither, so that a study run on a GPU can be analysed anywhere.
    """
    for entry, own in groupby((job for job in jobs if not job.finished(out)), lambda job: job.model):
        model = entry.load(cache)
        has_work = False
        for workload in (workload for job in own for workload in job.workloads):
            its_model = workload.done_by(model)
            requests = Inputs(its_model, cache).known_requests(workload.clips, workload.regime, workload.classes)
            if workload.classes is None and any(request is None for request in requests):
                require_template_fits(its_model, workload.regime, any(clip.video for clip in workload.clips))
            if workload.step != EDIT:  # Its keys depend on directions that are yet to be found.
                stored = workload.stored_keys(its_model, cache)
                is_missing = any(request is None or request.key not in stored for request in requests)
                if is_missing and workload.json_keys and isinstance(its_model, GenerativeModel):
                    its_model.require_schema_decoding()
                has_work |= is_missing
        if has_work and on_this_machine and isinstance(model, LocalModel):
            if entry.device:
                choose_device(entry.device)
            if entry.blocks:
                model.costs()  # This builds the model without weights, and looks for its blocks.
