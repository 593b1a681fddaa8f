"""A cache's notes on the models that filled it, so that it can be read where they cannot be had."""

import json
import warnings
from contextlib import suppress
from pathlib import Path

from interp.core.digests import digest
from interp.core.errors import InterpError, InterpWarning, listing
from interp.core.files import publish_in_cache
from interp.models.sources.checkpoints import Checkpoint

FORMAT_VERSION = 1


def note_in_cache(root: Path, checkpoint: Checkpoint, dtype: str, versions: str, initialised_by: str) -> None:
    """Write down what names this checkpoint in cache keys.

    `versions` are those of the libraries that run it. An untrained model is noted as the checkpoint that it is made
    from, so that the name stays unambiguous, with the libraries that it is `initialised_by`.
    """
    note: dict[str, object] = {
        "name": checkpoint.name,
        "weights": checkpoint.weights,
        "dtype": dtype,
        "recorded_with": versions,
    }
    if initialised_by:
        note["initialised_by"] = initialised_by
    if marks := checkpoint.reasoning_marks():
        note["reasoning_marks"] = sorted(marks)
    path = _folder(root, checkpoint.name) / f"{digest(note)[:32]}.json"
    if not path.exists():
        with suppress(InterpError):  # A full hit must not need a cache that can be written to.
            publish_in_cache(root, path, json.dumps(note | {"config": checkpoint.config}))


def find_in_cache(root: Path, name: str, revision: str | None, dtype: str | None) -> tuple[Checkpoint, str] | None:
    """Find a checkpoint among the cache's notes. It comes with no files, and with the dtype that it ran in."""
    notes = {}
    initialised_by = ""
    marks: frozenset[str] = frozenset()
    for path in sorted(_folder(root, name).glob("*.json")):
        with suppress(ValueError, KeyError, TypeError):
            note = json.loads(path.read_text(encoding="utf-8"))
            if note["weights"].startswith(revision or "") and dtype in (None, note["dtype"]):
                notes[note["weights"], note["dtype"]] = note["config"], note["recorded_with"]
                initialised_by = note.get("initialised_by", initialised_by)
                marks |= set(note.get("reasoning_marks", ()))
    if len(notes) > 1:
        versions = listing(f"{weights[:12]} in {its_dtype}" for weights, its_dtype in notes)
        raise InterpError(f"{name} cannot be found, and the cache holds {versions}; choose with revision and dtype")
    if not notes:
        return None
    (weights, its_dtype), (config, recorded_with) = notes.popitem()
    message = f"{name} cannot be found, so only its cached results can be read (weights {weights[:12]}, {its_dtype})"
    warnings.warn(message, InterpWarning, stacklevel=4)
    found = Checkpoint(
        name, weights, config, recorded_with=recorded_with, initialised_by=initialised_by, noted_marks=marks
    )
    return found, its_dtype


def _folder(root: Path, name: str) -> Path:
    return root / f"models-v{FORMAT_VERSION}" / digest(name)[:32]
