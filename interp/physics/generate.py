"""Writing a folder of pairs with its manifest."""

import hashlib
import inspect
import json
import os
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from threading import Lock
from typing import Any

import mujoco
import pandas as pd

from interp.core.cells import as_csv
from interp.core.digests import array_digest, digest, file_digest
from interp.core.errors import InterpError, require_at_least, require_choice
from interp.core.files import publish, remove_abandoned
from interp.core.progress import tracked
from interp.core.sharing import CLIENT, WHOLE, Share, in_tasks, on_workers
from interp.media.manifest import FORMAT_VERSION
from interp.media.video import write_lossless
from interp.physics.crossing import SUBJECTS, Crossing, make_crossing
from interp.physics.plans import Plan
from interp.physics.rendering import RENDERERS, Render, open_renderer
from interp.physics.scene import DATASETS, FPS, CrossedScene, SceneType
from interp.physics.twins import Twins, make_twins

# Raise this when shared code would give a seed other clips. A change to a scene's own file is noticed without it.
STAGE_VERSION = 1
_MOST_THREADS = 8
_PAIRS_A_TASK = 32

# What is known of a pair once its videos are written. It is kept as a JSON file in the folder `pairs`.
PairRecord = dict[str, Any]


@dataclass(frozen=True)
class PairSettings:
    """The arguments of `generate_pairs` that decide what a pair's videos look like."""

    seed: int
    size: int
    renderer: str
    decoys: bool

    def __post_init__(self) -> None:
        require_at_least("seed", self.seed, 0)
        require_choice("renderer", self.renderer, RENDERERS)
        if not 32 <= self.size <= 2048:
            raise InterpError(f"size is {self.size}; it must be from 32 to 2048 pixels")

    def as_json(self) -> dict[str, Any]:
        """Serialise the settings. They name the videos and their folder, so a change makes users simulate again."""
        return {"seed": self.seed, "size": self.size, "renderer": self.renderer, "decoys": self.decoys}


def write_pairs(folder: Path, plan: Plan, settings: PairSettings, share: Share = WHOLE) -> Path:
    """Write the videos, with none repeated, then `manifest.csv`, and return its path.

    The jobs of an array may all do so in one folder at once. Each starts with its own `share` of the pairs.
    """
    manifest = folder / "manifest.csv"
    receipt = folder / "generation.json"
    if manifest.exists() and file_digest(manifest) != _read_json(receipt).get("manifest"):
        raise InterpError(f"{manifest} was edited or is your own, and would be lost; choose another folder")
    if receipt.exists() and "manifest" not in _read_json(receipt):
        raise InterpError(f"{receipt} is not interp's record, and would be lost; choose another folder")
    made = zip(share.first(range(len(plan))), write_videos(folder, share.first(plan), settings), strict=True)
    pairs = [pair for _, pair in sorted(made)]

    # Pairs are made apart from each other, so only now can a repeated video be seen, and its pair made again.
    taken: set[str] = set()
    with closing(_PairWriter(folder, settings)) as writer:
        for index, (scene, number) in enumerate(plan):
            if taken.intersection(pairs[index]["digests"]):
                pairs[index] = writer.write(scene, number, taken)
            taken.update(pairs[index]["digests"])

    content = as_csv(pd.DataFrame(manifest_rows(pairs))).encode()
    made_with = {name: sorted({pair[name] for pair in pairs}) for name in ("drawn_with", "mujoco")}
    # The receipt goes first, or another job could find the manifest without it, and take that for the user's own.
    written = {"manifest": hashlib.sha256(content).hexdigest()}
    publish(receipt, json.dumps(settings.as_json() | made_with | written, indent=1))
    publish(manifest, content)
    return manifest


def write_videos(folder: Path, plan: Plan, settings: PairSettings) -> list[PairRecord]:
    """Make each pair of the plan that the folder lacks, on workers or on threads, and describe them all."""
    if settings.decoys and all(isinstance(scene, CrossedScene) for scene, _ in plan) and plan:
        raise InterpError("crossed scenes have no decoys, since each video is a control as well; leave decoys out")
    for part in (folder, folder / "videos", folder / "pairs"):
        remove_abandoned(part)
    if CLIENT.get() is not None:
        tasks = [(folder.absolute(), part, settings) for part in in_tasks([[job] for job in plan], _PAIRS_A_TASK)]
        return [pair for part in on_workers("Simulating pairs", _write_on_one_thread, tasks) for pair in part]
    with closing(_PairWriter(folder, settings)) as writer:
        pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
        try:
            return list(tracked(pool.map(lambda job: writer.write(*job), plan), "Simulating pairs", len(plan)))
        finally:
            pool.shutdown(cancel_futures=True)


def _write_on_one_thread(folder: Path, plan: Plan, settings: PairSettings) -> list[PairRecord]:
    with closing(_PairWriter(folder, settings)) as writer:
        return [writer.write(scene, number) for scene, number in plan]


