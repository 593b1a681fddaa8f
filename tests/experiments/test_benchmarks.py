"""The benchmarks are run by hand, so this checks what is likeliest to fall behind the package."""

from importlib import import_module
from pathlib import Path

import pytest

import interp


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments/benchmarks")


def test_every_group_of_workloads_can_be_imported():
    groups = import_module("speed").GROUPS
    assert groups and all(hasattr(import_module(module), group) for group, (module, _) in groups.items())


def test_the_stand_in_model_can_be_recorded():
    workloads = import_module("array_workloads")
    assert interp.record(workloads.Noise(4), workloads.paper_clips()[:6]).shape == (37, 6, 4)
