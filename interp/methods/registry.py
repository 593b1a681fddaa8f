"""Every method's study, by name."""

from importlib import import_module

from interp.methods.study import Study

_METHODS = ("abstention", "probing", "steering", "gate", "teach", "time", "tracing", "trove", "view")

_RECORDS: list[Study] = [import_module(f"interp.methods.{method}").STUDY for method in _METHODS]
STUDIES = {study.name: study for study in _RECORDS}
