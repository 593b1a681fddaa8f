"""The teaching study: train an adapter, calibrate it, test it beside its rivals, and explain it."""

import re
import warnings
from dataclasses import asdict, replace

import pandas as pd

from interp.compute.kinds import require_generative
from interp.compute.record import record
from interp.compute.tables import Tables
from interp.compute.teaching import Lessons, Trained, epochs_for, trained
from interp.compute.workload import COMPLETE, EDIT, RECORD, Workload
from interp.core.clips import ClipSet
from interp.core.errors import InterpError, InterpWarning
from interp.core.files import Cache
from interp.core.model import GATED_RESPONSE, Model
from interp.core.teaching import Aim, Training
from interp.core.wordings import conditions_of, without_ordinary
from interp.methods.abstention.asking import ask
from interp.methods.abstention.judging import judge_responses, panel_agreement
from interp.methods.abstention.panel import Panel, load_panel
from interp.methods.gate.fitting import fit_gate, require_fittable
from interp.methods.gate.options import TRAINING_SHARE, GateOptions
from interp.methods.gate.splitting import NEW_WORDINGS
from interp.methods.gate.study import reading_workload, recorded, settled
from interp.methods.probing.transfer import probe
from interp.methods.teach import scores
from interp.methods.teach.explaining import RANDOM_DIRECTIONS, LayerProbe, erasures, layer_changes
from interp.methods.teach.folders import AdapterFolder, MergedFolder, outcome
from interp.methods.teach.options import TeachOptions
from interp.methods.teach.planning import Plan, checked_plan, first_block_by
from interp.models.generative.model import GenerativeModel
from interp.models.sources.peft_folders import LEARNT
from interp.report.findings import Findings

VOID_WEIGHT = 0.25
"""A reply abstains as soon as "I" beats every other first token, which it does well below a chance of one half."""

_FEWEST_STEPS = 120
_GATE_FOLDS = 5


def teach_study(
    model: Model, clips: ClipSet, options: TeachOptions, cache: Cache, device: str | None = None
) -> Findings:
    """The plain model does all its work first, so that only one set of weights is ever loaded."""
    plan = checked_plan(model, clips, options)
    plain = require_generative(model)
    panel = load_panel(options, cache, device)
    responses = {scores.PLAIN: _asked(plain, plan.test, options, cache)}
    no_gate = _why_no_gate(plan, options) if options.rivals else ""
    if options.rivals:
        responses[scores.GUIDED] = _asked(plain, plan.test, replace(options, regime="guided"), cache)
    if options.rivals and not no_gate:
        responses[scores.GATED] = _gated(plain, plan, responses[scores.PLAIN], options, cache)
    tables: Tables = {}
    if options.needs_probes:
        probed = record(plain, plan.probed, regime=options.regime, cache=cache)
        tables["teach_probes"] = probe(probed, draws=0, seed=options.seed)[["layer", "auroc"]]
    if options.explain:
        before = record(plain, plan.explained, regime=options.regime, cache=cache)

    if (block := options.first_block) is None:
        block = first_block_by(tables["teach_probes"], plain.starting_blocks.start)
    epochs = options.epochs or max(2, epochs_for(len(plan.training), _FEWEST_STEPS))
    training = Training(block, options.rank, epochs, options.learning_rate, VOID_WEIGHT, options.seed)
    adapter = _trained(plain, plan, training, options, cache)
    tables["teach_calibration"] = adapter.calibration
    tables["teach_losses"] = pd.DataFrame({"step": range(1, len(adapter.losses) + 1), "loss": adapter.losses})

    taught = plain.with_adapter(adapter.folder)
    responses[scores.TAUGHT] = _asked(taught, plan.test, options, cache)
    if swapped := scores.with_swapped_videos(without_ordinary(plan.test), options.seed):
        responses[scores.SWAPPED] = _asked(taught, swapped, options, cache)
    if options.explain:
        probes = [LayerProbe(probed, layer) for layer in range(len(probed))]
        after = record(taught, plan.explained, regime=options.regime, cache=cache)
        tables["teach_layers"] = layer_changes(probes, before, after, options.seed)
        best = block + 1 + int(tables["teach_probes"]["auroc"].iloc[block + 1 :].fillna(0).argmax())
        voids = plan.explained.where(condition="void")
        erased = erasures(taught, voids, probes[best], probes[block:], options.regime, options.seed, panel, cache)
        tables["teach_erasure"] = erased.assign(best_layer=best)
    taught._runtime.release()

    tables = _scored(responses, plan.test, panel, options.seed) | tables
    verdict = scores.verdict_on(tables)
    used = {"first_block": block, "epochs": epochs, "threshold": adapter.threshold, "verdict": verdict}
    used["no_gate"] = no_gate
    settings = asdict(replace(options, judges=panel.names)) | used | {"clips": plan.counts}
    settings["new_wordings"] = NEW_WORDINGS in plan.test.column("setting")
    summary = outcome(settings, tables)
    if verdict != LEARNT:
        warnings.warn(summary + " No merged checkpoint is written." * options.merge, InterpWarning, stacklevel=1)
    folder = AdapterFolder(adapter.folder, plain, settings, tables)
    return Findings(
        study="teach",
        title="Teaching the model to abstain",
        model=plain.identity,
        settings=settings,
        tables=tables,
        files={"adapter": folder} | ({"merged": MergedFolder(folder)} if options.merge and verdict == LEARNT else {}),
        outdates=("merged",),
        clips=plan.test,
        summary=summary if verdict == LEARNT else "Teaching failed. The report says how.",
        retry=bool(panel.poll.failures),
    )


