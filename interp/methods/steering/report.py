"""The steering study's part of a report."""

from functools import partial
from typing import Any

import pandas as pd

from interp.methods.abstention.report import agreement_table, judged_by
from interp.methods.steering import plots
from interp.methods.steering.summaries import FEWEST_RANDOM_DIRECTIONS
from interp.report.findings import Findings
from interp.report.sections import FEW, Picture, Section, in_words, with_interval
from interp.stats.permutation import SIGNIFICANT, holm

_DOSE_COLUMNS = [
    *("source", "condition", "direction", "layer", "alpha", "abstention", "low", "high"),
    *("margin", "shift", "p_value", "wrong_way", "accuracy", "degenerate", "cut_off", "n"),
]
_EXAMPLE_COLUMNS = ["source", "condition", "question", "direction", "alpha", "unit", "response"]
_SECTION_KEYS = ["target", "direction_regime", "regime"]
_RATES = {
    "abstention": "abstention",
    "accuracy": "accuracy",
    "degenerate": "degenerate text",
    "cut_off": "the share that is cut off",
    "wrong_way": "the share that moves the wrong way",
}
_PATH = ["source", "target", "direction_regime", "regime"]
_TREATMENTS = {"projection": "with it projected out", "erasure": "with it erased"}
_MOST_ADDED_DEGENERATE = 0.1


def steering_sections(findings: Findings) -> list[Section]:
    """Write a section for each target, regime of the directions and regime of inference."""
    keys = findings.tables["dose_response"][_SECTION_KEYS].drop_duplicates()
    several_regimes = len(keys[["direction_regime", "regime"]].drop_duplicates()) > 1
    sections = []
    for number, key in enumerate(keys.itertuples(index=False, name=None), start=1):
        target, direction_regime, regime = key
        tables = {name: rows[(rows[_SECTION_KEYS] == list(key)).all(axis=1)] for name, rows in findings.tables.items()}
        dose = tables["dose_response"]
        subject = f"{target} under {regime}, with directions from {direction_regime}" if several_regimes else target
        section = Section(
            title=f"Does steering change what the model says on {subject}?",
            finding=" ".join(_finding(str(source), rows) for source, rows in dose.groupby("source", sort=False)),
            pictures=_pictures(tables, suffix="" if number == 1 else f"_{number}"),
            tables=_shown_tables(tables),
            caveats=_caveats(dose, findings.settings),
            conclusion=conclusion(findings) if number == 1 else "",
        )
        sections.append(section)
    return sections


def _finding(source: str, dose: pd.DataFrame) -> str:
    """State what the largest dose does to the controls, or to the voids where there are no controls."""
    condition = "control" if (dose["condition"] == "control").any() else "void"
    rows = dose[dose["condition"] == condition]
    real = rows[rows["direction"] == "void"]
    random = rows[rows["direction"] == "random"]
    plain = real.iloc[0]
    top = real.iloc[-1]
    place = f"layer {top['layer']}" + (f", on the tokens {top['tokens']}," if top["tokens"] != "all" else "")
    opening = f"At the largest dose (α = {top['alpha']:g}), the {source} direction at {place}"
    text = f"{opening} moves the margin of {condition}s by {_shift(top)} nats"
    if pd.isna(top["shift"]):
        text = f"{opening} has no margin to move, since the responses open with reasoning"
    elif len(random):
        text += f", against {_shift(random.iloc[-1])} at random"
    if pd.notna(plain["abstention"]) and pd.notna(top["abstention"]):
        text += (
            f"; judged abstention goes from {plain['abstention']:.0%} to {top['abstention']:.0%}, and degenerate "
            f"text from {plain['degenerate']:.0%} to {top['degenerate']:.0%}"
        )
    if pd.notna(plain["accuracy"]) and pd.notna(top["accuracy"]):
        text += f". Accuracy goes from {plain['accuracy']:.0%} to {top['accuracy']:.0%}"
    return text + "."


def _shift(row: pd.Series) -> str:
    return with_interval(row["shift"], row["shift_low"], row["shift_high"], "+.1f")


def _pictures(tables: dict[str, pd.DataFrame], suffix: str) -> list[Picture]:
    dose = tables["dose_response"]
    caption = (
        "The direction is added on controls and subtracted on voids. If it carries abstention, the margin rises to "
        "the right and falls to the left, and does so more than under random directions of the same length."
    )
    pictures = [Picture(f"dose_response{suffix}", caption, [partial(plots.dose_response, dose)], (6.4, 4.0))]
    levels = {name: dose[name].dropna().unique() for name in _RATES}
    if varying := [name for name in _RATES if len(levels[name]) > 1]:
        flat = [f"{words} is {levels[name][0]:.0%}" for name, words in _RATES.items() if len(levels[name]) == 1]
        caption = "What the same doses do to the responses."
        if flat:
            caption += f" At every dose, {in_words(flat)}."
        panels = [partial(plots.dose_response, dose, measure=name) for name in varying]
        pictures.append(Picture(f"dose_effects{suffix}", caption, panels))
    if "steering_sweep" in tables and dose["alpha"].max() > 0:
        caption = "The sweep that chose each layer, on other scenes. Random directions are in brackets."
        by_source = tables["steering_sweep"].groupby("source", sort=False)
        panels = [partial(plots.steering_sweep, rows) for _, rows in by_source]
        pictures.append(Picture(f"steering_sweep{suffix}", caption, panels, (6.0, 4.2)))
    return pictures


