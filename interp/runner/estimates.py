"""A dry run: what the cache holds, and the time and disk that the rest would take. It writes nothing."""

from collections import Counter
from datetime import timedelta
from itertools import groupby
from pathlib import Path

import pandas as pd

from interp.compute.inputs import Inputs
from interp.compute.workload import EDIT, RECORD, Workload
from interp.core.clips import Clip
from interp.core.costs import Costs
from interp.core.files import Cache
from interp.core.frames import Sample
from interp.core.model import Model
from interp.models.local_model import LocalModel
from interp.physics.clip_sets import PlannedVideo
from interp.runner.jobs import Job

_BYTES_A_RESPONSE = 400


def describe_work(jobs: list[Job], out: Path, cache: Path | None) -> str:
    """A table of each job's cached and missing work, and the totals."""
    rows = []
    for entry, its_jobs in groupby(jobs, lambda job: job.model):
        model = entry.load(cache)
        counters: dict[int | None, _WorkCounter] = {}
        for job in its_jobs:
            work = Counter[str]()
            for workload in [] if job.finished(out) else job.workloads:
                if workload.untrained_seed not in counters:
                    counters[workload.untrained_seed] = _WorkCounter(workload.done_by(model), cache)
                work += counters[workload.untrained_seed].count(workload)
            rows.append(
                {
                    "job": job.name,
                    "finished": job.finished(out),
                    "prompts cached": work["cached"],
                    "prompts to run": work["prompts"],
                    "frames to encode": work["frames"],
                    "minutes": work["milliseconds"] / 6e4,
                    "megabytes": work["bytes"] / 1e6,
                }
            )
    table = pd.DataFrame(rows)
    lines = [
        table.round(1).to_string(index=False),
        f"\nStill needed: about {timedelta(minutes=round(table['minutes'].sum()))} of model time on this device, and "
        f"{table['megabytes'].sum():,.0f} MB of cache. Work that jobs share is counted once.",
        "Times come from a count of multiplications, and take every response to be as long as it may be. An "
        "unfinished job's steered and gated responses all count as still to run. Endpoints, judges and analyses are "
        "not timed.",
    ]
    if unmade := {clip.video for clip in jobs[0].clips if isinstance(clip.video, PlannedVideo)}:
        lines.append(f"{len(unmade)} videos are yet to be simulated.")
    return "\n".join(lines)


class _WorkCounter:
    """Counts one model's missing work. What several workloads share is counted for the first of them."""

    def __init__(self, model: Model, cache: Cache) -> None:
        self._model = model
        self._cache = cache
        self._inputs = Inputs(model, cache)
        self._counted: set[object] = set()
        self._costs: Costs | None = None

    def count(self, workload: Workload) -> Counter[str]:
        """The prompts that are `cached`, and the `prompts`, `frames`, `milliseconds` and `bytes` still needed."""
        work = self._prompts_and_frames(workload)
        model = self._model
        if work["prompts"] and isinstance(model, LocalModel):
            self._costs = costs = self._costs or model.costs()
            prompt_seconds = work["prompts"] * costs.response_seconds(workload.rows, workload.tokens)
            work["milliseconds"] = round(1000 * (prompt_seconds + work["frames"] * costs.frame_seconds))
            work["bytes"] = work["frames"] * costs.frame_bytes
        if workload.step == RECORD:
            vectors = model.identity.layers * len(model.sites) + 1
            work["bytes"] += work["prompts"] * 4 * model.identity.d_model * vectors
        else:
            work["bytes"] += work["prompts"] * _BYTES_A_RESPONSE * workload.rows
        return work

    def _prompts_and_frames(self, workload: Workload) -> Counter[str]:
        clips = workload.clips
        stored = workload.stored_keys(self._model, self._cache)
        requests = self._inputs.known_requests(clips, workload.regime, workload.classes)
        samples = self._inputs.samples.known(clips)
        distinct = {
            (clip.video, clip.question, clip.static_frame): (clip, request, sample)
            for clip, request, sample in zip(clips, requests, samples, strict=True)
        }
        # Edits are not known ahead, so no workload is taken to share them with another.
        kind = workload if workload.step == EDIT else workload.step
        decoding = workload.tokens, workload.temperature, workload.top_p, workload.json_keys, workload.entropy
        setting = kind, workload.regime, workload.classes, decoding
        work = Counter[str]()
        for content, (clip, request, sample) in distinct.items():
            if request is not None and request.key in stored:
                work["cached"] += 1
            elif self._is_new((setting, content)):
                work["prompts"] += 1
                work["frames"] += self._frames_to_encode(clip, sample)
        return work

    def _frames_to_encode(self, clip: Clip, sample: Sample | None) -> int:
        frames = (self._inputs.identity.frames or 1) if clip.video else 0
        if sample is not None:
            frames = len(sample.digests)
        if not self._model.caches_frames:
            return frames if clip.static_frame is None else 1
        if sample is None:
            return frames if self._is_new(clip.video) else 0
        return sum(map(self._is_new, self._inputs.unencoded(sample.digests)))

    def _is_new(self, piece: object) -> bool:
        """Whether this piece of work is yet to be counted, which it then is."""
        is_new = piece not in self._counted
        self._counted.add(piece)
        return is_new
