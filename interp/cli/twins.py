"""`interp twins`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import interp
from interp.cli import options as o
from interp.cli.reading import Input
from interp.core.errors import InterpError
from interp.methods.abstention.options import RULES, JudgingOptions


def twins(
    source: Annotated[Path, Argument(metavar="INPUT", help="A manifest of controls, or a folder of class folders.")],
    out: o.Out = None,
    cut: Annotated[float | None, Option(metavar="SHARE", help="Keep this share, then hold the last frame.")] = None,
    mask: Annotated[
        str | None, Option(metavar="X,Y,W,H", help="Cover this box, in pixels or in shares of the frame.")
    ] = None,
    during: Annotated[str | None, Option(metavar="START,END", help="Mask only these seconds of the file.")] = None,
    boxes: Annotated[Path | None, Option(metavar="TABLE", help="Cover the boxes of this table as they move.")] = None,
    decoys: Annotated[bool, Option(help="Add controls with a like change that hides nothing.")] = False,
    cross: Annotated[bool, Option(help="Cross the questions about different regions of one video.")] = True,
    model: Annotated[str | None, Option(help="Report the voids that this model answers above chance.")] = None,
    judge: Annotated[list[str] | None, Option(help="rules, or a model. Repeatable.  [default: rules]")] = None,
    seed: o.Seed = 0,
    shard: o.Shard = None,
    *,
    table: Input,
    loading: o.Loading,
    sharing: o.Workers,
) -> None:
    """Make a void of each of your own clips, by a cut or a mask, and write both twins with a manifest.

    Example: interp twins controls.csv --out twins --cut 0.2
    """
    from interp.compute.checking import checked, usable_clips
    from interp.methods.abstention.panel import load_panel
    from interp.methods.twins.making import make_share
    from interp.methods.twins.regions import Regions

    o.require_common_folder(out, shard)
    folder = o.output_folder(out, "twins")
    has_classes = source.is_dir() and not (source / "manifest.csv").exists()
    if has_classes and folder.resolve().is_relative_to(source.resolve()):
        raise InterpError(f"{folder} would be read as a part of the class folders in {source}; choose another --out")
    rows = checked(source, table, 1, loading.cache, to_decode=lambda clips: None)
    panel = load_panel(JudgingOptions(judges=judge or [RULES]), loading.cache, loading.device)
    clips = usable_clips(rows, table.skip_bad)
    given: dict[str, Any] = {
        "decoys": decoys,
        "cross": cross,
        "model": loading.load(model) if model else None,
        "judges": panel.judges,
        "skip_bad": table.skip_bad,
        "seed": seed,
        "cache": loading.cache,
    }
    with sharing.started():
        if shard:
            make_share(clips, folder, Regions(cut, mask, during, boxes), o.share(shard), **given)
            return o.shard_done(shard)
        made = interp.make_twins(
            clips,
            folder,
            cut=cut,
            mask=mask,
            during=during,
            boxes=boxes,
            frames=loading.frames,
            fps=loading.fps,
            **given,
        )
    print(made, file=sys.stderr)
    print(made.manifest)
