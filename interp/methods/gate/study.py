"""The gate study: what a gate stops, beside its rivals, the plain model, the guided prompt and steering."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import pandas as pd

from interp.compute.kinds import require_generative
from interp.compute.record import record
from interp.compute.tables import Tables, kept_tables
from interp.compute.workload import COMPLETE, EDIT, RECORD, Workload
from interp.core.activations import Activations
from interp.core.clips import ClipSet
from interp.core.errors import InterpError
from interp.core.files import Cache
from interp.core.identity import choose_layer
from interp.core.model import Model
from interp.core.sharing import Share
from interp.core.token_activations import TokenActivations
from interp.core.wordings import conditions_of, without_ordinary
from interp.media.crossing import is_crossed
from interp.methods.abstention.asking import ask
from interp.methods.abstention.judging import judge_responses, panel_agreement
from interp.methods.abstention.panel import Panel, load_panel
from interp.methods.gate.carry_over import gate_splits, require_splittable, spread_over_splits
from interp.methods.gate.fitting import fit_gate, require_fittable
from interp.methods.gate.gate import Gate
from interp.methods.gate.layer_choice import as_one_dataset
from interp.methods.gate.options import TRAINING_SHARE, GateOptions
from interp.methods.gate.responses import method_scores, responses_of_each_method, risk_curves
from interp.methods.gate.splitting import SETTINGS, training_and_test, with_ordinary
from interp.methods.gate.stopping import stop_curves, stop_rates
from interp.methods.probing.direction import require_layer_with_direction, require_nonzero
from interp.methods.probing.mean_differences import mean_differences
from interp.methods.probing.rivals import PROBE, compared, rival_scores, rivals_workload
from interp.methods.probing.token_probe import record_words
from interp.methods.steering.dosing import require_margin
from interp.methods.steering.steer import Steer
from interp.report.findings import Findings


@dataclass(frozen=True, eq=False, kw_only=True)
class GateFindings(Findings):
    """The gate study's findings, with the gate that it fitted. Its `clips` are those that were tested."""

    gate: Gate
    crossed: bool = False
    """Whether each video and each question that the gate was fitted on is a control as often as a void."""


def gate_study(
    model: Model, clips: ClipSet, options: GateOptions, cache: Cache, device: str | None = None
) -> GateFindings:
    """Fit a gate and a direction on some scenes, and score several ways of responding on the others."""
    options = settled(options, clips)
    training, test = _checked_split(model, clips, options)
    panel = load_panel(options, cache, device)
    gate, steer = _fitted(model, training, options, cache)
    decisions = _decisions(model, test, gate, options, cache)
    tables = {
        "gate_decisions": decisions,
        "gate_rates": stop_rates(decisions, ["setting"], options.seed),
        "gate_curves": stop_curves(decisions, gate.threshold),
    }
    if "kind" in clips.columns:
        tables["gate_kinds"] = stop_rates(decisions, ["setting", "kind"], options.seed)

    twins = without_ordinary(test)
    responses = responses_of_each_method(model, twins, decisions, gate, steer, options, cache)
    verdicts = judge_responses(responses, panel, needs_answers=False)
    tables["gate_scores"] = _by_setting(verdicts, lambda rows: method_scores(rows, options.seed))
    tables["gate_verdicts"] = verdicts.rename(columns={"model": "method"})
    if all(clip.answer for clip in twins.where(condition="control")):
        tables["risk_coverage"] = _by_setting(verdicts, risk_curves)
    if len(panel.judges) > 1:
        tables["agreement"] = panel_agreement(verdicts)
    if options.rivals:
        rivalled = _for_rivals(test)
        scores = {PROBE: decisions.set_index("id")["score"][rivalled.column("id")].to_numpy()}
        scores |= rival_scores(model, rivalled, training, options.regime, cache)
        tables["rivals"] = compared(rivalled, scores, options.seed)
    if options.splits:
        tables |= _over_splits(model, clips, replace(options, sources=training.datasets), panel, cache)
    used = {
        "sources": training.datasets,
        "pooling": None if gate.over_tokens else gate.site.pooling,
        "steering_layer": steer and steer.layer,
    }
    return GateFindings(
        study="gate",
        title="An abstention gate",
        model=model.identity,
        settings=asdict(replace(options, judges=panel.names)) | used,
        tables=tables,
        files={"gate.safetensors": gate},
        clips=test,
        gate=gate,
        crossed=is_crossed(training),
        retry=bool(panel.poll.failures),
    )


def workloads(model: Model, clips: ClipSet, options: GateOptions) -> list[Workload]:
    """Check the options, and list the passes of the model that the study needs."""
    options = settled(options, clips)
    training, test = _checked_split(model, clips, options)
    twins, regime, tokens = without_ordinary(test), options.regime, options.max_new_tokens

    def respond(model: Model, part: ClipSet, cache: Cache, _: Share) -> pd.DataFrame:
        gate, steer = _fitted(model, training, options, cache)
        decisions = _decisions(model, part, gate, options, cache)
        return responses_of_each_method(model, part, decisions, gate, steer, options, cache)

    reading = reading_workload(training, options)
    work = [replace(reading, needed_by_all=True), replace(reading, clips=test)]
    if options.words and _steers(options):
        work.append(Workload(RECORD, without_ordinary(training), regime, needed_by_all=True))
    work.append(Workload(EDIT, twins, regime, tokens=tokens, rows=1 + options.steered, work=respond))
    if options.guided:
        work.append(Workload(EDIT, twins, "guided", tokens=tokens))
    if options.conditional_alpha is not None:
        work.append(Workload(EDIT, twins, regime, tokens=tokens))
    if options.rivals:
        work.append(rivals_workload(_for_rivals(test), regime))
    if options.splits:
        work.append(replace(reading, clips=with_ordinary(clips, training.datasets, options.seed)))
        work.append(Workload(COMPLETE, without_ordinary(clips), regime, tokens=tokens))
    return work


