"""Write the Python and command references from the source. A test fails while they are out of date."""

import inspect
import re
from collections import Counter
from pathlib import Path
from typing import Any

from typer.main import get_command

import interp
from interp.cli.main import app

NOTICE = "<!-- Written by docs/tools/reference.py. Edit the source, and run that. -->"

# What is promised of each type. Its other members are interp's own, and may change.
MEMBERS = {
    "ClipSet": "where split static_repeats column columns datasets table",
    "Check": "clips table errors warnings skipped crossing",
    "Twins": "clips manifest sheets leaks voids",
    "Activations": "where split clips model site shape embedding logits",
    "TokenActivations": "where clips table layers model tower component shape",
    "Direction": "vector norm residual_norm layer site source model mean save load",
    "Eraser": "reader mean erase",
    "Guard": "gate model",
    "Reply": "response abstained score covered word",
    "Gate": "decisions scores over_tokens threshold false_abstention calibration_scenes layer site regime model "
    "repeats_photos save load",
    "Teaching": "adapter model learnt summary test tables",
    "View": "html clips notes save",
    "Audit": "biases candidates clusters sequences silhouettes accuracy confusion temperature model summary "
    "typical_frames",
    "TunedPrompts": "table model classes templates top_k save load",
    "Encoder": "",
    "InterpError": "",
    "InterpWarning": "",
}
CONSTRUCTED = {"Clip", "ClipSet", "ArrayVideo", "Scene", "CrossedScene", "Setup"}

# Each part of the page, with a pattern for the modules that it takes. The first that matches applies.
PARTS = {
    "[Clips](data.md)": r"core\.clips|manifest|array_video|checking|physics|methods\.(twins|cross)",
    "[Evaluate](evaluate.md)": r"abstention|answers",
    "[Probe](probe.md)": r"probing",
    "[Steer](steer.md)": r"steering",
    "[Trace](trace.md)": r"tracing",
    "[Guard](guard.md) and [teach](teach.md)": r"methods\.(gate|teach)",
    "[Time](time.md)": r"methods\.time",
    "[Audit](audit.md)": r"trove",
    "[View](view.md), and whole studies": r"methods\.view|runner|report",
    "[Models](models.md)": r"",
}

PYTHON_OPENING = """This is the public interface, and a program that uses only this keeps working in later releases.
Tables may gain columns, and functions may gain keywords. `help(interp.probe)` explains each argument.

Most results are pandas DataFrames. Where a list is taken, one value will do. `acts[layer]` is an array, a `ClipSet`
can be indexed and joined with `+`, and a model's `identity` has its name and settings."""

COMMANDS_OPENING = """`INPUT` is [a manifest](data.md), or a folder that holds one or has a subfolder for each class. A
mistake that you can mend ends with exit code 2.

In [a study file](scale.md#study-files) or `interp.run_study`, an option's key is its flag with underscores, unless
another stands in brackets. A flag that can be repeated, or that names a file of lines, is a list there."""


def public_names() -> dict[str, Any]:
    owners = interp, interp.plots
    return {f"{own.__name__}.{name}": getattr(own, name) for own in owners for name in own.__all__ if name != "plots"}


def _call(name: str, function: Any) -> str:
    taken = [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")]
    return f"`{name}{inspect.Signature([each.replace(annotation=each.empty) for each in taken])}`"


def _table(heading: str, rows: list[tuple[str, str]]) -> str:
    lines = [f"| {first} | {' '.join(second.split())} |" for first, second in rows]
    return "\n".join([heading, "|---|---|", *lines])


def _summary(thing: Any) -> str:
    return (inspect.getdoc(thing) or "").partition("\n\n")[0]


def python_reference() -> str:
    parts: dict[str, list[tuple[str, str]]] = {title: [] for title in [*PARTS, "Figures, in `interp.plots`"]}
    for path, each in public_names().items():
        if inspect.isfunction(each) or each.__name__ in CONSTRUCTED:
            title = next(title for title, modules in PARTS.items() if re.search(modules, each.__module__))
            own = parts[[*parts][-1] if path.startswith("interp.plots.") else title]
            own.append((_call(path.rpartition(".")[2], each), _summary(each)))
    types = []
    for name, members in MEMBERS.items():
        found = {member: getattr(getattr(interp, name), member, None) for member in members.split()}
        shown = [
            _call(member, own) if inspect.isroutine(own) and callable(own) else f"`{member}`"
            for member, own in found.items()
        ]
        types.append((f"`{name}`", ", ".join(shown) or _summary(getattr(interp, name))))
    sections = [f"## {title}\n\n{_table('| call | what it does |', rows)}" for title, rows in parts.items()]
    sections.append(f"## Types\n\n{_table('| type | members |', types)}")
    return "\n\n".join(["# Python reference", NOTICE, PYTHON_OPENING, *sections]) + "\n"


def _flag_row(flag: Any) -> tuple[str, str]:
    spelt = f"`{flag.opts[0]}`"
    if flag.opts[0][2:].replace("-", "_") != flag.name:
        spelt += f" (`{flag.name}`)"
    words = re.sub(r"\s*\[default: (.*)\]", r" Default: \1.", flag.help or "")
    if flag.default is True:
        words += f" `{flag.secondary_opts[0]}` turns it off."
    elif not (flag.default is None or flag.default is False or flag.required):
        words += f" Default: {flag.default}."
    return spelt, words.replace("|", r"\|")


def all_commands() -> dict[str, Any]:
    top = get_command(app).commands
    commands = {name: each for name, each in top.items() if name != "cache"}
    return commands | {f"cache {name}": each for name, each in top["cache"].commands.items()}


def command_reference() -> str:
    commands = all_commands()
    rows = {
        name: [_flag_row(each) for each in command.params if each.opts[0].startswith("--")]
        for name, command in commands.items()
    }
    counts = Counter(row for own in rows.values() for row in own)
    sections = []
    for name, command in commands.items():
        summary, _, example = command.help.replace("\b\n", "").partition("Example: ")
        sections += [f"## {name}", " ".join(summary.split()), f"```sh\n{example.strip()}\n```"]
        if own := [row for row in rows[name] if counts[row] < 3]:
            sections.append(_table("| flag | meaning |", own))
    shared = _table("| flag | meaning |", [row for row, count in counts.items() if count >= 3])
    sections += ["## Shared flags", "`interp COMMAND --help` says which of these a command takes.", shared]
    return "\n\n".join(["# Command reference", NOTICE, COMMANDS_OPENING, *sections]) + "\n"


PAGES = {"api.md": python_reference, "commands.md": command_reference}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (Path(__file__).parents[1] / page).write_text(write(), encoding="utf-8")
