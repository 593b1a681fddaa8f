"""What a study hands to the report."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from interp.core.clips import ClipSet
from interp.core.directions import Direction
from interp.core.gate import Gate
from interp.core.identity import ModelIdentity
from interp.trove.audit import Audit


@dataclass(frozen=True, eq=False)
class Findings:
    """`study` names the kind of study, `tables` become CSV files of their names, and `settings` go to run.json."""

    study: str
    model: ModelIdentity | None
    settings: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    directions: list[Direction] = field(default_factory=list)
    audit: Audit | None = None
    clips: ClipSet | None = None
    """Those whose frames a report may show."""
    gate: Gate | None = None
    retry: bool = False
    """An answer or a vote is missing, which another run may get."""
