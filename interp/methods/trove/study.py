"""The static-bias audit as a study: of one model, of several, or of arrays."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from interp.compute.workload import RECORD, Workload
from interp.core.clips import ClipSet
from interp.core.errors import InterpError, InterpWarning
from interp.core.files import Cache
from interp.core.model import Model
from interp.core.sharing import Share
from interp.methods.trove.audit import Audit, AuditInputs, AuditSettings, compare_audits
from interp.methods.trove.auditing import audit_arrays, audit_classes, checked_inputs, find_static_biases
from interp.methods.trove.explaining import explain_biases
from interp.methods.trove.mitigation_study import (
    check_mitigation,
    split_for_mitigation,
    with_mitigation,
    with_mitigations,
)
from interp.methods.trove.options import NO_NAMER, AuditOptions
from interp.methods.trove.questions import Questions, are_questions
from interp.methods.trove.recording import AuditRecording
from interp.methods.trove.routing import audited_inputs
from interp.methods.trove.verdicts import in_a_sentence, in_report_order, judge_biases
from interp.report.findings import Findings

_TABLES = ("biases", "clusters", "candidates", "sequences", "silhouettes", "accuracy", "confusion")
_MOST_PRINTED = 5
_FOR_LABELS = ("classes", "templates", "pooling", "phrases", "captioner", "trials", "mitigate")


@dataclass(frozen=True, eq=False, kw_only=True)
class AuditFindings(Findings):
    audit: Audit


def _audit(model: Model, clips: ClipSet, options: AuditOptions, cache: Cache) -> Audit:
    asked = {name: getattr(options, name) for name in ("classes", "templates", "layer", "pooling")}
    return find_static_biases(model, clips, **asked, **asdict(_settings(options)), cache=cache)


def _questions(model: Model, clips: ClipSet, options: AuditOptions) -> Questions:
    unused = {name: getattr(options, name) != getattr(AuditOptions, name) for name in _FOR_LABELS}
    return Questions(model, clips, _settings(options), options.layer, **unused)


def audit_study(model: Model, clips: ClipSet, options: AuditOptions, cache: Cache) -> AuditFindings:
    if are_questions(clips):
        return audit_findings(_questions(model, clips, options).audit(cache))
    clips, held_out, options = split_for_mitigation(model, clips, options)
    audit = _audit(model, clips, options, cache)
    findings = audit_findings(audit)
    if options.explain:
        findings = _explained(findings, model, options, cache)
    return with_mitigation(findings, model, audit, held_out, options, cache)


def _explained(findings: AuditFindings, model: Model, options: AuditOptions, cache: Cache) -> AuditFindings:
    asked = {name: getattr(options, name) for name in ("namer", "phrases", "captioner", "trials")}
    given: dict[str, Any] = asked | {"namer": None if options.namer == NO_NAMER else options.namer}
    try:
        biases = explain_biases(model, findings.audit, **given, seed=options.seed, cache=cache)
    except InterpError as error:
        if any(value != getattr(AuditOptions, name) for name, value in asked.items()):
            raise
        # Splices need the weights, and an audit of a copied cache must still finish where there are none.
        warnings.warn(f"the biases get no names or verdicts, because {error}", InterpWarning, stacklevel=1)
        return findings
    summary = "\n".join(
        [
            findings.summary,
            *(f"  {in_a_sentence(row)}" for _, row in in_report_order(biases)[:_MOST_PRINTED].iterrows()),
        ]
    )
    return replace(
        findings, tables=findings.tables | {"biases": biases}, settings=findings.settings | asked, summary=summary
    )


def audit_file(path: Path, options: AuditOptions, cache: Cache) -> AuditFindings:
    return audit_findings(audit_arrays(path, classes=options.classes, **asdict(_settings(options))))


def compare_models(
    models: list[Model], clips: ClipSet, options: AuditOptions, cache: Cache, device: str | None
) -> dict[str, Findings]:
    """Audit each model into a folder of its own, and compare them in the top folder, whose name is ""."""
    check_mitigation(models, options)
    audited = []
    while models:  # Taking a model off the list releases its weights before the next are loaded.
        audited.append(audit_study(models.pop(0), clips, options, cache))
    if len(audited) == 1:
        return {"": audited[0]}
    by_folder = {f"model-{number}": findings for number, findings in enumerate(audited, start=1)}
    comparison = _comparison([findings.audit for findings in audited], folders=list(by_folder))
    return {**by_folder, "": with_mitigations(comparison, by_folder)}


def workloads(model: Model, clips: ClipSet, options: AuditOptions) -> list[Workload]:
    """List what an audit asks of the model: the clips, and their static repeats."""
    if are_questions(clips):
        return _questions(model, clips, options).workloads()
    classes = audit_classes(model, clips, options.classes, options.templates)
    audited, _, _ = split_for_mitigation(model, clips, options)
    checked_inputs(model, audited, classes, _settings(options), layer=options.layer, pooling=options.pooling)
    repeats = clips.static_repeats(model.identity.frames or 1)
    recording = partial(Workload, RECORD, regime="standard", classes=classes, pooling=options.pooling)
    # A job records the static repeats of its own clips.
    return [recording(clips, work=partial(_audit_part, clips, options)), recording(repeats, work=lambda *_: None)]


def _audit_part(clips: ClipSet, options: AuditOptions, model: Model, part: ClipSet, cache: Cache, share: Share) -> None:
    """Cache the model's outputs on one job's clips. One pass stores every layer and pooling.

    Splices follow from an audit of all the clips, and recording those is most of the work. So a job does its share of
    the splices only if it finds every clip in the cache, as in a second array.
    """
    classes = audit_classes(model, clips, options.classes, options.templates)
    # Its own are looked up first, so that in a first array no job hashes the others' videos.
    does_splices = options.explain and all(
        Workload(RECORD, each, "standard", classes=classes).is_cached(model, cache) for each in (part, clips)
    )
    AuditRecording(model, AuditInputs(part, classes, layer=None, pooling=model.sites[0].pooling), cache).evidence()
    if does_splices:
        audited, _, options = split_for_mitigation(model, clips, options)
        audit = _audit(model, audited, options, cache)
        judge_biases(model, audit, audited_inputs(model, audit), options.trials, options.seed, cache, share)


def audit_findings(audit: Audit) -> AuditFindings:
    """Wrap an audit for the report."""
    inputs = audit._inputs
    settings = {**asdict(audit._settings), "temperature_used": audit.temperature}
    if inputs:
        settings.update(asdict(inputs.classes), layer=inputs.layer, pooling=inputs.pooling)
    return AuditFindings(
        study="trove",
        title="Static-bias audit",
        model=audit.model,
        settings=settings,
        tables={name: getattr(audit, name) for name in _TABLES},
        clips=audit._clips,
        summary=f"{audit.model.name}: {audit.summary}",
        audit=audit,
    )


def _comparison(audits: Sequence[Audit], folders: list[str]) -> Findings:
    by_model, by_class = compare_audits(audits)
    return Findings(
        study="comparison",
        title="Static biases, model by model",
        model=None,
        settings={"models": [audit.model.as_json() for audit in audits]},
        tables={"models": by_model.assign(folder=folders), "harmed_classes": by_class},
    )


def _settings(options: AuditOptions) -> AuditSettings:
    return AuditSettings(
        top_k=options.top_k,
        temperature=options.temperature,
        clusters=options.clusters,
        prevalence_filter=options.prevalence_filter,
        seed=options.seed,
    )
