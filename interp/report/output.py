"""Writing an output folder: tables, figures, directions, run.json and report.html."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from interp.core.cells import as_csv
from interp.core.errors import InterpError
from interp.core.files import Cache, publish, staging_in
from interp.report.figures import figure_files
from interp.report.findings import Findings
from interp.report.page import input_notes, render_page
from interp.report.run_record import require_replaceable, run_record, with_digests
from interp.report.sections import Section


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
