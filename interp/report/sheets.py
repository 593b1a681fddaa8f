"""Contact sheets: the frames that a model is given, a row for each clip."""

import io
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from interp.core.clips import ClipSet
from interp.core.errors import InterpError
from interp.core.files import publish
from interp.core.frames import sampled
from interp.core.labels import text_ends
from interp.core.model import Model
from interp.core.progress import tracked
from interp.models.local_model import LocalModel
from interp.report.fonts import add_fallback_fonts
from interp.report.frames import frame_rows, tile

_ROWS_A_PAGE = 24
_LONGEST_NAME = 48
_MARK = "interp.sheet"


def write_sheets(
    path: Path,
    clips: ClipSet,
    frames: int,
    fps: float | None,
    model: Model | None,
    notes: Mapping[str, str] | None = None,
) -> list[Path]:
    """Draw each clip's frames, after any model's resizing and cropping. Later pages are `sheet-2.png` and so on.

    `notes` has a text to add to each clip's label, by id.
    """
    if model is not None and not isinstance(model, LocalModel):
        raise InterpError(f"how {model.identity.name} crops frames is not known here; leave out --model")
    filmed = [(clip, clip.video) for clip in clips if clip.video is not None]
    paths = [page_path(path, page) for page in range(math.ceil(len(filmed) / _ROWS_A_PAGE))]
    _require_replaceable(paths, clips)
    names = text_ends((clip.id for clip in clips), _LONGEST_NAME)
    for number, page in enumerate(tracked(paths, "Drawing sheets")):
        rows = []
        for clip, video in filmed[number * _ROWS_A_PAGE :][:_ROWS_A_PAGE]:
            given = sampled(video, frames, fps)
            pixels = model.preview(given) if isinstance(model, LocalModel) else given.pixels
            times = f"{given.times[0]:g} to {given.times[-1]:g} s"
            note = f"\n{notes[clip.id]}" if notes else ""
            rows.append((f"{names[clip.id]}\n{clip.condition or clip.label} {times}{note}", list(map(tile, pixels))))
        widest = max(len(tiles) for _, tiles in rows)
        figure = Figure((1.6 * widest + 3.6, 1.6 * len(rows) + 0.2), layout="constrained")
        frame_rows(rows, ax=figure.add_subplot())
        add_fallback_fonts(figure)
        content = io.BytesIO()
        figure.savefig(content, format="png", dpi=100, bbox_inches="tight", metadata={_MARK: page.name})
        publish(page, content.getvalue())
    return paths


def page_path(first: Path, page: int) -> Path:
    """Name a sheet's page, counted from 0."""
    return first.with_stem(f"{first.stem}-{page + 1}") if page else first


def _require_replaceable(paths: list[Path], clips: ClipSet) -> None:
    """The user has named the first page, so that may be any file but a clip's. A later one must be ours."""
    sources = {source.resolve() for clip in clips if (source := getattr(clip.video, "path", None))}
    for page, path in enumerate(paths):
        is_source = not sources.isdisjoint([path.resolve(), path.resolve().parent])
        if path.exists() and (is_source or (page and not _is_sheet(path))):
            raise InterpError(f"{path} would be lost under the sheet; move it, or give the sheet another name")


def _is_sheet(path: Path) -> bool:
    with suppress(OSError), Image.open(path) as image:
        return image.info.get(_MARK) == path.name
    return False
