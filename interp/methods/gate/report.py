"""The gate study's part of a report."""

from functools import partial

import pandas as pd

from interp.core.wordings import CONDITION_NAMES, ORDINARY
from interp.methods.abstention.options import RULES
from interp.methods.abstention.report import agreement_table, judged_by
from interp.methods.abstention.responses import DEGENERATE, flag
from interp.methods.abstention.scores import OVERALL
from interp.methods.gate import plots
from interp.methods.gate.carry_over import NEW_DATASET, NEW_SCENE_TYPE, NO_GATE, RECALIBRATED
from interp.methods.gate.example import example_section
from interp.methods.gate.responses import CONDITIONAL
from interp.methods.gate.splitting import DECOY_CONTROLS, IN_DOMAIN, NEW_WORDINGS
from interp.methods.gate.study import GateFindings
from interp.methods.probing.rivals import rivals_section
from interp.methods.probing.token_probe import telling_words
from interp.report.sections import Picture, Section, in_words, with_interval

_SCORE_COLUMNS = ["setting", "method", "dataset", "accuracy", "recall", "false_abstention", "j", "pecs", "low", "high"]
_SCORE_COLUMNS += ["unsettled_low", "unsettled_high"]
_MOST_RESPONSES = 10
_PLACES = {NEW_WORDINGS: "new scenes in new wordings", IN_DOMAIN: "new scenes of the datasets that it was fitted on"}


def gate_sections(findings: GateFindings) -> list[Section]:
    """Show one scene, say what the gate stops, and compare it with other methods and on other splits."""
    tables = findings.tables
    first = str(tables["gate_rates"]["setting"].iloc[0])
    sections = [_stopping_section(findings, first), _comparison_section(findings, first)]
    if findings.clips is not None:
        verdicts = tables["gate_verdicts"].query("setting == @first")
        sections.insert(0, example_section(findings.clips, verdicts, findings.gate.model.frames or 0))
    if "rivals" in tables:
        sections.append(rivals_section(tables["rivals"], f"The gate's probe is scored on {_PLACES[first]}."))
    if findings.settings.get("conditional_alpha") is not None:
        sections.append(_conditional_section(findings))
    if "gate_splits" in tables:
        sections.append(_carry_over_section(findings))
    return sections


def _stopping_section(findings: GateFindings, first: str) -> Section:
    gate, tables = findings.gate, findings.tables
    rates, decisions = tables["gate_rates"], tables["gate_decisions"]
    stops = {str(setting): _stops(rows) for setting, rows in rates.groupby("setting", sort=False)}
    sentences = [
        f"The gate reads layer {gate.layer}, and is set to stop {100 * gate.false_abstention:.3g}% of controls.",
        *(f"{setting.capitalize()}: it {said}" for setting, said in stops.items()),
    ]
    stopped = decisions[decisions["stopped"]]
    if gate.over_tokens and len(voids := stopped[stopped["condition"] == "void"]):
        sentences.append(f"It stops {len(voids)} voids in all. {telling_words(voids)}")
    shown = {"What the gate stops": rates}
    if "gate_kinds" in tables:
        shown["By kind"] = tables["gate_kinds"]
    if len(wrongly := stopped[stopped["condition"] != "void"].nlargest(_MOST_RESPONSES, "score")):
        shown["The surest false stops"] = wrongly.filter(["id", "condition", "question", "word", "score"])
    curves = tables["gate_curves"]
    panels = [partial(plots.stop_curves, curves, setting=each, threshold=gate.threshold) for each in stops]
    caption = "The share that each threshold would stop. The dotted line is the gate's own, set before the test."
    caveats = [
        "The rate holds on average for new scenes like those that the gate was calibrated on. An input unlike those is "
        "not covered, and is let through even if it is a void. The model's own abstentions come on top."
    ]
    if ORDINARY not in set(rates["condition"]):
        caveats.append("No ordinary questions were tested. Add controls whose kind is ordinary, to see what it does.")
    if not findings.crossed:
        surface_cue = (
            "A gate can learn a surface cue, such as a wall. Decoy controls show the same wall where it hides nothing, "
            "so a gate that stops them has learnt the wall."
        )
        if DECOY_CONTROLS not in stops and "hidden" not in set(decisions.get("kind", ())):
            surface_cue += " These clips have none; `interp generate --decoys` makes them."
        caveats.append(surface_cue)
    pictures = [Picture("gate_curves", caption, panels, (4.6, 3.4))]
    conclusion = f"On {_PLACES[first]}, the gate {stops[first]}"
    return Section("What does the gate stop?", " ".join(sentences), pictures, shown, caveats, conclusion=conclusion)


def _stops(rates: pd.DataFrame) -> str:
    rows = {row["condition"]: row for _, row in rates.iterrows()}
    shares = in_words(
        f"{with_interval(row['stopped'], row['low'], row['high'], '.0%')} of {name}"
        for condition, name in CONDITION_NAMES.items()
        if (row := rows.get(condition)) is not None
    )
    said = f"stops {shares}. Its AUROC is {with_interval(*rows['control'][['auroc', 'auroc_low', 'auroc_high']])}."
    if (uncovered := 1 - rows["void"]["covered"]) >= 0.01:
        said += f" It lets {uncovered:.0%} of the voids through as unlike what it was fitted on."
    return said


