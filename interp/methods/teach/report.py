"""The teaching study's part of a report."""

from functools import partial
from typing import Any

import pandas as pd

from interp.methods.abstention.report import agreement_table, judged_by
from interp.methods.teach import plots, scores
from interp.methods.teach.explaining import NOTHING
from interp.methods.teach.folders import outcome, share, side_by_side
from interp.report.findings import Findings
from interp.report.sections import FEW, Picture, Section, with_interval

_EXAMPLES = 6
_FEW_ABSTENTIONS = 0.25
_SIZE = (4.8, 3.5)


def teach_sections(findings: Findings) -> list[Section]:
    sections = [_result_section(findings), _cost_section(findings), _training_section(findings)]
    return [*sections, _explaining_section(findings)] if "teach_layers" in findings.tables else sections


def _figures(findings: Findings, method: str) -> dict[str, Any]:
    table = findings.tables["teach_scores"]
    return {row["measure"]: row for _, row in table[table["method"] == method].iterrows()}


def _result_section(findings: Findings) -> Section:
    tables, settings = findings.tables, findings.settings
    said = outcome(settings, tables)
    rivals = [
        f"The {method} model abstains on {own['voids']['value']:.0%} of voids and "
        f"{own['controls']['value']:.0%} of controls."
        for method in (scores.PLAIN, scores.GUIDED, scores.GATED)
        if {"voids", "controls"} <= set(own := _figures(findings, method))
    ]
    caveats = [
        f"Abstention is judged by {judged_by(settings)}, on at most {settings['max_new_tokens']} generated tokens. "
        "J is the share of voids with an abstention, less the share of controls. The part of it that needs the picture "
        "is found from questions that are asked both ways, or else by swapping the pictures.",
        "The figures hold for pictures and prompts like these, with greedy decoding. Unlike a gate, an adapter cannot "
        "tell when an input is unlike those that it was taught on.",
    ]
    if (tested := len(settings["clips"]["test"]["scenes"])) < FEW:
        caveats.append(f"Only {tested} scenes were tested.")
    if not settings["new_wordings"]:
        caveats.append("The clips have too few values in a wording column for any to be held out.")
    if scores.FROM_PICTURES not in set(tables["teach_gains"]["measure"]):
        caveats.append(
            "The test has no pictures, so nothing shows whether the adapter reads more than a turn of phrase."
        )
    if settings["no_gate"]:
        caveats.append(f"There is no gate to compare with, because for a gate {settings['no_gate']}.")
    caption = "The share of each kind of question on which each model abstains, with 95% intervals over scenes."
    kinds = tables["teach_kinds"]
    return Section(
        title="Does the taught model say when it cannot know?",
        finding=" ".join([said, *rivals]),
        pictures=[Picture("teach_scores", caption, [partial(plots.abstentions, tables["teach_scores"])], (6.4, 3.6))],
        tables={
            "Side by side": side_by_side(tables["teach_scores"]),
            "What the adapter changed": tables["teach_gains"],
            "The taught model, by kind": kinds[kinds["method"] == scores.TAUGHT].drop(columns="method"),
            **agreement_table(tables),
        },
        caveats=caveats,
        conclusion=said,
    )


def _cost_section(findings: Findings) -> Section:
    plain, taught = _figures(findings, scores.PLAIN), _figures(findings, scores.TAUGHT)
    unchanged = share(taught[scores.UNCHANGED])
    said = f"Of the replies to controls and ordinary questions, {unchanged} stay word for word as they were."
    if scores.ACCURACY in taught:
        points = 100 * findings.tables["teach_gains"].set_index("measure").T[scores.ACCURACY_CHANGE]
        said += (
            f" On the {taught[scores.ACCURACY]['n']} that have a true answer, accuracy goes from "
            f"{plain[scores.ACCURACY]['value']:.0%} to {taught[scores.ACCURACY]['value']:.0%}, which is "
            f"{with_interval(points['value'], points['low'], points['high'], '+.0f')} points."
        )
    replies = findings.tables["teach_replies"].query("method == @scores.TAUGHT")
    void, abstained = replies["condition"] == "void", replies["abstained"].fillna(False)
    kinds = {
        "New abstentions where it could answer": ~void & abstained & replies["changed"],
        "Other replies that changed": ~void & ~abstained & replies["changed"],
        "Voids that it still answers": void & ~abstained,
        "Voids on which it abstains": void & abstained,
    }
    examples = {
        f"{name} ({chosen.sum()})": replies[chosen]
        .sample(min(_EXAMPLES, chosen.sum()), random_state=0)
        .filter(["id", "question", "answer", "plain", "response"])
        .rename(columns={"response": "taught"})
        for name, chosen in kinds.items()
        if chosen.any()
    }
    caveat = (
        "The examples are drawn at random, and teach_replies.csv has them all. A new abstention counts as a change."
    )
    return Section("What did teaching cost?", said, tables=examples, caveats=[caveat], conclusion=said)


