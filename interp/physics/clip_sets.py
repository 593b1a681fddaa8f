"""Simulated clips as clip sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from interp.core.arguments import public
from interp.core.clips import COLUMNS, Clip, ClipSet
from interp.core.digests import digest
from interp.core.errors import InterpError, require_at_least
from interp.core.files import Cache, folder_for_files
from interp.core.frames import Frames
from interp.core.sharing import Share
from interp.media.manifest import read_manifest
from interp.physics.actions import write_actions
from interp.physics.crossing import SUBJECTS
from interp.physics.generate import PairRecord, PairSettings, manifest_rows, write_pairs
from interp.physics.plans import Plan, plan_pairs
from interp.physics.scene import CrossedScene, Scene, SceneType


@public
def generate_pairs(
    pairs: int | None = None,
    *,
    preset: str | None = None,
    scene_types: Sequence[str | Path | Scene | CrossedScene] | None = None,
    decoys: bool = False,
    out: str | Path | None = None,
    seed: int = 0,
    size: int = 256,
    renderer: str = "auto",
    cache: Cache = None,
) -> ClipSet:
    """Simulate pairs of a control and a void in MuJoCo, and check each pair.

    By default there are four datasets: `occlusion`, `chaotic`, and an `_ill_posed` twin of each.

    Args:
        pairs: The number of pairs of videos, and so of scenes, in each dataset. By default 50. A crossed scene puts
            two questions to its two videos, so it gives four clips.
        preset: `crossed` makes the datasets `hidden_object`, `hidden_outcome`, `unfinished_event` and
            `absent_object`, in which neither a video nor a question alone tells void from control. `time` makes
            `order`, `state_change`, `hidden_landing` and `unfinished_landing`, which are crossed too. `paper` makes 202
            occlusion and 500 chaotic pairs, and takes no `pairs` or `scene_types`.
        scene_types: Names of built-in scenes, `Scene` or `CrossedScene` objects, or paths of scene files. By default
            the ten that are not crossed, or all those of the preset.
        decoys: Add the dataset `occlusion_decoy`, whose controls show the wall too.
        out: The folder for the videos and `manifest.csv`, where pairs that are already made are kept. By default a
            folder in the cache.
        seed: Decides every draw.
        size: The side of the square frames, in pixels.
        renderer: `opengl`, `raycast`, or `auto` for OpenGL where a context can be had.
        cache: The cache folder, or False for none. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        The clips of the manifest that was written.
    """
    plan = plan_pairs(pairs, preset, scene_types)
    settings = PairSettings(seed, size, renderer, decoys)
    folder = Path(out).expanduser() if out else _default_folder(plan, settings, cache)
    return read_manifest(write_pairs(folder, plan, settings))


def simulated_pairs(
    pairs: int | None, preset: str | None, settings: PairSettings, share: Share, cache: Cache
) -> ClipSet:
    """All the clips of `generate_pairs` in the cache, of which one job of an array simulates its own `share` first."""
    plan = plan_pairs(pairs, preset, None)
    return read_manifest(write_pairs(_default_folder(plan, settings, cache), plan, settings, share))


@dataclass(frozen=True)
class PlannedVideo:
    """A stand-in for a video that is yet to be simulated."""

    name: str

    def fingerprint(self) -> str:
        return digest(["unmade", self.name])

    def sample(self, count: int | None) -> Frames:
        raise InterpError(f"{self.name} has not been simulated")


def planned_pairs(
    pairs: int | None, preset: str | None, decoys: bool, seed: int, size: int, renderer: str, cache: Cache
) -> ClipSet:
    """Describe the clips of `generate_pairs` without simulating any.

    They are the real ones if it has run before. Else they have the same datasets and scenes, and `PlannedVideo`s.
    """
    plan = plan_pairs(pairs, preset, None)
    manifest = _default_folder(plan, PairSettings(seed, size, renderer, decoys), cache) / "manifest.csv"
    if manifest.exists():
        return read_manifest(manifest)
    rows = manifest_rows(_planned_pair(scene, number, decoys) for scene, number in plan)
    return ClipSet(map(_planned_clip, rows))


def _planned_pair(scene: SceneType, number: int, decoys: bool) -> PairRecord:
    name = f"{scene.name}-{number}"
    pair: PairRecord = {"name": name, "scene_type": scene.name, "dataset": scene.dataset}
    if isinstance(scene, CrossedScene):
        kinds = list(SUBJECTS)
        pair["questions"] = {subject: f"What is {subject}?" for subject in SUBJECTS}
        pair["answers"] = dict.fromkeys(SUBJECTS, "unknown")
    else:
        kinds = ["control", "void", "decoy"] if decoys and scene.dataset == "occlusion" else ["control", "void"]
        pair |= {"question": "What?", "ill_posed": "Why?", "answer": "unknown"}
    return pair | {"videos": {kind: f"{name}-{kind}" for kind in kinds}}


def _planned_clip(row: dict[str, Any]) -> Clip:
    columns = {column: row[column] for column in COLUMNS if column in row}
    return Clip(video=PlannedVideo(row["video"]), extra={"scene_type": row["scene_type"]}, **columns)


def _default_folder(plan: Plan, settings: PairSettings, cache: Cache) -> Path:
    name = digest([[(scene.name, number) for scene, number in plan], settings.as_json()])[:12]
    return folder_for_files(cache) / "clips" / f"pairs-{name}"


@public
def generate_actions(count: int, *, seed: int = 0, cache: Cache = None) -> ClipSet:
    """Simulate labelled clips to try an audit on: a ball bounces or rolls, before scenery that says nothing of which.

    Args:
        count: The number of clips, at least 2.
        seed: Decides every draw.
        cache: The cache folder, where the videos go. By default `INTERP_CACHE`, else `./cache`.

    Returns:
        Clips of eight frames, each with a `label` and a `scenery`.
    """
    require_at_least("count", count, 2)
    require_at_least("seed", seed, 0)
    folder = folder_for_files(cache) / "clips" / f"actions-{count}-{seed}"
    return read_manifest(write_actions(folder, count, seed, size=224))
