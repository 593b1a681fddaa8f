"""What a study may need of its clips: conditions, and true answers."""

import pandas as pd

from interp.core.clips import ClipSet
from interp.core.errors import InterpError


def require_conditions(clips: ClipSet) -> None:
    for clip in clips:
        if not clip.condition:
            raise InterpError(f"clip {clip.id!r} has no condition; set it to 'control' or 'void'")


def require_both_conditions(clips: ClipSet) -> None:
    """Every dataset must hold controls and voids, and nothing else."""
    require_conditions(clips)
    for dataset in clips.datasets:
        present = {clip.condition for clip in clips if clip.dataset == dataset}
        if len(present) < 2:
            raise InterpError(
                f"dataset {dataset!r} has only {present.pop()} clips; it needs both control and void clips"
            )


def require_answers(table: pd.DataFrame) -> None:
    """Every control in a table of clips or of responses must have a true answer."""
    unknown = table["id"][(table["condition"] == "control") & (table["answer"] == "")]
    if len(unknown):
        raise InterpError(f"the control {unknown.iloc[0]!r} has no true answer; fill in the 'answer' column")
