"""run.json: how the files in an output folder were made."""

import json
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from interp.core.digests import file_digest
from interp.core.errors import InterpError, listing
from interp.report.findings import Findings

FORMAT_VERSION = 1
_PACKAGES = ("interp", "torch", "transformers", "nnsight", "numpy", "scipy", "pandas", "av", "mujoco", "faiss-cpu")


def run_record(out: Path, studies: Sequence[Findings], settings: Mapping[str, Any], files: Sequence[str]) -> str:
    """The text of run.json, for a run that writes these `files` to `out`."""
    record = {
        "format": FORMAT_VERSION,
        "settings": dict(settings),
        "studies": {
            findings.study: {"model": findings.model and findings.model.as_json(), "settings": findings.settings}
            for findings in studies
        },
        "versions": {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
        "files": list(files),
        "earlier": _earlier_runs(out, files),
    }
    return json.dumps(record, indent=2, default=str, ensure_ascii=False)


def with_digests(run_text: str, folder: Path) -> str:
    """Add the digests of a run's files, by which a later run tells them from the user's."""
    record = json.loads(run_text)
    digests = {name: file_digest(folder / name) for name in record["files"]}
    return json.dumps(record | {"digests": digests}, indent=2, ensure_ascii=False)


def require_replaceable(out: Path, staging: Path, files: Sequence[str]) -> None:
    """Raise if moving these files and run.json into `out` would lose any that is not as an earlier run wrote it."""
    runs = _recorded_runs(out)
    # Up to interp 0.2.0, a run recorded only the names.
    written = {name: run.get("digests", {}).get(name) for run in runs for name in run["files"]}
    held = {name: file_digest(out / name) for name in files if (out / name).exists()}
    changed = [name for name in held if held[name] != file_digest(staging / name)]
    foreign = [name for name in changed if name not in written or written[name] not in (None, held[name])]
    if (out / "run.json").exists() and not runs:
        foreign.append("run.json")
    if foreign:
        raise InterpError(
            f"{out} holds {listing(foreign)}, which interp did not write or which was edited since; move it, or write "
            "to another folder. The model's work is in the cache"
        )


def _recorded_runs(out: Path) -> list[dict[str, Any]]:
    """The runs that a folder's run.json tells of, oldest first. There are none if it is not interp's."""
    try:
        last = json.loads((out / "run.json").read_text(encoding="utf-8"))
        return [run | {"files": list(run["files"])} for run in (*last.pop("earlier"), last)]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return []


def _earlier_runs(out: Path, replaced: Sequence[str]) -> list[dict[str, Any]]:
    """The record of each earlier run that still has files in the folder, with the list of those files."""
    earlier = []
    for run in _recorded_runs(out):
        if left := [name for name in run["files"] if name not in replaced and (out / name).exists()]:
            earlier.append(run | {"files": left})
    return earlier
