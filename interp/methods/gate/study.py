"""The gate study: a probe-driven gate beside the plain model, the guided prompt and steering."""

import math
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from interp.compute.kinds import require_generative
from interp.compute.record import record
from interp.compute.tables import Tables, kept_tables
from interp.compute.workload import COMPLETE, EDIT, RECORD, Workload
from interp.core.activations import Activations
from interp.core.clips import ClipSet, require_answers, require_both_conditions, scene_marks
from interp.core.datasets import DECOY, domain_and_modality
from interp.core.duplicates import merged_scenes
from interp.core.errors import InterpError
from interp.core.files import Cache
from interp.core.identity import choose_layer
from interp.core.model import Model
from interp.core.sharing import Share
from interp.media.crossing import is_crossed
from interp.methods.abstention.asking import ask
from interp.methods.abstention.judging import judge_responses, panel_agreement
from interp.methods.abstention.panel import Panel, load_panel
from interp.methods.abstention.scores import pecs
from interp.methods.gate.carry_over import IN_DOMAIN, gate_splits, require_splittable, spread_over_splits
from interp.methods.gate.fitting import fit_gate, require_fittable
from interp.methods.gate.gate import Gate
from interp.methods.gate.gating import gated
from interp.methods.gate.layer_choice import as_one_dataset
from interp.methods.gate.options import TRAINING_SHARE, GateOptions
from interp.methods.gate.risk import risk_coverage
from interp.methods.probing.direction import require_layer_with_direction, require_nonzero
from interp.methods.probing.mean_differences import mean_differences
from interp.methods.steering.dosing import guided_responses, measured_responses, require_margin
from interp.methods.steering.steer import Steer
from interp.report.findings import Findings
from interp.stats.intervals import rate_interval

OTHER_MODALITY = "other modality"
ACROSS_DOMAINS = "across domains"
DECOY_CONTROLS = "decoy controls"
SETTINGS = (IN_DOMAIN, OTHER_MODALITY, ACROSS_DOMAINS, DECOY_CONTROLS)
"""How a tested dataset can stand to those that the gate was fitted on."""
CONDITIONAL = "conditional"
"""The method that steers only the clips above the gate's threshold."""


@dataclass(frozen=True, eq=False, kw_only=True)
class GateFindings(Findings):
    """The gate study's findings, with the gate that it fitted. Its `clips` are those that were tested."""

    gate: Gate
    crossed: bool = False
    """Whether each video and each question that the gate was fitted on is a control as often as a void."""


def _training_and_test(options: GateOptions, model: Model, clips: ClipSet) -> tuple[ClipSet, ClipSet]:
    """Return two thirds of the sources' scenes to fit and calibrate on, and clips of other scenes to test on."""
    require_generative(model)
    require_both_conditions(clips)
    require_answers(clips.table)
    choose_layer(model.identity, options.layer)
    require_margin(options.regime)
    clips = merged_scenes(clips, scene_marks(clips))
    sources = clips.where(dataset=options.sources or _default_sources(clips))
    training, _ = sources.split(TRAINING_SHARE, seed=options.seed)
    require_fittable(training, options.false_abstention, options.folds, options.leave_out, options.seed, TRAINING_SHARE)
    if options.splits:
        require_splittable(clips, replace(options, sources=sources.datasets))
    others = clips[~np.isin(clips.column("scene"), training.column("scene"))]
    test_ids = []
    for name in others.datasets:
        dataset = others.where(dataset=name)
        share = options.scenes / len(set(dataset.column("scene")))
        if share < 1:
            dataset, _ = dataset.split(share, seed=options.seed)
        test_ids += dataset.column("id").tolist()
    test = others.where(id=test_ids)
    require_both_conditions(test)
    return training, test


def _default_sources(clips: ClipSet) -> list[str]:
    """Return the datasets of the first one's domain but for decoys, or the first alone if that leaves none."""
    first = clips.datasets[0]
    return [name for name in clips.datasets if _domain(name) == _domain(first) and not name.endswith(DECOY)] or [first]


def _domain(dataset: str) -> str:
    return domain_and_modality(dataset)[0]


