import numpy as np
import pandas as pd
import pytest
from samples import planted_arrays

import interp
from interp.methods.probing.report import probe_sections
from interp.methods.probing.study import ProbeOptions, probe_findings
from validation.probe_nulls import easy_target


def inverted_arrays():
    """`b` has the axis of `a` backwards. Layer 0 is constant."""
    arrays = planted_arrays(scenes=60, strength=1.8)
    arrays["activations"][2, (arrays["dataset"] == "b") & (arrays["condition"] == "void"), 0] -= 3.6
    return arrays


def test_a_constant_layer_does_not_hide_inverted_transfer():
    arrays = inverted_arrays()
    table = interp.probe(interp.read_activations(arrays | {"activations": arrays["activations"][[0, 2]]}))
    best = interp.best_layers(table).query("source == 'a' and target == 'b'")
    assert best.layer.tolist() == [1, 1] and (best.auroc < 0.3).all() and (best.p_value > 0.5).all()


@pytest.mark.slow
def test_inverted_transfer_is_shown_beside_a_layer_at_chance():
    findings = probe_findings(interp.read_activations(inverted_arrays()), ProbeOptions(), None)
    best = findings.tables["best_layers"].query("selection == 'held_out'").set_index(["source", "target"])
    row = best.loc["a", "b"]
    assert (row.layer, row.inverted_layer) == (1, 2) and row.inverted_auroc < 0.3
    assert best.index[best.inverted_p_value < 0.05].tolist() == [("a", "b"), ("b", "a")]
    assert f"a → b ({row.inverted_auroc:.2f} at layer 2)" in probe_sections(findings)[1].finding
    ax = interp.plots.transfer_matrix(findings.tables["transfer"])
    assert ["inverted" in text.get_text() for text in ax.texts] == (best.inverted_p_value < 0.05).tolist()
    assert [patch.get_xy() for patch in ax.patches] == [(x - 0.5, y - 0.5) for y, x in np.ndindex(3, 3) if x != y]


def test_the_sweep_draws_the_band_and_a_released_table_still_plots():
    table = interp.probe(interp.read_activations(planted_arrays(scenes=12)), draws=50)
    rows = table.query("source == 'a' and target == 'b'")
    *_, band = interp.plots.layer_sweep(table, source="a", target="b").collections
    assert band.get_label() == "shuffled labels, 95%"
    assert set(band.get_paths()[0].vertices[:, 1]) == {*rows.null_low, *rows.null_high}
    released = table.loc[:, :"scenes"]
    assert len(interp.plots.layer_sweep(released).collections) == 3
    assert len(interp.plots.transfer_matrix(released).texts) == 9
    with pytest.raises(interp.InterpError, match="no column 'source_auroc'"):
        interp.best_layers(released, selections="source")


@pytest.mark.slow
def test_the_sources_choice_never_looks_at_what_it_is_scored_on():
    acts = easy_target("shared", 24, 6, 16, 0)
    arrays = {name: acts.clips.column(name) for name in ("condition", "dataset", "scene")}
    values = np.asarray(acts)
    values[1:] += 4 * np.random.default_rng(0).standard_normal(values[1:].shape)  # So that layers do not tie at 1.
    table = interp.probe(interp.read_activations(arrays | {"activations": values}), draws=50)
    chosen = interp.best_layers(table, selections="source").query("source == 'source'").set_index("target")
    own = table.query("source == 'source'").set_index(["target", "layer"])
    layer = own.loc["source", "auroc"].idxmax()
    assert chosen.loc["target", ["layer", "auroc"]].tolist() == [layer, own.auroc["target", layer]]
    assert chosen.p_value["target"] == own.layer_p_value["target", layer]
    # The twin shares the source's scenes, so one half chooses and the other is scored.
    layer = own.loc["source", "selection_auroc"].idxmax()
    assert chosen.loc["twin", ["layer", "auroc"]].tolist() == [layer, own.held_out_auroc["twin", layer]]


@pytest.mark.slow
def test_a_table_gives_the_same_layers_after_a_trip_through_csv(tmp_path):
    table = interp.probe(interp.read_activations(inverted_arrays()), draws=50)
    table.to_csv(tmp_path / "transfer.csv", index=False)
    every = ["held_out", "oracle", "source"]
    tables = (interp.best_layers(each, selections=every) for each in (table, pd.read_csv(tmp_path / "transfer.csv")))
    pd.testing.assert_frame_equal(*tables)


def test_a_constant_layer_is_tied_where_folds_have_other_intercepts():
    acts = interp.read_activations(planted_arrays(scenes=6)).where(dataset="a", id=range(11))
    assert interp.probe(acts, leave_out="scene", draws=0).tied.tolist() == [True, False, False]


def test_a_matrix_with_no_draws_shows_no_interval_and_no_verdict():
    ax = interp.plots.transfer_matrix(interp.probe(interp.read_activations(planted_arrays(scenes=8)), draws=0))
    assert len(ax.texts) == 9 and not any("nan" in text.get_text() for text in ax.texts)
    assert not ax.patches and ax.get_title() == "Transfer, on held-out scenes"
