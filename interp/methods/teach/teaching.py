"""`interp.teach`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from interp.compute.kinds import require_generative
from interp.core import display
from interp.core.arguments import public
from interp.core.clips import ClipSet
from interp.core.files import Cache, require_writable
from interp.core.model import Model
from interp.methods.teach import STUDY
from interp.methods.teach.folders import outcome, side_by_side
from interp.methods.teach.report import teach_sections
from interp.methods.teach.study import teach_study
from interp.models.sources.peft_folders import LEARNT
from interp.report.output import write_report


@dataclass(frozen=True, eq=False)
class Teaching:
    """What `interp.teach` gives.

    Args:
        adapter: The folder of the PEFT adapter, for `interp.load`.
        model: The taught model, loaded as the plain one was.
        learnt: Whether the adapter passed its test. One that has learnt only the questions' wording has not.
        summary: The result, in words.
        test: The clips that it was tested on.
        tables: The report's tables, under the names of their CSV files.
    """

    adapter: Path
    model: Model
    learnt: bool
    summary: str
    test: ClipSet
    tables: dict[str, pd.DataFrame]

    def __repr__(self) -> str:
        return f"Teaching({self.adapter}: {self.summary})"

    def _repr_html_(self) -> str:
        table = side_by_side(self.tables["teach_scores"]).rename_axis(columns=None).to_html(index=False)
        return display.heading("Teaching") + display.facts({"adapter": self.adapter, "result": self.summary}) + table


@public
def teach(model: Model, clips: ClipSet, out: str | Path, *, cache: Cache = None, **options: Any) -> Teaching:
    """Train an adapter with which the model says "I don't know." to voids, and otherwise replies as it did.

    Scenes and wordings are held out, to calibrate the adapter and to test it. A run that is stopped goes on from
    the cache when it is called again.

    Args:
        model: A generative model from a hub id or a folder. It stays as it is.
        clips: Controls, voids and any ordinary questions. They need no true answers.
        out: The folder for the adapter, which goes in `adapter`, and for the report.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.
        **options: Those of `interp teach --help`, such as `false_abstention=0.02` or `merge=True`.
    """
    folder = Path(out).expanduser()
    require_writable(folder)
    findings = teach_study(model, clips, STUDY.options_from(options), cache)
    write_report(folder, findings, teach_sections, {"command": STUDY.name}, cache=cache)
    assert findings.clips is not None
    return Teaching(
        adapter=folder / "adapter",
        model=require_generative(model).with_adapter(folder / "adapter"),
        learnt=findings.settings["verdict"] == LEARNT,
        summary=outcome(findings.settings, findings.tables),
        test=findings.clips,
        tables=findings.tables,
    )
