"""Writing an output folder: tables, figures, directions, run.json and report.html."""

import base64
import io
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from interp.core.cells import as_csv
from interp.core.files import PARTIAL, publish
from interp.media.manifest import first_of
from interp.report.biases import bias_sections, comparison_sections
from interp.report.evaluation import evaluation_sections
from interp.report.gating import gate_sections
from interp.report.probing import probe_sections
from interp.report.run_record import run_record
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
    """Returns the page's path. Nothing in `out` is replaced until all of its successors are written."""
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(PARTIAL, ".", out) as staging:
        for name in _write(Path(staging), out, title, studies, settings, preface):
            (out / name).parent.mkdir(exist_ok=True)
            Path(staging, name).replace(out / name)
    return out / "report.html"


def _write(
    out: Path, final: Path, title: str, studies: Sequence[Findings], settings: Mapping[str, Any], preface: Sequence[str]
) -> list[str]:
    files = ["report.html"]
    for findings in studies:
        for name, table in findings.tables.items():
            files.append(f"{name}.csv")
            publish(out / files[-1], as_csv(table))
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
    run_text = run_record(final, studies, settings, files)
    publish(out / "run.json", run_text + "\n")
    images = {picture.name: _save(picture, out) for section in sections for picture in section.pictures}
    environment = Environment(loader=PackageLoader("interp.report"), autoescape=True, undefined=StrictUndefined)
    environment.filters["cell"] = _cell
    page = environment.get_template("report.html").render(
        title=title,
        models=list(dict.fromkeys(findings.model for findings in studies if findings.model)),
        preface=[*preface, *_input_notes(settings)],
        sections=sections,
        images=images,
        run=run_text,
    )
    publish(out / "report.html", page)
    return [*files[::-1], "run.json"]


def _input_notes(settings: Mapping[str, Any]) -> list[str]:
    count, flaws = len(settings.get("skipped", ())), settings.get("warnings", [])
    notes = [f"{count} clips were skipped as unusable, or as twins of such clips. run.json lists them."] * bool(count)
    return notes + ([f"Warning about the clips: {first_of(flaws)}."] if flaws else [])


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
        with rc_context({"pdf.fonttype": 42}):  # Many publishers refuse the default, Type 3.
            figure.savefig(content, format=suffix, dpi=130)
        publish(out / f"{picture.name}.{suffix}", content.getvalue())
    return base64.b64encode(content.getvalue()).decode()
