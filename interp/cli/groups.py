"""Turning a command's dataclass parameters into flags, and the flags back into those dataclasses."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, getdoc, signature
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer

from interp.core.errors import InterpError
from interp.core.options import Option, Options


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as typer takes it. Ctrl-C is answered here, because typer would take it for its own."""
    own = signature(command).parameters
    groups = {name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)}

    @wraps(command)
    def run(**given: Any) -> None:
        from interp.core.digests import source_digest

        source_digest()  # Now, while the files on disk are the code that is about to run.
        for name, group in groups.items():
            given[name] = _built(group, {field.name: given.pop(field.name) for field in fields(group)})
        try:
            command(**given)
        except KeyboardInterrupt:
            print("\nstopped; what was finished is kept, so run the same command to resume", file=sys.stderr)
            raise typer.Exit(130) from None

    shown = [flag for name, each in own.items() for flag in (_flags(groups[name]) if name in groups else [each])]
    run.__doc__ = (getdoc(command) or "").replace("Example:", "\b\nExample:")  # The mark keeps a line from wrapping.
    run.__signature__ = Signature(shown)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in shown}
    return run


def _flags(group: Any) -> list[Parameter]:
    if not issubclass(group, Options):
        return [each.replace(kind=each.KEYWORD_ONLY) for each in signature(group).parameters.values()]
    defaults = group()
    return [_flag(name, kind, option, getattr(defaults, name)) for name, kind, option in group.declared()]


def _flag(name: str, kind: Any, option: Option, default: Any) -> Parameter:
    """A list that is not given is None on the command line, whatever its own default."""
    words = [option.help]
    item = _item_type(kind)
    if option.form == "commas":
        kind, default = str | None, None
        words.append("With commas between.")
    elif option.form == "file":
        kind, default = Path | None, None
        words.append("A text file, with one a line.")
    elif option.form in ("pairs", "groups"):
        kind, default = list[str] | None, None
        words.append("Repeatable.")
    elif item is not None:
        kind, default = list[item] | None, None  # type: ignore[valid-type]
        words.append("Repeatable.")
    if option.by_default:
        words.append(f" [default: {option.by_default}]")
    declared = typer.Option(*filter(None, [option.flag]), help=" ".join(words))
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=Annotated[kind, declared], default=default)


def _item_type(kind: Any) -> Any:
    """T, of `Sequence[T]` or `Sequence[T] | None`; else None."""
    return next((get_args(each)[0] for each in (kind, *get_args(kind)) if get_origin(each) is Sequence), None)


def _built(group: Any, values: dict[str, Any]) -> Any:
    if not issubclass(group, Options):
        return group(**values)
    given = [(name, option) for name, _, option in group.declared() if values[name] is not None]
    return group(**{name: _parsed(name, values[name], option) for name, option in given})


def _assignments(flag: str | None, given: list[str]) -> dict[str, list[str]]:
    """The values that a repeated `--flag NAME=VALUE` gives each name."""
    values: dict[str, list[str]] = {}
    for text in given:
        name, sign, value = (part.strip() for part in text.partition("="))
        if not (name and sign):
            raise InterpError(f"{flag} is {text!r}; write it like {flag} NAME=VALUE")
        values.setdefault(name.lower(), []).append(value)
    return values


def _parsed(name: str, value: Any, option: Option) -> Any:
    if option.form == "groups":
        return _assignments(option.flag, value)
    if option.form == "pairs":
        return {key: values[-1] for key, values in _assignments(option.flag, value).items()}
    if option.form == "file":
        from interp.media.text import read_text

        return [line.strip() for line in read_text(value).splitlines() if line.strip()]
    if option.form == "commas":
        try:
            return [float(number) for number in value.split(",")]
        except ValueError as error:
            advice = "write numbers with commas between, such as 0,0.1,0.2"
            raise InterpError(f"--{name} is {value!r}; {advice}") from error
    return value
