"""The sentences in which the probe study states its findings."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import planted_arrays
from sentences import assert_says, figures

import interp
from interp.methods.probing.layer_choice import corrected_for_paths
from interp.methods.probing.options import ProbeOptions
from interp.methods.probing.report import geometry_section, probe_sections
from interp.methods.probing.study import probe_findings

BEST = ["source", "target", "layer", "auroc", "low", "high", "p_value"]
BEST += ["inverted_layer", "inverted_auroc", "inverted_p_value"]
WITHIN = [("a", "a", 2, 0.97, 0.9, 1.0, 0.001, 1, 0.4, 0.9), ("b", "b", 1, 0.55, 0.3, 0.7, 0.05, 2, 0.4, 0.01)]


@pytest.fixture(scope="module")
def undrawn():
    """A real study of 12 scenes with `draws=0`. Other tests put tables of their own into it."""
    acts = interp.read_activations(planted_arrays(scenes=12, d=6, strength=30.0)).where(dataset=["a", "b"])
    return probe_findings(acts, ProbeOptions(draws=0), None)


def with_tables(findings, **tables):
    return replace(findings, tables=findings.tables | tables)


def best_layers(rows):
    """Beside each held-out row is an oracle row that is perfect, which no sentence may use."""
    held_out = pd.DataFrame(rows, columns=BEST).assign(selection="held_out")
    oracle = held_out.assign(selection="oracle", auroc=1.0, p_value=0.0, inverted_p_value=0.0)
    table = pd.concat([oracle, held_out], ignore_index=True)
    return table.assign(**{f"corrected_{name}": corrected_for_paths(table, name) for name in BEST[6::3]})


def warnings_of(section):
    return [caveat for caveat in section.caveats if caveat.startswith("Warning")]


def test_only_held_out_rows_count_and_the_highest_path_is_the_highest_significant_one(undrawn):
    across = [
        ("a", "b", 2, 0.81, 0.7, 0.92, 0.01, 1, 0.5, 0.8),
        ("b", "a", 1, 0.93, 0.85, 0.99, 0.2, 2, 0.12, 0.004),
        ("a", "c", 1, 0.66, 0.55, 0.8, 0.049, 0, 0.3, 0.05),
    ]
    sweep, transfer, _ = probe_sections(with_tables(undrawn, best_layers=best_layers(WITHIN + across)))
    assert figures(sweep.finding) == "0.55 0.97 1 2 0.05"
    assert figures(transfer.finding) == "0.66 0.93 1 3 0.05 2 0.81 0.70 0.92 0.05 0.12 2"
    assert_says(transfer.finding, "highest", "a → b", "inverted", "b → a")


def test_no_path_is_named_where_none_is_significant_and_an_untested_one_has_not_failed(undrawn):
    across = [("a", "b", 2, 0.9, 0.8, 1.0, 0.3, 1, 0.1, 0.3), ("b", "a", 2, *[np.nan] * 4, 1, np.nan, np.nan)]
    finding = probe_sections(with_tables(undrawn, best_layers=best_layers(WITHIN + across)))[1].finding
    assert figures(finding) == "0.90 0 1 0.05 1" and "→" not in finding and "not be tested" in finding


def test_with_no_draws_the_report_claims_no_test_and_no_band(undrawn):
    sweep, transfer, _ = probe_sections(undrawn)
    for section in (sweep, transfer):
        assert figures(section.finding) == "1.00" and "No test" in section.finding
    assert warnings_of(sweep) == warnings_of(transfer) == []
    assert not any("95%" in picture.caption for picture in (*sweep.pictures, *transfer.pictures))
    drawn = with_tables(undrawn, transfer=undrawn.tables["transfer"].assign(low=0.4, null_low=0.3))
    sweep, transfer, _ = probe_sections(drawn)
    assert "band is a 95% interval" in sweep.pictures[0].caption
    assert "The grey band holds 95%" in transfer.pictures[1].caption


def test_a_matching_baseline_is_warned_of_in_the_section_of_its_path(undrawn):
    rows = [
        ("pixels", "a", "a", True),
        ("pixels", "b", "b", True),
        ("pixels", "a", "b", False),
        ("question words", "a", "a", False),
        ("shuffled labels", "b", "a", True),
    ]
    findings = with_tables(undrawn, baselines=pd.DataFrame(rows, columns=["baseline", "source", "target", "matches"]))
    sweep, transfer, _ = probe_sections(replace(findings, settings=findings.settings | {"duplicates": "2 are one"}))
    pixels, copies = warnings_of(sweep)
    assert_says(pixels, "pixels", "on a, b", "surface cue")
    assert_says(copies, "2 are one")
    (shuffled,) = warnings_of(transfer)
    assert_says(shuffled, "shuffled labels", "b → a", "chance")


@pytest.mark.parametrize("fewest", [29, 30])
def test_a_dataset_of_few_scenes_is_pointed_out(undrawn, fewest):
    transfer = undrawn.tables["transfer"]
    transfer = transfer.assign(scenes=np.where(transfer.target == "b", fewest, 80))
    first_caveat = probe_sections(with_tables(undrawn, transfer=transfer))[0].caveats[0]
    assert first_caveat.startswith(f"The smallest dataset has {fewest} scenes") == (fewest == 29)


def test_one_dataset_has_no_transfer_and_the_answered_voids_have_their_own_figures(undrawn):
    findings = with_tables(
        undrawn,
        best_layers=best_layers(WITHIN[:1]),
        confabulated_transfer=pd.DataFrame({"scenes": [9, 5]}),
        confabulated_best_layers=best_layers(WITHIN[1:]),
    )
    _, confabulated, _ = probe_sections(findings)
    assert figures(confabulated.finding) == "0.55 0 1 0.05"
    assert [*map(figures, confabulated.caveats)] == ["5"]


def geometry_figures(findings, between):
    """Each pair stands in both orders, and at another layer with other figures."""
    pairs = pd.DataFrame(between, columns=["a", "b", "cosine", "null_low", "null_high"]).assign(reliability_a=0.0)
    within = pd.DataFrame({"a": ["a", "b"], "b": ["a", "b"], "cosine": 1.0, "reliability_a": [0.62, 0.91]})
    cells = pd.concat([within, pairs, pairs.rename(columns={"a": "b", "b": "a"})], ignore_index=True)
    cosines = pd.concat([cells.assign(layer=2), cells.assign(layer=1, cosine=-1.0, reliability_a=0.1)])
    return figures(geometry_section(replace(with_tables(findings, cosines=cosines), settings={"layer": 2})).finding)


def test_cosines_are_counted_above_their_null_and_below_both_it_and_zero(undrawn):
    reliability = "2 0.62 0.91"
    assert geometry_figures(undrawn, []) == reliability
    assert geometry_figures(undrawn, [("a", "b", 0.3, np.nan, np.nan)]) == f"{reliability} 0.30"
    between = [
        ("a", "b", 0.8, -0.2, 0.2),
        ("a", "c", 0.7, 0.4, 0.6),
        ("a", "d", -0.5, -0.2, 0.2),
        ("b", "c", 0.1, 0.4, 0.6),
        ("b", "d", -0.1, -0.2, 0.2),
        ("c", "d", 0.9, np.nan, np.nan),
    ]
    assert geometry_figures(undrawn, between) == f"{reliability} -0.50 0.90 5 2 1 40"


def test_the_conclusions_sort_datasets_and_paths_into_found_matched_by_a_baseline_and_not_found(undrawn):
    paths = [("a", "a", 0.97, 0.001), ("b", "b", 0.9, 0.001), ("c", "c", 0.7, 0.04), ("d", "d", 0.45, 0.025)]
    paths += [("a", "b", 0.7, 0.01), ("b", "a", 0.8, 0.01), ("a", "c", 0.9, 0.01), ("c", "a", 0.9, 0.2)]
    # Alone, c would pass. It fails only once the number of datasets is allowed for.
    best = best_layers(
        [(source, target, 1, auroc, auroc - 0.1, 1.0, p, 0, 0.5, 1.0) for source, target, auroc, p in paths]
    )
    rows = [("pixels", "a", "a", 0.5, False), ("untrained model", "a", "a", 0.64, False)]
    rows += [("shuffled labels", "a", "a", 0.7, False), ("pixels", "b", "b", 0.95, True), ("pixels", "a", "c", 1, True)]
    baselines = pd.DataFrame(rows, columns=["baseline", "source", "target", "auroc", "matches"])
    sweep, transfer, _ = probe_sections(with_tables(undrawn, best_layers=best, baselines=baselines))
    assert_says(
        sweep.conclusion, "In a,", "0.97", "untrained model", "0.64", "In b,", "surface", "In c and d, no probe"
    )
    assert_says(transfer.conclusion, "2 of 4", "b → a", "a → b", "No baseline")
    unchecked = probe_sections(with_tables(undrawn, best_layers=best, baselines=baselines[2:3]))[0]
    assert_says(unchecked.conclusion, "0.90 to 0.97", "No baseline")
    assert [section.conclusion for section in probe_sections(undrawn)] == ["", "", ""]


def test_a_small_p_value_beside_an_interval_that_holds_chance_is_explained_and_is_no_finding(undrawn):
    best = best_layers([("a", "a", 2, 0.66, 0.48, 0.81, 0.005, 1, 0.4, 0.9)])
    sweep, _ = probe_sections(with_tables(undrawn, best_layers=best))
    assert_says(sweep.finding, "p = 0.005", "0.66 (0.48 to 0.81)", "p-value")
    assert "no probe was shown" in sweep.conclusion


@pytest.mark.parametrize("layer", [None, 1])
def test_the_matrix_marks_allow_for_the_number_of_paths(layer):
    """Of 12 paths across datasets, one has p = 0.001. The others have 0.03, which would pass alone."""
    cells = pd.MultiIndex.from_product([list("abcd"), list("abcd"), [1]], names=BEST[:3]).to_frame(index=False)
    p_values = np.where((cells.source == cells.target) | (cells.index == 1), 0.001, 0.03)
    scores = {"auroc": 0.8, "low": 0.7, "high": 0.9}
    scores |= {f"held_out_{name}": value for name, value in scores.items()} | {"selection_auroc": 0.8}
    transfer = cells.assign(**scores, p_value=p_values, layer_p_value=p_values, inverted_p_value=0.03)
    ax = interp.plots.transfer_matrix(transfer, layer=layer)
    assert sum(bool(patch.get_hatch()) for patch in ax.patches) == 11
    assert not [text for text in ax.texts if "inverted" in text.get_text()]
    assert interp.best_layers(transfer).query("source == 'a'").corrected_p_value[::2].tolist() == pytest.approx(
        [0.004, 0.012, 0.33, 0.33]
    )
