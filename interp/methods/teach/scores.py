"""The figures of each way of responding, and the verdict on an adapter."""

from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from interp.core.clips import ClipSet
from interp.core.wordings import is_ordinary
from interp.methods.gate.stopping import ORDINARY
from interp.models.sources.peft_folders import LEARNT
from interp.stats.intervals import bootstrap_weights, estimate_and_interval, rate_interval

PLAIN, GUIDED, GATED, TAUGHT = "plain", "guided", "gated", "taught"
SWAPPED = "taught, on swapped pictures"
WORDING, WEAK = "wording", "weak"
"""The verdicts beside `LEARNT`."""

ABSTAINS = {"void": "voids", "control": "controls", ORDINARY: "ordinary questions"}
"""The measures that are shares of abstentions, by their condition."""
UNCHANGED, ACCURACY = "other replies unchanged", "accuracy"
J, OVER_PLAIN, FROM_PICTURES = "J", "J over the plain model's", "J that needs the picture"
ACCURACY_CHANGE = "change in accuracy"

_LEAST_J = 0.4
_NOTABLE = 0.25


def conditions_of(clips: ClipSet) -> list[str]:
    return np.where(is_ordinary(clips), ORDINARY, clips.column("condition")).tolist()


def with_swapped_videos(twins: ClipSet, seed: int) -> ClipSet | None:
    """Deal the videos out anew, so that only its words can tell a clip's condition. None if they cannot tell it."""
    voids = (twins.table["condition"] == "void").groupby(twins.table["question"]).mean()
    if voids.nunique() == 1 or not all(clip.video for clip in twins):
        return None
    others = twins[np.random.default_rng(seed).permutation(len(twins))]
    return ClipSet(
        replace(clip, video=other.video, static_frame=other.static_frame, pair="")
        for clip, other in zip(twins, others, strict=True)
    )


def rates(replies: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Within `by`: the shares of abstentions, of replies to non-voids that stayed as they were, and of right ones."""
    rows = []
    for names, own in replies.groupby(by, sort=False):
        others = own[own["condition"] != "void"]
        outcomes = {measure: own["abstained"][own["condition"] == name] for name, measure in ABSTAINS.items()}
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
        known = (among & values.notna()).to_numpy()
        with np.errstate(invalid="ignore"):
            return values[known].to_numpy(float) @ weights[known] / weights[known].sum(axis=0)

    def j(method: str) -> Float[np.ndarray, " draw"]:
        voids, controls = (mean(method, "abstained", clips["condition"] == name) for name in ("void", "control"))
        return voids - controls

    by_words = j(SWAPPED) if (replies["method"] == SWAPPED).any() else 0
    figures = {J: j(TAUGHT), OVER_PLAIN: j(TAUGHT) - j(PLAIN), FROM_PICTURES: j(TAUGHT) - by_words}
    if (answered := (clips["answer"] != "") & (clips["condition"] != "void")).any():
        figures[ACCURACY_CHANGE] = mean(TAUGHT, "correct", answered) - mean(PLAIN, "correct", answered)
    rows = [(measure, *estimate_and_interval(values)) for measure, values in figures.items()]
    return pd.DataFrame(rows, columns=["measure", "value", "low", "high"])


def calibration_rates(clips: ClipSet, abstains: dict[float, Bool[np.ndarray, " clip"]]) -> pd.DataFrame:
    """The share of each condition that turns to the abstention, at each strength that was tried."""
    shares = pd.DataFrame(abstains).groupby(np.array(conditions_of(clips))).mean().T.rename(columns=ABSTAINS)
    return shares.sort_index().rename_axis("strength").reset_index()


def verdict_on(gained: pd.DataFrame, calibration: pd.DataFrame) -> str:
    """`LEARNT`, or `WORDING` if it abstains by the question's words whatever it is shown, or else `WEAK`."""
    value, low = (gained.set_index("measure")[name] for name in ("value", "low"))
    if value[J] - value[FROM_PICTURES] > max(_NOTABLE, value[FROM_PICTURES]):
        return WORDING
    if value[FROM_PICTURES] >= _LEAST_J and low[FROM_PICTURES] > 0 and low[OVER_PLAIN] > 0:
        return LEARNT
    at_full = calibration.iloc[-1]
    return WORDING if at_full["controls"] > max(_NOTABLE, at_full["voids"] / 2) else WEAK
