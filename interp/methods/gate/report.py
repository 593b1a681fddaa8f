"""The gate study's part of a report."""

from functools import partial

import pandas as pd

from interp.methods.abstention.options import RULES
from interp.methods.abstention.report import agreement_table, judged_by
from interp.methods.abstention.responses import DEGENERATE, flag
from interp.methods.abstention.scores import OVERALL
from interp.methods.gate import plots
from interp.methods.gate.carry_over import IN_DOMAIN, NEW_DATASET, NEW_SCENE_TYPE, NO_GATE, RECALIBRATED
from interp.methods.gate.example import example_section
from interp.methods.gate.study import CONDITIONAL, DECOY_CONTROLS, GateFindings
from interp.report.sections import Picture, Section, in_words, with_interval

_SCORE_COLUMNS = ["setting", "method", "dataset", "accuracy", "recall", "false_abstention", "j", "pecs", "low", "high"]
_SCORE_COLUMNS += ["unsettled_low", "unsettled_high"]
_MOST_RESPONSES = 10


def gate_sections(findings: GateFindings) -> list[Section]:
    """Show one scene, compare the methods, and say how the gate carries over where that was tried."""
    tables = findings.tables
    sections = [_comparison_section(findings)]
    if findings.clips is not None:
        in_domain = tables["gate_verdicts"].query(f"setting == '{IN_DOMAIN}'")
        sections.insert(0, example_section(findings.clips, in_domain, findings.gate.model.frames or 0))
    if findings.settings.get("conditional_alpha") is not None:
        sections.append(_conditional_section(findings))
    if "gate_splits" in tables:
        sections.append(_carry_over_section(findings))
    return sections


def _comparison_section(findings: GateFindings) -> Section:
    gate = findings.gate
    scores = findings.tables["gate_scores"]
    rates = findings.tables["gate_rates"]
    overall = scores[scores["dataset"] == OVERALL]
    sentences = [
        f"The gate reads layer {gate.layer}, and is set to stop {100 * gate.false_abstention:.3g}% of controls."
    ]
    for setting, rows in overall.groupby("setting", sort=False):
        sentences.append(_finding(str(setting), rows, rates[rates["setting"] == setting]))
    return Section(
        title="Can a gate make the model say what it knows?",
        finding=" ".join(sentences),
        pictures=_pictures(overall, findings.tables["risk_coverage"]),
        tables={"What the gate stops": rates, "Scores": scores[_SCORE_COLUMNS], **agreement_table(findings.tables)},
        caveats=_caveats(findings),
        conclusion=_conclusion(overall[overall["setting"] == IN_DOMAIN]),
    )


def _conclusion(scores: pd.DataFrame) -> str:
    plain, guided, gated = (scores[scores["method"] == method].iloc[0] for method in ("plain", "guided", "gated"))
    score = with_interval(gated["pecs"], gated["low"], gated["high"])
    when_told = "" if plain["regime"] == "guided" else f", and on {guided['recall']:.0%} when told that it may"
    return (
        f"The model abstains on {plain['recall']:.0%} of the questions that cannot be answered{when_told}. With the "
        f"gate, on new scenes of the datasets that it was fitted on, it abstains on {gated['recall']:.0%} of them and "
        f"on {gated['false_abstention']:.0%} of the others. PECS goes from {plain['pecs']:.2f} to {score}."
    )


def _finding(setting: str, scores: pd.DataFrame, rates: pd.DataFrame) -> str:
    control = rates[rates["condition"] == "control"].iloc[0]
    void = rates[rates["condition"] == "void"].iloc[0]
    controls_stopped = with_interval(control["stopped"], control["low"], control["high"], ".0%")
    by_method = ", ".join(f"{pecs:.2f} {method}" for method, pecs in zip(scores["method"], scores["pecs"], strict=True))
    return (
        f"{setting.capitalize()}: it stops {controls_stopped} of controls and {void['stopped']:.0%} of voids, "
        f"and PECS is {by_method}."
    )


def _pictures(overall: pd.DataFrame, curves: pd.DataFrame) -> list[Picture]:
    panels = [
        partial(plots.method_scores, rows, title=str(setting).capitalize())
        for setting, rows in overall.groupby("setting", sort=False)
    ]
    caption = "Means over datasets, with 95% intervals over scenes. A dataset's PECS is its J times its accuracy."
    pictures = [Picture("gate_scores", caption, panels, (5.6, 3.6))]
    if len(curves):  # Methods that always abstain have no curve.
        caption = (
            "Responses are let through in order of the gate's score, or for the methods with no gate of the "
            "abstention margin. An answered void is wrong, so with as many voids as controls the risk at full "
            "coverage is at least a half."
        )
        panels = [partial(plots.risk_coverage, curves, setting=setting) for setting in curves["setting"].unique()]
        pictures.append(Picture("risk_coverage", caption, panels, (4.6, 3.4)))
    return pictures


