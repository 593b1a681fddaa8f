"""From a study file to its jobs."""

import re
from dataclasses import asdict, fields
from itertools import product
from pathlib import Path
from typing import Any

from interp.compute.checking import checked, usable_clips
from interp.compute.samples import warn_of_repeats
from interp.compute.workload import Workload
from interp.core.clips import ClipSet
from interp.core.digests import digest, source_digest
from interp.core.errors import InterpError
from interp.core.frames import DEFAULT_FRAMES
from interp.core.identity import require_layer, short_name
from interp.core.labels import file_stems
from interp.core.model import Model
from interp.core.options import Options
from interp.core.sharing import WHOLE, Share
from interp.media.scenes import clips_to_check
from interp.methods.abstention.panel import load_panel
from interp.methods.registry import STUDIES
from interp.methods.study import Study
from interp.physics.clip_sets import planned_pairs, simulated_pairs
from interp.physics.generate import PairSettings
from interp.physics.scene import FPS, SECONDS
from interp.runner.jobs import Job
from interp.runner.study_file import ModelEntry, StudyFile


def planned_clips(file: StudyFile, cache: Path | None) -> ClipSet:
    """The file's clips, with nothing decoded, and with stand-ins for those that are yet to be simulated."""
    if file.simulate is not None:
        return planned_pairs(**asdict(file.simulate), cache=cache)
    result = checked(file.manifest or Path(), file.reading, 1, cache, lambda clips: None)
    return usable_clips(result, file.reading.skip_bad)


def study_clips(file: StudyFile, cache: Path | None, share: Share = WHOLE) -> tuple[ClipSet, dict[str, object]]:
    """The file's clips, simulated or checked, and what run.json should say of them."""
    if asked := file.simulate:
        settings = PairSettings(asked.seed, asked.size, asked.renderer, asked.decoys)
        return simulated_pairs(asked.pairs, asked.preset, settings, share, cache), {}
    first = file.models[0]
    frames = first.frames or DEFAULT_FRAMES
    to_decode = clips_to_check(share, file.reading.skip_bad)
    result = checked(file.manifest or Path(), file.reading, frames, cache, to_decode, first.fps, for_model=True)
    return usable_clips(result, file.reading.skip_bad), result._record


def plan_jobs(file: StudyFile, all_clips: ClipSet, cache: Path | None) -> list[Job]:
    """Every job, checked, one model after another."""
    stems = file_stems([_slug(short_name(entry.name)) for entry in file.models], 1)
    jobs = {}
    for entry, stem in zip(file.models, stems, strict=True):
        model = entry.load(cache)
        clips = entry.its_clips(all_clips)
        content = clips._digest
        for layer in entry.layers:
            require_layer(layer, model.identity)
        if file.simulate is not None and not entry.fps:
            warn_of_repeats(model.identity.frames, SECONDS * FPS)
        for study_name, shared in file.options.items():
            study = STUDIES[study_name]
            settings = shared | entry._options.get(study_name, {})
            for point, swept in _points(file, entry, study, settings):
                name = "-".join([f"{study.name}/{stem}", *(f"{axis}_{_slug(value)}" for axis, value in point.items())])
                try:
                    options = study.options(**settings, **swept)
                    workloads = _checked_workloads(study, model, clips, options)
                    others = load_panel(options, cache).models if study.has_judges else []
                except InterpError as error:
                    raise InterpError(f"the job {name}: {error}") from error
                weights = [each.identity.as_json() for each in (model, *others)]
                gate = model.gate
                key = digest([study.name, asdict(options), weights, gate and gate.key, content, source_digest()])
                labels = {"job": name, "model": model.identity.label} | point
                jobs[name] = Job(study, name, entry, clips, options, labels, workloads, key)
    return list(jobs.values())


def _checked_workloads(study: Study, model: Model, clips: ClipSet, options: Options) -> list[Workload]:
    if model.gate and not study.takes_gated_models:
        raise InterpError(f"[{study.name}] takes no gated model; give that model a study file of its own")
    workloads: list[Workload] = study.workloads(model, clips, options)
    for workload in workloads:
        workload.check(workload.done_by(model))
    return workloads


def _points(
    file: StudyFile, entry: ModelEntry, study: Study, settings: dict[str, Any]
) -> list[tuple[dict[str, str], dict[str, Any]]]:
    """Each combination of the axes that the study has and its own table leaves open, as labels and as options."""
    unset = {field.name for field in fields(study.options)} - set(settings)
    axes = {
        "layer": entry.layers or file.axes.layers,
        "pooling": file.axes.poolings,
        "regime": file.axes.regimes,
        "seed": file.axes.seeds,
    }
    # A study's option for the axis `layer` is either `layer` or the list `layers`.
    axes = {axis: values for axis, values in axes.items() if values and {axis, f"{axis}s"} & unset}
    compared = {f"{axis}s": axes.pop(axis) for axis in list(axes) if f"{axis}s" in study.compared_axes}
    points = []
    for values in product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        options = {axis: value for axis, value in point.items() if axis in unset}
        options |= {f"{axis}s": [value] for axis, value in point.items() if axis not in unset}
        points.append(({axis: str(value) for axis, value in point.items()}, compared | options))
    return points


def _slug(text: str) -> str:
    """The text as part of a folder's name. One that had to change gets a digest, so that no two become alike."""
    plain = re.sub(r"[^\w.-]+", "_", text, flags=re.ASCII).strip(".")[:60]
    return plain if plain == text else f"{plain[:24]}_{digest(text)[:6]}"
