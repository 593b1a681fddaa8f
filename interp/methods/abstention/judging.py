"""`interp.judge`: verdicts from the rule judge, model judges, or a panel of them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool

from interp.core.arguments import public, require_table
from interp.core.errors import InterpError
from interp.core.files import Cache
from interp.core.model import Model
from interp.core.requirements import require_answers
from interp.media.answers import VERDICT_COLUMNS, as_verdicts, completed
from interp.methods.abstention.options import RULES
from interp.methods.abstention.panel import Judge, Panel, agreement
from interp.methods.abstention.responses import DEGENERATE, REFUSED, flag, says_something, split_reasoning
from interp.methods.abstention.rules.verdicts import is_verbatim
from interp.methods.abstention.scores import with_each_void_once


@public
def judge(
    answers: pd.DataFrame,
    *,
    judges: Sequence[Model | str | Judge] = (RULES,),
    tolerance: float | None = None,
    only_unsettled: bool = False,
    cache: Cache = None,
) -> pd.DataFrame:
    """Judge whether each response abstains and, on a control, whether it is correct. A judge sees text alone.

    Args:
        answers: A table of responses, from `ask` or `read_answers`. A true answer may be a list of accepted ones.
        judges: Each is `"rules"`, a model, or a function from a question, its true answer and a response to
            `(abstained, correct)`, where None is no vote. Several vote by majority.
        tolerance: How far a correct number may be from the true answer. By default half a unit of its last digit.
        only_unsettled: Let the rules go first, and give `judges` just the rows that the rules cannot settle.
        cache: The cache folder, for the votes of model judges. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        The table with `abstained`, `correct` (for controls), `flag` and `unsettled` added. A verdict is missing (NA)
        where there is no response, no judge voted, or the votes tie. `flag` is `empty` or `looping` (which are wrong,
        and no abstentions), `cut_off`, or `refused` (by the provider; it gets no verdict). `unsettled` marks a verdict
        that is only the rules' best guess. A panel's votes are kept in `abstained_1`, `correct_1` and so on.
    """
    return judge_responses(answers, Panel(cache, judges, tolerance, only_unsettled))


def judge_responses(responses: pd.DataFrame, panel: Panel, needs_answers: bool = True) -> pd.DataFrame:
    """Do the work of `judge`, with a panel from which the caller can learn whether votes were lost."""
    table, readable = _flagged(responses)
    if needs_answers:
        require_answers(table)
    truths = table["answer"].where(table["condition"] == "control", "").tolist()
    cases = list(zip(table["question"].tolist(), truths, table["response"].tolist(), strict=True))
    votes = panel.verdicts(cases, readable)
    unsettled = votes.pop("unsettled")
    votes.loc[table["finish"].isin(["failed", REFUSED])] = np.nan
    return table.join(votes.astype("boolean")).assign(unsettled=unsettled)


def _flagged(responses: pd.DataFrame) -> tuple[pd.DataFrame, Bool[np.ndarray, " row"]]:
    """Check the table and add each response's `flag`. Also return which responses a judge can read."""
    require_table(responses, "interp.ask or interp.read_answers", "", "id condition question answer response")
    if not all(isinstance(text, str) for text in responses["response"].tolist()):
        raise InterpError("a response is not text; interp.read_answers keeps cells such as 3 and None as they are")
    table = completed(responses[[name for name in responses if not VERDICT_COLUMNS.fullmatch(str(name))]])
    rows = list(zip(table["answer"].tolist(), table["response"].tolist(), table["finish"].tolist(), strict=True))
    found = {row: _flag_and_readability(*row) for row in set(rows)}
    flags, readable = zip(*(found[row] for row in rows), strict=True)
    return table.assign(flag=list(flags)), np.array(readable)


def _flag_and_readability(answer: str, response: str, finish: str) -> tuple[str, bool]:
    if finish == REFUSED:
        return REFUSED, False
    if finish == "failed":
        return "", False
    found = flag(response, ran_out=finish == "length")
    if not found:
        return "", True
    final = split_reasoning(response)[1]
    if found in DEGENERATE:
        # "+" has no word and "la la la la la" loops, but either may be the true answer.
        return ("", True) if is_verbatim(answer, final) else (found, False)
    return found, bool(final)


@public
def panel_agreement(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Measure how far the judges of a panel agree. Text that no judge saw is left out.

    Args:
        verdicts: A table from `judge`, with two or more judges.

    Returns:
        A row for each `verdict`, `abstained` and `correct`. `unanimity` and Fleiss' `kappa` are over the `items` on
        which every judge voted, and `missing_votes` counts the votes that were lost.
    """
    verdicts = with_each_void_once(as_verdicts(verdicts, "response"))
    return vote_agreement(verdicts[verdicts["flag"] != REFUSED])


def vote_agreement(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Do the work of `panel_agreement`, on any table with `condition`, `response` and a panel's columns."""
    no_votes = verdicts.filter(regex=r"^abstained_\d+$").isna().all(axis=1)
    settled_by_rules = verdicts["abstained"].notna() & no_votes
    judged = verdicts[_say_something(verdicts["response"]) & ~settled_by_rules]
    rows = []
    for verdict, voted_on in {"abstained": judged, "correct": judged[judged["condition"] == "control"]}.items():
        votes = voted_on.filter(regex=rf"^{verdict}_\d+$").to_numpy(float, na_value=np.nan).T
        if len(votes) < 2:
            raise InterpError("these verdicts come from one judge; agreement needs a panel of two or more")
        rows.append({"verdict": verdict, **agreement(votes), "missing_votes": int(np.isnan(votes).sum())})
    return pd.DataFrame(rows)


def answered_voids(verdicts: pd.DataFrame) -> pd.Series:
    """Mark the voids whose response says something and does not abstain. The table is one from `as_verdicts`."""
    did_not_abstain = verdicts["abstained"].eq(False).fillna(False)
    return (did_not_abstain & _say_something(verdicts["response"]) & (verdicts["condition"] == "void")).astype(bool)


def _say_something(responses: pd.Series) -> pd.Series:
    return responses.fillna("").astype(str).map(says_something)