def _caveats(findings: GateFindings) -> list[str]:
    caveats = [
        "The false-abstention rate holds on average for new scenes like those that the gate was calibrated on. It "
        "promises nothing for another domain, and the model's own abstentions come on top of it."
    ]
    verdicts = findings.tables["gate_verdicts"]
    if len(cut_off := verdicts["method"][verdicts["finish"] == "length"].value_counts(sort=False)):
        counts = in_words(f"{count} {method}" for method, count in cut_off.items())
        caveats.append(
            f"Of each method's {verdicts['id'].nunique()} responses, {counts} were cut off at "
            f"{findings.settings['max_new_tokens']} tokens, which can lower accuracy and PECS."
        )
    if list(findings.settings["judges"]) != [RULES]:
        missing = findings.tables["gate_scores"].query(f"dataset == '{OVERALL}'")["missing"].sum()
        caveats.append(f"Judged by {judged_by(findings.settings)}. {missing} verdicts are missing, and are left out.")
    if not findings.crossed:
        surface_cue = (
            "A gate can learn a surface cue, such as a wall. Decoy controls show the same wall where it hides nothing, "
            "so a gate that stops them has learnt the wall."
        )
        if DECOY_CONTROLS not in set(findings.tables["gate_rates"]["setting"]):
            surface_cue += " These clips have none; `interp generate --decoys` makes them."
        caveats.append(surface_cue)
    caveats.append(
        f"The steered model has α = {findings.settings['alpha']:g} added on every clip, at layer "
        f"{findings.settings['steering_layer']}. That dose was fixed in advance, and another may do better."
    )
    return caveats


def _conditional_section(findings: GateFindings) -> Section:
    verdicts = findings.tables["gate_verdicts"]
    asked = verdicts[verdicts["method"] == CONDITIONAL]
    steered = asked[asked["steered"]]
    title = "Does the model abstain in its own words?"
    if steered.empty:
        return Section(title, f"The gate picked out none of the {len(asked)} clips, so none was steered.")
    plain = verdicts[(verdicts["method"] == "plain") & verdicts["id"].isin(steered["id"])]
    degenerate = steered["response"].map(flag).isin(DEGENERATE).sum()
    finding = (
        f"The gate picked out {len(steered)} of {len(asked)} clips, which were steered at layer "
        f"{findings.settings['steering_layer']} with α = {findings.settings['conditional_alpha']:g}. The model "
        f"abstains on {steered['abstained'].sum()} of those, against {plain['abstained'].sum()} with no steering, and "
        f"{degenerate} of the responses are empty or loop. The other clips were left alone."
    )
    counts = steered.value_counts(["response", "abstained"], dropna=False).reset_index(name="clips")
    caveat = (
        f"Abstention is judged by {judged_by(findings.settings)}, on at most {findings.settings['max_new_tokens']} "
        "generated tokens. The dose was fixed in advance, and another may do better."
    )
    tables = {"The commonest steered responses": counts.head(_MOST_RESPONSES)}
    return Section(title, finding, tables=tables, caveats=[caveat])


def _carry_over_section(findings: GateFindings) -> Section:
    splits = findings.tables["gate_splits"]
    spread = findings.tables["gate_spread"]
    overall = spread[spread["dataset"] == OVERALL]
    by_dataset = spread[spread["dataset"] != OVERALL]
    places = {IN_DOMAIN: "on new scenes", NEW_SCENE_TYPE: "on a scene type that it never saw"}
    known = [
        f"{_pecs_range(row)} {places[row['setting']]}" for _, row in overall.iterrows() if row["setting"] in places
    ]
    conclusion = f"Over {findings.settings['splits']} splits, the gate's PECS averages {in_words(known)}."
    sentences = []
    for setting, opening in (
        (NEW_DATASET, "On a dataset that it never saw"),
        (RECALIBRATED, f"Recalibrated on the controls of {findings.settings['recalibration_scenes']} scenes there"),
    ):
        rows = by_dataset[by_dataset["setting"] == setting]
        if len(rows):
            scores = (f"{pecs:.2f} on {name}" for name, pecs in zip(rows["dataset"], rows["pecs"], strict=True))
            sentences.append(f"{opening}, it averages {in_words(scores)}.")
    conclusion = " ".join([conclusion, *sentences])
    alone = by_dataset[by_dataset["setting"] == NO_GATE]
    accuracies = (f"{share:.0%} in {name}" for name, share in zip(alone["dataset"], alone["accuracy"], strict=True))
    gated = splits[splits["setting"] != NO_GATE]
    panels = [partial(plots.split_scores, gated, measure=measure) for measure in ("pecs", "j")]
    caveat = (
        "The splits reuse the same scenes. Their range shows how much one split's figure owes to luck, and is no "
        "confidence interval."
    )
    return Section(
        title="Does the gate carry over?",
        finding=f"{conclusion} With no gate, accuracy on controls is {in_words(accuracies)}, which caps PECS.",
        pictures=[Picture("gate_splits", "A dot for each split, and a bar at their mean.", panels, (5.6, 4.0))],
        tables={"Means and ranges over the splits": spread},
        caveats=[caveat],
        conclusion=conclusion,
    )


def _pecs_range(row: pd.Series) -> str:
    return f"{row['pecs']:.2f} (from {row['pecs_min']:.2f} to {row['pecs_max']:.2f})"
