"""The `interp` command. Each subcommand imports what it needs when it runs, which keeps `--help` quick."""

import sys
import warnings
from collections.abc import Callable
from io import TextIOWrapper
from typing import Any

import typer

from interp.cli import ask, cache, check, classify, cross, demo, doctor, generate, record, run, score, twins
from interp.cli.groups import with_groups
from interp.cli.studies import study_command
from interp.core.errors import InterpError
from interp.methods.registry import STUDIES

app = typer.Typer(
    help="Ask what a video-language model knows, and what it leans on. Start with `interp demo`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
_COMMANDS: tuple[Callable[..., None], ...] = (
    demo.demo,
    ask.ask,
    generate.generate,
    cross.cross,
    twins.twins,
    check.check,
    record.record,
    *map(study_command, STUDIES.values()),
    score.score,
    classify.classify,
    run.run,
    doctor.doctor,
)
for command in _COMMANDS:
    app.command()(with_groups(command))
app.add_typer(cache.app, name="cache")


def main(arguments: list[str] | None = None) -> None:
    """A user's mistake, or a file that cannot be read or written, is one line on standard error and exit 2."""
    if isinstance(sys.stdout, TextIOWrapper):  # A batch system's locale may be ASCII.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="interp")
        except (InterpError, OSError) as error:
            print("error:", " ".join(str(error).splitlines()), file=sys.stderr)
            sys.exit(2)


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    print("warning:", message, file=sys.stderr)
