"""`interp trove`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import interp
from interp.cli import options as o
from interp.cli.reading import Input
from interp.core.errors import InterpError


def trove(
    source: Annotated[Path, Argument(metavar="INPUT", help="A manifest, a folder of class folders, or an .npz.")],
    model: Annotated[list[str] | None, Option(help="A model id or folder. Repeat it to compare models.")] = None,
    out: o.Out = None,
    classes: Annotated[Path | None, Option(help="A text file, one class a line.  [default: the labels]")] = None,
    template: Annotated[list[str] | None, Option(help="A prompt with {} for the class name. Repeatable.")] = None,
    layer: Annotated[int | None, Option(help="Cluster this cached layer.  [default: the embedding]")] = None,
    pooling: o.Pooling = None,
    top_k: Annotated[int, Option(help="A sequence is correct if its label is among this many classes.")] = 1,
    temperature: Annotated[float | None, Option(help="Use this temperature, and skip calibration.")] = None,
    clusters: Annotated[list[int] | None, Option(help="A number of clusters to try. Repeatable.")] = None,
    prevalence_filter: Annotated[bool, Option(help="Drop clusters in under 15% or over 85% of a class.")] = False,
    seed: o.Seed = 0,
    shard: o.Shard = None,
    *,
    table: Input,
    loading: o.Loading,
    sharing: o.Workers,
) -> None:
    """Find the static features that cause a model's errors on labelled clips.

    Example: interp trove actions/ --model microsoft/xclip-base-patch32 --out results/audit
    """
    from interp.media.text import read_text
    from interp.report.output import write_report
    from interp.studies.audit_findings import audit_findings, comparison_findings
    from interp.studies.biases import audit_classes, record_for_audit

    folder = o.output_folder(out, "trove")
    scoring: dict[str, Any] = {"top_k": top_k, "temperature": temperature, "clusters": clusters, "seed": seed}
    scoring["prevalence_filter"] = prevalence_filter
    if source.suffix.lower() == ".npz":
        if shard or model or classes or template or pooling or layer is not None or table != Input():
            raise InterpError(f"{source} already holds a model's outputs; leave out the options that choose them")
        audits, settings = [interp.audit_arrays(source, **scoring)], {"command": "trove", "input": str(source)}
    else:
        if not model:
            raise InterpError(f"{source} is not an .npz, and clips need a model to look at them; add --model")
        names = [line.strip() for line in read_text(classes).splitlines() if line.strip()] if classes else None
        scoring |= {"classes": names, "templates": template, "layer": layer, "pooling": pooling, "cache": loading.cache}
        with sharing.started():
            clips, settings = table.read(source, loading, "trove", shard)
            # Each is taken off the list, so that one model's weights are released before the next are loaded.
            models = [loading.load(name) for name in dict.fromkeys(model)]
            if shard:
                while (own := o.own_share(clips, shard)) and models:
                    choices = audit_classes(models[0], clips, names, template)
                    record_for_audit(models.pop(0), own, choices, loading.cache)
                return o.shard_done(shard)
            audits = [interp.find_static_biases(models.pop(0), clips, **scoring) for _ in range(len(models))]
    for number, audit in enumerate(audits, start=1):
        its_folder = folder if len(audits) == 1 else folder / f"model-{number}"
        page = write_report(its_folder, "Static-bias audit", [audit_findings(audit)], settings, cache=loading.cache)
        print(f"{audit.model.name}: {audit.summary}", page, sep="\n")
    if len(audits) > 1:
        print(write_report(folder, "Static biases, model by model", [comparison_findings(audits)], settings))
