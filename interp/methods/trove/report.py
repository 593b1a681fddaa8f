"""A static-bias audit's part of a report."""

from functools import partial

import pandas as pd

from interp.core.identity import short_name
from interp.methods.trove import plots
from interp.methods.trove.accuracy_report import accuracy_section
from interp.methods.trove.audit import Audit
from interp.methods.trove.mitigation_report import compared_mitigation_sections, mitigation_sections
from interp.methods.trove.study import AuditFindings
from interp.methods.trove.verdicts import HARD_SLICE, LEAD, SHORTCUT, in_a_sentence, in_report_order
from interp.report.findings import Findings
from interp.report.sections import Picture, Section, in_words, with_interval
from interp.stats.permutation import SIGNIFICANT

_MOST_GALLERIES = 8
_MOST_SENTENCES = 4
_MOST_ROWS = 100
_COLUMNS = [
    "label",
    "mistaken_for",
    "cluster",
    "ecs",
    "sbs",
    "accuracy_with",
    "accuracy_without",
    "n_with",
    "n_without",
    "scenes_wrong",
    "q_value",
]


def audit_sections(findings: Findings) -> list[Section]:
    """Describe one model's audit, or a comparison of several."""
    if isinstance(findings, AuditFindings):
        return [
            _audit_section(findings.audit, findings.tables["biases"]),
            accuracy_section(findings.audit),
            *mitigation_sections(findings),
        ]
    return [_comparison_section(findings), *compared_mitigation_sections(findings)]


def _audit_section(audit: Audit, biases: pd.DataFrame) -> Section:
    """`biases` are the audit's own, with names and verdicts if they were explained."""
    return Section(
        title=f"Does {audit.model.name} lean on static features?",
        finding=f"From its errors alone: {audit.summary}" if "verdict" in biases else audit.summary,
        pictures=[*_galleries(audit, biases), _scatter(audit)],
        tables=_verdict_tables(biases) | _tables(audit),
        caveats=_caveats(audit, explained="verdict" in biases),
        conclusion=_verdicts_in_words(audit, biases) if "verdict" in biases and len(biases) else _conclusion(audit),
    )


def _verdicts_in_words(audit: Audit, biases: pd.DataFrame) -> str:
    counts = biases["verdict"].value_counts().reindex([SHORTCUT, HARD_SLICE, LEAD], fill_value=0)
    found = in_words(f"{count or 'no'} {verdict}{'s' if count > 1 else ''}" for verdict, count in counts.items())
    first = in_report_order(biases).head(_MOST_SENTENCES)
    sentences = dict.fromkeys(  # Two clusters of one feature can give the same sentence.
        in_a_sentence(row) for place, (_, row) in enumerate(first.iterrows()) if row["verdict"] != LEAD or not place
    )
    return " ".join([f"The audit of {short_name(audit.model.name)} found {found}.", *sentences])


def _verdict_tables(biases: pd.DataFrame) -> dict[str, pd.DataFrame]:
    if "verdict" not in biases or biases.empty:
        return {}
    columns = ["name", "verdict", "label", "mistaken_for", "pull", "pull_low", "pull_high", "insertion", "removal"]
    return {"Names and verdicts": in_report_order(biases)[columns].head(_MOST_ROWS).reset_index(names="row")}


def _conclusion(audit: Audit) -> str:
    name = short_name(audit.model.name)
    if audit.biases.empty:
        return f"The audit of {name} found no static feature that goes with its errors."
    clearest = audit.biases.sort_values("significant", ascending=False, kind="stable").iloc[0]
    effect = (
        f"it is right on {clearest['accuracy_with']:.0%} of “{clearest['label']}” clips that show one kind of frame, "
        f"which it takes for “{clearest['mistaken_for']}”, and on {clearest['accuracy_without']:.0%} of the others"
    )
    if clearest["significant"]:
        return f"The errors of {name} go with a static feature: {effect} (q = {clearest['q_value']:.2g})."
    return f"The audit of {name} found no significant bias. Its clearest lead, which may be chance, is that {effect}."


def _scatter(audit: Audit) -> Picture:
    best = audit.silhouettes.nlargest(1, "silhouette").iloc[0]
    caption = (
        f"One point for each class and cluster. k-means with k = {best['k']:.0f} had the best silhouette "
        f"({best['silhouette']:.2f}), and the temperature is {audit.temperature:.3g}. Numbers are rows of biases.csv, "
        "from 0, and lines are 95% intervals."
    )
    return Picture("bias_scatter", caption, [partial(plots.bias_scatter, audit)], panel_size=(7.0, 4.2))


