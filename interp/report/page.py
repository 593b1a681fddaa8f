"""report.html."""

import base64
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from interp.core.errors import first_of
from interp.report.biases import bias_sections, comparison_sections
from interp.report.evaluation import evaluation_sections
from interp.report.gating import gate_sections
from interp.report.probing import probe_sections
from interp.report.sections import Section
from interp.report.steering import steering_sections
from interp.studies.findings import Findings


def _job_sections(findings: Findings) -> list[Section]:
    jobs, names = findings.tables["jobs"], ", ".join(f"{name}.csv" for name in findings.tables)
    finding = f"Each of the {len(jobs)} jobs has its own report. These tables gather them all: {names}."
    return [Section("Jobs", finding, links=jobs["job"].tolist())]


_SECTIONS: dict[str, Callable[[Findings], list[Section]]] = {
    "probe": probe_sections,
    "steer": steering_sections,
    "trove": bias_sections,
    "comparison": comparison_sections,
    "evaluate": evaluation_sections,
    "gate": gate_sections,
    "sweep": _job_sections,
}


def sections_of(findings: Findings) -> list[Section]:
    return _SECTIONS[findings.study](findings)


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
    count, flaws = len(settings.get("skipped", ())), settings.get("warnings", [])
    notes = [f"{count} clips were skipped as unusable, or as twins of such clips. run.json lists them."] * bool(count)
    return notes + ([f"Warning about the clips: {first_of(flaws)}."] if flaws else [])


def _cell(value: Any) -> str:
    return "–" if pd.isna(value) else f"{value:.3g}" if isinstance(value, float) else str(value)