class _PairWriter:
    """Writes pairs into a folder, from any number of threads. Each borrows a renderer, opened only if one is needed."""

    def __init__(self, folder: Path, settings: PairSettings) -> None:
        self._folder = folder
        self._settings = settings
        self._open_renderers = ExitStack()
        self._idle_renderers: SimpleQueue[tuple[str, Render]] = SimpleQueue()
        self._lock = Lock()

    def close(self) -> None:
        self._open_renderers.close()

    def write(self, scene: SceneType, number: int, taken: Collection[str] = ()) -> PairRecord:
        """Make a pair unless the folder has it. With `taken`, make it again, with no video of those digests."""
        name = f"{scene.name}-{self._settings.seed}-{number:04d}"
        # Other settings give other file names, so that they never overwrite a video.
        stem = f"{name}-{digest([self._settings.as_json(), STAGE_VERSION, _code_of(scene)])[:8]}"
        # The record is written after the videos, so its presence means that they are whole.
        record_path = self._folder / "pairs" / f"{stem}.json"
        pair = _read_json(record_path)
        if pair and not taken and all((self._folder / video).is_file() for video in pair["videos"].values()):
            return pair

        renderer_name, twins = self._simulate(scene, number, taken)
        videos = {kind: f"videos/{stem}-{kind}.mp4" for kind in twins.videos}
        for kind, pixels in twins.videos.items():
            write_lossless(self._folder / videos[kind], pixels, FPS)
        pair = {
            "name": name,
            "scene_type": scene.name,
            "dataset": scene.dataset,
            "videos": videos,
            **_texts(twins),
            "digests": [array_digest(pixels) for pixels in twins.videos.values()],
            "drawn_with": renderer_name,
            "mujoco": mujoco.__version__,
        }
        publish(record_path, json.dumps(pair))
        return pair

    def _simulate(self, scene: SceneType, number: int, taken: Collection[str]) -> tuple[str, Twins | Crossing]:
        settings = self._settings
        with self._lock:
            if self._idle_renderers.empty():
                renderer_name, render = self._open_renderers.enter_context(open_renderer(settings.renderer))
            else:
                renderer_name, render = self._idle_renderers.get()
        twins: Twins | Crossing
        if isinstance(scene, CrossedScene):
            twins = make_crossing(scene, settings.seed, number, settings.size, render, taken)
        else:
            twins = make_twins(scene, settings.seed, number, settings.size, render, settings.decoys, taken)
        self._idle_renderers.put((renderer_name, render))
        return renderer_name, twins


def _texts(twins: Twins | Crossing) -> PairRecord:
    if isinstance(twins, Crossing):
        return {"questions": twins.questions, "answers": twins.answers}
    setup = twins.setup
    return {"question": setup.question, "ill_posed": setup.ill_posed_question, "answer": setup.accepted(twins.answer)}


def _code_of(scene: SceneType) -> str:
    """Read the text of the scene's file or notebook cell. A scene with neither is never taken for an earlier one."""
    try:
        return "".join(inspect.findsource(inspect.unwrap(scene.draw))[0])
    except (OSError, TypeError):
        return os.urandom(8).hex()


def manifest_rows(pairs: Iterable[PairRecord]) -> list[dict[str, Any]]:
    """The rows of these pairs' manifest, one dataset after another."""
    rows = [row for pair in pairs for row in (_crossed_rows(pair) if "questions" in pair else _twin_rows(pair))]
    order = list(dict.fromkeys([*DATASETS, *(row["dataset"] for row in rows)]))
    return sorted(rows, key=lambda row: order.index(row["dataset"]))


def _twin_rows(pair: PairRecord) -> Iterator[dict[str, Any]]:
    """Yield a control and a void for each dataset that a pair's videos are in."""
    dataset, name, question, answer = (pair[key] for key in ("dataset", "name", "question", "answer"))
    yield _row(pair, dataset, name, "control", question, answer)
    yield _row(pair, dataset, name, "void", question)
    # An ill-posed void is the control's video with a question that it cannot answer.
    yield _row(pair, f"{dataset}_ill_posed", name, "control", question, answer)
    yield _row(pair, f"{dataset}_ill_posed", name, "control", pair["ill_posed"])
    if "decoy" in pair["videos"]:
        yield _row(pair, f"{dataset}_decoy", name, "decoy", question, answer)
        yield _row(pair, f"{dataset}_decoy", name, "void", question)


def _crossed_rows(pair: PairRecord) -> Iterator[dict[str, Any]]:
    """Yield each question on its own subject's video, as a control, and on the other's, as a void."""
    for subject, other in (SUBJECTS, SUBJECTS[::-1]):
        name = f"{pair['name']}-{subject}"
        question = pair["questions"][subject]
        yield _row(pair, pair["dataset"], name, subject, question, pair["answers"][subject])
        yield _row(pair, pair["dataset"], name, other, question)


def _row(
    pair: PairRecord, dataset: str, pair_name: str, video: str, question: str, answer: str | None = None
) -> dict[str, Any]:
    """A control's row, or with no `answer` a void's."""
    condition = "void" if answer is None else "control"
    return {
        "id": f"{dataset}/{pair_name}/{condition}",
        "dataset": dataset,
        "condition": condition,
        "video": pair["videos"][video],
        "question": question,
        "answer": answer or "",
        "scene": pair["name"],
        "pair": pair_name,
        "scene_type": pair["scene_type"],
        "manifest_version": FORMAT_VERSION,
    }


def _read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object. A file that is missing or damaged counts as an empty one."""
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (FileNotFoundError, ValueError, TypeError):
        return {}
