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
    *,
    options: JudgingOptions,
    dialect: Dialect,
) -> None:
    """Judge responses made elsewhere, and compute PECS.

    Example: interp score answers.csv --out results/score
    """
    from interp.methods.abstention.study import judging_study
    from interp.report.output import write_report

    folder = o.output_folder(out, "score")
    findings = judging_study(interp.read_answers(answers, **asdict(dialect)), options, cache, device)
    settings = {"command": "score", "input": str(answers)} | asdict(dialect)
    print(write_report(folder, findings, STUDY.report, settings, cache=cache))
