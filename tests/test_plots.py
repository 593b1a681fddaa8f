import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import font_manager
from matplotlib.figure import Figure
from samples import as_activations, planted_arrays

import interp
from interp.core import labels
from interp.report import fonts


def test_probe_plots_draw_the_tables_numbers_and_leave_settings_alone(tmp_path):
    acts, before = as_activations(tmp_path, planted_arrays(scenes=10)), dict(matplotlib.rcParams)
    transfer, cosines = interp.probe(acts), interp.cosines(acts)
    sweep = interp.plots.layer_sweep(transfer, source="c", ax=Figure().add_subplot())
    assert sweep.lines[1].get_ydata().tolist() == transfer.query("source == 'c' and target == 'b'").auroc.tolist()
    matrix = interp.plots.transfer_matrix(transfer, layer=2, ax=Figure().add_subplot())
    expected = transfer.query("layer == 2").pivot(index="source", columns="target", values="auroc")
    np.testing.assert_array_equal(matrix.images[0].get_array(), expected)
    empty = interp.plots.cosine_matrix(cosines, layer=0, ax=Figure().add_subplot())
    assert {text.get_text() for text in empty.texts} == {"n/a"}
    assert dict(matplotlib.rcParams) == before


def test_voids_are_drawn_at_negative_doses(model, clips):
    direction = interp.mean_differences(interp.record(model, clips).where(pair=3), 2)["wall"]
    dose = interp.dose_response(model, clips[:2], direction, alphas=[1], max_new_tokens=0)
    voids = interp.plots.dose_response(dose, measure="margin").lines[1]
    assert list(voids.get_xdata()) == [0, -1]
    assert list(voids.get_ydata()) == dose.query("condition == 'void' and direction == 'void'").margin.tolist()


def leaderboard(*models, regimes=("standard",)):
    rows = [(model, regime, "overall", 0.5, 0.4, 0.6) for model in models for regime in regimes]
    scores = pd.DataFrame(rows, columns=["model", "regime", "dataset", "pecs", "low", "high"])
    return interp.plots.leaderboard(scores, ax=Figure().add_subplot())


def test_only_owners_folders_and_addresses_are_cut_from_names():
    shown = {name: name for name in ("ours w/o gate", "ours-w/o-gate", "1/2", "top@5", "a/same", "b/same", "x / y")}
    shown |= {"org/model": "model", "org/model, gated": "model, gated", "/my runs/final": "final"}
    shown |= {"org/big@http://127.0.0.1/v1": "big", "z" * 40 + "1": "z" * 16 + "…" + "z" * 15 + "1"}
    shown |= {"org/big@http://127.0.0.1/v1, 0.5 fps, reasoning low": "big, 0.5 fps, reasoning low"}
    shown |= {"org/model, system prompt, gated": "model, system prompt, gated", "a/b, c/d": "a/b, c/d"}
    shown |= {"z" * 40 + "2": "z" * 16 + "…" + "z" * 15 + "2"}
    ax = leaderboard(*shown, regimes=["Look at the video with great care. {question} " + end for end in "AB"])
    assert {tick.get_text() for tick in ax.get_yticklabels()} == set(shown.values())
    assert len({text.get_text() for text in ax.get_legend().get_texts()}) == 2


@given(st.lists(st.text("aA/-1…", max_size=9), unique=True, max_size=30))
def test_two_names_never_become_one_label(names):
    for shortened in (labels.model_names, labels.text_starts, labels.text_ends):
        assert len(set(shortened(names, 4).values())) == len(names)
    assert len({stem.lower() for stem in labels.file_stems([name[:2] for name in names], 1)}) == len(names)


def write_font(path, character):
    pen, builder = TTGlyphPen(None), FontBuilder(1000)
    pen.moveTo((0, 0)), pen.lineTo((0, 700)), pen.lineTo((700, 0)), pen.closePath()
    builder.setupGlyphOrder([".notdef", "own"])
    builder.setupCharacterMap({ord(character): "own"})
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "own": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (800, 0), "own": (800, 0)})
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "One Triangle", "styleName": "Regular"})
    builder.setupOS2(), builder.setupPost()
    builder.save(path)


def test_a_font_that_has_the_letters_is_used_as_soon_as_it_is_installed(tmp_path, monkeypatch, request):
    own = [font for font in font_manager.fontManager.ttflist if font.fname.startswith(matplotlib.get_data_path())]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: list(map(str, tmp_path.glob("*.ttf"))))
    request.addfinalizer(fonts._installed_families.cache_clear)
    fonts._installed_families.cache_clear()
    with pytest.warns(interp.InterpWarning, match="no installed font has '球'"):
        leaderboard("球 1")
    write_font(tmp_path / "own.ttf", "球")
    fonts._installed_families.cache_clear()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*(Glyph|installed font)")
        leaderboard("球 1").figure.savefig(tmp_path / "board.png")
