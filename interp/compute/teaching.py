"""Training an adapter and calibrating it, through the cache. A run that was killed goes on where it was."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from interp.cache.stores import FileStore
from interp.compute.inputs import Inputs, Request
from interp.compute.keys import model_labels, model_scope
from interp.compute.readout import fitted_readout
from interp.core.clips import ClipSet
from interp.core.digests import digest
from interp.core.errors import InterpError, is_out_of_memory
from interp.core.files import Cache, cache_root, folder_for_files, publish_in_cache
from interp.core.progress import tracked
from interp.core.teaching import Aim, Readout, Training
from interp.core.wordings import conditions_of
from interp.models.generative.model import GenerativeModel
from interp.models.sources.checkpoints import Checkpoint

if TYPE_CHECKING:
    from interp.models.training.lessons import Lesson
    from interp.models.training.student import Student

FORMAT_VERSION = 1
"""Of lessons and of trained adapters in the cache. Raise it whenever the same clips would give others."""

SAVE_SECONDS = 30
_PROMPTS_A_LESSON = 16
_PROMPTS_A_STEP = 16
_WARM_UP = 0.1


@dataclass(frozen=True)
class Trained:
    """An adapter in the cache, with the loss at each step, and its readout's `threshold` and `calibration` table."""

    folder: Path
    losses: list[float]
    threshold: float
    calibration: pd.DataFrame


class Lessons:
    """Clips with their aims, in groups of one scene and one video. Each group is a lesson in the cache."""

    def __init__(
        self, model: GenerativeModel, clips: ClipSet, aims: Sequence[Aim], regime: str, start: int, cache: Cache
    ) -> None:
        self.clips = clips
        self.start = start
        self.groups: list[list[int]] = []
        self._model = model
        self._inputs = Inputs(model, cache)
        self._requests = self._inputs.requests(clips, regime)
        self._aims = aims
        identity = self._inputs.identity
        scope = model_scope(identity) | {"block": start, "version": FORMAT_VERSION}
        self._store = FileStore(cache_root(cache), "lessons", scope, model_labels(identity, f"block {start}"))
        self.name = digest([scope, self._key(range(len(clips))), clips.column("scene").tolist()])

    def _key(self, group: Sequence[int]) -> str:
        return digest([[self._requests[at].key, self._aims[at]] for at in group])

    def prepare(self) -> None:
        """Group the clips, and run the plain model on each group that the cache lacks."""
        from interp.models.training.trees import can_branch

        size = _PROMPTS_A_LESSON if can_branch(self._model._adapter, self._model._runtime.skeleton) else 1
        of_video: dict[object, list[int]] = {}
        for at, request in enumerate(self._requests):
            of_video.setdefault(_video_of(request), []).append(at)
        self.groups = [own[at : at + size] for own in of_video.values() for at in range(0, len(own), size)]
        missing = {self._requests[own[0]].clip.id: own for own in self.groups if self._key(own) not in self._store}
        ordered = self._inputs.prepare([self._requests[own[0]] for own in missing.values()])
        for first in tracked(ordered, "Running the lower blocks"):
            self._add(missing[first.clip.id])

    def _add(self, group: list[int]) -> None:
        from interp.models.training.lessons import make_lesson

        for attempt in self._inputs.batcher.attempts([group]):
            with attempt, self._store:
                given = [self._inputs.build(self._requests[at]) for at in group]
                lesson = make_lesson(self._model, given, [self._aims[at] for at in group], self.start)
                self._store.add(self._key(group), {"lesson": lesson.to_bytes()})

    def read(self, group: list[int]) -> "Lesson":
        from interp.models.training.lessons import Lesson

        if (files := self._store.read(self._key(group))) is None:
            raise InterpError("a part of the cache was removed or damaged during training; run it again to resume")
        return Lesson.from_bytes(files["lesson"])

    def steps(self, epochs: int, seed: int, prompts: int = _PROMPTS_A_STEP) -> list[list[list[int]]]:
        """The groups of each step. Twins share a step unless their scene is very large, so that their words cancel."""
        of_scene: dict[str, list[list[int]]] = {}
        for group in self.groups:
            of_scene.setdefault(self.clips[group[0]].scene, []).append(group)
        scenes, rng = list(of_scene.values()), np.random.default_rng(seed)
        steps: list[list[list[int]]] = [[]]
        for scene in (scenes[at] for _ in range(epochs) for at in rng.permutation(len(scenes))):
            for group in scene:
                if sum(map(len, steps[-1])) >= prompts * (1 if group is scene[0] else 4):
                    steps.append([])
                steps[-1].append(group)
        return steps


