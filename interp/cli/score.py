"""`interp score`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument

import interp
from interp.cli import options as o
from interp.media.dialects import Dialect
from interp.methods.abstention import STUDY
from interp.methods.abstention.options import JudgingOptions


def score(
    answers: Annotated[Path, Argument(metavar="ANSWERS", help="Responses made elsewhere, as a table.")],
    out: o.Out = None,
    device: o.Device = None,
    cache: o.Cache = None,
    shard: o.Shard = None,
    *,
    options: JudgingOptions,
    dialect: Dialect,
    sharing: o.Workers,
) -> None:
    """Judge responses made elsewhere, and compute PECS.

    Example: interp score answers.csv --out results/score
    """
    from interp.methods.abstention.study import judge_share, judging_study
    from interp.report.output import write_report

    folder = o.output_folder(out, "score")
    responses = interp.read_answers(answers, **asdict(dialect))
    with sharing.started():
        if shard:
            # Rows that say the same get one vote between them, so they go to one job.
            texts = responses.groupby(["question", "response"]).ngroup()
            own = responses[texts.isin(o.share(shard).of(range(texts.max() + 1)))]
            if len(own):
                judge_share([own], options, cache, device)
            return o.shard_done(shard)
        findings = judging_study(responses, options, cache, device)
    settings = {"command": "score", "input": str(answers)} | asdict(dialect)
    print(write_report(folder, findings, STUDY.report, settings, cache=cache))
