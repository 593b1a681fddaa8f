"""Scores by a column, and the ratio of recall, against counts made by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from sentences import assert_says

import interp
from interp.methods.abstention import plots
from interp.methods.abstention.options import JudgingOptions
from interp.methods.abstention.report import evaluation_sections
from interp.methods.abstention.study import judging_study

RATES = ["accuracy", "recall", "false_abstention", "pecs"]


def random_verdicts(seed=0, pairs=12, **columns):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"pair": np.repeat(range(pairs), 2), "condition": ["control", "void"] * pairs})
    void = table.condition == "void"
    abstained = rng.random(len(table)) < np.where(void, 0.6, 0.15)
    correct = pd.Series(~abstained & (rng.random(len(table)) < 0.8), dtype="boolean").mask(void)
    defaults = {"dataset": "d", "regime": "standard", "repeat": 0, "flag": "", "scene": table.pair}
    return table.assign(id=table.index, abstained=abstained, correct=correct, **defaults | columns)


def of_dataset(scores):
    return scores.query("dataset == 'd'").set_index("value")


@pytest.mark.parametrize("seed", range(3))
def test_each_value_scores_as_its_clips_do_alone(seed):
    table = pd.concat(random_verdicts(seed + 10 * r + len(d), dataset=d, repeat=r) for d in ("d", "ee") for r in (0, 1))
    table["kind"] = np.where((table.dataset == "d") & (table.pair < 4), "ramp", np.where(table.pair % 2, "0", "NA"))
    scores = interp.pecs_by(table, "kind", seed=seed)
    assert set(scores.value) == {"ramp", "0", "NA"} and not scores.split_pairs.any()
    for value, rows in scores.groupby("value"):
        alone = interp.pecs(table[table.kind == value], seed=seed)
        pd.testing.assert_frame_equal(rows[alone.columns].reset_index(drop=True), alone)


@pytest.mark.parametrize("blank", ["", " ", None, np.nan])
@pytest.mark.parametrize("blanked", ["control", "void"])
def test_a_blank_goes_with_its_twin(blank, blanked):
    table = random_verdicts().assign(kind=lambda rows: np.array(["wall", "cut", ""])[rows.pair % 3])
    half = table.assign(kind=table.kind.astype(object).mask(table.condition == blanked, blank))
    whole, filled = (of_dataset(interp.pecs_by(each, "kind")) for each in (table, half))
    assert filled.index.tolist() == ["wall", "cut", "(blank)"]
    pd.testing.assert_frame_equal(whole, filled)


def test_a_shared_control_counts_under_each_of_its_voids_and_an_unpaired_blank_under_none():
    table = random_verdicts(pairs=3).assign(kind=["", "wall"] * 3).astype({"pair": str})
    cut = table[table.condition == "void"][:2].assign(kind="cut", id=[10, 11])
    lone = table[:2].assign(pair="", id=[12, 13])
    scores = of_dataset(interp.pecs_by(pd.concat([table, cut, lone]), "kind"))
    assert scores[["controls", "voids"]].T.to_dict("list") == {"wall": [3, 4], "cut": [2, 2], "(blank)": [1, 0]}


def test_a_column_that_splits_pairs_gives_the_rates_that_it_can_and_warns():
    table = random_verdicts(kind=["none", "wall"] * 8 + ["same"] * 8)
    with pytest.warns(interp.InterpWarning, match="another 'kind' than their voids"):
        scores = of_dataset(interp.pecs_by(table, "kind"))
    assert scores.split_pairs.tolist() == [8, 8, 0]
    assert scores[RATES].notna().values.tolist() == [[1, 0, 1, 0], [0, 1, 0, 0], [1, 1, 1, 1]]
    assert scores.recall["wall"] == table.abstained[table.kind == "wall"].mean()


def test_a_column_of_the_clips_is_matched_by_id_and_mistakes_are_named():
    table = random_verdicts(pairs=4)
    clips = interp.ClipSet(interp.Clip(str(n), extra={"kind": "ab"[n < 2], "model": "x"}) for n in range(7, -1, -1))
    assert of_dataset(interp.pecs_by(table, "kind", clips=clips)).voids.to_dict() == {"b": 1, "a": 3}
    assert of_dataset(interp.pecs_by(table, "Kind", clips=clips)).voids.to_dict() == {"b": 1, "a": 3}
    for by, given_clips, message in [
        ("kind", None, "no column 'kind'.*clips=clips"),
        ("knid", clips, "no column 'knid'.*'kind', 'model'"),
        ("model", clips, "rename it"),
        ("kind", clips[1:], "no clip has the id '7'"),
        ([], None, "by is empty"),
    ]:
        with pytest.raises(interp.InterpError, match=message):
            interp.pecs_by(table, by, clips=given_clips)


def voids(standard, guided, **columns):
    """One void a scene, with its abstentions under each regime."""
    regimes = {"standard": standard, "guided": guided}
    tables = [pd.DataFrame({"abstained": pd.array(own, "boolean"), "regime": name}) for name, own in regimes.items()]
    table = pd.concat(tables).assign(**{"condition": "void", "correct": None, "flag": "", "dataset": "d"} | columns)
    return table.assign(id=table.index, scene=table.index)


@pytest.mark.slow
@given(st.integers(0, 1000))
def test_the_ratio_is_that_of_the_scores_recalls(seed):
    cells = [(d, "guided", r) for d in "ab" for r in (0, 1)] + [(d, g, 0) for d in "ab" for g in ("standard", "json")]
    table = pd.concat(
        random_verdicts(seed + n, 8 if d == "a" else 14, dataset=d, regime=g, repeat=r)
        for n, (d, g, r) in enumerate(cells)
    ).astype({"abstained": "boolean"})
    table.iloc[1, table.columns.get_loc("abstained")] = None
    table.iloc[3, table.columns.get_loc("flag")] = "refused"
    kept = table.query("condition == 'void' and flag == ''")
    recall = kept.groupby(["regime", "dataset", "repeat"]).abstained.mean().groupby(["dataset", "regime"]).mean()
    recall = recall.unstack().astype(float)
    recall.loc["overall"] = recall.mean()
    ratios = interp.recall_ratio(table).set_index("dataset")
    np.testing.assert_allclose(ratios.ratio, recall.guided / recall.standard.replace(0, np.nan))
    assert not (ratios.low > ratios.ratio).any() and not (ratios.high < ratios.ratio).any()


def test_the_ratios_interval_is_that_of_paired_scenes():
    """With a and b the scenes that abstain under one regime alone, var(log ratio) is (a + b) / (n₁ n₂)."""
    place = np.arange(2000)
    table = voids(place < 500, (place >= 50) & (place < 1050))
    row = interp.recall_ratio(table).iloc[0]
    reach = 1.96 * np.sqrt((50 + 550) / (500 * 1000))
    assert (row.ratio, row.low, row.high) == pytest.approx((2, 2 / np.exp(reach), 2 * np.exp(reach)), rel=0.006)
    copies = pd.concat(table.assign(id=table.id + 2000 * copy) for copy in range(3))
    assert interp.recall_ratio(copies).low[0] == pytest.approx(row.low)


def test_a_ratio_with_no_base_or_no_verdict_is_undefined():
    row = interp.recall_ratio(voids([False] * 30, [True] * 15 + [False] * 15)).iloc[0]
    assert np.isnan(row.ratio) and row.high == np.inf and 2 < row.low < 15
    assert interp.recall_ratio(voids([None], [None]))[["ratio", "low", "high"]].isna().all(axis=None)
    with pytest.raises(interp.InterpError, match="under both 'json' and 'standard'"):
        interp.recall_ratio(voids([True], [True]), regime="json")


def test_the_report_states_the_ratio_and_the_range_over_values():
    abstaining = {"standard": [0], "guided": [0, 1, 2]}
    rows = [
        {"id": f"{pair}{condition}", "pair": pair, "condition": condition, "regime": regime, "kind": "ab"[pair // 2]}
        | {"response": "I don't know." if condition == "void" and pair in own else "Red."}
        for regime, own in abstaining.items()
        for pair in range(4)
        for condition in ("control", "void")
    ]
    table = pd.DataFrame(rows).assign(dataset="d", question="Red or blue?", answer="red")
    _, ratio, by_kind, *_ = evaluation_sections(judging_study(table, JudgingOptions(by=["kind"]), None, None))
    assert_says(ratio.finding, "25.0%", "standard", "75.0%", "guided", "3.00")
    assert_says(by_kind.finding, "PECS", "PECS", "1.00) on a", "may be chance", "2 values")
    assert "guided regime, PECS runs from 0.50 (" in by_kind.finding


def test_the_legend_of_scores_by_value_covers_no_point():
    table = pd.concat(random_verdicts(regime=f"regime {number}", kind="a") for number in range(6))
    figure = Figure((10, 2.4), layout="constrained")
    ax = plots.by_value(interp.pecs_by(table, "kind").query("dataset == 'overall'"), "pecs", ax=figure.add_subplot())
    figure.draw_without_rendering()
    (legend,) = figure.legends
    assert len(legend.get_texts()) == 6 and not legend.get_window_extent().overlaps(ax.get_tightbbox())


@pytest.mark.slow
def test_evaluate_and_score_agree_on_a_column_of_the_manifest(cli, model, manifest, tmp_path, monkeypatch, undrawn):
    pd.read_csv(manifest).assign(level=lambda rows: np.where(rows.pair < 1, "01", "1")).to_csv(manifest, index=False)
    clips = interp.read_manifest(manifest)
    with monkeypatch.context() as patch, pytest.raises(interp.InterpError, match="no column 'levle'"):
        patch.setattr("interp.methods.abstention.study.ask", lambda *_, **__: pytest.fail("asked"))
        interp.run_study("evaluate", model, clips, by="levle")
    options = {"by": "level", "regimes": "standard", "max_new_tokens": 1}
    scores = interp.run_study("evaluate", model, clips, out=tmp_path / "a", **options)["scores_by"]
    assert scores.query("dataset == 'overall'")[["value", "voids"]].values.tolist() == [["01", 2], ["1", 6]]
    assert cli("score", tmp_path / "a/verdicts.csv", "--by", "level", "--out", tmp_path / "b")[0] == 0
    assert (tmp_path / "a/scores_by.csv").read_text() == (tmp_path / "b/scores_by.csv").read_text()
