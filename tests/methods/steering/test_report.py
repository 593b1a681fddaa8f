"""The sentences in which the steering study states its findings."""

import numpy as np
import pandas as pd
import pytest
from sentences import assert_says, figures

from interp.methods.steering.report import steering_sections
from interp.report.findings import Findings

SAME = {"source": "wall", "target": "premise", "direction_regime": "standard", "regime": "standard", "layer": 7}
SAME |= {"tokens": "all"}
DOSES = [
    ("void", "void", 0.0, 0.0, 0.5, 0.0),
    ("void", "void", 0.4, -2.0, 0.25, 0.0),
    ("control", "void", 0.0, 0.0, 0.1, 0.02),
    ("control", "void", 0.2, 9.0, 0.9, 0.5),
    ("control", "void", 0.4, 3.0, 0.6, 0.2),
    ("control", "random", 0.0, 0.0, 0.1, 0.02),
    ("control", "random", 0.4, -0.2, 0.0, 0.7),
]
DOSE_AND_LAYER = "0.4 7"
CONTROLS = f"{DOSE_AND_LAYER} +3.0 +2.5 +4.0"
RANDOM = "-0.2 -0.7 +0.8"
JUDGED = "10% 60% 2% 20%"


@pytest.fixture
def dose():
    table = pd.DataFrame(DOSES, columns=["condition", "direction", "alpha", "shift", "abstention", "degenerate"])
    unread = dict.fromkeys(["low", "high", "margin", "wrong_way", "cut_off", "missing"], 0)
    unread |= {"accuracy": np.nan, "p_value": np.nan}
    return table.assign(shift_low=table["shift"] - 0.5, shift_high=table["shift"] + 1, n=30, **SAME, **unread)


def sections(dose, projection=None, **settings):
    tables = {
        "dose_response": dose,
        "projection": dose if projection is None else projection,
        "steered_responses": dose.assign(id="1", draw=0, question="?", unit="relative", response="Red"),
        "tokens": dose.assign(effect="raised", rank=1, token="no"),
    }
    settings = {"random_directions": 3, "max_new_tokens": 16, "judges": ["rules"], "only_unsettled": False} | settings
    return steering_sections(Findings(study="steer", title="", model=None, settings=settings, tables=tables))


def test_the_finding_is_the_largest_dose_on_controls_beside_random_directions(dose):
    (section,) = sections(dose)
    assert_says(section.title, "premise")
    assert figures(section.finding) == f"{CONTROLS} {RANDOM} {JUDGED}"
    assert_says(section.finding, "wall", "controls", "at random", "abstention", "degenerate")


def test_what_was_not_measured_is_not_stated(dose):
    assert figures(sections(dose.query("direction == 'void'"))[0].finding) == f"{CONTROLS} {JUDGED}"
    for unjudged in (0.0, 0.4):
        partly = dose.assign(abstention=dose.abstention.mask(dose.alpha == unjudged))
        assert figures(sections(partly)[0].finding) == f"{CONTROLS} {RANDOM}"
    finding = sections(dose.query("condition == 'void'").assign(shift_low=np.nan))[0].finding
    assert figures(finding) == f"{DOSE_AND_LAYER} -2.0 50% 25% 0% 0%" and "voids" in finding


def test_each_source_has_a_sentence_and_each_regime_a_section(dose):
    two_sources = pd.concat([dose, dose.assign(source="fog", layer=3)])
    standard, guided = sections(pd.concat([two_sources, dose.assign(regime="guided", shift=5.0)], ignore_index=True))
    assert_says(standard.finding, "wall", "layer 7", "+3.0", "fog", "layer 3", "+3.0")
    assert_says(guided.title, "premise", "under guided", "from standard")
    assert "+5.0" in guided.finding and "fog" not in guided.finding
    assert [section.pictures[0].name for section in (standard, guided)] == ["dose_response", "dose_response_2"]


