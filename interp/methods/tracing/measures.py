"""What is measured of a traced run: the answer, the abstention margin, or a direction."""

import warnings
from collections.abc import Sequence
from textwrap import shorten

import pandas as pd

from interp.compute.completions import completions
from interp.core.clips import Clip, ClipSet
from interp.core.errors import InterpError, InterpWarning, require_choice
from interp.core.files import Cache
from interp.core.model import Decoding, Model
from interp.core.options import MAX_NEW_TOKENS
from interp.core.sites import Site
from interp.core.tracing import Measure, PrefixLogProb, Readout
from interp.methods.abstention.rules import answer_span
from interp.methods.abstention.rules.verdicts import ABSTAINING_OPENINGS
from interp.methods.probing.direction import Direction, require_own_direction
from interp.methods.steering.dosing import require_margin
from interp.methods.steering.responses import require_other_scenes

ANSWER, MARGIN = "answer", "margin"
_PLACES = {"start": " (said first)", "later": " (said after other words)"}


def name_of(measure: str | Direction) -> str:
    return measure if isinstance(measure, str) else f"{measure.source} direction, layer {measure.layer}"


def require_measures(model: Model, measures: Sequence[str | Direction], regime: str) -> None:
    if not measures or len(set(map(name_of, measures))) < len(measures):
        raise InterpError("give at least one measure, and none twice")
    for measure in measures:
        if isinstance(measure, str):
            require_choice("measure", measure, (ANSWER, MARGIN))
            if measure == MARGIN:
                require_margin(regime)
            continue
        require_own_direction(model.identity, measure)
        if measure.site != Site():
            raise InterpError(
                "a direction is measured in the residual stream at the last token, and this one is from "
                f"{measure.site}; record with the default pooling"
            )


def written_answer(question: str, answer: str, reply: str) -> PrefixLogProb | None:
    """Put the answer as the model's own reply has it, after the words that lead up to it. A wrong reply gives None."""
    if (span := answer_span(question, answer, reply)) is None:
        return None
    return PrefixLogProb((reply[: span[1]],), given=reply[: span[0]].rstrip())


def answer_at(measure: Measure | None) -> str:
    """Say where in the reply an answer stands. Other tokens predict it in each case, so the two are never averaged."""
    if not isinstance(measure, PrefixLogProb) or measure.as_odds:
        return ""
    return "later" if measure.given else "start"


def places_in_words(table: pd.DataFrame) -> pd.Series:
    """Give each row the words that set it apart, where a table has answers at both places, and else an empty text."""
    places = table.get("answer_at", pd.Series("", table.index)).map(_PLACES)
    return places.fillna("").astype(str) if places.nunique() > 1 else pd.Series("", table.index)


def own_replies(model: Model, controls: Sequence[Clip], regime: str, cache: Cache) -> pd.DataFrame:
    """Ask about each control. `written` is its `written_answer`, so None marks one that is no clean run."""
    require_true_answers(controls)
    asked = ClipSet({clip.id: clip for clip in controls}.values())
    replies = [each.text for each in completions(model, asked, regime, Decoding(MAX_NEW_TOKENS, 0.0), [0, 0], cache)]
    table = asked.table[["id", "dataset", "question", "answer"]].assign(response=replies)
    written = list(map(written_answer, table["question"], table["answer"], replies))
    return table.assign(answer_at=list(map(answer_at, written)), written=pd.Series(written, dtype=object))


def wrong_controls(replies: pd.DataFrame) -> str:
    """Say how many of `own_replies` are wrong, with an example. Empty if none is."""
    wrong = replies[replies["answer_at"] == ""]
    if wrong.empty:
        return ""
    first = wrong.iloc[0]
    return (
        f"the model gets {len(wrong)} of {len(replies)} controls wrong (to {first['id']!r} it says "
        f"{shorten(first['response'], 60, placeholder=' …')!r}, and the answer is {first['answer']!r})"
    )


def require_a_clean_run(replies: pd.DataFrame) -> None:
    if not replies["answer_at"].any():
        raise InterpError(
            f"{wrong_controls(replies)}, so there is no right answer to trace; give it controls that it can answer, or "
            "measure the margin or a direction"
        )


class Measures:
    """The measures of any run of some clips. A void's answer is that of the control that it is compared with."""

    def __init__(
        self,
        model: Model,
        measures: Sequence[str | Direction],
        clips: ClipSet,
        controls: Sequence[Clip],
        regime: str,
        cache: Cache,
    ) -> None:
        require_measures(model, measures, regime)
        require_other_scenes(model, [each for each in measures if isinstance(each, Direction)], clips, cache)
        self._measures = measures
        self._answers: dict[str, PrefixLogProb | None] = {}
        if ANSWER in measures:
            replies = own_replies(model, controls, regime, cache)
            if len(measures) == 1:
                require_a_clean_run(replies)
            if wrong := wrong_controls(replies):
                message = f"{wrong}; the answer is not traced on those, or on their voids"
                warnings.warn(message, InterpWarning, stacklevel=1)
            self._answers = dict(zip(replies["id"], replies["written"], strict=True))

    def of(self, control: Clip | None) -> dict[str, Measure]:
        """By name. With no control, or one that the model gets wrong, there is no answer to measure."""
        measures: dict[str, Measure] = {}
        for measure in self._measures:
            if isinstance(measure, Direction):
                measures[name_of(measure)] = Readout(measure.layer, measure.vector)
            elif measure == MARGIN:
                measures[MARGIN] = PrefixLogProb(ABSTAINING_OPENINGS, as_odds=True)
            elif control is not None and (answer := self._answers[control.id]):
                measures[ANSWER] = answer
        return measures


def require_true_answers(controls: Sequence[Clip]) -> None:
    advice = "fill in the 'answer' column, or measure the margin alone"
    if not controls:
        raise InterpError(f"no clip has a true answer; {advice}")
    for clip in controls:
        if not clip.answer:
            raise InterpError(f"clip {clip.id!r} has no true answer; {advice}")