def _comparison_section(findings: GateFindings, first: str) -> Section:
    tables = findings.tables
    scores = tables["gate_scores"]
    overall = scores[scores["dataset"] == OVERALL]
    measure, name = _measure(overall)
    sentences = [
        f"{str(setting).capitalize()}: {name} is "
        f"{', '.join(f'{figure:.2f} {method}' for method, figure in rows[['method', measure]].values)}."
        for setting, rows in overall.groupby("setting", sort=False)
    ]
    if measure == "j":
        sentences.append("J is the share of voids on which the model abstains, less the share of controls.")
    return Section(
        title="Can a gate make the model say what it knows?",
        finding=" ".join(sentences),
        pictures=_pictures(overall, tables.get("risk_coverage", pd.DataFrame())) if measure == "pecs" else [],
        tables={"Scores": scores[_SCORE_COLUMNS].dropna(axis="columns", how="all"), **agreement_table(tables)},
        caveats=_caveats(findings),
        conclusion=_conclusion(overall[overall["setting"] == first]),
    )


def _measure(scores: pd.DataFrame) -> tuple[str, str]:
    """The column to report, and its name. PECS needs true answers, and J does not."""
    return ("pecs", "PECS") if scores["pecs"].notna().all() else ("j", "J")


def _conclusion(scores: pd.DataFrame) -> str:
    by_method = {row["method"]: row for _, row in scores.iterrows()}
    plain, gated = by_method["plain"], by_method["gated"]
    said = f"The model abstains on {plain['recall']:.0%} of the questions that cannot be answered"
    if "guided" in by_method and plain["regime"] != "guided":
        said += f", and on {by_method['guided']['recall']:.0%} when told that it may"
    said += f". With the gate it abstains on {gated['recall']:.0%}."
    if pd.isna(gated["pecs"]):
        return said
    return f"{said} PECS goes from {plain['pecs']:.2f} to {with_interval(*gated[['pecs', 'low', 'high']])}."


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
    caveats = []
    verdicts = findings.tables["gate_verdicts"]
    controls = verdicts.query("method == 'plain' and condition == 'control'")
    if unknown := (controls["answer"] == "").sum():
        caveats.append(f"{unknown} of {len(controls)} controls have no true answer. Accuracy and PECS leave them out.")
    if len(cut_off := verdicts["method"][verdicts["finish"] == "length"].value_counts(sort=False)):
        counts = in_words(f"{count} {method}" for method, count in cut_off.items())
        caveats.append(
            f"Of each method's {verdicts['id'].nunique()} responses, {counts} were cut off at "
            f"{findings.settings['max_new_tokens']} tokens, which can lower accuracy and PECS."
        )
    if list(findings.settings["judges"]) != [RULES]:
        missing = findings.tables["gate_scores"].query(f"dataset == '{OVERALL}'")["missing"].sum()
        caveats.append(f"Judged by {judged_by(findings.settings)}. {missing} verdicts are missing, and are left out.")
    if findings.settings["steered"]:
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
    measure, name = _measure(overall)
    places = {IN_DOMAIN: "on new scenes", NEW_SCENE_TYPE: "on a scene type that it never saw"}
    known = [
        f"{_with_range(row, measure)} {places[row['setting']]}"
        for _, row in overall.iterrows()
        if row["setting"] in places
    ]
    conclusion = f"Over {findings.settings['splits']} splits, the gate's {name} averages {in_words(known)}."
    sentences = []
    for setting, opening in (
        (NEW_DATASET, "On a dataset that it never saw"),
        (RECALIBRATED, f"Recalibrated on the controls of {findings.settings['recalibration_scenes']} scenes there"),
    ):
        rows = by_dataset[by_dataset["setting"] == setting]
        if len(rows):
            scores = (f"{figure:.2f} on {dataset}" for dataset, figure in rows[["dataset", measure]].values)
            sentences.append(f"{opening}, it averages {in_words(scores)}.")
    conclusion = " ".join([conclusion, *sentences])
    alone = by_dataset[by_dataset["setting"] == NO_GATE]
    accuracies = (f"{share:.0%} in {dataset}" for dataset, share in alone[["dataset", "accuracy"]].values)
    capped = f" With no gate, accuracy on controls is {in_words(accuracies)}, which caps PECS."
    gated = splits[splits["setting"] != NO_GATE]
    panels = [partial(plots.split_scores, gated, measure=each) for each in dict.fromkeys((measure, "j"))]
    caveat = (
        "The splits reuse the same scenes. Their range shows how much one split's figure owes to luck, and is no "
        "confidence interval."
    )
    return Section(
        title="Does the gate carry over?",
        finding=conclusion + capped * (measure == "pecs"),
        pictures=[Picture("gate_splits", "A dot for each split, and a bar at their mean.", panels, (5.6, 4.0))],
        tables={"Means and ranges over the splits": spread},
        caveats=[caveat],
        conclusion=conclusion,
    )


def _with_range(row: pd.Series, measure: str) -> str:
    return f"{row[measure]:.2f} (from {row[f'{measure}_min']:.2f} to {row[f'{measure}_max']:.2f})"
