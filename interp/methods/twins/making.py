"""`interp.make_twins`."""

import textwrap
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from interp.compute.checking import Check, check, usable_clips
from interp.core.accepted import accepted_answers
from interp.core.arguments import public
from interp.core.cells import as_csv
from interp.core.clips import Clip, ClipSet
from interp.core.errors import InterpError, InterpWarning, listing, require_at_least
from interp.core.files import Cache, publish
from interp.core.frames import DEFAULT_FRAMES, require_rate
from interp.core.model import Generates, Model
from interp.core.progress import tracked
from interp.core.requirements import require_answers
from interp.core.sharing import Share
from interp.media.crossing import describe_crossing
from interp.media.manifest import FORMAT_VERSION, read_manifest
from interp.methods.abstention.judging import Judge
from interp.methods.abstention.options import RULES
from interp.methods.abstention.rules.questions import read_question
from interp.methods.twins.folder import TwinFolder
from interp.methods.twins.footage import Footage, read_footage
from interp.methods.twins.leaks import describe_leaks, fill_share, find_leaks
from interp.methods.twins.pairing import CROSSED, Pair, Source, joined_scenes, pairs_of
from interp.methods.twins.regions import CHANGE_COLUMNS, Regions
from interp.report.sheets import write_sheets

_NOTE_WIDTH = 44


@dataclass(frozen=True, eq=False)
class Twins:
    """The `clips` of a new `manifest`, and the contact `sheets` to check them by.

    Where a model was given, `leaks` has a row for each dataset and `voids` one for each void.
    """

    clips: ClipSet
    manifest: Path
    sheets: list[Path]
    leaks: pd.DataFrame | None
    voids: pd.DataFrame | None
    _notes: list[str]

    def __repr__(self) -> str:
        return "\n".join(self._notes)


@public
def make_twins(
    clips: ClipSet,
    out: str | Path,
    *,
    cut: float | None = None,
    mask: str | Sequence[float] | None = None,
    during: str | Sequence[float] | None = None,
    boxes: str | Path | None = None,
    decoys: bool = False,
    cross: bool = True,
    model: Model | None = None,
    judges: Sequence[Model | str | Judge] = (RULES,),
    frames: int | None = None,
    fps: float | None = None,
    skip_bad: bool = False,
    seed: int = 0,
    cache: Cache = None,
) -> Twins:
    """Make a void of each clip, and write both twins losslessly, with a manifest and contact sheets.

    A clip may have its own `cut`, `cut_at`, `mask`, `mask_start`, `mask_end` or `decoy_mask` among its `extra` columns.

    Args:
        clips: The controls, each with a video.
        out: The folder to write to. A rerun keeps the videos that it can use.
        cut: The share of each clip to keep. The last frame of that is held to the end.
        mask: The box to cover with grey: x, y, width and height, in pixels or as shares of the frame.
        during: The start and end of the mask, in seconds after the file's first frame. By default all of the clip.
        boxes: A table of boxes for the mask to follow: `id` or `video`, `time` or `frame`, `x`, `y`, `w` and `h`.
        decoys: Add a dataset `X_decoy`, whose controls have the same mask elsewhere, or the same held ending.
        cross: Put questions about different regions of one video in `X_crossed`, where one's void is another's control.
        model: From `interp.load`. It is asked every question, to find voids that it answers above chance.
        judges: The judges of its responses, as for `interp.judge`.
        frames: How many frames of each clip are drawn and compared. By default the model's number, else 8.
        fps: The rate at which they are taken, as in `load`. By default the model's.
        skip_bad: Leave out, with a warning, a clip that cannot be read or changed.
        seed: The seed of the test for leaks.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.
    """
    regions = Regions(cut, mask, during, boxes)
    if frames is None:
        frames = (model and model.identity.frames) or DEFAULT_FRAMES
    require_at_least("frames", frames, 1)
    if fps is None and model:
        fps = model.identity.fps
    require_rate(fps)
    _require_usable(clips, model, judges)
    folder = TwinFolder(Path(out).expanduser(), clips)
    problems = _Problems(skip_bad)
    sources = _sources(clips, regions, decoys, problems)
    rows = _written_rows(_pairs(sources, cross, decoys), joined_scenes(sources), folder, problems)
    if not rows:
        raise InterpError(f"no clip is left: {problems.found[0]}")
    manifest = folder.path / "manifest.csv"
    with folder.staging(replacing=True) as staging:
        publish(staging / manifest.name, as_csv(pd.DataFrame(rows)))
    read_back = check(manifest, frames=frames, fps=fps, cache=cache)
    twins = usable_clips(read_back, skip_bad=False)
    _require_equal_lengths(read_back)
    with folder.staging() as staging:
        sheets = [folder.path / page.name for page in _write_sheets(staging / "sheet.png", twins, frames, fps)]
    notes = [
        *describe_crossing(read_back.crossing[read_back.crossing["dataset"].str.endswith(CROSSED)]),
        f"{len(twins) // 2} pairs. Check that no void shows its answer, and that every control does: {sheets[0]}",
    ]
    leaks = voids = None
    if model:
        leaks, voids = find_leaks(model, twins, judges, seed, cache)
        notes += describe_leaks(leaks, voids)
        with folder.staging() as staging:
            publish(staging / "leaks.csv", as_csv(leaks))
            publish(staging / "voids.csv", as_csv(voids))
    return Twins(twins, manifest, sheets, leaks, voids, notes)


