"""The record by which a method's study is known to the command line, to study files and to `interp.run_study`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from interp.core.options import Options, require_known_keys


@dataclass(frozen=True)
class Deferred:
    """The function `package.module:name`, imported when it is first called, so that `interp --help` stays quick."""

    path: str

    def __call__(self, *arguments: Any) -> Any:
        return resolve_name(self.path)(*arguments)


@dataclass(frozen=True, kw_only=True)
class Study:
    name: str
    """Of the command, and of the table in a study file."""

    summary: str
    example: str
    options: type[Options]

    run: Deferred
    """`(model, clips, options, cache)` to `Findings`. If the options have `judges`, their `device` follows."""

    workloads: Deferred
    """`(model, clips, options)` to the `Workload`s that `run` will ask of the model. It raises what `run` would."""

    report: Deferred
    """`(findings)` to the `Section`s of a page."""

    main_tables: tuple[str, ...]
    """The tables that a study file gathers from all its jobs."""

    run_on_arrays: Deferred | None = None
    """`(path, options, cache)` to `Findings`, for an `.npz` file in place of clips and a model."""

    is_table: Deferred | None = None
    """`(path)` to whether the file is a table of a model's outputs, which `run_on_arrays` takes too."""

    compare: Deferred | None = None
    """`(models, clips, options, cache, device)` to `Findings` by subfolder. This makes `--model` repeatable.

    It empties the list `models`, so that one model's weights are released before the next are loaded.
    """

    takes_gated_models: bool = False

    page: str = "report.html"
    """The file that the command points to."""

    compared_axes: tuple[str, ...] = ()
    """The axes of a study file whose values go to one job, which compares them, and not to one job each."""

    @property
    def has_judges(self) -> bool:
        return hasattr(self.options, "judges")

    def options_from(self, given: Mapping[str, Any]) -> Any:
        """Check keyword arguments, and make the study's options of them."""
        from interp.core.arguments import fitted_argument

        types = {key: kind for key, kind, _ in self.options.declared()}
        require_known_keys(f"the study {self.name!r}", given, list(types))
        return self.options(**{key: fitted_argument(f"{key} of {self.name}", given[key], types[key]) for key in given})
