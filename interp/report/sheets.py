"""Contact sheets: the frames that a model is given, a row for each clip, or photos in a grid beside their questions."""

import io
import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from textwrap import fill

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from interp.core.clips import Clip, ClipSet
from interp.core.errors import InterpError
from interp.core.files import publish
from interp.core.frames import Video, sampled
from interp.core.labels import text_ends
from interp.core.model import Model
from interp.core.progress import tracked
from interp.core.wordings import conditions_of
from interp.media.images import ImageFrames
from interp.models.local_model import LocalModel
from interp.report.fonts import add_fallback_fonts
from interp.report.frames import frame_rows, tile
from interp.report.style import COLOURS, GREY, label

_ROWS_A_PAGE = 24
_CARDS_A_PAGE = 16
_LINES_A_CARD = 14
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
    if filmed and not notes and all(_is_a_photo(video) for _, video in filmed):
        return write_cards(path, clips, model)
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
            about = f"{names[clip.id]}\n{clip.condition or clip.label} {times}{note}"
            rows.append(("\n".join(filter(None, (about, _wrapped(clip.question, 3)))), list(map(tile, pixels))))
        widest = max(len(tiles) for _, tiles in rows)
        figure = Figure((1.6 * widest + 3.6, 1.6 * len(rows) + 0.2), layout="constrained")
        frame_rows(rows, ax=figure.add_subplot())
        _save(figure, page, "tight")
    return paths


def write_cards(
    path: Path, clips: ClipSet, model: LocalModel | None = None, may_replace_first: bool = True
) -> list[Path]:
    """Draw a grid in which each picture stands beside all the questions about it. A video shows three frames."""
    about: dict[Video, list[Clip]] = defaultdict(list)
    for clip in clips:
        if clip.video is not None:
            about[clip.video].append(clip)
    cards = [
        (video, own[start : start + _LINES_A_CARD])
        for video, own in about.items()
        for start in range(0, len(own), _LINES_A_CARD)
    ]
    conditions = dict(zip(clips.column("id"), conditions_of(clips), strict=True))
    paths = [page_path(path, page) for page in range(math.ceil(len(cards) / _CARDS_A_PAGE))]
    _require_replaceable(paths, clips, may_replace_first)
    for number, page in enumerate(tracked(paths, "Drawing sheets")):
        own_cards = cards[number * _CARDS_A_PAGE :][:_CARDS_A_PAGE]
        lines = -(-len(own_cards) // 2)
        figure = Figure((16, 2.6 * lines))
        for at, (video, own) in enumerate(own_cards):
            line, column = divmod(at, 2)
            ax = figure.add_axes((column / 2, 1 - (line + 0.96) / lines, 0.2, 0.92 / lines))
            frames = video.sample(1 if _is_a_photo(video) else 3)
            if model is not None:
                frames = replace(frames, pixels=model.preview(video.sample(2))[:1])
            small = (ImageOps.contain(Image.fromarray(each), (360, 360)) for each in frames.pixels)
            ax.imshow(np.vstack(list(map(np.asarray, small))))
            ax.set_axis_off()
            for place, clip in enumerate(own):
                text = _wrapped(f"{clip.id} {conditions[clip.id] or clip.label}: {clip.question}", 1, 76)
                colour = COLOURS[1] if clip.condition == "void" else "black" if clip.pair else GREY
                height = 1 - (line + 0.1 + 0.9 * place / _LINES_A_CARD) / lines
                figure.text(column / 2 + 0.205, height, label(text), color=colour, fontsize=8.5)
        _save(figure, page)
    return paths


def _is_a_photo(video: Video) -> bool:
    return isinstance(video, ImageFrames) and len(video.pages()) == 1


def _wrapped(text: str, lines: int, width: int = _LONGEST_NAME) -> str:
    return fill(text, width, max_lines=lines, placeholder=" …")


def _save(figure: Figure, page: Path, bounds: str | None = None) -> None:
    add_fallback_fonts(figure)
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100, bbox_inches=bounds, metadata={_MARK: page.name})
    publish(page, content.getvalue())


def page_path(first: Path, page: int) -> Path:
    """Name a sheet's page, counted from 0."""
    return first.with_stem(f"{first.stem}-{page + 1}") if page else first


def _require_replaceable(paths: list[Path], clips: ClipSet, may_replace_first: bool = True) -> None:
    """Where the user has named the first page, that may be any file but a clip's. A later one must be ours."""
    sources = {source.resolve() for clip in clips if (source := getattr(clip.video, "path", None))}
    for page, path in enumerate(paths):
        is_source = not sources.isdisjoint([path.resolve(), path.resolve().parent])
        if path.exists() and (is_source or ((page or not may_replace_first) and not _is_sheet(path))):
            raise InterpError(f"{path} would be lost under the sheet; move it, or give the sheet another name")


def _is_sheet(path: Path) -> bool:
    with suppress(OSError), Image.open(path) as image:
        return image.info.get(_MARK) == path.name
    return False
