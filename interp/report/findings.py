"""What a study hands to the report."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import pandas as pd

from interp.core.clips import ClipSet
from interp.core.identity import ModelIdentity


@runtime_checkable
class Saveable(Protocol):
    def save(self, path: str | Path) -> None: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Findings:
    study: str
    """The name under which run.json holds the `model` and the `settings`."""

    title: str
    model: ModelIdentity | None
    settings: dict[str, Any]

    tables: dict[str, pd.DataFrame]
    """Each becomes a CSV file of its name."""

    files: dict[str, Saveable] = field(default_factory=dict)
    """What was fitted, by its path in the output folder. It may be saved as a folder of files."""

    outdates: tuple[str, ...] = ()
    """Paths in the output folder that would mislead, if an earlier run's were left beside this one's files."""

    clips: ClipSet | None = None
    """Those whose frames a report may show."""

    summary: str = ""
    """A line for the command to print."""

    retry: bool = False
    """A response or a vote is missing, which another run may get."""
