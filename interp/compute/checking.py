"""`interp.check`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from interp.compute.samples import Samples, lowered_rates
from interp.core.arguments import public
from interp.core.clips import Clip, ClipSet
from interp.core.errors import InterpError, InterpWarning, first_of, require_at_least
from interp.core.files import Cache, cache_root
from interp.core.frames import DEFAULT_FRAMES, Sample, require_rate
from interp.core.names import composed
from interp.media.columns import dialect_from
from interp.media.crossing import crossing_table, describe_crossing
from interp.media.dialects import Selection
from interp.media.flaws import flaws
from interp.media.manifest import BadRow, scan_manifest
from interp.media.rows import folded
from interp.media.tables import Table

_COLUMNS = ["id", "condition", "question", "answer", "frames", "width", "height", "dataset", "duration"]
_MOST_WARNINGS = 5


@dataclass(frozen=True, eq=False)
class Check:
    """What a manifest holds, and what is wrong with it.

    `table` has a row for each clip that can be read, with its video's `frames`, `width` and `height`. `errors` make a
    clip unusable, and `warnings` do not. `skipped` has the unusable clips and their twins, each with a reason.
    `crossing` says, for each dataset, how well its videos alone or its questions alone could tell void from control.
    """

    table: pd.DataFrame
    errors: list[str]
    warnings: list[str]
    skipped: list[dict[str, str]]
    crossing: pd.DataFrame
    _usable: list[Clip]

    def __repr__(self) -> str:
        counts = f"{len(self._usable)} usable clips, {len(self.errors)} errors, {len(self.warnings)} warnings"
        errors = [f"error: {text}" for text in self.errors]
        flaws = [f"warning: {text}" for text in self.warnings]
        return "\n".join([*errors, *flaws, *describe_crossing(self.crossing), counts])

    @property
    def _record(self) -> dict[str, object]:
        """What run.json and the report say of the clips."""
        return {"skipped": self.skipped, "warnings": self.warnings}

    @property
    def clips(self) -> ClipSet:
        """The usable clips: all but the `skipped`."""
        if not self._usable:
            raise InterpError(f"no usable clip is left: {first_of(self.errors)}")
        return ClipSet(self._usable)


@public
def check(
    path: Table,
    *,
    frames: int = DEFAULT_FRAMES,
    fps: float | None = None,
    columns: Mapping[str, str] | None = None,
    conditions: Mapping[str, str | Sequence[str]] | None = None,
    encoding: str | None = None,
    cache: Cache = None,
    **reading: Any,
) -> Check:
    """Read a manifest as `read_manifest` does, decode every clip, and list every problem at once.

    Args:
        path: A table or a folder, in any form that `read_manifest` takes.
        frames: How many frames a model would be given. Clips are compared by those.
        fps: The rate at which it would be given them, as in `load`. `frames` is then the most that a clip gets.
        columns: Your names for interp's columns, as in `{"video": "File"}`.
        conditions: Your words for the conditions, as in `{"void": "hidden"}`.
        encoding: The table's encoding, where it is not Unicode.
        cache: The cache folder, which remembers what is decoded. By default `INTERP_CACHE`, else `./cache`.
        **reading: The other options of `read_manifest`, and `where`.
    """
    selection = dialect_from(Selection, columns=columns, conditions=conditions, encoding=encoding, **reading)
    return checked(path, selection, frames, cache, fps=fps)


def checked(
    path: Table,
    reading: Selection,
    frames: int,
    cache: Cache,
    to_decode: Callable[[ClipSet], ClipSet | None] = lambda clips: clips,
    fps: float | None = None,
    for_model: bool = False,
) -> Check:
    """Check a manifest. Only the videos of the clips that `to_decode` picks are opened; the rest are taken on trust.

    `for_model` keeps the decoded frames for the model that is to run next.
    """
    require_rate(fps)
    require_at_least("frames", frames, 1)
    clips, bad_rows = _selected_rows(path, reading, cache)
    opened = list(to_decode(ClipSet(clips)) or ()) if clips else []
    samples = Samples(cache_root(cache), frames, fps, for_model)
    unreadable = samples.decode(opened)
    bad_rows += [
        BadRow(clip.id, clip.dataset, clip.pair, f"clip {clip.id!r}: {unreadable[clip.video]}")
        for clip in opened
        if clip.video in unreadable
    ]
    decoded = [(clip, sample) for clip, sample in zip(opened, samples.known(opened), strict=True) if sample is not None]
    bad_id_of_pair = {(row.dataset, row.pair): row.id for row in bad_rows if row.pair}
    skipped = [{"id": row.id, "reason": row.problem} for row in bad_rows]
    usable = []
    for clip in clips:
        if clip.video in unreadable:
            continue
        if (clip.dataset, clip.pair) in bad_id_of_pair:
            twin = bad_id_of_pair[clip.dataset, clip.pair]
            skipped.append({"id": clip.id, "reason": f"its twin {twin!r} is unusable"})
        else:
            usable.append(clip)
    usable_ids = {clip.id for clip in usable}
    return Check(
        table=_table(decoded),
        errors=[row.problem for row in bad_rows],
        warnings=flaws(decoded, set(bad_id_of_pair)) + lowered_rates([each for _, each in decoded], frames, fps),
        skipped=skipped,
        crossing=crossing_table([each for each in decoded if each[0].id in usable_ids]),
        _usable=usable,
    )


def _selected_rows(path: Table, reading: Selection, cache: Cache) -> tuple[list[Clip], list[BadRow]]:
    """The manifest's clips and bad rows that `reading.where` keeps."""
    clips, bad_rows = scan_manifest(path, reading, cache)
    if not (clips and reading.where):
        return clips, bad_rows
    where = {
        folded(column): [values] if isinstance(values, str) else values for column, values in reading.where.items()
    }
    bad_rows = [
        row
        for row in bad_rows
        if all(_may_be(row.cells.get(column), values) for column, values in where.items() if values)
    ]
    return list(ClipSet(clips).where(**where)), bad_rows


def _table(decoded: list[tuple[Clip, Sample]]) -> pd.DataFrame:
    rows = [
        (
            clip.id,
            clip.condition,
            clip.question,
            clip.answer,
            sample.total,
            sample.width,
            sample.height,
            clip.dataset,
            sample.duration,
        )
        for clip, sample in decoded
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _may_be(cell: str | None, values: Sequence[str]) -> bool:
    """A row too broken to have the cell may be one of those wanted."""
    return cell is None or composed(cell) in map(composed, values)


def usable_clips(result: Check, skip_bad: bool) -> ClipSet:
    """The clips that a command may run a model on. Errors are raised unless `skip_bad`, and flaws are warned of."""
    if result.errors and not skip_bad:
        raise InterpError(f"{first_of(result.errors)}. With --skip-bad, such a clip's pair is left out")
    notes = [f"skipping {len(result.skipped)} clips: {first_of(result.errors)}"] if result.errors else []
    if len(result.warnings) > _MOST_WARNINGS:
        notes += [*result.warnings[: _MOST_WARNINGS - 1], first_of(result.warnings[_MOST_WARNINGS - 1 :])]
    else:
        notes += result.warnings
    for text in notes:
        warnings.warn(text, InterpWarning, stacklevel=2)
    return result.clips
