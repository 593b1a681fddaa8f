"""The abstention benchmark: from answers to verdicts and scores."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from interp.abstention.scores import contrasts, pecs
from interp.core.clips import ClipSet
from interp.core.model import Model
from interp.studies.findings import Findings
from interp.studies.judging import judge, panel_agreement, sort_confabulations


def evaluation_study(
    answers: pd.DataFrame,
    judges: Sequence[Model | str],
    sorter: Model | None,
    settings: dict[str, Any],
    cache: Path | None,
    clips: ClipSet | None = None,
) -> Findings:
    """`sorter` is the model, if any, that sorts confabulations."""
    verdicts = judge(answers, judges=judges, cache=cache)
    scores = pecs(verdicts, seed=settings["seed"])
    leading = ["id", "abstained", "correct"]
    tables = {"scores": scores, "contrasts": contrasts(scores)}
    tables["verdicts"] = verdicts[[*leading, *verdicts.columns.drop(leading)]]
    if len(judges) > 1:
        tables["agreement"] = panel_agreement(verdicts)
    if sorter is not None:
        tables["confabulations"] = sort_confabulations(verdicts, sorter, cache=cache)
    names = {"judges": [each if isinstance(each, str) else each.identity.name for each in judges]}
    return Findings("evaluate", None, settings | names, tables, clips=clips)