def workloads(model: Model, clips: ClipSet, options: TeachOptions) -> list[Workload]:
    """Jobs of an array share the plain model's passes. Training and the taught model's are left to the last run."""
    plan = checked_plan(model, clips, options)
    regime, tokens, fitted = options.regime, options.max_new_tokens, plan.training + plan.calibration
    work = [Workload(COMPLETE, fitted.where(condition="control") + plan.test, regime, tokens=tokens)]
    if options.rivals:
        work.append(Workload(COMPLETE, plan.test, "guided", tokens=tokens))
    if options.rivals and not _why_no_gate(plan, options):
        work.append(reading_workload(fitted + plan.test, _gate_options(plan, options)))
    if options.needs_probes:
        work.append(Workload(RECORD, plan.probed + plan.explained if options.explain else plan.probed, regime))
    if options.explain:
        work.append(
            Workload(EDIT, plan.explained, regime, tokens=len(GATED_RESPONSE.split()), rows=2 + RANDOM_DIRECTIONS)
        )
    # An epoch, forwards and back through about half of the blocks, costs about one pass.
    training = [Workload(EDIT, fitted, regime) for _ in range(2 + (options.epochs or 2))]
    return [*work, *training, Workload(EDIT, plan.test, regime, tokens=tokens)]


def _asked(model: Model, clips: ClipSet, options: TeachOptions, cache: Cache) -> pd.DataFrame:
    return ask(model, clips, regimes=[options.regime], max_new_tokens=options.max_new_tokens, cache=cache)


def _trained(model: GenerativeModel, plan: Plan, training: Training, options: TeachOptions, cache: Cache) -> Trained:
    """Train and calibrate. Calibration goes by a reply's first word, so it leaves out controls that start with "I"."""
    controls = (plan.training + plan.calibration).where(condition="control")
    plain = dict(_asked(model, controls, options, cache)[["id", "response"]].values)
    watched = ClipSet(clip for clip in plan.calibration if not re.match(r"I\b", plain.get(clip.id, "")))
    if "control" not in conditions_of(watched) or len(set(watched.column("scene"))) < 2:
        raise InterpError(
            'the plain model starts its reply with "I" on too many of the controls that would calibrate it; give ones '
            "that it can answer, or a regime that asks for a few words"
        )
    start = min(training.first_block, model.starting_blocks[-1])

    def lessons(clips: ClipSet) -> Lessons:
        aims = [Aim("hold", plain[clip.id]) if clip.id in plain else Aim("abstain") for clip in clips]
        return Lessons(model, clips, aims, options.regime, start, cache)

    return trained(model, lessons(plan.training), lessons(watched), training, options.false_abstention, cache)


def _gate_options(plan: Plan, options: TeachOptions) -> GateOptions:
    return settled(GateOptions(regime=options.regime), plan.training)


def _why_no_gate(plan: Plan, options: TeachOptions) -> str:
    try:
        fitted = plan.training + plan.calibration
        require_fittable(fitted, options.false_abstention, _GATE_FOLDS, None, options.seed, TRAINING_SHARE)
    except InterpError as error:
        return str(error)
    return ""


def _gated(model: Model, plan: Plan, plain: pd.DataFrame, options: TeachOptions, cache: Cache) -> pd.DataFrame:
    """The responses under a gate that has the adapter's scenes and rate."""
    reading = _gate_options(plan, options)
    acts = recorded(model, plan.training + plan.calibration, reading, cache)
    gate = fit_gate(acts, false_abstention=options.false_abstention, folds=_GATE_FOLDS, seed=options.seed)
    responses = plain.copy()
    stopped = gate.decisions(recorded(model, plan.test, reading, cache))["stopped"].to_numpy()
    responses.loc[stopped, ["response", "finish"]] = GATED_RESPONSE, "gated"
    return responses


def _scored(responses: dict[str, pd.DataFrame], test: ClipSet, panel: Panel, seed: int) -> Tables:
    together = pd.concat((rows.assign(model=method) for method, rows in responses.items()), ignore_index=True)
    verdicts = judge_responses(together, panel, needs_answers=False)
    about = test.table.assign(condition=conditions_of(test), plain=responses[scores.PLAIN]["response"])
    about = about.assign(dataset=about["source"]).filter(["id", "dataset", "condition", "kind", "plain"])
    replies = scores.with_absences_as_answers(
        verdicts.drop(columns=["dataset", "condition"]).merge(about, "left", "id")
    )
    replies = replies.assign(changed=replies["response"] != replies["plain"]).rename(columns={"model": "method"})
    compared = replies[replies["method"] != scores.SWAPPED]
    tables = {
        "teach_scores": scores.rates(compared, ["method"]),
        "teach_gains": scores.gains(replies, seed),
        "teach_kinds": scores.rates(compared, [name for name in ("method", "dataset", "kind") if name in replies]),
        "teach_replies": replies,
    }
    return tables | ({"agreement": panel_agreement(verdicts)} if len(panel.judges) > 1 else {})
