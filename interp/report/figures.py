"""A study's pictures as PNG and PDF files. Drawing is most of a warm run, so the cache keeps them too."""

import io
import json
import math
from collections.abc import Sequence
from contextlib import suppress

import matplotlib
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from interp.cache.stores import FileStore, stores_folder
from interp.core.cells import as_csv
from interp.core.digests import digest, source_digest
from interp.core.errors import InterpError
from interp.core.files import Cache, cache_root
from interp.report.findings import Findings
from interp.report.fonts import add_fallback_fonts, pdf_font_type
from interp.report.sections import Picture

_DPI = 130
_COLUMNS = 2


def figure_files(findings: Findings, pictures: Sequence[Picture], cache: Cache) -> dict[str, bytes]:
    """The content of each picture's files, by file name."""
    store = _figure_store(findings, cache) if pictures else None
    key = _key(findings, pictures) if store is not None else ""
    if store is not None and (kept := store.read(key)):
        return kept
    files: dict[str, bytes] = {}
    legible = True
    for picture in pictures:
        figure = _drawn(picture)
        legible &= add_fallback_fonts(figure)
        files |= _files(figure, picture.name)
    if store is not None and legible:  # Boxes for letters must not outlast the installing of a font.
        store.add(key, files)
    return files


def _figure_store(findings: Findings, cache: Cache) -> FileStore | None:
    """None unless there is a usable cache already, since none is started for figures alone."""
    with suppress(InterpError):
        root = cache_root(cache)
        if root and stores_folder(root).is_dir():
            names = _models(findings)
            return FileStore(root, "figures", {"models": names}, {"model": ", ".join(names)})
    return None


def _models(findings: Findings) -> list[str]:
    """The names under which `interp cache prune --model` finds these figures."""
    if findings.model:
        return [findings.model.name]
    names = [identity["name"] for identity in findings.settings.get("models", ())]
    if not names:
        names = [
            str(name) for table in findings.tables.values() if "model" in table for name in table["model"].unique()
        ]
    return sorted(set(names))


def _key(findings: Findings, pictures: Sequence[Picture]) -> str:
    """A digest of all that a picture can show, and of all that decides how it looks."""
    tables = {name: as_csv(table) for name, table in findings.tables.items()}
    clips = findings.clips and findings.clips._digest
    style = {name: repr(matplotlib.rcParams[name]) for name in matplotlib.rcParams if name != "backend"}
    about = json.dumps([findings.study, findings.model, findings.settings], default=str)
    names = [picture.name for picture in pictures]
    return digest([about, names, tables, clips, style, matplotlib.__version__, source_digest()])


def _drawn(picture: Picture) -> Figure:
    columns = min(_COLUMNS, len(picture.panels))
    rows = math.ceil(len(picture.panels) / columns)
    width, height = picture.panel_size
    figure = Figure((width * columns, height * rows), dpi=_DPI, layout="constrained")
    for place, panel in enumerate(picture.panels, start=1):
        panel(ax=figure.add_subplot(rows, columns, place))
    return figure


def _files(figure: Figure, name: str) -> dict[str, bytes]:
    # The layout is worked out once, for both files: left on, the engine would draw each of them twice.
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)
    files = {}
    for suffix in ("pdf", "png"):
        content = io.BytesIO()
        with matplotlib.rc_context({"pdf.fonttype": pdf_font_type(figure)}):
            figure.savefig(content, format=suffix, dpi=_DPI)
        files[f"{name}.{suffix}"] = content.getvalue()
    return files
