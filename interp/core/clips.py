"""Clips and sets of clips."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, field, replace
from pkgutil import resolve_name
from typing import Any, overload

import numpy as np
import pandas as pd
from jaxtyping import Bool, Shaped

from interp.core import display
from interp.core.accepted import answer_text
from interp.core.digests import digest
from interp.core.errors import InterpError, listing, require_choice
from interp.core.linking import linked_rows, same_footage, source_of
from interp.core.names import composed, respellings

CONDITIONS = ("control", "void")
COLUMNS = ("id", "dataset", "scene", "pair", "condition", "question", "answer", "label")
NAME_COLUMNS = ("id", "dataset", "scene", "pair", "label")
_DATASETS_SHOWN = 5
_COUNTS_SHOWN = 12
_FRAMES_SHOWN = 4
_MARK_LENGTH = 12


class DefaultScene(str):
    """The name of a scene that the user did not state. Such a scene joins whatever shares its footage."""


@dataclass(frozen=True)
class Clip:
    """One row of a study: frames, with a question or a label.

    Args:
        id: A name that no other clip of the set has.
        video: The path of a video, a picture or a folder of frames; a PIL image; a `uint8` RGB array of one picture or
            of several frames; a list of pictures; another clip's `video`; or None for text alone.
        dataset: The group of clips within which probes are fitted and scores are taken.
        scene: Clips of one scene always stay on the same side of a split. By default a scene is a pair, or else
            a clip, together with every clip of its set that has the same footage.
        pair: The name that a control shares with its void, within their dataset.
        condition: `control`, `void`, or empty for a clip of an audit.
        question: What the model is asked.
        answer: The true answer, or a list of accepted ones, which is kept as JSON text.
        label: The class, for an audit.
        extra: Any other columns, by name.
        static_frame: Makes the clip a static repeat, in which this one of its sampled frames stands in for them all.
    """

    id: str
    video: Any = None
    _: KW_ONLY
    dataset: str = "clips"
    scene: str = ""
    pair: str = ""
    condition: str = ""
    question: str = ""
    answer: str | Sequence[str] = ""
    label: str = ""
    extra: Mapping[str, str] = field(default_factory=dict)
    static_frame: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.answer, str):
            object.__setattr__(self, "answer", answer_text(self.answer))
        for name in COLUMNS:  # A number is a name too, and 0 must not pass for none.
            if not isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, "" if pd.isna(value) else str(value))
        if self.condition:
            require_choice(f"condition of clip {self.id!r}:", self.condition, CONDITIONS)
        if self.video is not None and not hasattr(self.video, "sample"):
            # Found by name, because reading files is a layer above this one.
            object.__setattr__(self, "video", resolve_name("interp.media.footage:as_video")(self.video))
        if not self.scene:
            object.__setattr__(self, "scene", DefaultScene(f"{self.dataset}/{self.pair}" if self.pair else self.id))


class ClipSet:
    """An immutable, ordered set of clips with distinct ids.

    Args:
        clips: One `Clip`, or several. `clips + others` joins two sets.
    """

    def __init__(self, clips: Clip | Iterable[Clip]) -> None:
        given = spelt_alike(_at_least_one([clips] if isinstance(clips, Clip) else clips))
        unstated = [isinstance(clip.scene, DefaultScene) and clip.scene for clip in given]
        if any(unstated):
            given = with_default_scenes(given, unstated, same_footage([clip.video for clip in given]))
        self._clips = tuple(given)
        repeated = [name for name, count in Counter(clip.id for clip in self._clips).items() if count > 1]
        if repeated:
            raise InterpError(f"more than one clip has the id {listing(repeated)}; give each clip its own")

    def __add__(self, other: Clip | Iterable[Clip]) -> "ClipSet":
        return ClipSet([*self, *([other] if isinstance(other, Clip) else other)])

    def __len__(self) -> int:
        return len(self._clips)

    def __iter__(self) -> Iterator[Clip]:
        return iter(self._clips)

    @overload
    def __getitem__(self, index: int | np.integer) -> Clip: ...
    @overload
    def __getitem__(self, index: slice | list[int] | Shaped[np.ndarray, " index"]) -> "ClipSet": ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            return self._clips[index]
        rows = np.arange(len(self))[index].tolist()
        if len(set(rows)) < len(rows):
            raise InterpError("the index names a clip more than once; give each row once")
        subset = copy(self)  # Its scenes are settled, so its footage need not be compared again.
        subset._clips = tuple(_at_least_one(self._clips[row] for row in rows))
        return subset

    def __repr__(self) -> str:
        return f"ClipSet({len(self)} clips, {len(set(self.column('scene')))} scenes, datasets {self.datasets})"

    def _repr_html_(self) -> str:
        """Counts, and the frames of each dataset's first two clips."""
        columns = [name for name in ("dataset", "condition", "label") if any(self.column(name))]
        counts = self.table.value_counts(columns, sort=False).rename("clips").reset_index()
        shown = [clip for name in self.datasets[:_DATASETS_SHOWN] for clip in self.where(dataset=name)[:2]]
        examples = display.strips(map(_example, shown))
        return display.heading(repr(self)) + display.table(counts.head(_COUNTS_SHOWN)) + examples

    @property
    def columns(self) -> list[str]:
        """The names of the standard columns, then of the clips' `extra` ones."""
        return [*COLUMNS, *dict.fromkeys(name for clip in self for name in clip.extra)]

    @property
    def datasets(self) -> list[str]:
        """Dataset names, in order of first appearance."""
        return list(dict.fromkeys(clip.dataset for clip in self))

    @property
    def table(self) -> pd.DataFrame:
        """A copy of every column, as text."""
        return pd.DataFrame({name: self.column(name) for name in self.columns})

    @property
    def _digest(self) -> str:
        """A digest of every column and all the footage."""
        fingerprints = {video: video.fingerprint() for video in {clip.video for clip in self} if video}
        return digest([self.table.to_dict("list"), [clip.video and fingerprints[clip.video] for clip in self]])

    def column(self, name: str) -> Shaped[np.ndarray, " clip"]:
        """One column, as an array of text.

        Args:
            name: One of `columns`.
        """
        if name in COLUMNS:
            return np.array([getattr(clip, name) for clip in self], str)
        name = {composed(own): own for own in self.columns}.get(composed(name), name)
        require_choice("column", name, self.columns)
        return np.array([clip.extra.get(name, "") for clip in self], str)

    def mask(self, **filters: object) -> Bool[np.ndarray, " clip"]:
        """Which clips `where` keeps."""
        keep = np.ones(len(self), bool)
        for name, wanted in filters.items():
            values = np.array([composed(value) for value in self.column(name).tolist()])
            several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
            options = [composed(str(each)) for each in (wanted if several else [wanted])]  # type: ignore[attr-defined]
            if absent := sorted(set(options) - set(values.tolist())):
                raise InterpError(f"no clip has {name} {listing(absent)}; there are {listing(np.unique(values))}")
            keep &= np.isin(values, options)
        if not keep.any():
            raise InterpError(f"no clip matches all of {filters}; drop a filter")
        return keep

    def where(self, **filters: object) -> "ClipSet":
        """The clips that match every filter, as in `where(dataset="chaotic")`.

        Args:
            **filters: For each column, the value or the values to keep. A value that no clip has is an error.
        """
        return self[self.mask(**filters)]

    def static_repeats(self, frames: int | np.integer | Sequence[int]) -> "ClipSet":
        """A static repeat of each sampled frame of each clip.

        Args:
            frames: How many frames the model samples: one number, or one for each clip.
        """
        counts = [int(frames)] * len(self) if isinstance(frames, int | np.integer) else frames
        return ClipSet(
            replace(clip, id=f"{clip.id}#{position}", static_frame=position)
            for clip, count in zip(self, counts, strict=True)
            for position in range(count)
        )

    def split(self, fraction: float = 0.5, *, seed: int = 0) -> tuple["ClipSet", "ClipSet"]:
        """Two sets that share no scene, each with its share of every dataset and label.

        Scenes that hold copies of one clip stay together, whatever their names.

        Args:
            fraction: The share of the scenes that go to the first set.
            seed: Fixes which scenes those are.
        """
        first = first_of_split(self, joined_scenes(self, scene_marks(self)), fraction, seed)
        return self[first], self[~first]


