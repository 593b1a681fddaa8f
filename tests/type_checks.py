"""Checks of every annotation in the package, array shapes included, while the tests run."""

import jaxtyping
from beartype import BeartypeConf, beartype
from jaxtyping._import_hook import _JaxtypingLoader

_with_checks = beartype(conf=BeartypeConf(is_pep484_tower=True))
_CHECKED = {}


def checked(stub):
    """Give beartype's checks of a stub, which jaxtyping makes with a function's signature and no body.

    They take milliseconds to compile. So they wait for the first call, and a nested function, which is defined anew
    whenever its parent runs, keeps those of its first definition.
    """
    compiled = None

    def check(*arguments, **keywords):
        nonlocal compiled
        if compiled is None:
            key = stub.__module__, stub.__qualname__, stub.__code__, *stub.__annotations__.items()
            compiled = _CHECKED[key] = _CHECKED.get(key) or _with_checks(stub)
        return compiled(*arguments, **keywords)

    return check


def install():
    # jaxtyping keeps its bytecode apart by renaming all bytecode files while a module of ours runs. Each library that
    # the module imports would miss its own and be compiled again. So ours are compiled each time, and none is renamed.
    del _JaxtypingLoader.exec_module
    _JaxtypingLoader.get_code = lambda loader, _: loader.source_to_code(loader.get_data(loader.path), loader.path)
    jaxtyping.install_import_hook("interp", "type_checks.checked")
