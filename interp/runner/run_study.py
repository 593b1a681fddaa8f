"""`interp.run_study`."""

from pathlib import Path
from typing import Any

import pandas as pd

from interp.core.arguments import public
from interp.core.clips import ClipSet
from interp.core.errors import require_choice
from interp.core.files import Cache
from interp.core.model import Model
from interp.methods.registry import STUDIES
from interp.report.output import write_report


@public
def run_study(
    name: str,
    model: Model,
    clips: ClipSet,
    *,
    out: str | Path | None = None,
    cache: Cache = None,
    **options: Any,
) -> dict[str, pd.DataFrame]:
    """Run a whole study, as its command does.

    Args:
        name: `evaluate`, `probe`, `steer`, `gate`, `teach`, `time`, `trace` or `trove`.
        model: From `interp.load`.
        clips: The clips to study.
        out: A folder for the command's files and report. By default none are written.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.
        **options: The keys of the study's table in a study file. `interp NAME --help` explains each.

    Returns:
        The study's tables, under the names of their CSV files.
    """
    require_choice("study", name, STUDIES)
    study = STUDIES[name]
    findings = study.run(model, clips, study.options_from(options), cache)
    if out is not None:
        write_report(Path(out).expanduser(), findings, study.report, {"command": name}, cache=cache)
    return dict(findings.tables)
