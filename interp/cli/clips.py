"""Commands that make clips and fill the cache."""

import re
from typing import Annotated

from typer import Option

import interp
from interp.cli import options as o
from interp.core.errors import InterpError


def generate(
    out: o.Out = None,
    pairs: Annotated[int | None, Option(help="Pairs in each of the four datasets.  [default: 50]")] = None,
    preset: Annotated[str | None, Option(help="paper: 202 occlusion and 500 chaotic pairs.")] = None,
    scene: Annotated[list[str] | None, Option(help="A scene's name or .py file. Repeatable.  [default: all]")] = None,
    decoys: Annotated[bool, Option(help="Add controls that show a wall which hides nothing.")] = False,
    seed: o.Seed = 0,
    size: Annotated[int, Option(help="Pixels a side.")] = 256,
    renderer: Annotated[str, Option(help="opengl, raycast, or auto for OpenGL where it works.")] = "auto",
) -> None:
    """Simulate control and void pairs, and write them with a manifest.

    Example: interp generate --out clips --pairs 20
    """
    folder = o.output_folder(out, "clips")
    interp.generate_pairs(
        pairs, preset=preset, scenes=scene, decoys=decoys, out=folder, seed=seed, size=size, renderer=renderer
    )
    print(folder / "manifest.csv")


def record(
    manifest: o.Manifest,
    model: o.ModelName,
    regime: o.Regime = "standard",
    shard: Annotated[str, Option(metavar="I/N", help="Record only part I of N, counting from 0.")] = "0/1",
    frames: o.FrameCount = None,
    resolution: o.Resolution = None,
    device: o.Device = None,
    dtype: o.Dtype = None,
    batch_size: o.BatchSize = 8,
    cache: o.Cache = None,
) -> None:
    """Run the model on every clip that the cache lacks, and store every layer.

    Example: interp record clips/manifest.csv --model HuggingFaceTB/SmolVLM2-500M-Video-Instruct
    """
    part = re.fullmatch(r"([0-9]+)/([0-9]+)", shard)
    if not part or int(part[1]) >= int(part[2]):
        raise InterpError(f"--shard is {shard!r}; write I/N with I from 0 to N - 1, such as 0/4")
    clips = interp.read_manifest(manifest)
    loaded = interp.load(model, frames=frames, resolution=resolution, device=device, dtype=dtype, batch_size=batch_size)
    # Whole scenes, so that clips that share frames stay together.
    scenes = sorted(set(clips.column("scene")))[int(part[1]) :: int(part[2])]
    count = len(interp.record(loaded, clips.where(scene=scenes), regime=regime, cache=cache).clips) if scenes else 0
    print(f"{count} clips are in the cache, each with {loaded.identity.layers} layers")
