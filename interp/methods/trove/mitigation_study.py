"""Mitigation as part of the audit's study, and the study that applies saved prompts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from interp.core.classes import label_numbers
from interp.core.clips import ClipSet
from interp.core.errors import InterpError
from interp.core.files import Cache
from interp.core.model import Model
from interp.methods.trove.applying import SCORE_COLUMNS, RoutedClips
from interp.methods.trove.audit import Audit
from interp.methods.trove.auditing import audit_classes
from interp.methods.trove.mitigation_report import outcome
from interp.methods.trove.options import AuditOptions
from interp.methods.trove.prompt_tuning import Tuner, check_tuning
from interp.methods.trove.recording import AuditRecording
from interp.methods.trove.routing import audited_inputs
from interp.methods.trove.tuned_prompts import TunedPrompts
from interp.report.findings import Findings

F = TypeVar("F", bound=Findings)

_SETTINGS = ("held_out", "steps", "balance")


def confirmed_rows(biases: pd.DataFrame) -> list[int]:
    """Choose the biases to mitigate: the shortcuts, or the significant ones where there are no verdicts."""
    confirmed = biases["verdict"] == "shortcut" if "verdict" in biases else biases["significant"]
    return biases.index[confirmed.to_numpy(bool)].tolist()


def check_mitigation(models: Sequence[Model], options: AuditOptions) -> None:
    """Raise unless every model can be mitigated as the options ask. Loads no weights."""
    if not options.mitigate:
        for name in _SETTINGS:
            if getattr(options, name) != getattr(AuditOptions(), name):
                raise InterpError(f"{name} is a setting of mitigation; ask to mitigate too, or leave it out")
        return
    if not 0 < options.held_out < 1:
        raise InterpError(f"held_out is {options.held_out}; it is a share of the scenes, between 0 and 1")
    for model in models:
        check_tuning(model, options.steps, options.balance)


def split_for_mitigation(
    model: Model, clips: ClipSet, options: AuditOptions
) -> tuple[ClipSet, ClipSet | None, AuditOptions]:
    """Return the clips to audit, any to hold out, and the options to audit with.

    Those name the classes of all the clips, since one may fall wholly among the held-out ones.
    """
    check_mitigation([model], options)
    if not options.mitigate:
        return clips, None, options
    classes = audit_classes(model, clips, options.classes, options.templates)
    label_numbers(clips, classes)
    audited, held_out = clips.split(1 - options.held_out, seed=options.seed)
    return audited, held_out, replace(options, classes=classes.names)


def with_mitigation(
    findings: F, model: Model, audit: Audit, held_out: ClipSet | None, options: AuditOptions, cache: Cache
) -> F:
    """Add prompts for the confirmed rows of the findings' `biases`, and their scores on any held-out clips."""
    if held_out is None:
        return findings
    rows = confirmed_rows(findings.tables["biases"])
    tables = {"mitigation": pd.DataFrame(columns=SCORE_COLUMNS)}
    files = dict(findings.files)
    if rows:
        audited = AuditRecording(model, audited_inputs(model, audit), cache)
        tuner = Tuner(model, audit, audited, steps=options.steps, balance=options.balance, seed=options.seed)
        files["prompts.safetensors"] = prompts = tuner.tune_each_cluster(rows)
        routed = RoutedClips(model, prompts, held_out, cache)
        routed.logits["everything"] = tuner.logits(tuner.tune_on_everything()[0], routed.features)
        tables = _tables(prompts, routed)
    settings = {name: getattr(options, name) for name in _SETTINGS} | {"held_out_clips": len(held_out), "biases": rows}
    return replace(
        findings,
        tables=findings.tables | tables,
        files=files,
        settings=findings.settings | {"mitigation": settings},
        summary=f"{findings.summary} Another {len(held_out)} clips were held out. {outcome(tables, options.top_k)}",
    )


def with_mitigations(comparison: Findings, by_folder: Mapping[str, Findings]) -> Findings:
    """Add to a comparison of models the scores of their mitigations, if there were any."""
    scores = [
        findings.tables["mitigation"].assign(model=findings.model.name, folder=folder)
        for folder, findings in by_folder.items()
        if findings.model and "mitigation" in findings.tables
    ]
    if not scores:
        return comparison
    joined = pd.concat([each for each in scores if len(each)] or scores, ignore_index=True)
    return replace(comparison, tables=comparison.tables | {"mitigation": joined[["model", "folder", *SCORE_COLUMNS]]})


def classifying_study(model: Model, prompts: TunedPrompts, clips: ClipSet, cache: Cache) -> Findings:
    """Classify clips with saved prompts, and score those that have a label and are new to the prompts."""
    tables = _tables(prompts, RoutedClips(model, prompts, clips, cache))
    return Findings(
        study="classify",
        title="Tuned prompts on new clips",
        model=model.identity,
        settings={"names": prompts.classes, "templates": prompts.templates, "top_k": prompts.top_k},
        tables=tables,
        summary=outcome(tables, prompts.top_k),
    )


def _tables(prompts: TunedPrompts, routed: RoutedClips) -> dict[str, pd.DataFrame]:
    return {"mitigation": routed.scores(), "predictions": routed.predictions(), "prompts": prompts.table}
