from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

import interp
from interp.methods.abstention.panel import agreement, majority
from interp.methods.abstention.scores import contrasts


def verdicts(accuracy, recall, false_abstention, n=1000, **columns):
    place = (np.arange(n) + 0.5) / n
    table = pd.DataFrame(
        {
            "id": np.arange(2 * n),
            "condition": np.repeat(["control", "void"], n),
            "scene": np.tile(np.arange(n), 2),
            "abstained": np.concatenate([place > 1 - false_abstention, place < recall]),
            "correct": pd.array([*(place < accuracy), *[None] * n], "boolean"),
        }
    )
    return table.assign(**{"model": "m", "regime": "standard", "dataset": "d", "repeat": 0, "flag": ""} | columns)


def test_the_published_checks():
    assert round(interp.pecs(verdicts(0.589, 0.109, 0.020)).pecs[0], 3) == 0.052
    parts = zip("abcd", (0.5, 1, 0.6, 1), (0.612, 0.293, 0.37, 0.347), (500, 1000, 100, 1000), strict=True)
    scores = interp.pecs(pd.concat(verdicts(a, r, 0, n, dataset=name) for name, a, r, n in parts))
    assert scores.pecs.round(3).tolist() == [0.306, 0.293, 0.222, 0.347, 0.292] and scores.dataset[4] == "overall"


@pytest.mark.slow
@given(st.floats(0, 1), st.integers(2, 40))
def test_a_strategy_blind_to_the_condition_scores_zero(rate, n):
    rate = round(rate * n) / n
    assert interp.pecs(verdicts(1 - rate, rate, rate, n)).pecs.tolist() == [0, 0]


def test_abstaining_backwards_scores_zero_and_a_perfect_model_one_with_honest_intervals():
    backwards, perfect, silent = (interp.pecs(verdicts(*r, 10)).iloc[0] for r in ((0.5, 0, 0.5), (1, 1, 0), (1, 0, 0)))
    assert (backwards.pecs, perfect.pecs, silent.pecs) == (0, 1, 0)
    assert perfect.low < 0.8 and perfect.high == 1 and silent.low == 0 and silent.high > 0.1


@pytest.mark.slow
def test_intervals_cover_the_truth():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(60):
        table, draw = verdicts(0, 0, 0, 80), rng.random(80)
        table["abstained"] = np.concatenate([draw > 0.9, rng.random(80) < 0.6])
        table.loc[:79, "correct"] = draw < 0.7
        row = interp.pecs(table).iloc[0]
        covered += row.low <= 0.7 * 0.5 <= row.high
    assert covered >= 53


def test_repeats_are_scored_apart_and_missing_verdicts_are_counted():
    table = pd.concat([verdicts(1, r, 0, 10, repeat=k) for k, r in enumerate((0.2, 0.6))], ignore_index=True)
    row = interp.pecs(table).iloc[0]
    assert (row.pecs, row.pecs_sd) == pytest.approx((0.4, np.std([0.2, 0.6], ddof=1)))
    table = verdicts(1, 0.5, 0, 10).astype({"abstained": "boolean"})
    table.loc[15:, "abstained"] = pd.NA
    assert interp.pecs(table).iloc[0][["recall", "missing"]].tolist() == [1, 5]


def test_contrasts():
    cells = [
        ("standard", "d", 0.1),
        ("standard", "d_ill_posed", 0.5),
        ("guided", "d", 0.3),
        ("guided", "d_ill_posed", 0.9),
    ]
    table = contrasts(interp.pecs(pd.concat(verdicts(1, r, 0, 10, regime=g, dataset=d) for g, d, r in cells)))
    assert table.query("contrast == 'guided_to_standard' and dataset == 'overall'").ratio.item() == pytest.approx(2)
    assert table.query("contrast == 'visual_to_textual_gap'").difference.tolist() == pytest.approx([0.4, 0.6])


def test_majority_and_fleiss_kappa():
    votes = np.array([[1, 1, 0, 0, 1, 1, np.nan], [1, 1, 0, 0, 0, np.nan, np.nan], [1, 0, 0, 0, 0, 0, np.nan]])
    np.testing.assert_array_equal(majority(votes), [1, 1, 0, 0, 0, np.nan, np.nan])
    # Agreement by item is 1, 1/3, 1, 1, 1/3, and 6 of the 15 votes are ayes.
    kappa = (11 / 15 - (0.4**2 + 0.6**2)) / (1 - (0.4**2 + 0.6**2))
    assert agreement(votes) == pytest.approx({"items": 5, "unanimity": 0.6, "kappa": kappa})