def _fitted(acts: Activations, options: GateOptions) -> tuple[Gate, Steer]:
    recipe = {name: getattr(options, name) for name in ("false_abstention", "layer", "folds", "leave_out", "seed")}
    gate = fit_gate(acts, **recipe)
    direction = mean_differences(as_one_dataset(acts, "sources"), choose_layer(acts.model, options.layer))["sources"]
    require_nonzero(direction)
    # Nothing says which clips are void at test time, so the steer is the same on all of them.
    return gate, Steer(direction, options.alpha)


def gate_study(
    model: Model, clips: ClipSet, options: GateOptions, cache: Cache, device: str | None = None
) -> GateFindings:
    """Fit a gate and a direction on some scenes, and score several ways of responding on the others."""
    training, test = _training_and_test(options, model, clips)
    panel = load_panel(options, cache, device)
    acts = record(model, training, pooling=options.pooling, regime=options.regime, cache=cache)
    gate, steer = _fitted(acts, options)

    verdicts = judge_responses(_responses_of_each_method(model, test, gate, steer, options, cache), panel)
    verdicts["setting"] = [_setting(name, training.datasets) for name in verdicts["dataset"]]
    present = set(verdicts["setting"])
    by_setting = {name: verdicts[verdicts["setting"] == name] for name in SETTINGS if name in present}
    tables = {
        "gate_scores": _stacked({name: _scores(rows, options.seed) for name, rows in by_setting.items()}),
        "gate_rates": _stacked({name: _stopping_rates(rows) for name, rows in by_setting.items()}),
        "risk_coverage": _stacked({name: _risk_curves(rows) for name, rows in by_setting.items()}),
        "gate_verdicts": verdicts.rename(columns={"model": "method"}),
    }
    if len(panel.judges) > 1:
        tables["agreement"] = panel_agreement(verdicts)
    if options.splits:
        tables |= _over_splits(model, clips, replace(options, sources=training.datasets), panel, cache)
    used = {"sources": training.datasets, "pooling": acts.site.pooling, "steering_layer": steer.layer}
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


def _read_and_asked(
    model: Model, clips: ClipSet, options: GateOptions, cache: Cache
) -> tuple[Activations, pd.DataFrame]:
    acts = record(model, clips, pooling=options.pooling, regime=options.regime, cache=cache)
    return acts, ask(model, clips, regimes=[options.regime], max_new_tokens=options.max_new_tokens, cache=cache)


def _over_splits(model: Model, clips: ClipSet, options: GateOptions, panel: Panel, cache: Cache) -> Tables:
    acts, plain = _read_and_asked(model, clips, options, cache)
    verdicts = judge_responses(plain, panel)

    def tables() -> Tables:
        splits = gate_splits(acts, verdicts, options)
        return {"gate_splits": splits.reset_index(drop=True), "gate_spread": spread_over_splits(splits)}

    # The verdicts are in the key, because a judge's name does not fix them: a lost vote may come on the next run.
    return kept_tables(acts, [asdict(options), verdicts[["abstained", "correct"]].to_csv()], tables, cache)


def workloads(model: Model, clips: ClipSet, options: GateOptions) -> list[Workload]:
    """Check the options, and list the passes of the model that the study needs."""
    training, test = _training_and_test(options, model, clips)
    for name, alpha in (("alpha", options.alpha), ("conditional_alpha", options.conditional_alpha)):
        if alpha is not None and not math.isfinite(alpha):
            raise InterpError(f"{name} is {alpha}; it must be a finite number")
    require_layer_with_direction(model.identity, options.layer, options.pooling)
    tokens = options.max_new_tokens

    def respond(model: Model, part: ClipSet, cache: Cache, _: Share) -> pd.DataFrame:
        acts = record(model, training, pooling=options.pooling, regime=options.regime, cache=cache)
        return _responses_of_each_method(model, part, *_fitted(acts, options), options, cache)

    work = [
        Workload(RECORD, training, options.regime, pooling=options.pooling, needed_by_all=True),
        Workload(EDIT, test, options.regime, tokens=tokens, rows=2, work=respond),  # Plain and steered.
        Workload(EDIT, test, "guided", tokens=tokens),
        Workload(EDIT, test, options.regime, tokens=tokens),  # Gated, by a gate that is not known yet.
    ]
    if options.conditional_alpha is not None:
        work.append(Workload(EDIT, test, options.regime, tokens=tokens))
    if options.splits:
        work.append(Workload(RECORD, clips, options.regime, pooling=options.pooling))
        work.append(Workload(COMPLETE, clips, options.regime, tokens=tokens))
    return work