def make_share(
    clips: ClipSet,
    out: Path,
    regions: Regions,
    share: Share,
    *,
    decoys: bool,
    cross: bool,
    model: Model | None,
    judges: Sequence[Model | str | Judge],
    skip_bad: bool,
    seed: int,
    cache: Cache,
) -> None:
    """Do one job's part of `make_twins`. It adds only videos to the folder, so jobs may run at the same time."""
    _require_usable(clips, model, judges)
    folder = TwinFolder(out.expanduser(), clips)
    problems = _Problems(skip_bad)
    sources = _sources(clips, regions, decoys, problems)
    groups, scenes = _pairs(sources, cross, decoys), joined_scenes(sources)
    # A model is asked each question on other scenes' footage too, so every job then needs all the videos.
    _written_rows(share.first(groups) if model else share.of(groups), scenes, folder, problems)
    if model and (rows := _written_rows(groups, scenes, folder, problems)):
        with TemporaryDirectory() as scratch:
            publish(manifest := Path(scratch, "manifest.csv"), as_csv(pd.DataFrame(rows)))
            twins = read_manifest(manifest, videos=folder.path.absolute())
        fill_share(model, twins, judges, seed, share, cache)


def _require_usable(clips: ClipSet, model: Model | None, judges: Sequence[Model | str | Judge]) -> None:
    if model is None and list(judges) != [RULES]:
        raise InterpError("judges mark a model's responses to the voids; give a model too, or leave judges out")
    if voids := [clip.id for clip in clips if clip.condition == "void"]:
        raise InterpError(f"{listing(voids, 3)} are voids already; give only controls, as by --where condition=control")
    if model is None:
        return
    if not isinstance(model, Generates):
        raise InterpError(f"{model.identity.name} does not generate text; use a video-language model")
    if unasked := [clip.id for clip in clips if not clip.question]:
        raise InterpError(f"{listing(unasked, 3)} have no question to ask the model; fill in the 'question' column")
    require_answers(clips.table.assign(condition="control"))


@dataclass(frozen=True)
class _Problems:
    """The clips that cannot be made into twins."""

    skip_bad: bool
    found: list[str] = field(default_factory=list)

    @contextmanager
    def of(self, *ids: str) -> Iterator[None]:
        try:
            yield
        except InterpError as error:
            self.found.append(f"clip {listing(ids)}: {error}")
            if not self.skip_bad:
                raise InterpError(f"{self.found[-1]}. With --skip-bad, such a clip is left out") from error
            _warn(f"skipping {self.found[-1]}")


def _sources(clips: ClipSet, regions: Regions, decoys: bool, problems: _Problems) -> list[Source]:
    """Work out every change, so that a mistake in one is found before any video is written."""
    regions.check_owners(clips)
    footages: dict[str, Footage] = {}
    sources = []
    for clip in tracked(clips, "Planning twins"):
        with problems.of(clip.id):
            if clip.video is None:
                raise InterpError("it is text alone; give it a video")
            fingerprint = clip.video.fingerprint()
            if fingerprint not in footages:
                footages[fingerprint] = read_footage(clip.video, fingerprint)
            footage = footages[fingerprint]
            void = regions.change(clip, footage)
            sources.append(Source(clip, footage, void, regions.decoy(clip, footage, void) if decoys else None))
    if hdr := [source.clip.id for source in sources if source.footage.hdr]:
        _warn(f"{listing(hdr, 3)} are HDR and are read with no tone mapping, so they look washed out; convert to SDR")
    return sources


