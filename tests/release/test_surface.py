"""Every name, argument, default and flag of a release is still there. Running this file prints today's list."""

import inspect
import re
from pathlib import Path

import pytest
from typer.main import get_command

import interp
from interp.cli.main import app

RELEASES = sorted(Path(__file__).parent.glob("*.txt"))
# The defaults that docs/upgrading.md says have changed, because they gave wrong results.
CHANGED = re.compile(
    r"interp\.ask: regimes,|(interp\.dose_response|interp steer|interp gate): (max_new_tokens|--max-new-tokens),"
    r"|interp\.dose_response: tokens,|interp steer: --tokens,|.*: (--)?tolerance,"
    r"|interp\.(mitigate|project_out): biases,"
)
REFERENCE = Path(interp.__file__).parents[1] / "docs/api.md"


def arguments(name, function):
    """A line for each argument. One with no default is `required`, which a later one may not be."""
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        where = f"place {place}" if each.kind == each.POSITIONAL_OR_KEYWORD else each.kind.description
        optional = each.default is not each.empty or each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        default = "" if each.default is each.empty else f", default {each.default!r}"
        yield f"{name}: {each.name}, {where}{default if optional else ', required'}"


def python_surface():
    reference = REFERENCE.read_text()
    for owner in (interp, interp.plots):
        for name in owner.__all__:
            yield f"{owner.__name__}.{name}"
            if f"`{name}(" in reference:
                yield from arguments(f"{owner.__name__}.{name}", getattr(owner, name))
    for name, members in re.findall(r"^\| `(\w+)` \| (.*)", reference, re.MULTILINE):
        kind = getattr(interp, name)
        for member, called in re.findall(r"`(\w+)(\(.*?\))?`", members):
            if member in (*dir(kind), *getattr(kind, "__dataclass_fields__", ())):
                yield f"interp.{name}.{member}"
                if called:
                    yield from arguments(f"interp.{name}.{member}", getattr(kind, member))


def command_surface(name, command):
    yield name
    for each in command.params:
        default = "required" if each.required else f"default {each.default!r}"
        for spelling in (*each.opts, *each.secondary_opts):
            yield f"{name}: {spelling}, {'repeatable, ' if each.multiple else ''}{default}"
    for own_name, own in getattr(command, "commands", {}).items():
        yield from command_surface(f"{name} {own_name}", own)


def surface():
    return [*python_surface(), *command_surface("interp", get_command(app))]


def without_default(line):
    return line.partition(" default ")[0]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_nothing_is_gone_and_nothing_new_is_required(release):
    released, now = set(release.read_text().splitlines()), set(surface())
    assert len(released) > 500 and not [line for line in released - now if not CHANGED.match(line)]
    assert set(map(without_default, released)) <= set(map(without_default, now))
    required = [line for line in now - released if line.endswith("required") and ": self," not in line]
    assert not [line for line in required if line.split(":")[0] in released]


if __name__ == "__main__":
    print(*surface(), sep="\n")