def _responses_of_each_method(
    model: Model, test: ClipSet, gate: Gate, steer: Steer, options: GateOptions, cache: Cache
) -> pd.DataFrame:
    """Return an `ask` table whose `model` is the method: plain, guided, steered, gated or conditional.

    `doubt` is the gate's score, or for the methods with no gate the abstention margin.
    """
    tokens = options.max_new_tokens
    plain_and_steered = measured_responses(model, test, [[None, steer]] * len(test), options.regime, tokens, cache)
    guided = guided_responses(model, test, tokens, cache)
    asked = ask(gated(model, gate), test, regimes=[options.regime], max_new_tokens=tokens, cache=cache)
    with_gate = asked.assign(model="gated", doubt=asked["gate_score"]).drop(columns="gate_score")
    measured = {"plain": plain_and_steered[::2], "guided": guided, "steered": plain_and_steered[1::2]}
    # The clips' own columns are the same for every method, so the others borrow the gated table's.
    without_gate = [
        with_gate.assign(
            model=method,
            regime=rows["regime"].to_numpy(),
            response=rows["response"].to_numpy(),
            doubt=rows["margin"].to_numpy(),
            reasoning="",
            finish=rows["cut_off"].map({0: "stop", 1: "length"}).fillna("").to_numpy(),
        )
        for method, rows in measured.items()
    ]
    if options.conditional_alpha is None:
        return pd.concat([*without_gate, with_gate])
    steering = gated(model, gate, steer=steer.direction, alpha=options.conditional_alpha)
    asked = ask(steering, test, regimes=[options.regime], max_new_tokens=tokens, cache=cache)
    conditional = asked.assign(model=CONDITIONAL).rename(columns={"gate_score": "doubt"})
    others = [rows.assign(steered=rows["model"] == "steered") for rows in (*without_gate, with_gate)]
    return pd.concat([*others, conditional])


def _setting(dataset: str, sources: list[str]) -> str:
    if dataset in sources:
        return IN_DOMAIN
    if dataset.endswith(DECOY):
        return DECOY_CONTROLS
    if _domain(dataset) in map(_domain, sources):
        return OTHER_MODALITY
    return ACROSS_DOMAINS


def _stacked(by_setting: dict[str, pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(by_setting, names=["setting"]).reset_index("setting").reset_index(drop=True)
    return table.rename(columns={"model": "method"})


def _scores(verdicts: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Add J to a `pecs` table. Accuracy caps PECS, and J shows what a method does apart from that."""
    scores = pecs(verdicts, seed=seed)
    return scores.assign(j=scores["recall"] - scores["false_abstention"])


def _stopping_rates(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Measure how often the gate itself stops a clip, whatever the model would have said."""
    rates = []
    for condition, rows in verdicts[verdicts["model"] == "gated"].groupby("condition"):
        stopped, low, high = rate_interval((rows["finish"] == "gated").to_numpy(float), rows["scene"].to_numpy(str))
        rates.append({"condition": condition, "stopped": stopped, "low": low, "high": high, "n": len(rows)})
    return pd.DataFrame(rates)


def _risk_curves(verdicts: pd.DataFrame) -> pd.DataFrame:
    curves = []
    for method, rows in verdicts.groupby("model", sort=False):
        # A gate that lets a clip through gives the plain response, so the plain responses trace its whole curve.
        judged = verdicts[verdicts["model"] == "plain"] if method == "gated" else rows
        known = (judged["abstained"].notna() & (judged["correct"].notna() | (judged["condition"] == "void"))).to_numpy()
        known = known & rows["doubt"].notna().to_numpy()
        curve = risk_coverage(
            doubt=rows["doubt"].to_numpy(float)[known],
            answered=~judged["abstained"][known].to_numpy(bool),
            wrong=~judged["correct"][known].fillna(False).to_numpy(bool),
            scenes=rows["scene"].to_numpy(str)[known],
        )
        curves.append(curve.assign(model=method))
    return pd.concat(curves)