def _at_least_one(clips: Iterable[Clip]) -> list[Clip]:
    if not (listed := list(clips)):
        raise InterpError("there are no clips; a clip set needs at least one")
    return listed


def with_default_scenes(clips: Sequence[Clip], *columns: Sequence[object]) -> list[Clip]:
    """A stated scene stands. Any other clip joins the scene of those with the same value in some column."""
    groups = linked_rows(*columns).tolist()
    scene_of: dict[int, str] = {}
    for row in sorted(
        range(len(clips)), key=lambda row: (isinstance(clips[row].scene, DefaultScene), clips[row].scene)
    ):
        scene_of.setdefault(groups[row], clips[row].scene)
    return [
        replace(clip, scene=scene) if isinstance(clip.scene, DefaultScene) and scene is not clip.scene else clip
        for clip, scene in zip(clips, map(scene_of.__getitem__, groups), strict=True)
    ]


def scene_marks(clips: ClipSet, frames: Sequence[Sequence[str]] | None = None) -> Shaped[np.ndarray, "clip mark"]:
    """Digests by which a clip is known again. Clips that have one in common belong to one scene.

    They stand for the clip's input, for its frames in a scene of that name, and for its whole footage, which is tied
    to the scene's name only where the user stated one. The name alone would not do, since two manifests can share it.
    `frames` are the digests of those that a model is given, and without them the whole video counts. Saved directions
    and gates hold these marks, so they are part of those formats.
    """
    videos = {clip.video for clip in clips if clip.video}
    sources = {video: source_of(video) for video in videos}
    if frames is None:
        fingerprints = {video: video.fingerprint() for video in videos}
        frames = [[fingerprints[clip.video], str(clip.static_frame)] if clip.video else [] for clip in clips]
    marks = []
    for clip, shown in zip(clips, frames, strict=True):
        stated = "" if isinstance(clip.scene, DefaultScene) else clip.scene
        of_input = digest(["input", shown, clip.question]) if shown or clip.question else ""
        of_footage = digest(["footage", sources[clip.video], stated]) if clip.video else ""
        marks.append([of_input, digest([clip.scene, shown or clip.question]), of_footage])
    return np.array(marks, f"U{_MARK_LENGTH}")


