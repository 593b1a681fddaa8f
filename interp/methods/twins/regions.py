"""Reading what is to be hidden of each clip: from arguments, the clip's own columns, or a table of boxes."""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

import numpy as np
from jaxtyping import Float

from interp.core.clips import Clip, ClipSet
from interp.core.errors import InterpError, InterpWarning, listing
from interp.core.names import composed
from interp.media.dialects import Dialect
from interp.media.manifest import seconds_in
from interp.media.rows import Row, columns_of, folded
from interp.media.tables import pointed, read_rows
from interp.methods.twins.changes import Change, Cut, Mask
from interp.methods.twins.footage import Footage

CHANGE_COLUMNS = ("cut", "cut_at", "mask", "mask_start", "mask_end", "decoy_mask")
_BOX = ("x", "y", "w", "h")
_BOX_COLUMNS = ("id", "video", "track", "time", "frame", *_BOX)
# The names of columns that tell objects apart, the surest first: a tracker may change its mind about an object's class.
_TRACK_COLUMNS = (
    r"track",
    r"track(er|ing|let)?[_-]?(id|idx|index|name|no|num|number)?",
    r"(obj|object|instance|target|person|actor|entity)[_-]?(id|idx|index|no|num|number)",
    r"(obj|object|instance|target|person|actor|entity|label|class|cls|category)?[_-]?(name)?|(label|class|category)_?id",
)
# These say something about one box, and nothing about whose it is.
_REMARKS = re.compile(
    r"(is_)?(area|conf|confidence|score|visib.*|occlu.*|truncat.*|key_?frame|interpolated|generated|notes?|comments?"
    r"|[xy]_?(\d|c|min|max)|c[xy]|left|top|right|bottom|.*width|.*height|seconds?|annotator|source)"
)


@dataclass(frozen=True)
class _Track:
    """One object's box at some moments, which are times or frame numbers as `clock` says."""

    clock: str
    boxes: dict[float, list[float]] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)

    def along(self, footage: Footage) -> Float[np.ndarray, "frame 4"]:
        """Interpolate between the moments, and stay put before the first and after the last."""
        moments = sorted(self.boxes)
        known = np.array([self.boxes[moment] for moment in moments])
        wanted = footage.times if self.clock == "time" else footage.numbers
        if len(moments) > 1 and (moments[0] > wanted[-1] or moments[-1] < wanted[0]):
            raise InterpError(
                f"its boxes run from {self.clock} {moments[0]:g} to {moments[-1]:g}, and the clip from {wanted[0]:g} "
                f"to {wanted[-1]:g}; count from the first frame of the file"
            )
        return np.column_stack([np.interp(wanted, moments, side) for side in _in_pixels(known, footage).T])


