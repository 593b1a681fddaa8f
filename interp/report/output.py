"""Writing an output folder: tables, figures, directions, run.json and report.html."""

import base64
import io
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from interp.core.files import publish
from interp.report.biases import bias_sections, comparison_sections
from interp.report.evaluation import evaluation_sections
from interp.report.gating import gate_sections
from interp.report.probing import probe_sections
from interp.report.run_record import write_run_record
from interp.report.sections import Picture, Section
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


def write_report(
    out: Path, title: str, studies: Sequence[Findings], settings: Mapping[str, Any], preface: Sequence[str] = ()
) -> Path:
    """Write everything, tables first so that a figure that fails cannot cost a result. Returns the page's path."""
    files = ["report.html"]
    for findings in studies:
        for name, table in findings.tables.items():
            files.append(f"{name}.csv")
            publish(out / files[-1], _inert_table(table).to_csv(index=False, lineterminator="\n"))
        names = [re.sub(r"[^\w-]+", "_", direction.source)[:80] for direction in findings.directions]
        for index, (name, direction) in enumerate(zip(names, findings.directions, strict=True)):
            clash = [other.lower() for other in names].count(name.lower()) > 1
            files.append(f"directions/{name}{f'-{index}' if clash else ''}.safetensors")
            direction.save(out / files[-1])
        if findings.gate is not None:
            files.append("gate.safetensors")
            findings.gate.save(out / files[-1])
    sections = [section for findings in studies for section in _SECTIONS[findings.study](findings)]
    files += [f"{p.name}.{suffix}" for section in sections for p in section.pictures for suffix in ("png", "pdf")]
    run_text = write_run_record(out, studies, settings, files)
    images = {picture.name: _save(picture, out) for section in sections for picture in section.pictures}
    environment = Environment(loader=PackageLoader("interp.report"), autoescape=True, undefined=StrictUndefined)
    environment.filters["cell"] = _cell
    page = environment.get_template("report.html").render(
        title=title,
        models=list(dict.fromkeys(findings.model for findings in studies if findings.model)),
        preface=preface,
        sections=sections,
        images=images,
        run=run_text,
    )
    publish(out / "report.html", page)
    return out / "report.html"


def _inert_table(table: pd.DataFrame) -> pd.DataFrame:
    text = {str(name): table[name].map(_inert) for name in table.select_dtypes(exclude=["number", "bool"])}
    return table.assign(**text).rename(columns=_inert)


def _inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. A signed number or an id is left."""
    risky = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) and not re.fullmatch(r"[+-][\w.-]*", value)
    return f"'{value}" if risky else value


def _cell(value: Any) -> str:
    return "–" if pd.isna(value) else f"{value:.3g}" if isinstance(value, float) else str(value)


def _save(picture: Picture, out: Path) -> str:
    """Write the PNG and the PDF, and return the PNG in base 64."""
    columns = min(picture.columns, len(picture.panels))
    rows = -(-len(picture.panels) // columns)
    engine = ConstrainedLayoutEngine()
    figure = Figure((picture.panel_size[0] * columns, picture.panel_size[1] * rows), dpi=130, layout=engine)
    for place, panel in enumerate(picture.panels, start=1):
        panel(ax=figure.add_subplot(rows, columns, place))
    # The layout is worked out once, for both files: left on, the engine would draw each of them twice.
    engine.execute(figure)
    figure.set_layout_engine(None)
    for suffix in ("pdf", "png"):
        content = io.BytesIO()
        figure.savefig(content, format=suffix, dpi=130)
        publish(out / f"{picture.name}.{suffix}", content.getvalue())
    return base64.b64encode(content.getvalue()).decode()
