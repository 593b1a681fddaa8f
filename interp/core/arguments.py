"""What every public function does with its arguments before it starts."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import wraps
from inspect import signature
from itertools import chain, repeat
from os import PathLike
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin

import numpy as np
import pandas as pd

from interp.core.clips import Clip, ClipSet
from interp.core.errors import InterpError, listing
from interp.core.files import HELD

F = TypeVar("F", bound=Callable[..., Any])

_WANTED = {
    "Activations": "Activations, from interp.record",
    "Audit": "an Audit, from interp.find_static_biases",
    "ClipSet": "a Clip, a list of them, or a ClipSet from interp.read_manifest",
    "DataFrame": "a table",
    "Direction": "a Direction, such as interp.mean_differences(acts, layer)[dataset]",
    "Gate": "a Gate, from interp.fit_gate or interp.Gate.load",
    "Model": "a model, from interp.load",
    "TunedPrompts": "TunedPrompts, from interp.tune_prompts or interp.TunedPrompts.load",
    "float": "a number",
    "int": "a whole number",
    "str": "text",
}


def public(function: F) -> F:
    """Decorate a public function, so that its arguments are fitted to its annotations.

    One value stands for a list of one, and a clip or a list of them for a `ClipSet`. NumPy's
    scalars become Python's. An argument of the wrong kind is an `InterpError`.
    """
    parameters = signature(function).parameters
    positional = [name for name, each in parameters.items() if each.kind != each.KEYWORD_ONLY]

    def fitted(name: str, value: Any) -> Any:
        if name not in parameters:  # The call itself will object, or the function takes any keyword.
            return value
        return fitted_argument(f"{name} of {function.__name__}", value, parameters[name].annotation)

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        names = chain(positional, repeat(""))
        keywords = {name: fitted(name, value) for name, value in keywords.items()}
        outer = HELD.get()
        token = HELD.set({} if outer is None else outer)
        try:
            return function(*map(fitted, names, arguments), **keywords)
        finally:
            HELD.reset(token)

    return cast(F, call)


def fitted_argument(place: str, value: Any, annotation: Any) -> Any:
    """The value as its annotation asks for it. `place` names it in an error."""
    value = value.item() if isinstance(value, np.generic) else value
    kinds = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    classes = [kind for kind in kinds if get_origin(kind) is None]
    if float in kinds:
        classes.append(int)
    if Any in kinds or (bool in kinds and Path not in kinds) or isinstance(value, tuple(classes)):
        return value
    listed = value if isinstance(value, list | tuple) else [value]
    if ClipSet in kinds and all(isinstance(each, Clip) for each in listed):
        return ClipSet(listed)
    if Path in kinds and isinstance(value, PathLike):
        return Path(value)
    if any(get_origin(kind) is Mapping for kind in kinds) and isinstance(value, Mapping):
        return value
    if any(get_origin(kind) is Callable for kind in kinds) and callable(value):
        return value
    for kind in kinds:
        if get_origin(kind) in (Sequence, Collection):
            several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
            return [fitted_argument(place, each, get_args(kind)[0]) for each in (value if several else [value])]
    wanted = _WANTED.get(kinds[0].__name__, f"a {kinds[0].__name__}")
    raise InterpError(f"{place} has the type {type(value).__name__}; give {wanted}")


def require_table(table: pd.DataFrame, maker: str, keys: str, others: str = "") -> None:
    """Raise unless a table has rows, these columns, and no two rows with the same `keys`.

    `keys` and `others` are column names with spaces between. `maker` names the function that gives such a table.
    """
    key_columns = keys.split()
    if missing := [name for name in (*key_columns, *others.split()) if name not in table]:
        raise InterpError(f"the table has no column {listing(missing)}; give one from {maker}")
    if table.empty:
        raise InterpError(f"the table has no rows; give one from {maker}")
    if key_columns and table.duplicated(key_columns).any():
        repeated = table.loc[table.duplicated(key_columns), key_columns]
        row = ", ".join(f"{name} {value}" for name, value in repeated.iloc[0].items())
        raise InterpError(
            f"the table has several rows for {row}, so it mixes runs; select one, or tell them apart in those columns"
        )