def test_the_interval_has_width_when_no_scene_abstains_on_its_void_alone():
    table = verdicts(0.7, 0, 0, 10)
    table.loc[[9, 19], "abstained"] = True
    row = interp.pecs(table).iloc[0]
    assert row.pecs == row.low == 0 and row.high > 0.1


def test_intervals_cover_a_small_score_on_few_scenes():
    rng, parts = np.random.default_rng(0), []
    for number in range(100):
        table, draw = verdicts(0, 0, 0, 12, dataset=str(number)), rng.random(12)
        table["abstained"] = np.concatenate([draw < 0.3, draw < 0.4])
        table.loc[:11, "correct"] = draw >= 0.3
        parts.append(table)
    scores = interp.pecs(pd.concat(parts))[:-1]
    assert ((scores.low <= 0.07) & (scores.high >= 0.07)).mean() >= 0.93


def test_a_rates_interval_is_that_of_its_beta_distributions_and_copies_of_a_scene_add_nothing():
    table = verdicts(0.7, 0.5, 0, 20)
    expected = [scipy.stats.beta.ppf(0.025, 14, 6.5), scipy.stats.beta.ppf(0.975, 14.5, 6)]
    for copies in (1, 5):
        row = interp.pecs(pd.concat(table.assign(id=table.id + 100 * k) for k in range(copies))).iloc[0]
        assert [row.accuracy_low, row.accuracy_high] == pytest.approx(expected, abs=0.015)


def test_the_low_end_of_pecs_takes_the_worst_of_each_rate():
    row = interp.pecs(verdicts(0.75, 1, 0.25, 8)).iloc[0]
    # Six scenes have a right control and two an abstention. Half a scene is unseen, and fails in every way.
    right, abstained, unseen = np.random.default_rng(0).dirichlet([6, 2, 0.5], 100_000).T
    draws = right * np.maximum((right + abstained) - (abstained + unseen), 0)
    assert row.low == pytest.approx(np.percentile(draws, 2.5), abs=0.015)


def test_a_decoy_dataset_has_its_own_row_and_no_part_in_any_overall_figure():
    def run(regime, recall):
        rates = {"a": (1, recall, 0), "b": (0.5, 0.2, 0), "a_decoy": (0.5, recall, 0.5), "c_decoy": (1, 0.4, 0)}
        return [verdicts(*each, 10, dataset=name, regime=regime, kind="k") for name, each in rates.items()]

    table = pd.concat([*run("standard", 0.6), *run("guided", 0.9)]).assign(response="Red.", question="Which?")
    scores = interp.pecs(table).query("regime == 'standard'").set_index("dataset")
    assert scores.pecs.to_dict() == pytest.approx(
        {"a": 0.6, "b": 0.1, "a_decoy": 0.05, "c_decoy": 0.4, "overall": (0.6 + 0.1 + 0.4) / 3}
    )
    assert scores.voids["overall"] == 30
    assert interp.pecs_by(table, "kind").pecs[4] == scores.pecs["overall"]
    assert interp.recall_ratio(table).ratio.iloc[-1] == pytest.approx(1.5 / 1.2)
    votes = {f"{name}_{seat}": table[name] for name in ("abstained", "correct") for seat in (1, 2)}
    assert interp.panel_agreement(table.assign(**votes))["items"].tolist() == [140, 80]


@pytest.mark.parametrize("seed", range(4))
def test_the_range_of_pecs_is_that_of_every_way_to_settle_the_unsettled_verdicts(seed):
    rng = np.random.default_rng(seed)
    cells = list(product("ab", (0, 1)))
    table = pd.concat([verdicts(0.6, 0.8, 0.2, 5, dataset=name, repeat=k) for name, k in cells], ignore_index=True)
    table.loc[rng.choice(40, 2), ["abstained", "correct"]] = False
    guessed = rng.choice(40, 5, replace=False)
    table["unsettled"] = table.index.isin(guessed)
    outcomes = table[["abstained", "correct"]].fillna(False).to_numpy(bool)
    found = []
    for settled in product([(False, False), (False, True), (True, False)], repeat=len(guessed)):
        outcomes[guessed] = settled
        abstained, correct = outcomes.reshape(2, 2, 2, 5, 2).mean(axis=3).transpose(3, 2, 0, 1)
        by_dataset = (correct[0] * np.maximum(abstained[1] - abstained[0], 0)).mean(axis=1)
        found.append([*by_dataset, by_dataset.mean()])
    scores = interp.pecs(table)
    np.testing.assert_allclose(scores.unsettled_low, np.min(found, axis=0))
    np.testing.assert_allclose(scores.unsettled_high, np.max(found, axis=0))
