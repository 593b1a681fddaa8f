"""Checks of every annotation in the package, array shapes included, while the tests run.

jaxtyping's own import hook does the same, but takes a fifth of the suite's time. It compiles two checkers whenever a
function is defined, and hides the bytecode of every library that a checked module is the first to import.
"""

import ast
import dataclasses
import functools
import inspect
import sys
import typing
from importlib.machinery import PathFinder, SourceFileLoader
from types import SimpleNamespace

import jaxtyping
from beartype import BeartypeConf
from beartype.door import is_bearable

_CONFIGURATION = BeartypeConf(is_pep484_tower=True)
_ONE_CALLS_AXES = jaxtyping.jaxtyped("context")
_HINTS = {}


def checked(function):
    """Check the arguments and the result of each call of a function, or of a dataclass."""
    if inspect.isclass(function):
        if dataclasses.is_dataclass(function) and "__init__" in vars(function):
            function.__init__ = checked(function.__init__)
        return function
    if not function.__annotations__:
        return function
    key = function.__module__, function.__qualname__, function.__code__  # A nested function is defined many times.
    if key not in _HINTS:
        _HINTS[key] = _hints(function)
    by_place, other_places, by_name, other_names, returned = _HINTS[key]

    def check(name, value, hint):
        if hint is not typing.Any and type(value) is not hint and not is_bearable(value, hint, conf=_CONFIGURATION):
            shown = f"{type(value).__name__} {getattr(value, 'shape', '')}".strip()
            raise TypeError(f"{function.__qualname__}: {name!r} is of type {shown}, against its annotation {hint}")

    @functools.wraps(function)
    def call(*arguments, **keywords):
        __tracebackhide__ = True
        with _ONE_CALLS_AXES:
            for place, value in enumerate(arguments):
                check(place, value, by_place.get(place, other_places))
            for name, value in keywords.items():
                check(name, value, by_name.get(name, other_names))
            result = function(*arguments, **keywords)
            check("return", result, returned)
        return result

    return call


def _hints(function):
    """Those of arguments by place, of `*arguments`, of arguments by name, of `**keywords`, and of the result."""
    by_place, other_places, by_name, other_names = {}, typing.Any, {}, typing.Any
    for place, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        hint = _hint(function, name)
        if parameter.kind == parameter.VAR_POSITIONAL:
            other_places = hint
        elif parameter.kind == parameter.VAR_KEYWORD:
            other_names = hint
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            by_place[place] = hint
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            by_name[name] = hint
    return by_place, other_places, by_name, other_names, _hint(function, "return")


def _hint(function, name):
    alone = SimpleNamespace(__annotations__={name: function.__annotations__.get(name, typing.Any)})
    try:
        hint = typing.get_type_hints(alone, function.__globals__, include_extras=True)[name]
    except NameError:  # In quotes, and not defined yet or imported only for mypy.
        return typing.Any
    return typing.Any if hint is typing.NoReturn or isinstance(hint, typing.TypeVar) else hint


class _Loader(SourceFileLoader):
    def get_code(self, name):
        """Compile the module with `checked` on every definition. Its bytecode file is neither read nor written."""
        tree = ast.parse(self.get_data(self.path), self.path)
        for node in list(ast.walk(tree)):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                # Under a function's other decorators, and over `dataclass`.
                place = len(node.decorator_list) if isinstance(node, ast.FunctionDef) else 0
                node.decorator_list.insert(place, ast.copy_location(ast.Name("__checked__", ast.Load()), node))
        return compile(tree, self.path, "exec", dont_inherit=True)

    def exec_module(self, module):
        module.__checked__ = checked
        super().exec_module(module)


def _find_spec(name, path=None, target=None):
    spec = PathFinder.find_spec(name, path, target) if name.partition(".")[0] == "interp" else None
    if spec is not None and isinstance(spec.loader, SourceFileLoader):
        spec.loader = _Loader(name, spec.origin)
    return spec


def install():
    sys.meta_path.insert(0, SimpleNamespace(find_spec=_find_spec))
