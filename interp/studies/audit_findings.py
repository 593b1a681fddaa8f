"""Audits, as a report takes them."""

from collections.abc import Sequence
from dataclasses import asdict

from interp.studies.findings import Findings
from interp.trove.audit import Audit, compare_audits


def audit_findings(audit: Audit) -> Findings:
    settings = asdict(audit._settings) | {"temperature_used": audit.temperature}
    if subject := audit._subject:
        settings |= asdict(subject.classes) | {"layer": subject.layer, "pooling": subject.pooling}
    names = ("biases", "clusters", "candidates", "sequences", "silhouettes")
    tables = {name: getattr(audit, name) for name in names}
    return Findings("trove", audit.model, settings, tables, audit=audit, clips=subject.clips if subject else None)


def comparison_findings(audits: Sequence[Audit]) -> Findings:
    counts, harmed = compare_audits(audits)
    folders = [f"model-{number}" for number in range(1, len(audits) + 1)]
    settings = {"models": [asdict(audit.model) for audit in audits]}
    return Findings("comparison", None, settings, {"models": counts.assign(folder=folders), "harmed_classes": harmed})