def _pairs(sources: Sequence[Source], cross: bool, decoys: bool) -> list[list[Pair]]:
    """Pair the sources, in a group for each dataset and piece of footage."""
    groups = defaultdict(list)
    for source in sources:
        groups[source.clip.dataset, source.footage].append(source)
    paired = [list(pairs_of(group, cross)) for group in groups.values()]
    plain = [pair.source for group in paired for pair in group if pair.control is None]
    if decoys and (crowded := [source.clip.id for source in plain if source.decoy is None]):
        _warn(f"{listing(crowded, 3)} have no decoy, since the mask fits nowhere else; give them a decoy_mask")
    return paired


def _written_rows(
    groups: Sequence[list[Pair]], scenes: dict[str, str], folder: TwinFolder, problems: _Problems
) -> list[dict[str, str]]:
    rows = []
    for group in tracked(groups, "Writing twins"):
        # A group is kept or left out whole, since part of a crossing is not crossed.
        with problems.of(*dict.fromkeys(pair.source.clip.id for pair in group)):
            rows += [row for pair in group for row in _pair_rows(pair, scenes[pair.source.clip.scene], folder)]
    return rows


def _pair_rows(pair: Pair, scene: str, folder: TwinFolder) -> Iterator[dict[str, str]]:
    clip = pair.source.clip
    footage = pair.source.footage
    kept = {name: cell for name, cell in clip.extra.items() if name not in CHANGE_COLUMNS}
    for condition, change in {"control": pair.control, "void": pair.source.void}.items():
        row = {
            "id": f"{pair.dataset}/{clip.id}/{condition}",
            "dataset": pair.dataset,
            "condition": condition,
            "video": folder.video(footage, change),
            "question": clip.question,
            "answer": str(clip.answer) if condition == "control" else "",
            "scene": scene,
            "pair": clip.id,
            "twin_change": change.describe(footage) if change else "",
            **({"label": clip.label} if clip.label else {}),
            "manifest_version": FORMAT_VERSION,
        }
        yield row | {name: cell for name, cell in kept.items() if name not in row}


def _require_equal_lengths(read_back: Check) -> None:
    """Hold the twins to their promise as they are read back, since a decoder infers a part of a file's duration."""
    table = read_back.table.assign(pair=read_back.clips.column("pair"))
    unequal = table.groupby("pair")[["frames", "duration"]].nunique().max(axis=1) > 1
    if unequal.any():
        raise InterpError(
            f"the twins of {listing(unequal.index[unequal], 3)} read back with different lengths, which gives them "
            "away; encode their videos at a constant frame rate"
        )


def _write_sheets(path: Path, twins: ClipSet, frames: int, fps: float | None) -> list[Path]:
    """Draw each pair with its question and answer. A void that also stands beside a decoy is drawn once."""
    shown: dict[object, Clip] = {}
    for clip in twins:
        shown.setdefault((clip.pair, clip.video), clip)
    answers = {clip.pair: _spelt_out(clip) for clip in twins if clip.condition == "control"}
    notes = {}
    for clip in shown.values():
        lines = textwrap.wrap(clip.question, _NOTE_WIDTH, max_lines=3, placeholder="…")
        answer = answers[clip.pair] and f"answer: {answers[clip.pair]}"
        lines += textwrap.wrap(answer, _NOTE_WIDTH, max_lines=2, placeholder="…")
        notes[clip.id] = "\n".join([*lines, clip.extra["twin_change"]]).strip()
    return write_sheets(path, ClipSet(shown.values()), frames, fps, model=None, notes=notes)


def _spelt_out(control: Clip) -> str:
    """Give a control's answers, a letter with its option's text, since a sheet has no room for all the options."""
    options = {option.label: f"{option.label}. {option.text}" for option in read_question(control.question).options}
    return " or ".join(options.get(answer, answer) for answer in accepted_answers(str(control.answer)))


def _warn(message: str) -> None:
    warnings.warn(message, InterpWarning, stacklevel=2)
