"""Simulated clips as clip sets."""

from pathlib import Path

from interp.cache.shelves import cache_root
from interp.core.clips import ClipSet
from interp.media.manifest import read_manifest
from interp.physics.actions import write_actions
from interp.physics.generate import write_pairs


def generate_pairs(
    pairs: int = 50,
    *,
    out: str | Path | None = None,
    seed: int = 0,
    size: int = 256,
    renderer: str = "auto",
    cache: str | Path | None = None,
) -> ClipSet:
    """Simulate `pairs` control and void pairs for each of the four datasets, as videos of `size` pixels a side.

    The videos and `manifest.csv` go to `out`, by default a folder in the cache, and are reused if already there.
    `renderer` is `opengl`, `raycast`, or `auto` for OpenGL where a context can be had.
    """
    folder = Path(out).expanduser() if out else cache_root(cache) / "clips" / f"{pairs}-{seed}-{size}-{renderer}"
    return read_manifest(write_pairs(folder, pairs, seed, size, renderer))


def generate_actions(clips: int, seed: int, cache: str | Path | None) -> ClipSet:
    """Labelled clips for an audit, kept in the cache."""
    return read_manifest(write_actions(cache_root(cache) / "clips" / f"actions-{clips}-{seed}", clips, seed, size=224))
