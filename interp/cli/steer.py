"""`interp steer`."""

from typing import Annotated

from typer import Option

from interp.cli import options as o
from interp.cli.reading import Input
from interp.core.errors import InterpError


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
    scenes: Annotated[int, Option(help="At most this many scenes of each target are steered.")] = 50,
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
        sources=source or (),
        targets=target or (),
        transfers=transfer or (),
        layers=layer or (),
        alphas=doses,
        unit=unit,
        scenes=scenes,
        random_directions=random_directions,
        max_new_tokens=max_new_tokens,
        regimes=regime or ["standard"],
        direction_regimes=direction_regime or (),
        pooling=pooling,
        seed=seed,
    )
    with sharing.started():
        clips, settings = table.read(manifest, loading, "steer")
        if shard:
            steer_share(loading.load(model), clips, plan, Share.parse(shard), loading.cache)
            return o.shard_done(shard)
        findings = steering_study(loading.load(model), clips, plan, loading.cache)
    print(write_report(folder, "Steering abstention", [findings], settings, cache=loading.cache))