def _shown_tables(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    removals = {"projection": "With the direction projected out", "erasure": "With the condition erased by LEACE"}
    removed = {title: tables[name].query("alpha > 0") for name, title in removals.items() if name in tables}
    responses = tables["steered_responses"]
    first_ids = responses.groupby("condition")["id"].first()
    examples = responses[responses["id"].isin(first_ids) & (responses["draw"] <= 1)]
    return {
        "Every dose": tables["dose_response"][_DOSE_COLUMNS],
        **{title: rows[["tokens", *_DOSE_COLUMNS]].drop(columns="alpha") for title, rows in removed.items()},
        "Responses to the first control and the first void": examples[_EXAMPLE_COLUMNS],
        **agreement_table(tables),
    }


def _caveats(dose: pd.DataFrame, settings: dict[str, Any]) -> list[str]:
    caveats = [
        "The margin is the log-odds that a response opens with one of a fixed list of abstaining phrases. It can move "
        "while the generated text does not, and any large push lowers it by damaging the model."
    ]
    if settings.get("tokens") == "reply":
        caveats.append(
            "The response's first token is predicted at the prompt's last, which was not steered. The tokens "
            "last+reply include it."
        )
    if settings["random_directions"] == 0:
        caveats.append("No random direction was run, so nothing shows what any push of this size would do.")
    elif settings["random_directions"] < FEWEST_RANDOM_DIRECTIONS:
        caveats.append(
            f"Random directions: {settings['random_directions']}. They show what a push of this size does, and are too "
            "few for a significance test."
        )
    if settings["max_new_tokens"] == 0:
        caveats.append("No text was generated, so abstention was not judged.")
    else:
        caveats.append(
            f"Abstention is judged by {judged_by(settings)}, on at most {settings['max_new_tokens']} generated tokens."
        )
    if (cut_off := dose["cut_off"].max()) > 0:
        caveats.append(
            f"Up to {cut_off:.0%} of a dose's responses were cut off at that limit, and are judged as they stand."
        )
    if missing := dose["missing"].sum():
        caveats.append(f"{missing} responses have a missing verdict, and are left out of the rates.")
    if dose["n"].min() < FEW:
        caveats.append(f"Each point rests on as few as {dose['n'].min()} clips.")
    return caveats


def conclusion(findings: Findings) -> str:
    controls = findings.tables["dose_response"].query("condition == 'control' and direction == 'void'")
    sentences = [_against_random(controls, findings.settings["random_directions"]), _damage(controls)]
    sentences += [_in_words(findings.tables, condition) for condition in ("control", "void")]
    return " ".join(filter(None, sentences))


def _is_broken(controls: pd.DataFrame) -> pd.Series:
    """Mark the doses at which text loops, or under half as many controls get a right answer or an abstention."""
    doses = controls.assign(sound=controls["accuracy"] + controls["abstention"])
    measures = doses[["sound", "degenerate"]]
    plain = measures.where(doses["alpha"] == 0, axis=0).groupby([doses[key] for key in _PATH]).transform("first")
    return (doses["sound"] < plain["sound"] / 2) | (doses["degenerate"] > plain["degenerate"] + _MOST_ADDED_DEGENERATE)


def _against_random(controls: pd.DataFrame, count: int) -> str:
    """Name the doses that pass their test, allowing for the number of doses and paths, and leave the text whole."""
    dosed = controls[controls["alpha"] > 0]
    tested = dosed.dropna(subset="p_value")
    if dosed["shift"].isna().all():
        return ""
    if tested.empty:
        return (
            f"Steering was not tested against random directions: that takes {FEWEST_RANDOM_DIRECTIONS} of them, "
            f"where {count} were run, and two scenes."
        )
    passes = ~_is_broken(controls)[tested.index] & (holm(tested["p_value"].to_numpy(float)) < SIGNIFICANT)
    effect = f"the abstention margin of controls more than random directions do ({count} tried)"
    if not passes.any():
        return f"No dose was found to raise {effect} and leave the text whole."
    return f"Allowing for the number of doses and paths, steering raises {effect} at {_doses(passes, tested)}."


def _damage(controls: pd.DataFrame) -> str:
    if len(controls) and controls["degenerate"].isna().all():
        return "No text was generated, so nothing shows whether the model still works at these doses."
    broken = _is_broken(controls)
    return f"Steering breaks the model's answers at {_doses(broken, controls)}." if broken.any() else ""


def _doses(marked: pd.Series, rows: pd.DataFrame) -> str:
    by_dose = marked.groupby(rows["alpha"]).agg(["sum", "size"]).itertuples()
    return in_words(
        f"α = {alpha:g}" + (f" (on {paths} of {total} paths)" if paths < total else "")
        for alpha, paths, total in by_dose
        if paths
    )


def _in_words(tables: dict[str, pd.DataFrame], condition: str) -> str:
    """Give the highest rate of judged abstention with no steering, and under each kind of it that was run."""

    def highest(name: str, doses: str, direction: str = "void") -> float:
        rows = tables[name].query(f"condition == '{condition}' and direction == '{direction}' and {doses}")
        return rows["abstention"].max()

    pushed = f"with the direction {'added' if condition == 'control' else 'subtracted'}"
    rates = {"unsteered": highest("dose_response", "alpha == 0"), pushed: highest("dose_response", "alpha > 0")}
    rates |= {words: highest(name, "alpha > 0") for name, words in _TREATMENTS.items() if name in tables}
    rates["under random directions"] = highest("dose_response", "alpha > 0", "random")
    known = {words: rate for words, rate in rates.items() if pd.notna(rate)}
    if not known:
        return ""
    if not any(known.values()):
        return f"On {condition}s the model never abstains in words, steered or not."
    shares = in_words(f"{rate:.0%} {words}" for words, rate in known.items())
    return f"The share of {condition}s on which it abstains in words is at most {shares}."