def joined_scenes(clips: ClipSet, marks: Shaped[np.ndarray, "clip mark"]) -> Shaped[np.ndarray, " clip"]:
    """Each clip's scene, where scenes that have a mark in common are one, under the first of their names."""
    scenes = clips.column("scene")
    groups = linked_rows(scenes.tolist(), *marks.T.tolist())
    by_name = np.argsort(scenes)
    return scenes[by_name[np.unique(groups[by_name], return_index=True)[1]]][groups]


def first_of_split(
    clips: ClipSet, scenes: Shaped[np.ndarray, " clip"], fraction: float, seed: int
) -> Bool[np.ndarray, " clip"]:
    """Mark the clips of a `fraction` of these scenes, with their share of every dataset and label."""
    if not 0 < fraction < 1:
        raise InterpError(f"fraction is {fraction}; it must lie between 0 and 1")
    strata = np.char.add(clips.column("dataset"), clips.column("label"))
    order = shuffled_scenes(scenes, strata, np.random.default_rng(seed))
    if len(order) < 2:
        raise InterpError(
            f"all clips belong to the scene {order[0]!r}, and a split needs at least two scenes. Clips are one scene "
            "if they are the same input, or if they share footage and state no scene"
        )
    wanted = min(max(round(fraction * len(order)), 1), len(order) - 1)
    return np.isin(scenes, [order[int((step + 0.5) * len(order) / wanted)] for step in range(wanted)])


def spelt_alike(clips: list[Clip]) -> list[Clip]:
    """The clips, with one spelling for each name whose accents are encoded in two ways."""
    for column in NAME_COLUMNS:
        if forms := respellings(getattr(clip, column) for clip in clips):
            changes: dict[str, Any] = {name: {column: form} for name, form in forms.items()}
            clips = [replace(clip, **changes.get(getattr(clip, column), {})) for clip in clips]
    return clips


def _example(clip: Clip) -> tuple[str, list[np.ndarray]]:
    text = "\n".join(filter(None, (clip.id, clip.condition or clip.label, clip.question, str(clip.answer))))
    try:
        return text, list(clip.video.sample(_FRAMES_SHOWN).pixels) if clip.video else []
    except InterpError as error:
        return f"{text}\n{error}", []


def shuffled_scenes(
    scenes: Shaped[np.ndarray, " clip"], strata: Shaped[np.ndarray, " clip"], rng: np.random.Generator
) -> list[str]:
    """Scene names in random order, with scenes whose clips have the same strata side by side.

    Taking every k-th name therefore gives a stratified sample. The order of the clips has no effect.
    """
    members: dict[str, set[str]] = {}
    for scene, stratum in zip(scenes.tolist(), strata.tolist(), strict=True):
        members.setdefault(scene, set()).add(str(stratum))
    names = sorted(members)
    return sorted((names[index] for index in rng.permutation(len(names))), key=lambda name: sorted(members[name]))
