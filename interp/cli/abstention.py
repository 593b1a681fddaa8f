"""Commands of the abstention study."""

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
    plan = ProbePlan(layer, classifier, leave_out, confabulated, max_new_tokens, tokens, regime, pooling, seed)
    if source.suffix.lower() == ".npz":
        if model or pooling or confabulated or tokens or table != Input():
            raise InterpError(f"{source} already holds activations; leave out the options that choose clips or a model")
        findings, settings = (
            probe_findings(interp.read_activations(source), plan),
            {"command": "probe", "input": str(source)},
        )
    else:
        if model is None:
            raise InterpError(f"{source} is not an .npz, and clips need a model to look at them; add --model")
        with sharing.started():
            clips, settings = table.read(source, loading, "probe")
            findings = probe_study(loading.load(model), clips, plan, loading.cache)
    print(write_report(folder, "Probes for answerability", [findings], settings))


def steer(
    manifest: o.Manifest,
    model: o.ModelName,
    out: o.Out = None,
    source: Annotated[list[str] | None, Option(help="A dataset that gives a direction.  [default: each]")] = None,
    target: Annotated[list[str] | None, Option(help="A dataset that is steered.  [default: each]")] = None,
    transfer: Annotated[
        list[str] | None,
        Option(help="Only paths that change this: same, modality, domain, both or decoy.  [default: all]"),
    ] = None,
    layer: Annotated[
        list[int] | None, Option(help="Repeat it to choose by a sweep on other scenes.  [default: 55% of the depth]")
    ] = None,
    alphas: Annotated[str | None, Option(help="Doses.  [default: 0,0.1,0.2,0.4; absolute: 0,2,5,10]")] = None,
    unit: Annotated[str, Option(help="relative (to the residual norm) or absolute.")] = "relative",
    pairs: Annotated[int, Option(help="At most this many scenes of each target are steered.")] = 50,
    random_directions: Annotated[int, Option(min=0, help="Random directions beside each real one.")] = 3,
    max_new_tokens: Annotated[int, Option(min=0, help="Length of a reply; 0 measures only the margin.")] = 16,
    pooling: o.Pooling = None,
    regime: Annotated[list[str] | None, Option(help="A regime of inference. Repeatable.  [default: standard]")] = None,
    direction_regime: Annotated[
        list[str] | None, Option(help="A regime that directions come from.  [default: each --regime]")
    ] = None,
    seed: o.Seed = 0,
    shard: o.Shard = None,
    *,
    table: Input,
    loading: o.Loading,
    sharing: o.Workers,
) -> None:
    """Push the residual stream along void directions, and measure abstention at each dose.

    Example: interp steer clips/manifest.csv --model HuggingFaceTB/SmolVLM2-500M-Video-Instruct --source occlusion
    """
    from interp.core.sharing import Share
    from interp.report.output import write_report
    from interp.studies.steering import SteeringPlan, steer_share, steering_study

    folder = o.output_folder(out, "steer")
    try:
        doses = None if alphas is None else [float(alpha) for alpha in alphas.split(",")]
    except ValueError as error:
        raise InterpError(f"--alphas is {alphas!r}; write numbers with commas between, such as 0,0.1,0.2") from error
    plan = SteeringPlan(
        *(source or (), target or (), transfer or (), layer or (), doses, unit, pairs, random_directions),
        *(max_new_tokens, regime or ["standard"], direction_regime or (), pooling, seed),
    )
    with sharing.started():
        clips, settings = table.read(manifest, loading, "steer")
        if shard:
            steer_share(loading.load(model), clips, plan, Share.parse(shard), loading.cache)
            return o.shard_done(shard)
        findings = steering_study(loading.load(model), clips, plan, loading.cache)
    print(write_report(folder, "Steering abstention", [findings], settings))
