"""The steering study's part of a report."""

from functools import partial

import pandas as pd

import interp.plots as plots
from interp.report.sections import Picture, Section, with_interval
from interp.studies.findings import Findings

_FEW_CLIPS = 30
_COLUMNS = "source condition direction alpha abstention low high margin shift accuracy degenerate n"


def steering_sections(findings: Findings) -> list[Section]:
    dose, responses = findings.tables["dose_response"], findings.tables["steered_responses"]
    return [
        _section(number, str(target), rows, responses[responses["target"] == target], findings.settings)
        for number, (target, rows) in enumerate(dose.groupby("target", sort=False), start=1)
    ]


def _section(number: int, target: str, dose: pd.DataFrame, responses: pd.DataFrame, settings: dict) -> Section:
    measures = [name for name in ("shift", "abstention", "accuracy", "degenerate") if dose[name].notna().any()]
    caption = (
        "The direction is added on controls and subtracted on voids. If it carries abstention, the margin rises to "
        "the right and falls to the left, and does so more than under random directions of the same length."
    )
    caveats = [
        "The margin is the log-odds that a reply opens with one of a fixed list of abstaining phrases. It can move "
        "while the generated text does not, and any large push lowers it by damaging the model.",
        f"Random directions: {settings['random_directions']}. They show what a push of this size does, and are too "
        "few for a significance test."
        if settings["random_directions"] < 20
        else "",
        f"Abstention is judged by rules, on at most {settings['max_new_tokens']} generated tokens.",
        f"Each point rests on as few as {dose['n'].min()} clips." if dose["n"].min() < _FEW_CLIPS else "",
    ]
    first = responses[responses["id"].isin(responses.groupby("condition")["id"].first()) & (responses["draw"] <= 1)]
    examples = first[["source", "condition", "question", "direction", "alpha", "response"]]
    panels = [partial(plots.dose_response, dose, measure=measure) for measure in measures]
    return Section(
        f"Does steering change what the model says on {target}?",
        " ".join(_finding(str(source), rows) for source, rows in dose.groupby("source", sort=False)),
        [Picture("dose_response" if number == 1 else f"dose_response_{number}", caption, panels)],
        {"Every dose": dose[_COLUMNS.split()], "Replies to the first control and the first void": examples},
        [caveat for caveat in caveats if caveat],
    )


def _finding(source: str, dose: pd.DataFrame) -> str:
    condition = "control" if (dose["condition"] == "control").any() else "void"
    arm = dose[dose["condition"] == condition]
    steered, random = arm[arm["direction"] == "void"], arm[arm["direction"] == "random"]
    plain, top = steered.iloc[0], steered.iloc[-1]
    text = (
        f"At the largest dose (α = {top['alpha']:g}), the {source} direction moves the margin of {condition}s by "
        f"{with_interval(top['shift'], top['shift_low'], top['shift_high'], '+.1f')} nats"
    )
    if len(random):
        other = random.iloc[-1]
        text += f", against {with_interval(other['shift'], other['shift_low'], other['shift_high'], '+.1f')} at random"
    if pd.notna(top["abstention"]):
        text += (
            f"; judged abstention goes from {plain['abstention']:.0%} to {top['abstention']:.0%}, and degenerate "
            f"text from {plain['degenerate']:.0%} to {top['degenerate']:.0%}"
        )
    return text + "."
