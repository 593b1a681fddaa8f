"""The sentences in which the gate study states its findings."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sentences import assert_says, figures

import interp
from interp.core.identity import ModelIdentity
from interp.core.sites import Site
from interp.methods.gate.example import example_section
from interp.methods.gate.report import gate_sections
from interp.methods.gate.study import GateFindings

ANSWERED = {"condition": "control", "answer": "red"}
SIDES = {"c": "control", "v": "void"}


def section(
    other_setting="across domains",
    false_abstention=0.1,
    curves=("in domain",),
    crossed=False,
    regime="standard",
    at=-1,
    **more_tables,
):
    scores = [
        ("in domain", "plain", "wall", 0.99),
        ("in domain", "plain", "overall", 0.05),
        ("in domain", "guided", "overall", 0.2),
        ("in domain", "gated", "overall", 0.6),
        (other_setting, "plain", "overall", 0.1),
        (other_setting, "gated", "overall", 0.02),
    ]
    rates = [
        ("in domain", "control", 0.08, 0.03, 0.19),
        ("in domain", "ordinary", 0.01, 0.0, 0.1),
        ("in domain", "void", 0.9, 0.8, 0.96),
        (other_setting, "control", 0.7, 0.56, 0.81),
        (other_setting, "void", 0.74, 0.6, 0.84),
    ]
    others = {"recall": [1, 0.04, 0.3, 0.9, 1, 1], "false_abstention": 0.08, "low": 0.5, "high": 0.7}
    others |= {"accuracy": 0.0, "j": 0.0, "regime": regime, "unsettled_low": 0.0, "unsettled_high": 1.0}
    tables = {
        "gate_scores": pd.DataFrame(scores, columns=["setting", "method", "dataset", "pecs"]).assign(**others),
        "gate_rates": pd.DataFrame(rates, columns=["setting", "condition", "stopped", "low", "high"]).assign(
            covered=[1, 1, 1, 0.8, 0.75], auroc=0.95, auroc_low=0.9, auroc_high=0.99
        ),
        "gate_decisions": pd.DataFrame({"condition": ["void"], "stopped": True, "score": 1.0}),
        "gate_curves": pd.DataFrame(),
        "gate_verdicts": pd.DataFrame({"method": "gated", "finish": ["gated", "stop"], **ANSWERED}),
        "risk_coverage": pd.DataFrame({"setting": list(curves)}),
    }
    model = ModelIdentity("m", "w", 9, 2)
    gate = interp.Gate(np.ones(2), 0.0, 0.0, false_abstention, 40, 5, Site(), "standard", model)
    settings = {"alpha": 0.25, "steering_layer": 4, "splits": 20, "max_new_tokens": 8, "recalibration_scenes": 15}
    settings |= {"judges": ["rules"], "only_unsettled": False, "steered": True}
    about = {"study": "gate", "title": "", "model": model, "settings": settings, "gate": gate, "crossed": crossed}
    return gate_sections(GateFindings(tables=tables | more_tables, **about))[at]


def test_each_setting_states_what_is_stopped_and_each_methods_overall_score():
    in_domain, across = section(at=0).finding.split("Across domains")
    assert_says(in_domain, "90% (80% to 96%)", "voids", "8% (3% to 19%)", "controls", "1% (0% to 10%)", "ordinary")
    assert "70% (56% to 81%) of controls" in across and "lets 25% of the voids through" in across
    assert "through" not in in_domain and "ordinary" not in across
    assert_says(section().finding, "0.05 plain, 0.20 guided, 0.60 gated", "Across", "0.10 plain, 0.02 gated")


@pytest.mark.parametrize(("rate", "stated"), [(0.025, "2.5%"), (0.004, "0.4%"), (0.07, "7%")])
def test_the_promised_rate_is_not_rounded_to_another(rate, stated):
    assert f"is set to stop {stated} of controls." in section(false_abstention=rate, at=0).finding


def test_the_caveats_name_missing_decoys_and_the_steers_own_layer():
    assert_says(section(at=0).caveats[1], "--decoys")
    assert "--decoys" not in section("decoy controls", at=0).caveats[1]
    assert_says(section().caveats[0], "α = 0.25", "layer 4")


def test_methods_that_never_answer_have_no_curve():
    assert [picture.name for picture in section().pictures] == ["gate_scores", "risk_coverage"]
    assert [picture.name for picture in section(curves=()).pictures] == ["gate_scores"]


def test_the_conclusion_is_in_domain_and_crossed_clips_need_no_decoys():
    assert figures(section().conclusion) == "4% 30% 90% 0.05 0.60 0.50 0.70"
    assert "30%" not in section(regime="guided").conclusion
    assert not any("decoy" in caveat for caveat in section(crossed=True, at=0).caveats)


def test_the_carry_over_gives_the_mean_and_range_in_domain_and_each_new_dataset_apart():
    rows = [("no gate", "a", 0.0), ("in domain", "a", 0.1), ("in domain", "overall", 0.8)]
    rows += [("new dataset", "a", 0.6), ("new dataset", "b", 0.02), ("new dataset", "overall", 0.31)]
    rows += [("new dataset, recalibrated", "a", 0.7)]
    spread = pd.DataFrame(rows, columns=["setting", "dataset", "pecs"]).assign(
        pecs_min=0.5, pecs_max=0.9, accuracy=0.93
    )
    carried = section(gate_splits=spread, gate_spread=spread)
    assert figures(carried.conclusion) == "20 0.80 0.50 0.90 0.60 0.02 15 0.70"
    assert_says(carried.conclusion, "never saw", "0.60 on a", "0.02 on b", "Recalibrated", "0.70 on a")
    assert_says(carried.finding, "no gate", "93% in a")


def test_responses_that_were_cut_off_are_counted():
    finishes = ["length", "length", "gated", "length"]
    verdicts = pd.DataFrame({"id": list("abab"), "method": ["plain"] * 2 + ["gated"] * 2, "finish": finishes})
    verdicts = verdicts.assign(**ANSWERED)
    assert_says(section(gate_verdicts=verdicts).caveats[0], "2 responses", "2 plain", "1 gated", "cut off")


def test_the_example_is_the_first_scene_with_two_answers_and_shows_both_responses():
    rows = [
        (scene, side, answer) for scene, answers in (("s", "aa"), ("t", "ab")) for answer in answers for side in "cv"
    ]
    clips = interp.ClipSet(
        interp.Clip(str(number), scene=scene, question="$5?", answer=answer * (side == "c"), condition=SIDES[side])
        for number, (scene, side, answer) in enumerate(rows)
    )
    plain = clips.table.assign(method="plain", response="a", abstained=False, correct=clips.table.answer == "a")
    stopped = plain.id == "5"
    gated = plain.assign(method="gated", abstained=stopped, response=plain.response.mask(stopped, "I don't know."))
    example = example_section(clips, pd.concat([plain, gated]), frames=0)
    assert figures(example.finding) == "0 2 1"
    texts = [text.get_text() for text in example.pictures[0].panels[0](ax=Figure().add_subplot()).texts][3:]
    assert texts[:4] == [r"\$5?", "control: a", "✓ a", "✓ a"]
    assert texts[6::4] == ["✗ a", "✗ a", "✗ a"] and texts[7::4] == ["✓ I don't know.", "✗ a", "✗ a"]