def test_the_caveats_follow_the_size_of_the_study(dose):
    assert [*map(figures, sections(dose, random_directions=10)[0].caveats[1:])] == ["16"]
    few = sections(dose.assign(n=[29, *[40] * 6]))[0].caveats[1:]
    assert [*map(figures, few)] == ["3", "16", "29"] and "too few" in few[0]
    unmeasured = sections(dose, random_directions=0, max_new_tokens=0)[0].caveats[1:]
    assert [each[:7] for each in unmeasured] == ["No rand", "No text"]


def controls(p_values, accuracy=(1, 1, 1), degenerate=0.0, abstention=0.0):
    rows = {"alpha": [0, 0.2, 0.8], "p_value": [np.nan, *p_values], "accuracy": accuracy, "degenerate": degenerate}
    unread = dict.fromkeys(["low", "high", "margin", "shift", "shift_low", "shift_high", "wrong_way", "cut_off"], 0.0)
    about = {"condition": "control", "direction": "void", "abstention": abstention, "missing": 0, "n": 30}
    return pd.DataFrame(rows).assign(**SAME, **unread, **about)


def concluded(dose, **settings):
    return sections(dose, **settings)[0].conclusion


def test_an_effect_is_stated_only_where_it_passes_its_test_for_the_number_of_doses_and_paths():
    assert "steering raises" in (text := concluded(controls([0.001, 0.06]))) and "at α = 0.2. " in text
    assert "No dose was found" in concluded(controls([0.03, 0.5]))
    two_paths = pd.concat([controls([0.001, 0.001]), controls([0.5, 0.001]).assign(target="fog")], ignore_index=True)
    assert_says(concluded(two_paths), "α = 0.2", "1 of 2 paths", "α = 0.8")
    untested = concluded(controls([np.nan] * 2), random_directions=2)
    assert "not tested" in untested and "2 were run" in untested and "raises" not in untested


@pytest.mark.parametrize("damage", [{"accuracy": [1, 0.9, 0.1]}, {"degenerate": [0, 0, 0.4]}])
def test_a_dose_that_breaks_the_text_is_no_finding(damage):
    text = concluded(controls([0.5, 0.001], **damage))
    assert "No dose was found" in text and "breaks" in text and "at α = 0.8." in text


def test_answers_that_become_abstentions_are_not_broken_and_unread_ones_are_not_whole():
    assert "breaks" not in concluded(controls([0.5, 0.001], accuracy=[1, 0.9, 0.1], abstention=[0, 0, 0.8]))
    assert "No text was generated" in concluded(controls([0.001] * 2, np.nan, np.nan, np.nan))


def test_abstentions_under_the_projection_and_on_voids_are_counted_too():
    silent = controls([0.5, 0.5])
    assert "On controls the model never abstains" in concluded(silent)
    text = concluded(silent, projection=silent.assign(abstention=[0, 0, 0.25]))
    assert "never" not in text
    assert_says(text, "0%", "added", "25%", "projected out")
    with_random = pd.concat([silent, silent.assign(direction="random", abstention=[0, 0, 0.08])], ignore_index=True)
    assert "8% under random directions" in concluded(with_random)
    with_voids = pd.concat([silent, silent.assign(condition="void", abstention=[0.5, 0.2, 0])], ignore_index=True)
    assert_says(concluded(with_voids), "voids", "50% unsteered", "20%", "subtracted")


def test_responses_that_were_cut_off_are_a_caveat():
    assert any("Up to 40%" in each for each in sections(controls([1, 1]).assign(cut_off=[0, 0, 0.4]))[0].caveats)


def test_a_rate_that_no_dose_changes_is_stated_and_not_drawn(dose):
    _, effects = sections(dose)[0].pictures
    assert [panel.keywords["measure"] for panel in effects.panels] == ["abstention", "degenerate"]
    assert_says(effects.caption, "cut off is 0%", "wrong way is 0%")
