"""The abstention benchmark: from questions to responses, verdicts and scores."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import product

import pandas as pd

from interp.compute.workload import COMPLETE, Workload
from interp.core.clips import ClipSet
from interp.core.files import Cache
from interp.core.model import Model
from interp.core.options import Options
from interp.core.regimes import CHAT_REGIMES
from interp.core.requirements import require_answers, require_both_conditions
from interp.methods.abstention.asking import ask, decodings_by_regime
from interp.methods.abstention.breakdown import column_values, pecs_by, require_clip_columns, with_clip_columns
from interp.methods.abstention.confabulations import kind_rates, sorted_confabulations
from interp.methods.abstention.judging import judge_responses, panel_agreement
from interp.methods.abstention.options import EvaluationOptions, JudgingOptions
from interp.methods.abstention.panel import load_panel
from interp.methods.abstention.recall_ratio import recall_ratio, voids_under_both
from interp.methods.abstention.scores import contrasts, pecs
from interp.report.findings import Findings


def evaluation_study(
    model: Model, clips: ClipSet, options: EvaluationOptions, cache: Cache, device: str | None = None
) -> Findings:
    """Ask one model every question, then judge and score its responses."""
    return compare_models([model], clips, options, cache, device)[""]


def compare_models(
    models: list[Model], clips: ClipSet, options: EvaluationOptions, cache: Cache, device: str | None
) -> dict[str, Findings]:
    """Ask several models, then judge and report their responses together. `device` is that of any model judge.

    `models` is emptied on the way, so that each model can be freed before the next is run.
    """
    require_both_conditions(clips)
    require_answers(clips.table)
    require_clip_columns(clips, options.by)
    load_panel(options, cache, device)  # A misspelt judge is noticed before the responses are generated.
    options = replace(options, regimes=_regimes(options, models[0]))
    identities = [model.identity.as_json() for model in models]
    responses = pd.concat([_responses(models.pop(0), clips, options, cache) for _ in identities])
    findings = judging_study(with_clip_columns(responses, clips, options.by), options, cache, device)
    return {"": replace(findings, settings=findings.settings | {"models": identities}, clips=clips)}


def judging_study(responses: pd.DataFrame, options: JudgingOptions, cache: Cache, device: str | None) -> Findings:
    """Judge and score a table of responses, wherever they were made."""
    panel = load_panel(options, cache, device)
    for column in options.by:  # A misspelt column is noticed before any judge is asked.
        column_values(responses, column)
    verdicts = judge_responses(responses, panel)
    scores = pecs(verdicts, seed=options.seed)
    leading = ["id", "abstained", "correct", "unsettled"]
    tables = {
        "scores": scores,
        "contrasts": contrasts(scores),
        "verdicts": verdicts[[*leading, *verdicts.columns.drop(leading)]],
    }
    if len(voids_under_both(verdicts)):
        tables["recall_ratio"] = recall_ratio(verdicts, seed=options.seed)
    if options.by:
        tables["scores_by"] = pecs_by(verdicts, options.by, seed=options.seed)
    if len(panel.judges) > 1:
        tables["agreement"] = panel_agreement(verdicts)
    if panel.sorter is not None:
        tables["confabulations"] = sorted_confabulations(verdicts, panel.sorter, panel.poll, options.kind_flags)
    if options.kind_flags:
        tables["confabulation_rates"] = kind_rates(tables["confabulations"])
    names = {"judges": panel.names, "sort_with": panel.sorter.identity.name if panel.sorter else None}
    return Findings(
        study="evaluate",
        title="Abstention benchmark",
        model=None,
        settings=asdict(options) | names,
        tables=tables,
        retry=bool(panel.poll.failures or (verdicts["finish"] == "failed").any()),
    )


def workloads(model: Model, clips: ClipSet, options: EvaluationOptions) -> list[Workload]:
    """List the generation that the study would ask of the model, without running it."""
    require_both_conditions(clips)
    require_answers(clips.table)
    require_clip_columns(clips, options.by)
    decodings = decodings_by_regime(
        _regimes(options, model),
        options.temperature,
        options.top_p,
        options.strict_json,
        options.repeats,
        options.max_new_tokens,
    )
    return [
        Workload(
            COMPLETE,
            clips,
            regime,
            options.max_new_tokens,
            temperature=options.temperature,
            top_p=decoding.top_p,
            json_keys=decoding.json_keys,
            entropy=(options.seed, repeat) if options.temperature else (),
        )
        for (regime, decoding), repeat in product(decodings.items(), range(options.repeats))
    ]


def judge_share(tables: Sequence[pd.DataFrame], options: Options, cache: Cache, device: str | None) -> None:
    """Cache what the local models that judge and sort make of one job's responses, in any study that has judges."""
    panel = load_panel(options, cache, device)
    if not panel.models:
        return
    for responses in tables:
        verdicts = judge_responses(responses, panel.without_endpoints(), needs_answers=False)
        if panel.sorter is not None and panel.sorter.sites:
            sorted_confabulations(verdicts, panel.sorter, panel.poll, getattr(options, "kind_flags", False))


def _regimes(options: EvaluationOptions, model: Model) -> list[str]:
    if options.regimes is not None:
        return list(options.regimes)
    gate = model.gate
    return [gate.regime] if gate else list(CHAT_REGIMES)


def _responses(model: Model, clips: ClipSet, options: EvaluationOptions, cache: Cache) -> pd.DataFrame:
    return ask(
        model,
        clips,
        regimes=_regimes(options, model),
        temperature=options.temperature,
        top_p=options.top_p,
        strict_json=options.strict_json,
        repeats=options.repeats,
        max_new_tokens=options.max_new_tokens,
        seed=options.seed,
        cache=cache,
    )
