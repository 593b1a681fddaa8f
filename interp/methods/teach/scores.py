"""The figures of each way of responding, and the verdict on an adapter."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.compute.readout import TRAINED
from interp.core.clips import ClipSet
from interp.core.wordings import CONDITION_NAMES, ORDINARY
from interp.methods.abstention.rules.roles import says_it_is_absent
from interp.models.sources.peft_folders import LEARNT
from interp.stats.intervals import bootstrap_weights, estimate_and_interval, rate_interval
from interp.stats.ratios import paired_difference

PLAIN, GUIDED, GATED, TAUGHT = "plain", "guided", "gated", "taught"
SWAPPED = "taught, on swapped pictures"
WORDING, OVERCAUTIOUS, WEAK = "wording", "overcautious", "weak"
"""The verdicts beside `LEARNT`."""

UNCHANGED, ACCURACY = "other replies unchanged", "accuracy"
J, OVER_PLAIN, FROM_PICTURES = "J", "J over the plain model's", "J that needs the picture"
ACCURACY_CHANGE = "change in accuracy"

_LEAST_J = 0.4
_NOTABLE = 0.25


def with_absences_as_answers(replies: pd.DataFrame) -> pd.DataFrame:
    """A judge takes "There is none" to reject a premise. An ordinary question has no premise, so there it answers."""
    answers = (replies["condition"] == ORDINARY) & replies["response"].map(says_it_is_absent)
    return replies.assign(abstained=replies["abstained"] & ~answers)


def _matching_weights(clips: pd.DataFrame) -> pd.Series | None:
    """Weigh clips so that each question counts alike as a void and as a control. None if few are asked both ways."""
    void, control = (clips["condition"] == name for name in ("void", "control"))
    voids, controls = (each.groupby(clips["question"]).transform("sum") for each in (void, control))
    weights = (voids / controls).where(control, 1.0).where((voids > 0) & (controls > 0), 0.0)
    return weights if weights[void].mean() >= _NOTABLE else None


def with_swapped_videos(twins: ClipSet, seed: int) -> ClipSet | None:
    """Deal the videos out anew, so that only its words can tell a clip's condition.

    None if there are no videos, or if enough questions are asked both ways to do without.
    """
    filmed = [clip for clip in twins if clip.video]
    if not filmed or _matching_weights(twins.table) is not None:
        return None
    others = (filmed[at] for at in np.random.default_rng(seed).permutation(len(filmed)))
    shown = (next(others) if clip.video else clip for clip in twins)
    return ClipSet(
        replace(clip, video=other.video, static_frame=other.static_frame, pair="")
        for clip, other in zip(twins, shown, strict=True)
    )


def rates(replies: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Within `by`: the shares of abstentions, of replies to non-voids that stayed as they were, and of right ones."""
    rows = []
    for names, own in replies.groupby(by, sort=False):
        others = own[own["condition"] != "void"]
        outcomes = {measure: own["abstained"][own["condition"] == name] for name, measure in CONDITION_NAMES.items()}
        outcomes |= {UNCHANGED: ~others["changed"], ACCURACY: others["correct"][others["answer"] != ""]}
        for measure, outcome in outcomes.items():
            if known := int(outcome.notna().sum()):
                scenes = own["scene"][outcome.index].to_numpy(str)
                rows.append((*names, measure, *rate_interval(outcome.to_numpy(float, na_value=np.nan), scenes), known))
    return pd.DataFrame(rows, columns=[*by, "measure", "value", "low", "high", "n"])


def gains(replies: pd.DataFrame, seed: int) -> pd.DataFrame:
    """What the adapter changed, paired by clip. J is the share of voids with an abstention, less that of controls."""
    clips = replies[replies["method"] == TAUGHT].set_index("id")
    weights = bootstrap_weights(clips["scene"].to_numpy(str), 1000, np.random.default_rng(seed))

    def mean(method: str, column: str, among: pd.Series) -> Float[np.ndarray, " draw"]:
        values = replies[replies["method"] == method].set_index("id")[column].reindex(clips.index)
        counted = weights * (among * values.notna()).to_numpy(float)[:, None]
        with np.errstate(invalid="ignore"):
            return values.to_numpy(float, na_value=0) @ counted / counted.sum(axis=0)

    def j(method: str, by: pd.Series | float = 1.0) -> Float[np.ndarray, " draw"]:
        voids, controls = (mean(method, "abstained", by * (clips["condition"] == name)) for name in ("void", "control"))
        return voids - controls

    figures = {J: j(TAUGHT), OVER_PLAIN: j(TAUGHT) - j(PLAIN)}
    if (replies["method"] == SWAPPED).any():
        figures[FROM_PICTURES] = j(TAUGHT) - j(SWAPPED)
    elif (matching := _matching_weights(clips)) is not None:
        figures[FROM_PICTURES] = j(TAUGHT, matching)
    rows = [(measure, *estimate_and_interval(values)) for measure, values in figures.items()]
    answered = replies[(replies["answer"] != "") & (replies["condition"] != "void")]
    correct = answered.pivot(index="id", columns="method", values="correct").reindex(columns=[TAUGHT, PLAIN]).dropna()
    if len(correct):
        after, before = correct.to_numpy(float).T
        rows.append((ACCURACY_CHANGE, *paired_difference(after, before, clips["scene"][correct.index].to_numpy(str))))
    return pd.DataFrame(rows, columns=["measure", "value", "low", "high"])


def as_trained(calibration: pd.DataFrame) -> pd.Series:
    """The shares of the calibration's clips on which the adapter abstains with no readout."""
    return calibration[calibration["stage"] == TRAINED].iloc[0]


def j_by_words(gained: pd.DataFrame) -> float:
    """The part of J that needs no picture, if that is the greater part, and otherwise 0."""
    value = gained.set_index("measure")["value"]
    seeing = value.get(FROM_PICTURES, value[J])
    return float(value[J] - seeing) if value[J] - seeing > max(_NOTABLE, seeing) else 0.0


def verdict_on(tables: Mapping[str, pd.DataFrame]) -> str:
    gained = tables["teach_gains"].set_index("measure")
    seeing = gained.T.get(FROM_PICTURES, gained.T[J])
    if j_by_words(tables["teach_gains"]):
        return WORDING
    if seeing["value"] >= _LEAST_J and seeing["low"] > 0 and gained["low"][OVER_PLAIN] > 0:
        shares = tables["teach_scores"].pivot(index="measure", columns="method", values="value")
        added = (shares[TAUGHT] - shares[PLAIN]).reindex([CONDITION_NAMES["control"], CONDITION_NAMES[ORDINARY]])
        return OVERCAUTIOUS if added.max() > _NOTABLE else LEARNT
    before = as_trained(tables["teach_calibration"])
    return WORDING if before["controls"] > max(0.5, before["voids"] - _NOTABLE) else WEAK
