"""Whether a bias is a shortcut, a hard slice or only a lead."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from interp.core.files import Cache
from interp.core.model import Model
from interp.core.sharing import WHOLE, Share
from interp.methods.trove.audit import Audit, AuditInputs
from interp.methods.trove.pull import LEAST_PULL, accuracy_lost, misleading_clusters, other_clips, still_pull
from interp.methods.trove.splices import Splicer

SHORTCUT, HARD_SLICE, LEAD = "shortcut", "hard slice", "lead"
MOST_LEADS_FOLLOWED = 8
_LEAST_SPLICE = 0.1
_LEAST_COST = 0.2  # The loss at which TRoVe's authors count a bias as learnt.
_SURELY_A_PULL = 0.5
_SPLICES = [f"{kind}{end}" for kind in ("insertion", "removal") for end in ("", "_low", "_high")]
_COLUMNS = ["verdict", "grounds", "pull", "pull_low", "pull_high", "other_pull", *_SPLICES]


def followed_leads(audit: Audit) -> pd.DataFrame:
    """Give those of the rows that are not significant that are worth running a model for."""
    return audit.biases.query("not significant").head(MOST_LEADS_FOLLOWED)


def judge_biases(
    model: Model,
    audit: Audit,
    inputs: AuditInputs,
    trials: int,
    seed: int,
    cache: Cache,
    share: Share = WHOLE,
) -> pd.DataFrame:
    """Give each row of `audit.biases`, or of a `share` of them, a `verdict`, its `grounds`, and the measures behind it.

    Splices take passes of the model, so of the rows that are not significant, only the first few get any, and only if
    their stills pull. Insertion is evidence apart from the audit's errors, and can confirm them alone.
    """
    rows = []
    followed = followed_leads(audit).index
    misleading = misleading_clusters(audit)
    for number, bias in share.of(list(enumerate(audit.biases.to_dict("records")))):
        cluster, label, toward = int(bias["cluster"]), bias["label"], bias["mistaken_for"]
        others = other_clips(audit, cluster, misleading)
        row: dict[str, Any] = still_pull(audit, cluster, others, toward) | dict.fromkeys(_SPLICES, math.nan)
        # The ECS alone would count the clips that another feature makes right.
        row["loss"] = np.minimum(bias["ecs"], accuracy_lost(audit, cluster, others, label)[0])
        row["other_loss"], row["other_loss_low"] = accuracy_lost(audit, cluster, others, toward)
        promising = (
            number in followed and row["pull"] >= LEAST_PULL and row["pull_low"] > 0 and row["loss"] > _LEAST_COST
        )
        if promising or (bias["significant"] and not math.isnan(row["loss"])):
            splicer = Splicer(model, audit, inputs, cluster, others, toward, seed, cache)
            row |= zip(_SPLICES[:3], splicer.insertion(trials), strict=True)
            if bias["significant"]:
                row |= zip(_SPLICES[3:], splicer.removal(label, trials), strict=True)
        row["verdict"], row["grounds"] = verdict(bias | row)
        rows.append(row)
    return pd.DataFrame(rows, columns=_COLUMNS)


def verdict(bias: Mapping[Any, Any]) -> tuple[str, str]:
    """Decide from a bias's measures, and say on what grounds. Only a measure that is surely above 0 is a finding.

    `loss` is the accuracy that the cluster costs the harmed class, and `other_loss` the class that it is taken for.
    """
    toward = f"“{bias['mistaken_for']}”"
    fails_both_ways = bias["other_loss"] > bias["ecs"] / 2
    pulls_clips = bias["insertion"] >= LEAST_PULL and bias["insertion_low"] > 0
    if pulls_clips and bias["loss"] > _LEAST_COST and not fails_both_ways:
        return SHORTCUT, f"its frames pull other clips toward {toward}"
    if not bias["significant"]:
        return LEAD, "its errors may be chance"
    if math.isnan(bias["loss"]):
        return LEAD, "the class's other clips all have frames that mislead too, so none can be compared with"
    if fails_both_ways:
        if bias["other_loss_low"] > 0:
            return HARD_SLICE, f"clips of {toward} fail with these frames too"
        return LEAD, f"clips of {toward} may fail with these frames too"
    if bias["pull"] < LEAST_PULL:
        if bias["pull_high"] < _SURELY_A_PULL:
            return HARD_SLICE, f"its frames pull little more toward {toward} than others do"
        return LEAD, "too few scenes to tell a weak pull from a strong one"
    if bias["other_pull"] > bias["pull"] / 2:
        if bias["pull_low"] > 0 and bias["other_pull_low"] > 0:
            return HARD_SLICE, "its frames pull toward several classes"
        return LEAD, "too few scenes to tell which classes its frames pull toward"
    if not bias["pull_low"] > 0:
        return LEAD, "too few scenes to be sure of the pull"
    if not any(bias[kind] >= _LEAST_SPLICE and bias[f"{kind}_low"] > 0 for kind in ("insertion", "removal")):
        return LEAD, "their pull is sure only when they are shown alone"
    if not bias["loss"] > _LEAST_COST:
        return LEAD, f"its frames pull, but the class lost at most {100 * _LEAST_COST:.0f} points"
    return SHORTCUT, f"its frames pull toward {toward}, alone and inside other clips"


def in_report_order(biases: pd.DataFrame) -> pd.DataFrame:
    """Put shortcuts first, then the other significant rows, then the rest. Rows keep their numbers."""
    return biases.assign(later=biases.get("verdict") != SHORTCUT).sort_values(
        ["later", "significant"], ascending=[True, False], kind="stable"
    )[biases.columns]


def in_a_sentence(bias: pd.Series) -> str:
    """Say what an explained bias is."""
    what = f"frames of “{bias['name']}”" if bias["name"] else f"the unnamed frames of cluster {bias['cluster']}"
    label, toward = f"“{bias['label']}”", f"“{bias['mistaken_for']}”"
    accuracy = f"accuracy {bias['accuracy_with']:.0%} with them, {bias['accuracy_without']:.0%} without"
    if not bias["significant"]:
        errors = f"errors on {label} ({accuracy}) may be chance"
        if bias["verdict"] == SHORTCUT:
            return f"Shortcut: {what} make it say {toward} when they are put into other clips. Their {errors}."
        return f"Lead: with {what}, the {errors}."
    if bias["verdict"] == SHORTCUT:
        return f"Shortcut: {what} make it say {toward} for {label} ({accuracy})."
    return f"{bias['verdict'].capitalize()}: {what} go with errors on {label} ({accuracy}), but {bias['grounds']}."
