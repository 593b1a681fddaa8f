"""`interp gate`."""

from typing import Annotated

from typer import Option

from interp.cli import options as o
from interp.cli.reading import Input


def gate(
    manifest: o.Manifest,
    model: o.ModelName,
    out: o.Out = None,
    source: Annotated[list[str] | None, Option(help="A dataset to fit on.  [default: the first one's domain]")] = None,
    false_abstention: Annotated[float, Option(help="The share of controls that the gate may stop.")] = 0.1,
    layer: Annotated[int | None, Option(help="The layer that is read.  [default: by cross-validation]")] = None,
    alpha: Annotated[float, Option(help="The steered model's dose, as a share of the residual norm.")] = 0.2,
    scenes: Annotated[int, Option(help="At most this many scenes of each dataset are tested.")] = 50,
    max_new_tokens: Annotated[int, Option(help="The longest answer.")] = 24,
    pooling: o.Pooling = None,
    regime: o.Regime = "standard",
    seed: o.Seed = 0,
    *,
    table: Input,
    loading: o.Loading,
    sharing: o.Workers,
) -> None:
    """Fit an abstention gate, and score it beside the plain, guided and steered model.

    Example: interp gate clips/manifest.csv --model HuggingFaceTB/SmolVLM2-500M-Video-Instruct --false-abstention 0.1
    """
    from interp.report.output import write_report
    from interp.studies.gating import GatePlan, gate_study

    folder = o.output_folder(out, "gate")
    plan = GatePlan(
        sources=source or (),
        false_abstention=false_abstention,
        layer=layer,
        alpha=alpha,
        scenes=scenes,
        max_new_tokens=max_new_tokens,
        regime=regime,
        pooling=pooling,
        seed=seed,
    )
    with sharing.started():
        clips, settings = table.read(manifest, loading, "gate")
        findings = gate_study(loading.load(model), clips, plan, loading.cache)
    print(write_report(folder, "An abstention gate", [findings], settings, cache=loading.cache))
