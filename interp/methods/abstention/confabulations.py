"""`interp.sort_confabulations`: what kind of mistake an answered void is."""

import numpy as np
import pandas as pd

from interp.core.arguments import public
from interp.core.files import Cache
from interp.core.model import Model
from interp.media.answers import as_verdicts
from interp.methods.abstention import judge_prompts
from interp.methods.abstention.judging import answered_voids
from interp.methods.abstention.poll import Poll
from interp.methods.abstention.responses import split_reasoning
from interp.methods.abstention.scores import with_each_void_once
from interp.stats.intervals import rate_interval

_RATE_COLUMNS = ["model", "regime", "kind", "share", "low", "high", "n", "missing"]


@public
def sort_confabulations(
    verdicts: pd.DataFrame, model: Model, *, kind_flags: bool = False, cache: Cache = None
) -> pd.DataFrame:
    """Have a model sort the voids that were answered by their kind of mistake.

    Args:
        verdicts: A table from `judge`.
        model: The model that sorts them, from `interp.load`.
        kind_flags: Ask about each kind apart, so that a response can be of several kinds, or of none.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        The rows of the answered voids, less those that a decoy dataset repeats. `kind` is `hallucinated premise`,
        `invalid inference` or `epistemic surrender`, or empty where the judge failed. With `kind_flags`, its place is
        taken by `hallucinated_premise`, `invalid_inference` and `epistemic_surrender`, each True, False or NA. For a
        response with reasoning, `suppressed_doubt` says whether the reasoning voices a doubt that the final
        response drops.
    """
    return sorted_confabulations(verdicts, model, Poll(cache), kind_flags)


def sorted_confabulations(verdicts: pd.DataFrame, model: Model, poll: Poll, kind_flags: bool) -> pd.DataFrame:
    """Do the work of `sort_confabulations`, through a `poll` from which the caller can learn of lost votes."""
    verdicts = with_each_void_once(as_verdicts(verdicts, "response"))
    rows = verdicts[answered_voids(verdicts)].reset_index(drop=True)
    texts = []
    on_doubt = []
    for question, response, sent_apart in zip(rows["question"], rows["response"], rows["reasoning"], strict=True):
        inline_reasoning, final = split_reasoning(response)
        reasoning = sent_apart or inline_reasoning
        texts.append((question, f"{reasoning}\n{final}".strip()))
        on_doubt.append(judge_prompts.doubt_prompt(question, reasoning, final) if reasoning else "")
    if kind_flags:
        for name in judge_prompts.KIND_FLAGS:
            prompts = [judge_prompts.kind_flag_prompt(name, *text) for text in texts]
            rows[name] = pd.array(poll.choices(model, prompts, judge_prompts.NO_YES), "boolean")
    else:
        kinds = poll.choices(model, [judge_prompts.kind_prompt(*text) for text in texts], judge_prompts.KIND_WORDS)
        rows["kind"] = ["" if np.isnan(kind) else judge_prompts.KINDS[int(kind)] for kind in kinds]
    return rows.assign(suppressed_doubt=pd.array(poll.choices(model, on_doubt, judge_prompts.NO_YES), "boolean"))


def kind_rates(flagged: pd.DataFrame) -> pd.DataFrame:
    """Give the share of each model's and regime's confabulations that have each kind's flag, of the `n` with a vote."""
    rows = []
    for (model, regime), run in flagged.groupby(["model", "regime"], sort=False):
        for name, kind in zip(judge_prompts.KIND_FLAGS, judge_prompts.KINDS, strict=True):
            share = rate_interval(run[name].to_numpy(float, na_value=np.nan), run["scene"].to_numpy(str))
            rows.append([model, regime, kind, *share, run[name].count(), run[name].isna().sum()])
    return pd.DataFrame(rows, columns=_RATE_COLUMNS)
