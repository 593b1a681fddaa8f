"""Mitigation's part of a report."""

from collections.abc import Mapping

import pandas as pd

from interp.methods.trove.applying import ALL_CLUSTERS
from interp.report.findings import Findings
from interp.report.sections import FEW, Section, with_interval
from interp.stats.permutation import SIGNIFICANT

_TITLE = "Do tuned prompts mend the errors?"
_MOST_ROWS = 100
_GROUPS = {
    "harmed": "harmed classes in the cluster",
    "in_cluster": "all classes in the cluster",
    "overall": "all clips",
}
_METHODS = {"none": "default prompts", "routed": "each cluster's prompts", "everything": "one set for all"}


def outcome(tables: Mapping[str, pd.DataFrame], top_k: int) -> str:
    """Say what tuned prompts did, from the tables `mitigation`, `predictions` and `prompts`."""
    if "prompts" not in tables:
        return "No bias was confirmed, so no prompts were tuned."
    predictions = tables["predictions"]
    changed = (predictions["prediction"] != predictions["default_prediction"]).sum()
    sentences = [
        f"Tuned prompts go to {predictions['cluster'].count()} of {len(predictions)} clips, "
        f"and change the prediction for {changed}."
    ]
    joined = tables["mitigation"].query(f"cluster == '{ALL_CLUSTERS}' and n > 0").set_index(["method", "group"])
    for group, words in (("harmed", "the harmed classes in the biases' clusters"), ("overall", "all scored clips")):
        if ("routed", group) in joined.index:
            before, after = joined["accuracy"]["none", group], joined["accuracy"]["routed", group]
            p_value = joined["p_value"]["routed", group]
            effect = "have no clear effect" if p_value >= SIGNIFICANT else "help" if after > before else "do harm"
            sentences.append(
                f"They {effect} on {words}: top-{top_k} accuracy is {before:.1%} without them and {after:.1%} with "
                f"them (n = {joined['n']['routed', group]}, p = {p_value:.2g})."
            )
    if seen := predictions["seen"].sum():
        sentences.append(f"Not scored, for sharing frames, a file or a scene with the clips tuned on: {seen}.")
    return " ".join(sentences)


def mitigation_sections(findings: Findings) -> list[Section]:
    """Describe an audit's mitigation, if one was asked for."""
    if "mitigation" not in findings.settings:
        return []
    held_out = findings.settings["mitigation"]["held_out_clips"]
    split = f"{held_out} clips were held out by scene, and played no part in the audit or in any tuning."
    return [_section(findings, split)]


def classifying_sections(findings: Findings) -> list[Section]:
    return [_section(findings, "predictions.csv has a row for each clip. Those without a label are not scored.")]


def compared_mitigation_sections(findings: Findings) -> list[Section]:
    """Set several models' mitigations side by side, if they were asked for."""
    if "mitigation" not in findings.tables:
        return []
    scores = findings.tables["mitigation"].query(f"cluster == '{ALL_CLUSTERS}'")
    finding = "The same scenes were held out for every model, and the audits above are of the others."
    if unscored := [name for name in findings.tables["models"]["folder"] if name not in set(scores["folder"])]:
        finding += f" No bias was confirmed, or no clip could be scored, for {', '.join(unscored)}."
    tables = {f"{own['model'].iloc[0]}, in {folder}": _side_by_side(own) for folder, own in scores.groupby("folder")}
    caveat = "Each model has its own clusters, so only the rows of all clips compare like with like."
    return [Section(_TITLE, finding, tables=tables, caveats=[caveat] if tables else [])]


def _section(findings: Findings, note: str) -> Section:
    tables = findings.tables
    conclusion = outcome(tables, findings.settings["top_k"])
    if "prompts" not in tables:
        return Section(_TITLE, f"{conclusion} {note}", conclusion=conclusion)
    shown = {"What each cluster's prompts were tuned on": tables["prompts"]}
    if len(tables["mitigation"]):
        shown = {
            "Accuracy, with 95% intervals, and what each cluster's prompts fixed and broke": _side_by_side(
                tables["mitigation"]
            )
        } | shown
    else:
        columns = ["id", "cluster", "prediction", "default_prediction", "seen"]
        shown[f"Predictions (at most the first {_MOST_ROWS})"] = tables["predictions"][columns].head(_MOST_ROWS)
    return Section(_TITLE, f"{conclusion} {note}", tables=shown, caveats=_caveats(findings), conclusion=conclusion)


def _side_by_side(scores: pd.DataFrame) -> pd.DataFrame:
    """Give each method a column. `fixed`, `broken` and `p_value` are those of the clusters' prompts."""
    rows = []
    for (cluster, group), own in scores.groupby(["cluster", "group"], sort=False):
        by_method = {row["method"]: row for row in own.to_dict("records")}
        routed = by_method["routed"]
        cells = {
            _METHODS[method]: with_interval(row["accuracy"], row["low"], row["high"]) if row["n"] else "–"
            for method, row in by_method.items()
        }
        row = {"cluster": cluster, "clips": _GROUPS[str(group)], "n": routed["n"]}
        rows.append(row | cells | {name: routed[name] for name in ("fixed", "broken", "p_value")})
    return pd.DataFrame(rows)


def _caveats(findings: Findings) -> list[str]:
    caveats = []
    harmed = findings.tables["mitigation"].query(f"cluster == '{ALL_CLUSTERS}' and group == 'harmed'")
    if len(harmed) and (scenes := harmed["scenes"].iloc[0]) < FEW:
        caveats.append(f"Few scored scenes ({scenes}) show a harmed class in its cluster, so read the intervals.")
    prompts = findings.tables["prompts"]
    classes = len(findings.settings["names"])
    if partial := prompts.loc[prompts["classes"] < classes, "cluster"].astype(str).tolist():
        caveats.append(
            f"Prompts learn never to choose a class that their clips lack. Some of the {classes} classes had no "
            f"audited clip in these clusters: {', '.join(partial)}."
        )
    caveats.append(
        "The model is unchanged. Prompts can only reread a clip's embedding, and a gain on the harmed classes can "
        "cost the others in the cluster."
    )
    return caveats
