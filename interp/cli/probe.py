"""`interp probe`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import interp
from interp.cli import options as o
from interp.cli.reading import Input
from interp.core.errors import InterpError


def probe(
    source: Annotated[Path, Argument(metavar="INPUT", help="A manifest, or an .npz of activations.")],
    model: o.OptionalModelName = None,
    out: o.Out = None,
    layer: o.Layer = None,
    classifier: Annotated[str, Option(help="logistic, centroid, or a scikit-learn class's name.")] = "logistic",
    leave_out: Annotated[str | None, Option(help="Hold out each value of this column, such as scene_type.")] = None,
    confabulated: Annotated[bool, Option(help="Answer the voids too, and probe those that were answered.")] = False,
    max_new_tokens: Annotated[int, Option(min=1, help="The longest answer, for --confabulated.")] = 256,
    tokens: Annotated[bool, Option(help="List the tokens that each direction promotes.")] = False,
    pooling: o.Pooling = None,
    regime: o.Regime = "standard",
    seed: o.Seed = 0,
    *,
    table: Input,
    loading: o.Loading,
    sharing: o.Workers,
) -> None:
    """Probe every layer for void against control, within and across datasets.

    Example: interp probe clips/manifest.csv --model HuggingFaceTB/SmolVLM2-500M-Video-Instruct --out results/probe
    """
    from interp.report.output import write_report
    from interp.studies.probing import ProbePlan, probe_findings, probe_study

    folder = o.output_folder(out, "probe")
    plan = ProbePlan(
        layer=layer,
        classifier=classifier,
        leave_out=leave_out,
        confabulated=confabulated,
        max_new_tokens=max_new_tokens,
        tokens=tokens,
        regime=regime,
        pooling=pooling,
        seed=seed,
    )
    if source.suffix.lower() == ".npz":
        if model or pooling or confabulated or tokens or table != Input():
            raise InterpError(f"{source} already holds activations; leave out the options that choose clips or a model")
        findings = probe_findings(interp.read_activations(source), plan, loading.cache)
        settings = {"command": "probe", "input": str(source)}
    else:
        if model is None:
            raise InterpError(f"{source} is not an .npz, and clips need a model to look at them; add --model")
        with sharing.started():
            clips, settings = table.read(source, loading, "probe")
            findings = probe_study(loading.load(model), clips, plan, loading.cache)
    print(write_report(folder, "Probes for answerability", [findings], settings, cache=loading.cache))
