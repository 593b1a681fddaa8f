"""`interp evaluate` and `interp score`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import interp
from interp.cli import options as o
from interp.core.errors import InterpError

Judges = Annotated[
    list[str] | None, Option("--judge", help="rules, or a model. Repeat it for a majority panel.  [default: rules]")
]
Sorter = Annotated[str | None, Option("--sort-with", help="A model that sorts the answered voids into kinds.")]


def evaluate(
    manifest: o.Manifest,
    model: Annotated[list[str], Option(help="A model id, a folder, or NAME@URL for an endpoint. Repeatable.")],
    out: o.Out = None,
    regime: Annotated[
        list[str] | None, Option(help="A regime, or a prompt with {question}.  [default: standard, guided and json]")
    ] = None,
    judge: Judges = None,
    sort_with: Sorter = None,
    temperature: Annotated[float, Option(help="0 decodes greedily.")] = 0.0,
    repeats: Annotated[int, Option(help="Samples of each answer, at a temperature above 0.")] = 1,
    max_new_tokens: Annotated[int, Option(help="The longest answer, reasoning included.")] = 256,
    seed: o.Seed = 0,
    frames: o.FrameCount = None,
    resolution: o.Resolution = None,
    device: o.Device = None,
    dtype: o.Dtype = None,
    batch_size: Annotated[int, Option(help="Prompts in one pass, or requests in flight.")] = 8,
    cache: o.Cache = None,
) -> None:
    """Ask every question, judge the answers, and compute PECS.

    Example: interp evaluate clips/manifest.csv --model HuggingFaceTB/SmolVLM2-500M-Video-Instruct
    """
    from dataclasses import asdict

    import pandas as pd

    from interp.abstention.regimes import REGIMES
    from interp.core.clips import require_both_conditions

    folder, clips = o.output_folder(out, "evaluate"), interp.read_manifest(manifest)
    require_both_conditions(clips)
    for clip in clips:
        if clip.condition == "control" and not clip.answer:
            raise InterpError(f"{manifest}: the control {clip.id!r} has no true answer; fill in the 'answer' column")
    models = [
        interp.load(name, frames=frames, resolution=resolution, device=device, dtype=dtype, batch_size=batch_size)
        for name in dict.fromkeys(model)
    ]
    panel = _panel(judge, sort_with, device)
    asking: dict[str, Any] = {"regimes": regime or list(REGIMES), "temperature": temperature, "repeats": repeats}
    asking |= {"max_new_tokens": max_new_tokens, "seed": seed}
    settings = asking | {"models": [asdict(each.identity) for each in models]}
    # Taken off the list, so that one model's weights are released before the next are loaded.
    answers = pd.concat([interp.ask(models.pop(0), clips, **asking, cache=cache) for _ in range(len(models))])
    _report(folder, {"command": "evaluate", "input": str(manifest)}, answers, *panel, settings, cache, clips)


def score(
    answers: Annotated[Path, Argument(metavar="ANSWERS", help="Responses made elsewhere: CSV, TSV or JSON Lines.")],
    out: o.Out = None,
    judge: Judges = None,
    sort_with: Sorter = None,
    seed: o.Seed = 0,
    device: o.Device = None,
    cache: o.Cache = None,
) -> None:
    """Judge answers made elsewhere, and compute PECS.

    Example: interp score answers.csv --out results/score
    """
    folder, table = o.output_folder(out, "score"), interp.read_answers(answers)
    run = {"command": "score", "input": str(answers)}
    _report(folder, run, table, *_panel(judge, sort_with, device), {"seed": seed}, cache)


def _panel(judges: list[str] | None, sorter: str | None, device: str | None) -> tuple[list[Any], Any]:
    panel = [name if name == "rules" else interp.load(name, device=device) for name in judges or ["rules"]]
    return panel, sorter and interp.load(sorter, device=device)


def _report(folder: Path, run: dict[str, str], *study: Any) -> None:
    from interp.report.output import write_report
    from interp.studies.evaluation import evaluation_study

    print(write_report(folder, "Abstention benchmark", [evaluation_study(*study)], run))
