"""Writing an output folder: tables, figures, directions, run.json and report.html."""

import base64
import json
import platform
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from interp.core.cells import as_csv
from interp.core.digests import file_digest
from interp.core.errors import InterpError, first_of, listing
from interp.core.files import Cache, publish, staging_in
from interp.report.figures import figure_files
from interp.report.findings import Findings
from interp.report.sections import Section

FORMAT_VERSION = 1
_PACKAGES = ("interp", "torch", "transformers", "nnsight", "numpy", "scipy", "pandas", "av", "mujoco", "faiss-cpu")


def write_report(
    out: Path,
    findings: Findings,
    sections_of: Callable[[Findings], list[Section]],
    settings: Mapping[str, Any],
    *,
    title: str | None = None,
    cache: Cache = None,
) -> Path:
    """Write one study's tables, figures, run.json and page, and return the page's path."""
    sections = [(findings, section) for section in sections_of(findings)]
    return write_sections(out, title or findings.title, sections, settings, cache=cache)


def write_sections(
    out: Path,
    title: str,
    sections: Sequence[tuple[Findings, Section]],
    settings: Mapping[str, Any],
    *,
    cache: Cache = None,
    preface: Sequence[str] = (),
) -> Path:
    """Write a page of these sections, and the files of the studies that they come from.

    Nothing in `out` is replaced until every new file is written, and then only what an earlier run wrote. `preface` is
    shown near the top of the page.
    """
    studies = list(dict.fromkeys(findings for findings, _ in sections))
    for stale in (name for findings in studies for name in findings.outdates if name not in findings.files):
        if (out / stale).exists():
            raise InterpError(
                f"{out / stale} is of an earlier run, and this one would not replace it; move it, or write to another "
                "folder. The model's work is in the cache"
            )
    with staging_in(out) as staging:
        files = ["report.html"]
        figures: dict[str, bytes] = {}
        for findings in studies:
            files += _write_results(staging, findings)
            pictures = [picture for own, section in sections if own is findings for picture in section.pictures]
            figures |= figure_files(findings, pictures, cache)
        files += sorted(figures)
        run_text = run_record(out, studies, settings, files)
        notes = [*preface, *input_notes(settings)]
        page = render_page(title, studies, [section for _, section in sections], figures, notes, run_text)
        for name, content in figures.items():
            publish(staging / name, content)
        publish(staging / "report.html", page)
        publish(staging / "run.json", with_digests(run_text, staging) + "\n")
        require_replaceable(out, staging, files)
        for name in (*files[::-1], "run.json"):
            (out / name).parent.mkdir(exist_ok=True)
            (staging / name).replace(out / name)
    return out / "report.html"


def _write_results(out: Path, findings: Findings) -> list[str]:
    """Write the tables and what was fitted, and return their paths in `out`."""
    for name, table in findings.tables.items():
        publish(out / f"{name}.csv", as_csv(table))
    for name, fitted in findings.files.items():
        fitted.save(out / name)
    saved = (path for name in findings.files for path in (out / name, *sorted((out / name).glob("*"))))
    return [
        *(f"{name}.csv" for name in findings.tables),
        *(p.relative_to(out).as_posix() for p in saved if p.is_file()),
    ]


def render_page(
    title: str,
    studies: Sequence[Findings],
    sections: Sequence[Section],
    figures: Mapping[str, bytes],
    preface: Sequence[str],
    run_text: str,
) -> str:
    environment = Environment(loader=PackageLoader("interp.report"), autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"cell": _cell, "image": lambda name: base64.b64encode(figures[f"{name}.png"]).decode()}
    models = list(dict.fromkeys(findings.model for findings in studies if findings.model))
    page = environment.get_template("report.html")
    return page.render(title=title, models=models, preface=preface, sections=sections, run=run_text)


def input_notes(settings: Mapping[str, Any]) -> list[str]:
    """What a reader should know of the clips: that some were skipped, or have flaws."""
    notes = []
    if skipped := settings.get("skipped"):
        notes.append(f"{len(skipped)} clips were skipped as unusable, or as twins of such clips. run.json lists them.")
    if flaws := settings.get("warnings"):
        notes.append(f"Warning about the clips: {first_of(flaws)}.")
    return notes


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "–"
    return f"{value:.3g}" if isinstance(value, float) else str(value)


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