def _galleries(audit: Audit, biases: pd.DataFrame) -> list[Picture]:
    """Show the frames of the biases, the surest first. An audit of arrays has no frames."""
    if audit._clips is None:
        return []
    numbers = in_report_order(biases).index.tolist()
    return [
        Picture(
            name=f"bias_{number}",
            caption=_gallery_caption(biases.iloc[number], number),
            panels=[partial(plots.bias_gallery, audit, number)],
            panel_size=(8.0, 3.2),
        )
        for number in numbers[:_MOST_GALLERIES]
    ]


def _gallery_caption(row: pd.Series, number: int) -> str:
    kind = "Bias" if row["significant"] else "Lead"
    scores = (
        f"{'Row' if 'verdict' in row else kind} {number}, cluster {row['cluster']}: "
        f"ECS {with_interval(row['ecs'], row['ecs_low'], row['ecs_high'])}, "
        f"SBS {with_interval(row['sbs'], row['sbs_low'], row['sbs_high'])}, q = {row['q_value']:.2g}."
    )
    if "verdict" not in row:
        return scores
    if row["name"]:
        auroc = with_interval(row["name_auroc"], row["name_low"], row["name_high"])
        name = f"The name's AUROC on other scenes is {auroc}."
    else:
        name = f"No name: {row['name_note'].rstrip('.')}."
    return f"{in_a_sentence(row)} {name} {scores}"


def _tables(audit: Audit) -> dict[str, pd.DataFrame]:
    tables = {}
    for name, condition in (("Biases", "significant"), ("Leads", "not significant")):
        rows = audit.biases.query(condition)
        title = f"{name} (the first {_MOST_ROWS})" if len(rows) > _MOST_ROWS else name
        tables[title] = (
            rows.filter([*_COLUMNS, "pull", "pull_low", "pull_high"]).head(_MOST_ROWS).reset_index(names="row")
        )
    # The values in candidates.csv are fixed, and call a clip a sequence.
    reasons = audit.candidates.query("reason != ''")["reason"].str.replace("sequence", "clip")
    tables["Why the other candidates were filtered out"] = reasons.value_counts().reset_index()
    return {title: table for title, table in tables.items() if len(table)}


def _caveats(audit: Audit, explained: bool) -> list[str]:
    caveats = []
    if not audit._calibrated and not audit.sequences["correct"].all():
        caveats.append(
            "No temperature could be fitted, which happens when a model's logits are no better than chance on these "
            "clips. SBS uses the raw logits, and the errors may have little to do with any one feature."
        )
    if audit.biases.empty:
        return [*caveats, "A bias can be found only where a class has clips both with and without the feature."]
    if not explained and not audit.biases["significant"].all():
        caveats.append(f"A lead has q ≥ {SIGNIFICANT}, or rests on a single scene. It could well be chance.")
    if audit.sequences["scene"].is_unique:
        caveats.append(
            "Each clip counts as a scene of its own. If some share a video, an actor or a room, give them one "
            "scene, or the q-values are too small."
        )
    if "pull" in audit.biases:
        return [
            *caveats,
            "A class is a right option's text. The pull is how much more a cluster's frames suggest the wrong option "
            "than other frames do, when both come from other scenes. A bias needs a clear one.",
        ]
    if explained:
        return [*caveats, "A verdict is about whole frames, and a name may be only part of what they have in common."]
    return [
        *caveats,
        "A cluster goes with errors; that does not prove that it causes them. interp.explain_biases tests that.",
    ]


def _comparison_section(findings: Findings) -> Section:
    by_class = findings.tables["harmed_classes"]
    shared = by_class.loc[by_class["significant_in_all"], "label"].tolist()
    if shared:
        finding = f"Harmed by a significant bias in every model: {', '.join(shared)}."
    else:
        finding = "No class has a significant bias in every model."
    caveat = "The number of biases grows with the number of errors and of clusters, so it is no ranking of the models."
    tables = {"Models": findings.tables["models"], "Each class's best ECS + SBS in each model": by_class}
    return Section("How do the models compare?", finding, tables=tables, caveats=[caveat])
