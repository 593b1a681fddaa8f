"""A static-bias audit's part of a report."""

from functools import partial

import interp.plots as plots
from interp.report.sections import Picture, Section, with_interval
from interp.studies.findings import Findings
from interp.trove.audit import SIGNIFICANT, Audit

_GALLERIES, _ROWS = 8, 100
_COLUMNS = "label mistaken_for cluster ecs sbs accuracy_with accuracy_without n_with n_without q_value"


def bias_sections(findings: Findings) -> list[Section]:
    audit = findings.audit
    assert audit is not None
    biases = audit.biases
    best = audit.silhouettes.nlargest(1, "silhouette").iloc[0]
    caption = (
        f"One point for each class and cluster. k-means with k = {best['k']:.0f} had the best silhouette "
        f"({best['silhouette']:.2f}), and the temperature is {audit.temperature:.3g}. Numbers are rows of biases.csv, "
        "from 0, and lines are 95% intervals."
    )
    pictures = [Picture("bias_scatter", caption, [partial(plots.bias_scatter, audit)], (7.0, 4.2))]
    for number in range(min(len(biases), _GALLERIES) if audit._subject else 0):
        gallery = partial(plots.bias_gallery, audit, number)
        pictures.append(Picture(f"bias_{number}", _gallery_caption(audit, number), [gallery], (8.0, 3.2)))
    reasons = audit.candidates.query("reason != ''")["reason"].value_counts().reset_index()
    tables = {
        "Biases" + f" (the first {_ROWS})" * (len(biases) > _ROWS): biases[_COLUMNS.split()][:_ROWS],
        "Why the other candidates were filtered out": reasons,
    }
    tables = {name: table for name, table in tables.items() if len(table)}
    return [
        Section(f"Does {audit.model.name} lean on static features?", audit.summary, pictures, tables, _caveats(audit))
    ]


def _gallery_caption(audit: Audit, number: int) -> str:
    row = audit.biases.iloc[number]
    return (
        f"Bias {number}, cluster {row['cluster']}: ECS {with_interval(row['ecs'], row['ecs_low'], row['ecs_high'])}, "
        f"SBS {with_interval(row['sbs'], row['sbs_low'], row['sbs_high'])}, q = {row['q_value']:.2g}."
    )


def _caveats(audit: Audit) -> list[str]:
    caveats = []
    if not audit._calibrated and not audit.sequences["correct"].all():
        caveats.append(
            "No temperature could be fitted, which happens when a model's logits are no better than chance on these "
            "clips. SBS uses the raw logits, and the errors may have little to do with any one feature."
        )
    if audit.biases.empty:
        return [*caveats, "A bias can be found only where a class has clips both with and without the feature."]
    if weak := int((audit.biases["q_value"] >= SIGNIFICANT).sum()):
        caveats.append(f"Biases at q ≥ {SIGNIFICANT} ({weak} here) could well be chance: treat them as leads.")
    return [
        *caveats,
        "A cluster goes with errors; that does not prove that it causes them. interp.project_out tests that. The "
        "q-values take sequences to be independent, which clips cut from one video are not.",
    ]


def comparison_sections(findings: Findings) -> list[Section]:
    counts, harmed = findings.tables["models"], findings.tables["harmed_classes"]
    shared = harmed.loc[harmed["harmed_in_all"], "label"].tolist()
    finding = f"Harmed in every model: {', '.join(shared)}." if shared else "No class is harmed in every model."
    caveat = "The number of biases grows with the number of errors and of clusters, so it is no ranking of the models."
    tables = {"Models": counts, "Each class's best ECS + SBS in each model": harmed}
    return [Section("How do the models compare?", finding, tables=tables, caveats=[caveat])]