def _video_of(request: Request) -> object:
    return request.clip.scene, request.frame_digests, request.prompt.times, request.prompt.duration


def epochs_for(prompts: int, steps: int) -> int:
    """Count the epochs in which this many prompts fill about so many steps."""
    return -(-steps * _PROMPTS_A_STEP // prompts)


def trained(
    model: GenerativeModel, taught: Lessons, watched: Lessons, training: Training, rate: float, cache: Cache
) -> Trained:
    """Train on some lessons, then add a readout that abstains on at most `rate` of the others' controls."""
    root = folder_for_files(cache)
    state = _state_file(root, taught, training)
    base = _base_of(model)
    folder = state.parent / digest([watched.name, conditions_of(watched.clips), rate, base])[:16]
    if not (folder / "calibration.json").exists():
        from interp.models.training.student import Student

        taught.prepare()
        watched.prepare()
        model._runtime.release()
        with _memory_explained():
            student = Student(model._runtime, training, taught.start)
            student.require_like_plain(next(each for each in map(taught.read, taught.groups) if each.held.any()))
            losses = train(student, taught, taught.steps(training.epochs, training.seed), root, state)
            readout, threshold, table = _calibrate(student, watched, rate, training.seed)
        record = json.dumps({"losses": losses, "threshold": threshold, "shares": table.to_dict("list")})
        for name, content in (student.files(base, readout) | {"calibration.json": record.encode()}).items():
            publish_in_cache(root, folder / name, content)
        del student
    model._runtime.release()  # The taught model will want the room.
    kept = json.loads((folder / "calibration.json").read_bytes())
    return Trained(folder, kept["losses"], kept["threshold"], pd.DataFrame(kept["shares"]))


def _state_file(root: Path, lessons: Lessons, training: Training) -> Path:
    return root / "adapters" / digest([lessons.name, asdict(training)])[:32] / "training.safetensors"


def _base_of(model: GenerativeModel) -> dict[str, str]:
    """The entries of an adapter's configuration that say which model it is for."""
    source = model._source
    assert isinstance(source, Checkpoint)
    base = {"base_model_name_or_path": str(source.folder or source.name)}
    return base | ({} if source.folder else {"revision": source.weights})


def train(student: "Student", lessons: Lessons, steps: list[list[list[int]]], root: Path, state: Path) -> list[float]:
    """Go on from the file `state`, which lies in the cache `root`, and give the loss at each step."""
    losses = student.restore(state.read_bytes()) if state.exists() else []
    saved = time.monotonic()
    for step in tracked(range(len(losses), len(steps)), "Training"):
        losses.append(student.add_gradients(map(lessons.read, steps[step]), sum(map(len, steps[step]))))
        student.step(rate_share(step, len(steps)))
        if len(losses) == len(steps) or time.monotonic() - saved > SAVE_SECONDS:
            publish_in_cache(root, state, student.state(losses))
            saved = time.monotonic()
    return losses


def rate_share(step: int, steps: int) -> float:
    """The share of the peak learning rate, which rises and then falls in straight lines."""
    return min((step + 1) / (_WARM_UP * steps), (1 - step / steps) / (1 - _WARM_UP), 1)


def _calibrate(student: "Student", lessons: Lessons, rate: float, seed: int) -> tuple[Readout, float, pd.DataFrame]:
    """The readout must not reorder the tokens with which the plain model's replies are likeliest to start."""
    with_void = next(lesson for lesson in map(lessons.read, lessons.groups) if not lesson.held.all())
    token = int(with_void.tokens[~with_void.held][0, 0])
    starts, likely = [], Counter[int]()
    for lesson in map(lessons.read, tracked(lessons.groups, "Calibrating")):
        starts.append(student.first_tokens(lesson, token))
        for at in (lesson.held & (lesson.depths == 0)).nonzero()[:, 0]:
            likely.update(dict(zip(lesson.tokens[at].tolist(), lesson.probabilities[at, :-1].tolist(), strict=True)))
    writes = student.raising(with_void, token, [each for each, _ in likely.most_common()])
    return fitted_readout(lessons.clips[np.concatenate(lessons.groups)], starts, writes, rate, seed)


@contextmanager
def _memory_explained() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise InterpError(
            "training does not fit in memory; use fewer frames or pixels, a smaller dtype, a later first block, or "
            "device 'auto'"
        ) from None
