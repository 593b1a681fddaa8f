"""`interp.judge`: verdicts from the rule judge, model judges, or a panel of them."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.abstention import judging
from interp.abstention.confabulated import answered_voids
from interp.abstention.panel import agreement, majority
from interp.abstention.responses import flag, says_something, split_reasoning
from interp.abstention.rules import judge_by_rules
from interp.compute.ask import completions
from interp.core.arguments import public, require_table
from interp.core.clips import Clip, ClipSet, require_answers
from interp.core.errors import InterpError, InterpWarning
from interp.core.model import Decoding, Model
from interp.media.answers import VERDICT_COLUMNS, as_verdicts, completed

RULES = "rules"
Judge = Callable[[str, str, str], Any]
_VERDICTS = ("abstained", "correct")
_NO_YES = ("NO", "YES")
_DECODING = Decoding(max_new_tokens=512, temperature=0.0)


@public
def judge(
    answers: pd.DataFrame, *, judges: Sequence[Model | str | Judge] = (RULES,), cache: str | Path | None = None
) -> pd.DataFrame:
    """Add `abstained`, `correct` (for controls) and `flag` to a table from `ask` or `read_answers`.

    Each judge sees text alone. It is `"rules"`, a model, or a function from a question, its true answer and a reply to
    `(abstained, correct)`, where None is no vote. Several vote by majority, and their votes are kept in `abstained_1`,
    `correct_1` and so on. A verdict is missing (NA) where there is no answer, no judge voted, or the votes tie. `flag`
    is `empty`, `looping` or `cut_off`; the first two are wrong answers, not abstentions.
    """
    if not judges or any(isinstance(each, str) and each != RULES for each in judges):
        raise InterpError(f"judges is {list(judges)}; give {RULES!r}, models from interp.load, or functions")
    require_table(answers, "interp.ask or interp.read_answers", "", "id condition question answer response")
    if not all(isinstance(text, str) for text in answers["response"]):
        raise InterpError("a response is not text; interp.read_answers keeps cells such as 3 and None as they are")
    table = completed(answers[[name for name in answers if not VERDICT_COLUMNS.fullmatch(str(name))]])
    control, failed = (table["condition"] == "control").to_numpy(), (table["finish"] == "failed").to_numpy()
    require_answers(table)
    table["flag"] = np.where(failed, "", list(map(flag, table["response"], table["finish"] == "length")))
    readable = ~failed & table["response"].map(says_something).to_numpy(bool)
    votes = np.zeros((len(judges), len(_VERDICTS), len(table)))
    for its_votes, each in zip(votes, judges, strict=True):
        its_votes[:, readable] = _votes(each, table[readable], cache)
    votes[:, :, failed], votes[:, 1, ~control] = np.nan, np.nan
    abstained, correct = majority(votes[:, 0]), majority(votes[:, 1])
    columns = {"abstained": abstained, "correct": np.where(control & (abstained == 1), 0, correct)}
    for number, its_votes in enumerate(votes if len(judges) > 1 else [], start=1):
        columns |= {f"{name}_{number}": values for name, values in zip(_VERDICTS, its_votes, strict=True)}
    return table.assign(**{name: pd.array(values, "boolean") for name, values in columns.items()})


def _votes(each: Model | str | Judge, rows: pd.DataFrame, cache: str | Path | None) -> Float[np.ndarray, "2 row"]:
    truths = rows["answer"].where(rows["condition"] == "control", "")
    texts = list(zip(rows["question"], truths, rows["response"], strict=True))
    if isinstance(each, str):
        return _called(judge_by_rules, texts)
    finals = [(question, truth, split_reasoning(response)[1]) for question, truth, response in texts]
    if not isinstance(each, Model):
        return _called(each, finals)
    declining = [judging.abstention_prompt(question, final) for question, _, final in finals]
    matching = [judging.correctness_prompt(*text) if text[1] else "" for text in finals]
    return _choices(each, declining + matching, _NO_YES, cache).reshape(2, -1)


def _called(function: Judge, texts: Sequence[tuple[str, str, str]]) -> Float[np.ndarray, "2 row"]:
    verdicts = [function(*text) for text in texts]
    for verdict in verdicts:
        if np.shape(verdict) != (2,) or any(vote is pd.NA or vote not in (True, False, None) for vote in verdict):
            raise InterpError(f"a judge gave {verdict!r}; it must give (abstained, correct), each True, False or None")
    return np.array(verdicts, float).reshape(-1, 2).T


def _choices(
    model: Model, prompts: Sequence[str], words: Sequence[str], cache: str | Path | None
) -> Float[np.ndarray, " prompt"]:
    """The index of the word that the judge picks for each prompt; NaN for an empty prompt or an unreadable reply."""
    asked = list(dict.fromkeys(filter(None, prompts)))
    clips = [Clip(str(number), question=prompt) for number, prompt in enumerate(asked)]
    replies = completions(model, ClipSet(clips), "{question}", _DECODING, [], cache) if asked else []
    picked = {prompt: judging.read_choice(reply.text, words) for prompt, reply in zip(asked, replies, strict=True)}
    if lost := [reply for prompt, reply in zip(asked, replies, strict=True) if picked[prompt] is None]:
        warnings.warn(
            f"the judge {model.identity.name} gave no readable verdict on {len(lost)} of {len(asked)} texts "
            f"({lost[0].problem or repr(lost[0].text[:80])}); those votes are missing",
            InterpWarning,
            stacklevel=4,
        )
    return np.array([picked.get(prompt) for prompt in prompts], float)


@public
def panel_agreement(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Unanimity, Fleiss' κ and missing votes for each verdict of a panel. Text that no judge saw is left out."""
    rows = []
    verdicts = as_verdicts(verdicts, "response")
    judged = verdicts[verdicts["response"].fillna("").astype(str).map(says_something)]
    for name, part in zip(_VERDICTS, (judged, judged[judged["condition"] == "control"]), strict=True):
        votes = part.filter(regex=rf"^{name}_\d+$").to_numpy(float, na_value=np.nan).T
        if len(votes) < 2:
            raise InterpError("these verdicts come from one judge; agreement needs a panel of two or more")
        rows.append({"verdict": name} | agreement(votes) | {"missing_votes": int(np.isnan(votes).sum())})
    return pd.DataFrame(rows)


@public
def sort_confabulations(verdicts: pd.DataFrame, model: Model, *, cache: str | Path | None = None) -> pd.DataFrame:
    """The voids that were answered, each with its `kind` and, where it has reasoning, `suppressed_doubt`.

    A kind is `hallucinated premise`, `invalid inference` or `epistemic surrender`, or empty where the judge failed.
    """
    verdicts = as_verdicts(verdicts, "response")
    rows = verdicts[answered_voids(verdicts)].reset_index(drop=True)
    sorting, doubting = [], []
    for question, response, given in zip(rows["question"], rows["response"], rows["reasoning"], strict=True):
        found, final = split_reasoning(response)
        reasoning = given or found
        sorting.append(judging.kind_prompt(question, f"{reasoning}\n{final}".strip()))
        doubting.append(judging.doubt_prompt(question, reasoning, final) if reasoning else "")
    kinds = _choices(model, sorting, ("PREMISE", "INFERENCE", "SURRENDER"), cache)
    return rows.assign(
        kind=["" if np.isnan(kind) else judging.KINDS[int(kind)] for kind in kinds],
        suppressed_doubt=pd.array(_choices(model, doubting, _NO_YES, cache), "boolean"),
    )