class Regions:
    """What is to be hidden. An argument sets the kind of change for all clips, and a clip's own cell its value."""

    def __init__(
        self,
        cut: float | None,
        mask: str | Sequence[float] | None,
        during: str | Sequence[float] | None,
        boxes: str | Path | None,
    ) -> None:
        given = [name for name, value in {"cut": cut, "mask": mask, "boxes": boxes}.items() if value is not None]
        if len(given) > 1:
            raise InterpError(f"{' and '.join(given)} are given together; a void has one change, so give one")
        if cut is not None and during is not None:
            raise InterpError("during limits a mask, and a cut has none; leave one out")
        self._cut = None if cut is None else _share(cut)
        self._mask = None if mask is None else _box("mask", mask)
        self._during = (0.0, math.inf) if during is None else _numbers("during", during, "START,END")
        self._tracks = {} if boxes is None else _read_tracks(Path(boxes).expanduser())

    def change(self, clip: Clip, footage: Footage) -> Change:
        row = _own_row(clip)
        cuts = "cut" in row.cells or "cut_at" in row.cells
        if self._mask is None and not self._tracks:
            if self._cut is None and cuts == ("mask" in row.cells):
                raise InterpError(
                    f"it has {'both a cut and a mask' if cuts else 'no cut and no mask'}; give --cut, --mask or "
                    "--boxes, or fill in one of the columns cut, cut_at and mask"
                )
            if cuts or self._cut is not None:
                return self._cut_of(row, footage)
        if owner := self._owner(clip):
            boxes = np.array([track.along(footage) for track in self._tracks[owner].values()])
            return self._mask_of(boxes, row, footage)
        box = _box("mask", row.cells["mask"]) if "mask" in row.cells else self._mask
        if box is None:
            raise InterpError("the table of boxes has none for its id or its video; add them, or give it a mask")
        return self._mask_of(_in_pixels(np.array([box]), footage)[None], row, footage)

    def decoy(self, clip: Clip, footage: Footage, change: Change) -> Change | None:
        row = _own_row(clip)
        if not (isinstance(change, Mask) and "decoy_mask" in row.cells):
            return change.decoy(footage)
        box = _box("decoy_mask", row.cells["decoy_mask"])
        decoy = self._mask_of(_in_pixels(np.array([box]), footage)[None], row, footage)
        if decoy.overlaps(change):
            raise InterpError("its decoy_mask overlaps its mask; move the decoy to where it hides nothing")
        return decoy

    def check_owners(self, clips: ClipSet) -> None:
        """Refuse boxes of a `0.mp4` that is both `cat/0.mp4` and `dog/0.mp4`, and warn of those that are no clip's."""
        paths: dict[tuple[str, str], set[str]] = {owner: set() for owner in self._tracks}
        for clip in clips:
            if owner := self._owner(clip):
                paths[owner].add(str(_path_of(clip).resolve()))
        for (_, name), own in paths.items():
            if len(own) > 1:
                raise InterpError(
                    f"the boxes of {name!r} may be those of any of {listing(sorted(own), 3)}; put a folder before it"
                )
        if unused := [name for (_, name), own in paths.items() if not own]:
            message = f"the boxes of {listing(unused, 3)} are not used; if they are a clip's, call it by one name"
            warnings.warn(message, InterpWarning, stacklevel=2)

    def _owner(self, clip: Clip) -> tuple[str, str] | None:
        """Find what the table calls a clip: its id, else the longest ending of its video's path."""
        parts = _path_of(clip).parts
        endings = (("video", composed(str(Path(*parts[start:])))) for start in range(len(parts)))
        return next((owner for owner in (("id", composed(clip.id)), *endings) if owner in self._tracks), None)

    def _cut_of(self, row: Row, footage: Footage) -> Cut:
        if "cut" in row.cells and "cut_at" in row.cells:
            raise InterpError("it has both cut and cut_at; empty one")
        if len(footage) == 1:
            raise InterpError("it has one frame, so there is nothing to cut; mask it")
        moment = seconds_in(row, "cut_at")
        if moment is None:
            share = _share(_number("cut", row.cells["cut"])) if "cut" in row.cells else self._cut
            assert share is not None
            moment = footage.times[0] + max(share * (footage.end - footage.times[0]), footage.step / 2)
        kept = int(footage.before(moment).sum())
        if not 0 < kept < len(footage):
            raise InterpError(
                f"a cut at {moment:g} s keeps {kept} of its {len(footage)} frames; cut within {footage.span}, before "
                "the last frame"
            )
        return Cut(kept)

    def _mask_of(self, boxes: Float[np.ndarray, "track _ 4"], row: Row, footage: Footage) -> Mask:
        """Cover each box to the whole pixel, within the frame and the span of time."""
        own = seconds_in(row, "mask_start"), seconds_in(row, "mask_end")
        start, end = (common if given is None else given for given, common in zip(own, self._during, strict=True))
        inside = footage.before(end) & ~footage.before(start)
        if not inside.any():
            raise InterpError(f"it has no frame from {start:g} to {end:g} s; mask a part of {footage.span}")
        size = footage.width, footage.height
        near = np.floor(boxes[..., :2].round(6)).clip(0, size)
        far = np.ceil((boxes[..., :2] + boxes[..., 2:]).round(6)).clip(0, size)
        drawn = inside & (far > near).all(axis=-1)
        if not drawn.any():
            raise InterpError(
                f"its mask lies outside its frames of {footage.width} × {footage.height} pixels; measure from the top "
                "left corner of the upright picture"
            )
        return Mask(np.where(drawn[..., None], np.concatenate([near, far], axis=-1), 0).astype(np.int64))


def _path_of(clip: Clip) -> Path:
    return getattr(clip.video, "path", Path())


def _own_row(clip: Clip) -> Row:
    cells = {name: text for name in CHANGE_COLUMNS if (text := str(clip.extra.get(name, "")).strip())}
    return Row("its row", cells | {name: pointed(text) for name, text in cells.items() if not name.endswith("mask")})


def _in_pixels(boxes: Float[np.ndarray, "box 4"], footage: Footage) -> Float[np.ndarray, "box 4"]:
    """Boxes of at most 1 × 1 would hide nothing as pixels, so they are shares of the frame."""
    return boxes * np.tile((footage.width, footage.height), 2) if (boxes[:, 2:] <= 1).all() else boxes


def _number(name: str, text: str) -> float:
    if not re.fullmatch(r"[+-]?(\d{1,9}\.?\d*|\.\d+)([eE][+-]?\d\d?)?", text):
        raise InterpError(f"{name} is {text!r}; write a number, such as 0.5")
    return float(text)


