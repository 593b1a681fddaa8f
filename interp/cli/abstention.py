"""Commands of the abstention study."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import interp
from interp.cli import options as o
from interp.core.errors import InterpError


def probe(
    source: Annotated[Path, Argument(metavar="INPUT", help="A manifest, or an .npz of activations.")],
    model: o.OptionalModelName = None,
    out: o.Out = None,
    layer: o.Layer = None,
    pooling: o.Pooling = None,
    regime: o.Regime = "standard",
    seed: o.Seed = 0,
    frames: o.FrameCount = None,
    resolution: o.Resolution = None,
    device: o.Device = None,
    dtype: o.Dtype = None,
    batch_size: o.BatchSize = 8,
    cache: o.Cache = None,
) -> None:
    """Probe every layer for void against control, within and across datasets.

    Example: interp probe clips/manifest.csv --model HuggingFaceTB/SmolVLM2-500M-Video-Instruct --out results/probe
    """
    from interp.analysis.folds import require_probeable
    from interp.report.output import write_report
    from interp.studies.probing import choose_layer, probe_study

    folder = o.output_folder(out, "probe")
    settings = {"command": "probe", "input": str(source)}
    if source.suffix.lower() == ".npz":
        if model or pooling:
            raise InterpError(f"{source} already holds activations; leave out --model and --pooling")
        acts = interp.read_activations(source)
    else:
        clips = interp.read_manifest(source)
        require_probeable(clips)
        if model is None:
            raise InterpError(f"{source} lists clips, which need a model to look at them; add --model")
        loaded = interp.load(
            model, frames=frames, resolution=resolution, device=device, dtype=dtype, batch_size=batch_size
        )
        layer = choose_layer(loaded.identity, layer)
        acts = interp.record(loaded, clips, pooling=pooling, regime=regime, cache=cache)
        settings["regime"] = regime
    print(write_report(folder, "Probes for answerability", [probe_study(acts, layer=layer, seed=seed)], settings))


def steer(
    manifest: o.Manifest,
    model: o.ModelName,
    out: o.Out = None,
    source: Annotated[list[str] | None, Option(help="A dataset that gives a direction.  [default: each]")] = None,
    target: Annotated[list[str] | None, Option(help="A dataset that is steered.  [default: each]")] = None,
    layer: o.Layer = None,
    alphas: Annotated[str | None, Option(help="Doses.  [default: 0,0.1,0.2,0.4; absolute: 0,2,5,10]")] = None,
    unit: Annotated[str, Option(help="relative (to the residual norm) or absolute.")] = "relative",
    pairs: Annotated[int, Option(help="At most this many scenes of each target are steered.")] = 50,
    random_directions: Annotated[int, Option(min=0, help="Random directions beside each real one.")] = 3,
    max_new_tokens: Annotated[int, Option(min=0, help="Length of a reply; 0 measures only the margin.")] = 16,
    pooling: o.Pooling = None,
    regime: o.Regime = "standard",
    seed: o.Seed = 0,
    frames: o.FrameCount = None,
    resolution: o.Resolution = None,
    device: o.Device = None,
    dtype: o.Dtype = None,
    batch_size: o.BatchSize = 8,
    cache: o.Cache = None,
) -> None:
    """Push the residual stream along void directions, and measure abstention at each dose.

    Example: interp steer clips/manifest.csv --model HuggingFaceTB/SmolVLM2-500M-Video-Instruct --source occlusion
    """
    from interp.report.output import write_report
    from interp.studies.steering import SteeringPlan, steering_study

    folder = o.output_folder(out, "steer")
    try:
        doses = None if alphas is None else [float(alpha) for alpha in alphas.split(",")]
    except ValueError as error:
        raise InterpError(f"--alphas is {alphas!r}; write numbers with commas between, such as 0,0.1,0.2") from error
    plan = SteeringPlan(
        source or (), target or (), layer, doses, unit, pairs, random_directions, max_new_tokens, regime, pooling, seed
    )
    clips = interp.read_manifest(manifest)
    loaded = interp.load(model, frames=frames, resolution=resolution, device=device, dtype=dtype, batch_size=batch_size)
    findings = steering_study(loaded, clips, plan, cache)
    print(write_report(folder, "Steering abstention", [findings], {"command": "steer", "input": str(manifest)}))
