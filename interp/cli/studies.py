"""The command of each study, made from its record."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import interp
from interp.cli import options as o
from interp.cli.reading import Input
from interp.core.errors import InterpError
from interp.core.options import Options
from interp.methods.study import Study

_ClipsOrArrays = Annotated[
    Path, Argument(metavar="INPUT", help="A manifest, a folder of class folders, or a file of arrays made elsewhere.")
]
_ModelNames = Annotated[
    list[str] | None,
    Option("--model", help="A model id, a folder, or to evaluate, an endpoint's NAME@URL. Repeat it to compare."),
]
_SavedGate = Annotated[Path | None, Option(help="Put this saved gate on the model.")]


def study_command(study: Study) -> Callable[..., None]:
    """A function with the parameters that this study's record calls for."""
    input_name = "source" if study.run_on_arrays else "manifest"

    def command(*, model: str | list[str] | None, **given: Any) -> None:
        names = [model] if isinstance(model, str) else list(dict.fromkeys(model or ()))
        _run(study, given.pop(input_name), names, **given)

    parameter = partial(Parameter, kind=Parameter.KEYWORD_ONLY)
    parameters = [
        parameter(input_name, annotation=_ClipsOrArrays if study.run_on_arrays else o.Manifest),
        parameter(
            "model",
            annotation=_ModelNames if study.compare else o.ModelName,
            default=None if study.run_on_arrays else Parameter.empty,
        ),
        parameter("out", annotation=o.Out, default=None),
        parameter("options", annotation=study.options),
    ]
    if study.takes_gated_models:
        parameters.append(parameter("gate", annotation=_SavedGate, default=None))
    parameters += [
        parameter("shard", annotation=o.Shard, default=None),
        parameter("table", annotation=Input),
        parameter("loading", annotation=o.Loading),
        parameter("sharing", annotation=o.Workers),
    ]
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__name__ = study.name
    command.__doc__ = f"{study.summary}\n\nExample: {study.example}"
    return command


def _models_and_clips(
    study: Study, source: Path, names: list[str], table: Input, loading: o.Loading, shard: str | None
) -> tuple[list[Any], Any, dict[str, Any]]:
    try:
        models = [loading.load(name) for name in names]
    except InterpError:
        table.read(source, loading, study.name, shard)  # As in every command, the clips' problems come first.
        raise
    # Some models take a fixed number of frames, and a check at another would leave every video to be decoded again.
    sampling = replace(loading, frames=models[0].identity.frames or loading.frames)
    return models, *table.read(source, sampling, study.name, shard)


def _holds_outputs(study: Study, source: Path, model_names: list[str]) -> bool:
    suffix = source.suffix.lower()
    if model_names and suffix in (".jsonl", ".ndjson", ".parquet", ".pq"):  # So can a manifest be.
        return False
    return suffix == ".npz" or bool(study.is_table and study.is_table(source))


def _run(
    study: Study,
    source: Path,
    model_names: list[str],
    out: Path | None,
    options: Options,
    table: Input,
    loading: o.Loading,
    sharing: o.Workers,
    gate: Path | None = None,
    shard: str | None = None,
) -> None:
    from interp.methods.abstention.study import judge_share
    from interp.report.output import write_report
    from interp.runner.shares import fill_share

    folder = o.output_folder(out, study.name)
    if study.run_on_arrays and _holds_outputs(study, source, model_names):
        if model_names or shard or table != Input() or options.needing_a_model():
            raise InterpError(
                f"{source} already holds a model's outputs; leave out the options that choose clips or a model"
            )
        by_subfolder = {"": study.run_on_arrays(source, options, loading.cache)}
        settings = {"command": study.name, "input": str(source)}
    else:
        if not model_names:
            raise InterpError(f"{source} is not an .npz, and clips need a model to look at them; add --model")
        fitted = interp.Gate.load(gate) if gate else None
        with sharing.started():
            models, clips, settings = _models_and_clips(study, source, model_names, table, loading, shard)
            if fitted:
                models = [interp.gated(model, fitted) for model in models]
                settings["gate"] = str(gate)
            if shard:
                while models:  # Each is taken off the list, so that its weights are released before the next load.
                    workloads = study.workloads(models[0], clips, options)
                    tables = fill_share(models.pop(0), workloads, o.share(shard), loading.cache)
                    if study.has_judges:
                        judge_share(tables, options, loading.cache, loading.device)
                return o.shard_done(shard)
            if study.compare:
                by_subfolder = study.compare(models, clips, options, loading.cache, loading.device)
            else:
                judges_device = [loading.device] if study.has_judges else []
                by_subfolder = {"": study.run(models.pop(), clips, options, loading.cache, *judges_device)}
    for subfolder, findings in by_subfolder.items():
        page = write_report(folder / subfolder, findings, study.report, settings, cache=loading.cache)
        if findings.summary:
            print(findings.summary)
        print(page.with_name(study.page))