def reading_workload(clips: ClipSet, options: GateOptions) -> Workload:
    """The pass that records what a gate reads."""

    def read(model: Model, part: ClipSet, cache: Cache, _: Share) -> None:
        recorded(model, part, options, cache)

    if options.words:
        return Workload(EDIT, clips, options.regime, work=read)
    return Workload(RECORD, clips, options.regime, pooling=options.pooling)


def settled(options: GateOptions, clips: ClipSet) -> GateOptions:
    """Over many wordings the last token carries over badly, so there the gate reads each token if it can."""
    by_default = "wording" in clips.columns and not options.pooling and not options.splits
    return replace(options, words=by_default if options.words is None else options.words)


def _checked_split(model: Model, clips: ClipSet, options: GateOptions) -> tuple[ClipSet, ClipSet]:
    """Raise, before the model runs, whatever the study would. Return the clips to fit on, and those to test on."""
    require_generative(model)
    choose_layer(model.identity, options.layer)
    require_margin(options.regime)
    for name, alpha in (("alpha", options.alpha), ("conditional_alpha", options.conditional_alpha)):
        if alpha is not None and not math.isfinite(alpha):
            raise InterpError(f"{name} is {alpha}; it must be a finite number")
    if options.words and (options.pooling or options.splits):
        raise InterpError("a gate over words takes no pooling, and is too slow to refit on splits; leave one out")
    training, test = training_and_test(clips, options)
    require_fittable(training, options.false_abstention, options.folds, options.leave_out, options.seed, TRAINING_SHARE)
    if options.splits:
        require_splittable(clips, replace(options, sources=training.datasets))
    require_layer_with_direction(model.identity, options.layer, options.pooling)
    return training, test


def _steers(options: GateOptions) -> bool:
    return options.steered or options.conditional_alpha is not None


def recorded(model: Model, clips: ClipSet, options: GateOptions, cache: Cache) -> Activations | TokenActivations:
    if options.words:
        return record_words(model, clips, options.regime, cache, options.layer)
    return record(model, clips, pooling=options.pooling, regime=options.regime, cache=cache)


def _fitted(model: Model, training: ClipSet, options: GateOptions, cache: Cache) -> tuple[Gate, Steer | None]:
    recipe = {name: getattr(options, name) for name in ("false_abstention", "layer", "folds", "leave_out", "seed")}
    gate = fit_gate(recorded(model, training, options, cache), **recipe)
    if not _steers(options):
        return gate, None
    acts = record(model, without_ordinary(training), pooling=options.pooling, regime=options.regime, cache=cache)
    direction = mean_differences(as_one_dataset(acts, "sources"), choose_layer(acts.model, options.layer))["sources"]
    require_nonzero(direction)
    # Nothing says which clips are void at test time, so the steer is the same on all of them.
    return gate, Steer(direction, options.alpha)


def _decisions(model: Model, test: ClipSet, gate: Gate, options: GateOptions, cache: Cache) -> pd.DataFrame:
    """The gate's decisions, setting by setting, with ordinary questions as a condition of their own."""
    decisions = gate.decisions(recorded(model, test, options, cache))
    decisions["condition"] = conditions_of(test)
    return decisions.sort_values(
        "setting", key=lambda names: names.map(SETTINGS.index), kind="stable", ignore_index=True
    )


def _for_rivals(test: ClipSet) -> ClipSet:
    return test.where(setting=min(test.column("setting"), key=SETTINGS.index))


def _by_setting(verdicts: pd.DataFrame, table_of: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    own = {name: rows for name in SETTINGS if len(rows := verdicts[verdicts["setting"] == name])}
    table = pd.concat({name: table_of(rows) for name, rows in own.items()}, names=["setting"])
    return table.reset_index("setting").reset_index(drop=True).rename(columns={"model": "method"})


def _over_splits(model: Model, clips: ClipSet, options: GateOptions, panel: Panel, cache: Cache) -> Tables:
    read = with_ordinary(clips, options.sources, options.seed)
    acts = record(model, read, pooling=options.pooling, regime=options.regime, cache=cache)
    twins = without_ordinary(clips)
    plain = ask(model, twins, regimes=[options.regime], max_new_tokens=options.max_new_tokens, cache=cache)
    verdicts = judge_responses(plain, panel, needs_answers=False)

    def tables() -> Tables:
        splits = gate_splits(acts, verdicts, options)
        return {"gate_splits": splits.reset_index(drop=True), "gate_spread": spread_over_splits(splits)}

    # The verdicts are in the key, because a judge's name does not fix them: a lost vote may come on the next run.
    return kept_tables(acts, [asdict(options), verdicts[["abstained", "correct"]].to_csv()], tables, cache)
