from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest

import interp
from interp.report import fonts
from interp.report.figures import figure_files
from interp.report.findings import Findings
from interp.report.sections import Picture

FINDINGS = Findings(
    study="probe", title="", model=None, settings={"layer": 1}, tables={"table": pd.DataFrame({"x": [0.1, 0.2]})}
)


def filmed(level):
    return interp.ClipSet([interp.Clip("a", interp.ArrayVideo(np.full((1, 2, 2, 3), level, np.uint8)))])


def draws(findings, cache):
    """Whether the picture had to be drawn."""
    drawn = []
    files = figure_files(findings, [Picture("p", "", [lambda ax: drawn.append(ax) or ax], (1.0, 1.0))], cache)
    assert files["p.png"][1:4] == b"PNG" and files["p.pdf"][:4] == b"%PDF"
    return bool(drawn)


def test_a_figure_is_drawn_again_only_when_something_that_it_could_show_changes(cache):
    (cache / "v1").mkdir(parents=True)
    changed = [
        FINDINGS,
        replace(FINDINGS, tables={"table": pd.DataFrame({"x": [0.1, np.nextafter(0.2, 1)]})}),
        replace(FINDINGS, settings={"layer": 2}),
        replace(FINDINGS, clips=filmed(0)),
        replace(FINDINGS, clips=filmed(1)),
    ]
    assert [draws(each, cache) for each in changed * 2] == [True] * 5 + [False] * 5
    with matplotlib.rc_context({"font.size": 5}):
        assert draws(FINDINGS, cache)


def test_a_damaged_figure_is_drawn_again(cache):
    (cache / "v1").mkdir(parents=True)
    draws(FINDINGS, cache)
    (shard,) = cache.rglob("*.safetensors")
    shard.write_bytes(shard.read_bytes()[:-1] + b"?")
    with pytest.warns(interp.InterpWarning, match="damaged"):
        assert [draws(FINDINGS, cache) for _ in range(2)] == [True, False]


def test_pruning_a_model_removes_every_figure_that_shows_it(cli, cache):
    (cache / "v1").mkdir(parents=True)
    evaluated = replace(FINDINGS, settings={"models": [{"name": "org/a"}, {"name": "org/b"}]})
    scored = replace(FINDINGS, tables={"scores": pd.DataFrame({"model": ["org/b", "c"]})})
    other = replace(FINDINGS, settings={"models": [{"name": "org/a"}]})
    assert all(draws(each, cache) for each in (evaluated, scored, other))
    assert cli("cache", "prune", "--model", "org/b")[0] == 0
    assert [draws(each, cache) for each in (evaluated, scored, other)] == [True, True, False]


@pytest.mark.embeds_fonts
def test_a_pdf_has_the_kind_of_font_that_publishers_take(cache):
    pdf = figure_files(FINDINGS, [Picture("p", "", [lambda ax: ax], (1.0, 1.0))], cache)["p.pdf"]
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf


@pytest.mark.slow
@pytest.mark.embeds_fonts
def test_a_figure_with_boxes_for_letters_is_not_kept(cache, monkeypatch):
    (cache / "v1").mkdir(parents=True)
    monkeypatch.setattr(fonts, "_installed_families", dict)
    with pytest.warns(interp.InterpWarning, match="no installed font has '球'"):
        figure_files(FINDINGS, [Picture("p", "", [lambda ax: ax.set_title("球").axes], (1.0, 1.0))], cache)
    assert draws(FINDINGS, cache)


def test_no_cache_is_started_for_figures(cache):
    assert draws(FINDINGS, cache) and not cache.exists()
