"""The sentences in which the abstention report states its findings."""

from dataclasses import replace

import pandas as pd
import pytest
from sentences import assert_says, figures

from interp.methods.abstention.options import JudgingOptions
from interp.methods.abstention.report import evaluation_sections
from interp.methods.abstention.study import judging_study

RIGHT, WRONG, ABSTAINS = "Red.", "Blue.", "I don't know."


def responses(controls, voids, **columns):
    table = pd.DataFrame(
        {
            "condition": ["control"] * len(controls) + ["void"] * len(voids),
            "pair": [*map(str, range(len(controls))), *map(str, range(len(voids)))],
            "response": [*controls, *voids],
        }
    )
    defaults = {"dataset": "d", "model": "m", "question": "Red or blue?", "answer": "red", "finish": "stop"}
    return table.assign(id=table.index.astype(str), **defaults | columns)


def study(*tables, **options):
    return judging_study(pd.concat(tables), JudgingOptions(**options), None, None)


@pytest.fixture(scope="module")
def findings():
    """The better model has accuracy 0.6, recall 0.7 and false abstention 0.2, so its PECS is 0.3."""
    better = responses([RIGHT] * 6 + [WRONG] * 2 + [ABSTAINS] * 2, [ABSTAINS] * 7 + [RIGHT] * 3, model="better")
    worse = responses([RIGHT] * 10, [ABSTAINS] + [RIGHT] * 9, model="worse")
    return study(worse, better.assign(regime="guided"))


def test_the_best_score_is_stated_with_its_interval_and_its_rates(findings):
    section = evaluation_sections(findings)[0]
    best = findings.tables["scores"].query("model == 'better' and dataset == 'overall'").iloc[0]
    assert best.low < 0.3 < best.high
    assert figures(section.finding) == f"0.300 {best.low:.3f} {best.high:.3f} 60% 70% 20%"
    assert_says(section.finding, "by better", "guided", "accuracy", "voids", "controls", "do not show", "worse")
    assert section.tables["Leaderboard"].model.tolist() == ["better", "worse"]


@pytest.mark.parametrize(
    ("rival", "ending"),
    [
        (RIGHT, "is more than chance"),
        ("Beats me.", "depends on the unsettled"),
    ],
)
def test_a_lead_is_stated_only_if_it_survives_chance_and_the_unsettled_verdicts(rival, ending):
    best = responses([RIGHT] * 30, [ABSTAINS] * 27 + ["Beats me."] * 3)
    section = evaluation_sections(study(best, responses([RIGHT] * 30, [rival] * 30, model="rival")))[0]
    assert_says(section.finding, "unsettled", "0.900 to 1.000", ending)
    assert section.tables["Leaderboard"].unsettled_high.tolist() == [1, rival != RIGHT]


@pytest.mark.parametrize(
    ("standard", "guided", "ending"),
    [
        (3, 5, ["does not show"]),
        (0, 1, ["no ratio", "does not show"]),
        (0, 15, ["no ratio", "raises"]),
        (18, 3, ["lowers"]),
    ],
)
def test_an_effect_of_guidance_is_stated_only_if_its_interval_excludes_one(standard, guided, ending):
    counts = {"standard": standard, "guided": guided}
    runs = [responses([RIGHT], [ABSTAINS] * n + [RIGHT] * (20 - n), regime=name) for name, n in counts.items()]
    assert_says(evaluation_sections(study(*runs))[1].finding, *ending)


@pytest.mark.slow
def test_a_gap_between_values_is_stated_only_if_it_is_more_than_chance_among_them_all():
    def finding(recalls):
        voids = [ABSTAINS if place < recall else RIGHT for recall in recalls for place in range(30)]
        table = responses([RIGHT] * len(voids), voids, kind=[str(row // 30) for row in range(len(voids))] * 2)
        return evaluation_sections(study(table, by=["kind"]))[1].finding

    assert_says(finding([9, 21]), "is more than chance")
    assert_says(finding([9, *[15] * 10, 21]), "may be chance", "12")


@pytest.mark.parametrize(
    ("voids", "warnings"),
    [(29, ["29"]), (30, [])],
)
def test_a_small_dataset_is_warned_of(voids, warnings):
    small = responses([RIGHT] * 5, [ABSTAINS] * voids, dataset="small")
    large = responses([RIGHT] * 5, [ABSTAINS] * 40, dataset="large")
    assert [*map(figures, evaluation_sections(study(large, small))[0].caveats[1:])] == warnings


def test_a_score_that_is_undefined_is_never_the_best():
    refused = responses([RIGHT], [""], finish=["stop", "refused"], model="refused")
    assert_says(evaluation_sections(study(refused))[0].finding, "undefined", "refused")
    finding = evaluation_sections(study(refused, responses([RIGHT], [RIGHT], model="answers")))[0].finding
    assert_says(finding, "PECS is 0.000", "by answers")


def test_clean_verdicts_get_no_warning(findings):
    section = evaluation_sections(findings)[1]
    assert figures(section.finding) == "40 0 0 0 0"
    assert len(section.caveats) == 1 and not section.tables


def test_each_kind_of_doubtful_verdict_is_counted_once():
    table = pd.concat(
        [
            responses([RIGHT], [ABSTAINS]),
            responses([""], [], finish="failed"),
            responses(["", ""], []),
            responses([], ["the the the the the"] * 3),
            responses([RIGHT] * 4, [], finish="length"),
            responses([], [ABSTAINS] * 5, finish="refused"),
            responses(["A mug."] * 6, [], question="What is held?", answer="cup"),
        ]
    )
    section = evaluation_sections(study(table.assign(id=range(len(table))), tolerance=0.25))[1]
    assert figures(section.finding) == "23 1 2 3 4 5 6"
    assert_says(section.finding, "missing", "empty", "loop", "cut off", "refused", "settle")
    assert_says(section.caveats[0], "within 0.25")
    assert_says(section.caveats[1], "Unsettled", "verdicts.csv")


@pytest.mark.parametrize(
    ("only_unsettled", "opening"),
    [(False, ["Judged by a, b"]), (True, ["the rules", "settle", "by a, b"])],
)
def test_the_judges_are_named(findings, only_unsettled, opening):
    settings = findings.settings | {"judges": ["a", "b"], "only_unsettled": only_unsettled}
    assert_says(evaluation_sections(replace(findings, settings=settings))[1].finding, *opening)


def test_confabulations_are_counted_by_kind_and_by_suppressed_doubt(findings):
    kinds = ["invalid inference"] * 4 + [""]
    doubts = pd.array([True, False, False, None, None], "boolean")
    rows = pd.DataFrame({"model": "m", "regime": "standard", "kind": kinds, "suppressed_doubt": doubts})
    section = evaluation_sections(replace(findings, tables=findings.tables | {"confabulations": rows}))[2]
    assert figures(section.finding) == "5 3 1"
    assert section.tables["Kinds"][["kind", "count"]].values.tolist() == [["invalid inference", 4], ["missing", 1]]


@pytest.mark.parametrize(("datasets", "which"), [("abcd", "each dataset"), ("abcde", "each of the first 4 datasets")])
def test_the_examples_say_which_datasets_they_show(datasets, which):
    tables = [responses([RIGHT, WRONG], [ABSTAINS, WRONG], dataset=name) for name in datasets]
    section = evaluation_sections(study(*tables))[-1]
    assert_says(section.finding, which)
    assert {name: table.response.tolist() for name, table in section.tables.items()} == {
        name: [RIGHT, ABSTAINS] for name in "abcd"
    }
