"""The gate study: a probe-driven gate beside the plain model, the guided prompt and steering."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from interp.abstention.scores import pecs
from interp.analysis.directions import mean_differences
from interp.analysis.gating import fit_gate, gate_halves, risk_coverage
from interp.analysis.intervals import rate_interval
from interp.analysis.transfer_types import DECOY, domain_and_modality
from interp.compute.ask import ask, gated
from interp.compute.record import record
from interp.compute.steerable import require_nonzero, require_steerable
from interp.core.clips import ClipSet, require_answers, require_both_conditions
from interp.core.errors import require_at_least
from interp.core.identity import choose_layer
from interp.core.model import Model
from interp.core.steering import Steer
from interp.studies.dose import measured_replies, require_margin
from interp.studies.findings import Findings
from interp.studies.judging import judge

SETTINGS = ("in domain", "other modality", "across domains", "decoy controls")


@dataclass(frozen=True, kw_only=True)
class GatePlan:
    """`sources` are fitted on: by default the first dataset's domain, less decoys. `scenes` caps each test set."""

    sources: Sequence[str] = ()
    false_abstention: float = 0.1
    layer: int | None = None
    alpha: float = 0.2
    scenes: int = 50
    max_new_tokens: int = 24
    regime: str = "standard"
    pooling: str | None = None
    seed: int = 0


def divided(plan: GatePlan, model: Model, clips: ClipSet) -> tuple[ClipSet, ClipSet]:
    """Two thirds of the sources' scenes to fit and calibrate on, and clips of other scenes to test on."""
    require_steerable(model)
    require_both_conditions(clips)
    require_answers(clips.table)
    require_at_least("scenes", plan.scenes, 1)
    require_at_least("max_new_tokens", plan.max_new_tokens, 1)
    choose_layer(model.identity, plan.layer)
    require_margin(plan.regime)
    domain = domain_and_modality(clips.datasets[0])[0]
    default = [name for name in clips.datasets if domain_and_modality(name)[0] == domain and not name.endswith(DECOY)]
    training = clips.where(dataset=plan.sources or default or clips.datasets[0]).split(2 / 3, seed=plan.seed)[0]
    gate_halves(training, plan.false_abstention, plan.seed)
    others, ids = clips[~np.isin(clips.column("scene"), training.column("scene"))], []
    for name in others.datasets:
        own = others.where(dataset=name)
        share = plan.scenes / len(set(own.column("scene")))
        ids += (own if share >= 1 else own.split(share, seed=plan.seed)[0]).column("id").tolist()
    require_both_conditions(test := others.where(id=ids))
    return training, test


def gate_study(model: Model, clips: ClipSet, plan: GatePlan, cache: str | Path | None) -> Findings:
    training, test = divided(plan, model, clips)
    acts = record(model, training, pooling=plan.pooling, regime=plan.regime, cache=cache)
    gate = fit_gate(acts, false_abstention=plan.false_abstention, layer=plan.layer, seed=plan.seed)
    together = replace(acts, clips=ClipSet(replace(clip, dataset="sources") for clip in training))
    direction = mean_differences(together, choose_layer(model.identity, plan.layer))["sources"]
    require_nonzero(direction)
    # Nothing says which clips are void at test time, so the steer is the same on all of them.
    steer, tokens = Steer(direction, plan.alpha), plan.max_new_tokens
    both = measured_replies(model, test, [[None, steer]] * len(test), plan.regime, tokens, cache)
    guided = measured_replies(model, test, [[None]] * len(test), "guided", tokens, cache)
    own = ask(gated(model, gate), test, regimes=[plan.regime], max_new_tokens=tokens, cache=cache)
    answers = [own.assign(model="gated", doubt=own["gate_score"]).drop(columns="gate_score")]
    for name, given in (("steered", both[1::2]), ("guided", guided), ("plain", both[::2])):
        columns = {"response": "response", "regime": "regime", "doubt": "margin"}
        filled = {column: given[source].to_numpy() for column, source in columns.items()}
        answers.insert(0, answers[-1].assign(model=name, reasoning="", finish="", **filled))
    verdicts = judge(pd.concat(answers))
    verdicts["setting"] = [_setting(name, training.datasets) for name in verdicts["dataset"]]
    settings = {name: rows for name in SETTINGS if len(rows := verdicts[verdicts["setting"] == name])}
    tables = {
        "gate_scores": _stacked({name: pecs(rows, seed=plan.seed) for name, rows in settings.items()}),
        "gate_rates": _stacked({name: _rates(rows[rows["model"] == "gated"]) for name, rows in settings.items()}),
        "risk_coverage": _stacked({name: _curves(rows) for name, rows in settings.items()}),
        "gate_verdicts": verdicts.rename(columns={"model": "method"}),
    }
    used = {"sources": training.datasets, "pooling": acts.site.pooling, "steering_layer": direction.layer}
    return Findings("gate", model.identity, asdict(plan) | used, tables, gate=gate)


def _setting(dataset: str, sources: list[str]) -> str:
    own, modality, across, decoy = SETTINGS
    if dataset in sources or dataset.endswith(DECOY):
        return own if dataset in sources else decoy
    return modality if domain_and_modality(dataset)[0] in {domain_and_modality(s)[0] for s in sources} else across


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(tables, names=["setting"]).reset_index("setting").reset_index(drop=True)
    return table.rename(columns={"model": "method"})


def _rates(rows: pd.DataFrame) -> pd.DataFrame:
    """How often the gate itself stops a clip, whatever the model would have said."""
    return pd.DataFrame(
        (condition, *rate_interval((own["finish"] == "gated").to_numpy(float), own["scene"].to_numpy(str)), len(own))
        for condition, own in rows.groupby("condition")
    ).set_axis(["condition", "stopped", "low", "high", "n"], axis=1)


def _curves(rows: pd.DataFrame) -> pd.DataFrame:
    """A gate that lets a clip through gives the plain answer, so the plain answers trace its whole curve."""
    curves = []
    for method, own in rows.groupby("model", sort=False):
        texts = rows[rows["model"] == "plain"] if method == "gated" else own
        abstained, right = (texts[name].fillna(False).to_numpy(bool) for name in ("abstained", "correct"))
        curve = risk_coverage(own["doubt"].to_numpy(float), ~abstained, ~right, own["scene"].to_numpy(str))
        curves.append(curve.assign(model=method))
    return pd.concat(curves)
