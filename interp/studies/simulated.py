"""Simulated clips as clip sets."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from interp.cache.shelves import cache_root
from interp.core.clips import ClipSet
from interp.core.digests import digest
from interp.media.manifest import read_manifest
from interp.physics.actions import write_actions
from interp.physics.generate import Filming, write_pairs
from interp.physics.plans import plan_pairs
from interp.physics.scene import Scene


def generate_pairs(
    pairs: int | None = None,
    *,
    preset: str | None = None,
    scenes: Sequence[str | Scene] | None = None,
    decoys: bool = False,
    out: str | Path | None = None,
    seed: int = 0,
    size: int = 256,
    renderer: str = "auto",
    cache: str | Path | None = None,
) -> ClipSet:
    """Simulate `pairs` (by default 50) checked pairs for each of the four datasets, `size` pixels a side.

    The `paper` preset makes 202 occlusion and 500 chaotic pairs. `scenes` are built-in names, `Scene` objects or paths
    of scene files; by default all ten. `decoys` adds the dataset `occlusion_decoy`, whose controls show the wall too.
    The videos and `manifest.csv` go to `out`, by default a folder in the cache, and pairs already there are kept.
    `renderer` is `opengl`, `raycast`, or `auto` for OpenGL where a context can be had.
    """
    plan, filming = plan_pairs(pairs, preset, scenes), Filming(seed, size, renderer, decoys)
    name = digest([[(scene.name, number) for scene, number in plan], asdict(filming)])[:12]
    folder = Path(out).expanduser() if out else cache_root(cache) / "clips" / f"pairs-{name}"
    return read_manifest(write_pairs(folder, plan, filming))


def generate_actions(clips: int, seed: int, cache: str | Path | None) -> ClipSet:
    """Labelled clips for an audit, kept in the cache."""
    return read_manifest(write_actions(cache_root(cache) / "clips" / f"actions-{clips}-{seed}", clips, seed, size=224))
