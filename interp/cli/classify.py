"""`interp classify`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

import interp
from interp.cli import options as o
from interp.cli.reading import Input


def classify(
    manifest: o.Manifest,
    model: o.ModelName,
    prompts: Annotated[Path, Option(help="The prompts.safetensors that `interp trove --mitigate` wrote.")],
    out: o.Out = None,
    shard: o.Shard = None,
    *,
    table: Input,
    loading: o.Loading,
    sharing: o.Workers,
) -> None:
    """Classify clips with tuned prompts, and score those that have labels. --frames defaults to that of the tuning.

    Example: interp classify new.csv --model microsoft/xclip-base-patch32 --prompts results/audit/prompts.safetensors
    """
    from interp.methods.trove.mitigation_report import classifying_sections
    from interp.methods.trove.mitigation_study import classifying_study
    from interp.report.output import write_report

    folder = o.output_folder(out, "classify")
    tuned = interp.TunedPrompts.load(prompts)
    if loading.frames is None:
        loading = replace(loading, frames=tuned.model.frames)
    with sharing.started():
        clips, settings = table.read(manifest, loading, "classify", shard)
        if shard:
            if own := o.own_share(clips, shard):
                interp.apply_prompts(loading.load(model), tuned, own, cache=loading.cache)
            return o.shard_done(shard)
        findings = classifying_study(loading.load(model), tuned, clips, loading.cache)
    settings["prompts"] = str(prompts)
    page = write_report(folder, findings, classifying_sections, settings, cache=loading.cache)
    print(findings.summary)
    print(page)
