"""Commands that make clips and fill the cache."""

from typing import Annotated

from typer import Option

import interp
from interp.cli import options as o
from interp.cli.reading import Input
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
    shard: o.Shard = None,
    *,
    sharing: o.Workers,
) -> None:
    """Simulate control and void pairs, and write them with a manifest.

    Example: interp generate --out clips --pairs 20
    """
    from interp.core.sharing import Share
    from interp.physics.generate import Filming, write_videos
    from interp.physics.plans import plan_pairs

    if shard and out is None:
        raise InterpError("the jobs of an array must write to one folder; add --out")
    folder = o.output_folder(out, "clips")
    with sharing.started():
        if shard:
            write_videos(
                folder, Share.parse(shard).of(plan_pairs(pairs, preset, scene)), Filming(seed, size, renderer, decoys)
            )
            return o.shard_done(shard)
        interp.generate_pairs(
            pairs, preset=preset, scenes=scene, decoys=decoys, out=folder, seed=seed, size=size, renderer=renderer
        )
    print(folder / "manifest.csv")


def record(
    manifest: o.Manifest,
    model: o.ModelName,
    regime: Annotated[
        list[str] | None, Option(help="A regime, or a prompt with {question}.  [default: standard]")
    ] = None,
    shard: o.Shard = None,
    *,
    table: Input,
    loading: o.Loading,
    sharing: o.Workers,
) -> None:
    """Run the model on every clip that the cache lacks, and store every layer. Damaged shards are replaced.

    Example: interp record clips/manifest.csv --model HuggingFaceTB/SmolVLM2-500M-Video-Instruct
    """
    from interp.compute.record import Recording, choose_site

    with sharing.started():
        clips = o.own_share(table.read(manifest, loading, "record", shard)[0], shard or "0/1")
        loaded = loading.load(model)
        for name in (regime or ["standard"]) if clips else ():
            choose_site(loaded, clips, None)
            Recording(loaded, clips, loading.cache, regime=name).complete()
    print(f"{len(clips or ())} clips are in the cache, each with {loaded.identity.layers} layers")
