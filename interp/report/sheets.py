"""Contact sheets: the frames that a model is given, a row for each clip."""

import io
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from interp.core.clips import ClipSet
from interp.core.errors import InterpError
from interp.core.files import publish
from interp.core.frames import sampled
from interp.core.labels import text_ends
from interp.core.model import Model, Previews
from interp.core.progress import tracked
from interp.report.fonts import add_fallback_fonts
from interp.report.frames import frame_rows, tile

_ROWS_A_PAGE = 24
_LONGEST_NAME = 48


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
    if model is not None and not isinstance(model, Previews):
        raise InterpError(f"how {model.identity.name} crops frames is not known here; leave out --model")
    filmed = [(clip, clip.video) for clip in clips if clip.video is not None]
    paths: list[Path] = []
    names = text_ends((clip.id for clip in clips), _LONGEST_NAME)
    for start in tracked(range(0, len(filmed), _ROWS_A_PAGE), "Drawing sheets"):
        rows = []
        for clip, video in filmed[start : start + _ROWS_A_PAGE]:
            given = sampled(video, frames, fps)
            pixels = model.preview(given) if isinstance(model, Previews) else given.pixels
            times = f"{given.times[0]:g} to {given.times[-1]:g} s"
            note = f"\n{notes[clip.id]}" if notes else ""
            rows.append((f"{names[clip.id]}\n{clip.condition or clip.label} {times}{note}", list(map(tile, pixels))))
        widest = max(len(tiles) for _, tiles in rows)
        figure = Figure((1.6 * widest + 3.6, 1.6 * len(rows) + 0.2), layout="constrained")
        frame_rows(rows, ax=figure.add_subplot())
        add_fallback_fonts(figure)
        content = io.BytesIO()
        figure.savefig(content, format="png", dpi=100, bbox_inches="tight")
        paths.append(path.with_stem(f"{path.stem}-{len(paths) + 1}") if paths else path)
        publish(paths[-1], content.getvalue())
    return paths