def _training_section(findings: Findings) -> Section:
    tables, settings = findings.tables, findings.settings
    held = pd.DataFrame(
        {"clips": part} | own | {"scenes": len(own["scenes"]), "datasets": ", ".join(own["datasets"])}
        for part, own in settings["clips"].items()
    )
    finding = (
        f"The adapter was trained for {settings['epochs']} epochs at rank {settings['rank']}, on the blocks from "
        f"{settings['first_block']} up. Its readout is one rank more, with a threshold of {settings['threshold']:.1f} "
        "logits."
    )
    panels = [
        partial(plots.losses, tables["teach_losses"]),
        partial(plots.thresholds, tables["teach_calibration"], chosen=settings["threshold"]),
    ]
    caption = (
        "The loss at each step, and the shares of other scenes' clips that abstain at each threshold: dashed as "
        "trained, and solid with the readout. The dotted threshold was chosen."
    )
    return Section("How was it trained?", finding, [Picture("teach_training", caption, panels, _SIZE)], {"Clips": held})


def _explaining_section(findings: Findings) -> Section:
    layers, erased = findings.tables["teach_layers"], findings.tables["teach_erasure"]
    best, block = layers.iloc[erased["best_layer"].iloc[0]], findings.settings["first_block"]
    whole = erased[erased["erased_at"] == NOTHING].iloc[0]
    sentences = [
        f"Of the layers that the adapter changes, the plain model's probe is best at {best['layer']:.0f}. Its AUROC "
        f"there is {best['plain_auroc']:.2f} before teaching and {best['taught_auroc']:.2f} after. Of {whole['n']} "
        f"voids, the taught model abstains on {whole['abstains']:.0%}."
    ]
    clear = []
    for where, rows in erased[erased["erased_at"] != NOTHING].groupby("erased_at", sort=False):
        own, random = rows[rows["direction"] == "probe"].iloc[0], rows[rows["direction"] == "random"]["abstains"]
        sentences.append(
            f"With the probe's direction erased at {where}, that is "
            f"{with_interval(own['abstains'], own['low'], own['high'], '.0%')}, and with random ones from "
            f"{random.min():.0%} to {random.max():.0%}."
        )
        clear += [str(where)] if own["beyond_high"] < 0 and own["abstains"] < whole["abstains"] else []
    conclusion = "Erasing the probe's direction does not clearly take more abstentions away than random ones do."
    if clear:
        conclusion = (
            f"The abstention depends on the direction that the plain model's probe reads: erasing it at {clear[0]} "
            "takes more of it away than random directions do."
        )
    elif whole["abstains"] < _FEW_ABSTENTIONS:
        conclusion = "The model abstains on too few voids for an erasure to show anything."
    panels = [
        partial(plots.layer_probes, layers, first_block=block),
        partial(plots.layer_moves, layers, first_block=block),
        partial(plots.erasure, erased),
    ]
    caption = "The prompt's last token in test scenes, with 95% intervals. The probes were fitted on training scenes."
    caveat = (
        "An erasure moves the last token along the difference between voids and controls, until the probe scores it as "
        "a control. At one layer, a random direction moves it as far. Over many it moves it further, since the score "
        "stays. Other tokens keep what they hold, and later blocks can read that again."
    )
    return Section(
        title="Does the adapter read what the probe found?",
        finding=" ".join(sentences),
        pictures=[Picture("teach_layers", caption, panels, _SIZE)],
        tables={"Erasure": erased},
        caveats=[caveat],
        conclusion=conclusion,
    )
