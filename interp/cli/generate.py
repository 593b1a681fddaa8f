"""`interp generate`."""

from typing import Annotated

from typer import Option

import interp
from interp.cli import options as o


def generate(
    out: o.Out = None,
    pairs: Annotated[int | None, Option(help="Pairs of videos in each dataset.  [default: 50]")] = None,
    preset: Annotated[str | None, Option(help="crossed or time: 2 videos × 2 questions. paper: 702 pairs.")] = None,
    scene_type: Annotated[list[str] | None, Option(help="A name, or a .py file. Repeatable.  [default: all]")] = None,
    decoys: Annotated[bool, Option(help="Add controls that show a wall which hides nothing.")] = False,
    seed: o.Seed = 0,
    size: Annotated[int, Option(help="Pixels a side.")] = 256,
    renderer: Annotated[str, Option(help="opengl, raycast, or auto for OpenGL where it works.")] = "auto",
    shard: o.Shard = None,
    *,
    sharing: o.Workers,
) -> None:
    """Simulate control and void pairs, and write them with a manifest.

    Example: interp generate --out clips --pairs 20
    """
    from interp.physics.generate import PairSettings, write_videos
    from interp.physics.plans import plan_pairs

    o.require_common_folder(out, shard)
    folder = o.output_folder(out, "clips")
    with sharing.started():
        if shard:
            write_videos(
                folder,
                o.share(shard).of(plan_pairs(pairs, preset, scene_type)),
                PairSettings(seed, size, renderer, decoys),
            )
            return o.shard_done(shard)
        interp.generate_pairs(
            pairs,
            preset=preset,
            scene_types=scene_type,
            decoys=decoys,
            out=folder,
            seed=seed,
            size=size,
            renderer=renderer,
        )
    print(folder / "manifest.csv")
