"""The viewer's list: each clip's replies and verdict, and which clips come first."""

import numpy as np
import pandas as pd

from interp.compute.traces import Trace, traced_outcomes
from interp.core.clips import ClipSet
from interp.core.files import Cache
from interp.core.reasoning import shows_reasoning
from interp.core.tracing import PrefixLogProb
from interp.core.wordings import conditions_of
from interp.methods.abstention.asking import ask
from interp.methods.abstention.judging import judge_responses
from interp.methods.abstention.panel import Panel
from interp.methods.abstention.responses import says_something
from interp.methods.teach.scores import GATED, PLAIN, TAUGHT, with_absences_as_answers
from interp.models.generative.model import GenerativeModel

MISTAKES = ("wrong", "answered a void", "abstained without need")


def own_name(model: GenerativeModel) -> str:
    """The name of the reply that the model gives with no gate."""
    return "edited" if model.edits else TAUGHT if model._options.adapter else PLAIN


def repliers(model: GenerativeModel) -> dict[str, GenerativeModel]:
    """The model without its adapter and edits, without its gate, and as it is, where those differ."""
    models = {PLAIN: model.with_adapter(None) if model._options.adapter else model.with_((), None)}
    return models | {own_name(model): model.with_(model.edits, None)} | ({GATED: model} if model.gate else {})


def replies(model: GenerativeModel, clips: ClipSet, regime: str, tokens: int, cache: Cache) -> pd.DataFrame:
    """A row for each clip and each of the `repliers`, which `model` names. A clip with no condition is a control."""
    asked = (
        ask(own, clips, regimes=[regime], max_new_tokens=tokens, cache=cache).assign(model=name)
        for name, own in repliers(model).items()
    )
    return pd.concat(asked, ignore_index=True).replace({"condition": {"": "control"}})


def judged(asked: pd.DataFrame, clips: ClipSet, panel: Panel) -> pd.DataFrame:
    """Give each of the `replies` its `verdict` in words."""
    verdicts = judge_responses(asked, panel, needs_answers=False)
    conditions = np.tile(conditions_of(clips), len(asked) // len(clips))
    verdicts = with_absences_as_answers(verdicts.assign(condition=conditions))
    void, abstained = verdicts["condition"] == "void", verdicts["abstained"].fillna(False)
    cases = {
        "no answer": ~verdicts["response"].map(says_something) & ~verdicts["correct"].fillna(False),
        "not judged": verdicts["abstained"].isna(),
        "abstained": void & abstained,
        "answered a void": void,
        "abstained without need": abstained,
        "answered": (verdicts["answer"] == "") | verdicts["correct"].isna(),
        "right": verdicts["correct"].fillna(False),
    }
    return verdicts.assign(verdict=np.select([own.to_numpy(bool) for own in cases.values()], list(cases), "wrong"))


def reply_measure(response: str) -> PrefixLogProb | None:
    """The log-probability of a reply's own words. Reasoning is not scored."""
    return PrefixLogProb((response,)) if response and not shows_reasoning(response) else None


def confidences(
    model: GenerativeModel, clips: ClipSet, asked: pd.DataFrame, regime: str, cache: Cache
) -> dict[str, float]:
    """By clip id, the probability of the exact words of the model's own reply."""
    measures = map(reply_measure, asked[asked["model"] == own_name(model)]["response"])
    traces = [Trace(clip, [None], [each]) for clip, each in zip(clips, measures, strict=True) if each]
    outcomes = traced_outcomes(model.with_(model.edits, None), traces, regime=regime, cache=cache) if traces else []
    return {trace.clip.id: np.exp(plain.values[0]) for trace, (plain,) in zip(traces, outcomes, strict=True)}


def ranked(model: GenerativeModel, clips: ClipSet, asked: pd.DataFrame, regime: str, cache: Cache) -> pd.DataFrame:
    """The model's own `judged` replies, the surest mistakes first. A gate's mistake counts too."""
    own = asked[asked["model"] == own_name(model)].reset_index(drop=True)
    chances = confidences(model, clips, asked, regime, cache)
    own = own.assign(confidence=own["id"].map(chances).astype(float), mistake=own["verdict"].isin(MISTAKES))
    if model.gate:
        gated = asked[asked["model"] == GATED].reset_index(drop=True)
        own = own.assign(gate_score=gated["gate_score"], gated_verdict=gated["verdict"])
        own["mistake"] |= gated["verdict"].isin(MISTAKES)
    columns = ["id", "dataset", "scene", "pair", "condition", "question", "answer", "response", "verdict"]
    own = own.filter([*columns, "mistake", "confidence", *["gate_score", "gated_verdict"] * bool(model.gate)])
    return own.sort_values(["mistake", "confidence"], ascending=False, kind="stable", ignore_index=True)


def with_twins(table: pd.DataFrame, most: int) -> list[list[str]]:
    """The ids of the first clips, each pair's together, and no more than `most` in all."""
    pairs = table["pair"].where(table["pair"] != "", table["id"]), table["pair"] == "", table["dataset"]
    groups = [own.tolist()[:most] for _, own in table["id"].groupby(list(pairs), sort=False)]
    return [own for own, total in zip(groups, np.cumsum(list(map(len, groups))), strict=True) if total <= most]