def _numbers(name: str, given: str | Sequence[float], form: str) -> list[float]:
    # A list in JSON or Parquet becomes a cell with each of its items in quotes.
    texts = re.findall(r'[^][(),;"\s]+', given) if isinstance(given, str) else list(map(str, given))
    if len(texts) != len(form.split(",")):
        raise InterpError(f"{name} is {given!r}; give the numbers {form}")
    return [_number(f"a part of {name}", text) for text in texts]


def _share(share: float) -> float:
    if not 0 < share < 1:
        raise InterpError(f"cut is {share:g}; give the share of the clip to keep, between 0 and 1")
    return share


def _box(name: str, given: str | Sequence[float]) -> list[float]:
    box = _numbers(name, given, "X,Y,W,H")
    if min(box[2:]) <= 0:
        raise InterpError(f"{name} is {given!r}; its width and height must be above 0")
    if min(box[2:]) < 1 < max(box[2:]):
        raise InterpError(f"{name} is {given!r}; give all four in pixels, or all as shares of the frame")
    return box


def _read_tracks(path: Path) -> dict[tuple[str, str], dict[str, _Track]]:
    """Read the tracks by name, under the column that names their clip and its value."""
    rows = read_rows(path, _BOX_COLUMNS, Dialect(), numbers=("time", "frame", *_BOX))
    columns = [name for name in columns_of(rows) if name and any(row.cells.get(name) for row in rows)]
    named = ([name for name in columns if re.fullmatch(pattern, name)] for pattern in _TRACK_COLUMNS)
    track_columns = next(filter(None, named), [])
    tracks: dict[tuple[str, str], dict[str, _Track]] = defaultdict(dict)
    for row in rows:
        if row.problem:
            raise InterpError(f"{row.place}: {row.problem}")
        owner, clock = _one_of(row, "video", "id"), _one_of(row, "time", "frame")
        cells = {name: row.cells.get(name, "") for name in _BOX}
        if set(_BOX) <= set(row.cells) and not any(cells.values()):
            continue  # The tracker lost its object here.
        moment = seconds_in(row, clock)
        assert moment is not None
        box = _box(f"{row.place}: the box", [_number(f"{row.place}: {name}", cells[name]) for name in _BOX])
        name = row.cells[owner] if owner == "id" else str(Path(row.cells[owner].replace("\\", "/")))
        own = tracks[owner, composed(name)]
        track_name = " ".join(folded(row.cells.get(each, "")) for each in track_columns).strip()
        track = own.setdefault(track_name, _Track(clock))
        if "" in own and len(own) > 1:
            raise InterpError(f"{row.place}: some boxes of {name!r} have a track and some have none; fill in each")
        if track.clock != clock or moment in track.boxes:
            raise InterpError(
                f"{row.place}: a track needs one box at each moment, all by time or all by frame; tell objects apart "
                "with a 'track' column"
            )
        track.boxes[moment] = box
        track.rows.append(row)
    if not tracks:
        raise InterpError(f"{path} has no box; fill in {listing(_BOX)}")
    unknown = [name for name in columns if name not in _BOX_COLUMNS and not _REMARKS.fullmatch(name)]
    for (_, name), own in tracks.items():
        if "" in own:
            _require_one_object(path, name, own[""].rows, unknown)
        _check_lone_rows(own)
    return tracks


def _require_one_object(path: Path, owner: str, rows: list[Row], columns: list[str]) -> None:
    """Refuse boxes with no track if another column sorts them into groups, by words or by whole numbers."""
    for column in columns:
        cells = [folded(cell) for row in rows if (cell := row.cells.get(column))]
        if 1 < len(set(cells)) < len(cells) and not any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", cell) for cell in cells):
            raise InterpError(
                f"{path}: the boxes of {owner!r} differ in the column {column!r}; if it tells objects apart, name it "
                "'track', and if they are one object, add a 'track' column that says so"
            )


def _check_lone_rows(tracks: dict[str, _Track]) -> None:
    """A track of one row is a box that stays put, or a row of another track under a wrong name."""
    for name, track in tracks.items():
        if len(track.rows) > 1:
            continue
        (moment,) = track.boxes
        lacking = {other: each.boxes for other, each in tracks.items() if moment not in each.boxes}
        around = [other for other, moments in lacking.items() if min(moments) < moment < max(moments)]
        problem = f"{track.rows[0].place}: the track {name!r} has only this row"
        if meant := get_close_matches(name, lacking) or around:
            raise InterpError(
                f"{problem}; if it is {meant[0]!r}, correct it, and if it stays put, give it a second row"
            )
        if any(len(moments) > 1 for moments in lacking.values()):
            warnings.warn(f"{problem}, so its box stays there throughout", InterpWarning, stacklevel=1)


def _one_of(row: Row, *columns: str) -> str:
    filled = [name for name in columns if row.cells.get(name)]
    if len(filled) != 1:
        raise InterpError(f"{row.place}: fill in one of the columns {listing(columns)}, and not both")
    return filled[0]
