from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

import interp
from interp.media.array_video import ArrayVideo
from interp.methods.trove import report
from interp.methods.trove.evidence import accuracy_table
from interp.methods.trove.study import _comparison, audit_findings

NOT_CAUSAL = "A cluster goes with errors; that does not prove that it causes them. interp.explain_biases tests that."
MAYBE_CHANCE = "A lead has q ≥ 0.05, or rests on a single scene. It could well be chance."
OWN_SCENES = (
    "Each clip counts as a scene of its own. If some share a video, an actor or a room, give them one scene, or the "
    "q-values are too small."
)
NEEDS_BOTH = "A bias can be found only where a class has clips both with and without the feature."


def planted(**marked):
    """40 clips of each of a, b and c. So many of a class show a mark, and are all taken for c."""
    labels = np.arange(120) // 40
    shows_mark = np.arange(120) % 40 < np.repeat([marked.get(name, 0) for name in "abc"], 40)
    logits = 3 * np.eye(3)[np.where(shows_mark, 2, labels)] + np.eye(3)[labels]
    return {
        "class_names": ["a", "b", "c"],
        "labels": labels,
        "sequence_logits": logits,
        "frame_logits": logits,
        "frame_embeddings": np.eye(2)[shows_mark.astype(int)],
        "frame_sequence": np.arange(120),
    }


def section_of(audit):
    section, _ = report.audit_sections(audit_findings(audit))
    return section


def audited(arrays, **options):
    return interp.audit_arrays(arrays, **{"clusters": [2], "temperature": 2.0, **options})


@pytest.mark.parametrize(
    ("marked", "finding", "tables", "caveats"),
    [
        (
            {"a": 12},
            "1 static bias found at q < 0.05. Top-1 accuracy is 90.0% on 120 clips.",
            {"Biases": ["a"]},
            [OWN_SCENES, NOT_CAUSAL],
        ),
        (
            {"a": 12, "b": 6},
            "2 static biases found at q < 0.05. Top-1 accuracy is 85.0% on 120 clips.",
            {"Biases": ["a", "b"]},
            [OWN_SCENES, NOT_CAUSAL],
        ),
        (
            {"a": 1, "b": 11},
            "1 static bias found at q < 0.05, and 1 lead with too little evidence. "
            "Top-1 accuracy is 90.0% on 120 clips.",
            {"Biases": ["b"], "Leads": ["a"]},
            [MAYBE_CHANCE, OWN_SCENES, NOT_CAUSAL],
        ),
        (
            {"a": 1, "b": 1},
            "No bias found at q < 0.05, and 2 leads with too little evidence. Top-1 accuracy is 98.3% on 120 clips.",
            {"Leads": ["a", "b"]},
            [MAYBE_CHANCE, OWN_SCENES, NOT_CAUSAL],
        ),
        (
            {"a": 40},
            "No bias found: no cluster has both ECS above 0.1 and SBS above chance. "
            "Top-1 accuracy is 66.7% on 120 clips.",
            {},
            [NEEDS_BOTH],
        ),
        (
            {"c": 5},
            "No bias found: the model makes no errors on these 120 clips, so none need a cause.",
            {},
            [NEEDS_BOTH],
        ),
    ],
)
def test_the_finding_tables_and_caveats_follow_what_was_planted(marked, finding, tables, caveats):
    audit = audited(planted(**marked))
    section = section_of(audit)
    assert section.finding == audit.summary == finding
    assert {title: sorted(table.label) for title, table in section.tables.items() if "label" in table} == tables
    assert section.caveats == caveats


@pytest.mark.parametrize(
    ("in_videos", "in_stills", "reading"),
    [(0, 2, "do not show that motion helps it"), (0, 12, "does better on the videos"), (12, 0, "does worse on the")],
)
def test_motion_is_said_to_matter_only_where_its_interval_leaves_out_zero(in_videos, in_stills, reading):
    arrays = planted(a=12) | {
        "sequence_logits": planted(a=in_videos)["sequence_logits"],
        "frame_logits": planted(a=in_stills)["frame_logits"],
    }
    assert reading in report.audit_sections(audit_findings(audited(arrays)))[1].finding


def test_a_few_clips_that_all_gain_alike_do_not_show_that_motion_helps():
    clips = pd.DataFrame({"label": "a", "scene": list("xyz"), "correct": True, "still": 0.5})
    overall = accuracy_table(clips).iloc[0]
    assert overall.gain_low < 0 < overall.motion_gain == 0.5 < overall.gain_high


def test_scenes_are_counted_and_many_errors_in_one_scene_are_a_lead():
    spread = section_of(audited(planted(a=12) | {"scene": np.arange(120) // 2}))
    assert spread.finding == "1 static bias found at q < 0.05. Top-1 accuracy is 90.0% on 120 clips from 60 scenes."
    assert spread.caveats == [NOT_CAUSAL]
    gathered = section_of(audited(planted(a=12) | {"scene": np.maximum(np.arange(120), 11)}))
    assert gathered.finding.startswith("No bias found at q < 0.05, and 1 lead with too little evidence.")
    assert gathered.caveats == [MAYBE_CHANCE, NOT_CAUSAL]


def test_the_summary_names_the_filter_that_dropped_a_bias():
    assert audited(planted(a=3), prevalence_filter=True).summary == (
        "No bias found: the prevalence filter dropped every cluster that has both ECS above 0.1 and SBS above chance. "
        "Top-1 accuracy is 97.5% on 120 clips."
    )


def test_the_summary_and_the_scores_count_errors_by_top_k():
    arrays = planted(a=12)
    audit = audited(arrays, top_k=2)
    assert audit.summary == "No bias found: the model makes no top-2 errors on these 120 clips, so none need a cause."
    assert audit.biases.empty
    arrays["sequence_logits"][:6, 1] = 2  # The true class falls to third place.
    audit = audited(arrays, top_k=2)
    assert audit.summary == "1 static bias found at q < 0.05. Top-2 accuracy is 95.0% on 120 clips."
    assert audit.biases.ecs.tolist() == [0.5]


def test_a_temperature_that_cannot_be_fitted_is_a_caveat_only_for_a_model_that_errs():
    backwards = planted(a=12)
    backwards["sequence_logits"] = -backwards["sequence_logits"]
    for arrays, warned in ((backwards, True), (planted(a=12), False), (planted(c=5), False)):
        caveats = section_of(audited(arrays, temperature=None)).caveats
        assert caveats[0].startswith("No temperature could be fitted") == warned


def test_the_scatters_caption_gives_the_best_k_and_the_temperature():
    audit = audited(planted(a=12), temperature=2.5)
    silhouettes = pd.DataFrame({"k": [2, 3, 4], "silhouette": [0.2, 0.75, 0.5]})
    (scatter,) = section_of(replace(audit, silhouettes=silhouettes)).pictures
    assert "k-means with k = 3 had the best silhouette (0.75), and the temperature is 2.5." in scatter.caption


def test_the_tables_keep_the_rows_numbers_and_count_what_was_filtered_out(monkeypatch):
    audit = audited(planted(a=12, b=6))
    tables = section_of(audit).tables
    assert dict(tables["Why the other candidates were filtered out"].values) == {
        "no clip of the class in the cluster is mispredicted": 2,
        "every clip of the class touches the cluster": 1,
    }
    monkeypatch.setattr(report, "_MOST_ROWS", 1)
    assert section_of(audit).tables["Biases (the first 1)"].row.tolist() == [0]
    mixed = audited(planted(a=1, b=11))
    for title in ("Biases", "Leads"):
        (row,) = section_of(mixed).tables[title].itertuples()
        assert mixed.biases.label[row.row] == row.label


class SeesRed:
    """Takes any red clip for `c`, and reads the class of the others from their green."""

    version, d_model, frames, logit_scale, templates = "1", 4, 1, 10.0, ("{}",)

    def embed_videos(self, videos):
        red, green = videos[:, 0, 0, 0, 0], videos[:, 0, 0, 0, 1]
        return np.where(red[:, None] > 0, [0, 0, 0.6, 0.8], np.eye(4)[green])

    def embed_texts(self, texts):
        return np.eye(4)[["abc".index(text) for text in texts]]


def test_each_gallery_is_captioned_with_its_scores_and_biases_come_before_leads():
    clips = []
    for label, name in enumerate("abc"):
        for number in range(20):
            red = number < {"a": 1, "b": 4, "c": 0}[name]
            pixels = np.full((1, 2, 2, 3), (red, label, number), np.uint8)
            clips.append(interp.Clip(f"{name}{number}", ArrayVideo(pixels), label=name))
    audit = interp.find_static_biases(interp.load(SeesRed()), interp.ClipSet(clips), clusters=[12], temperature=3.0)
    bias, lead, _ = section_of(audit).pictures
    cluster = audit.clusters.cluster[0]
    # SBS is softmax([0, 0, 2])[2]. Of the four cells with an ECS, the bias has the smallest p and the lead the next.
    q = 4 * fisher_exact([[0, 4], [16, 0]], alternative="less").pvalue
    assert bias.caption == f"Bias 1, cluster {cluster}: ECS 1.00 (0.47 to 1.00), SBS 0.79 (0.79 to 0.79), q = {q:.2g}."
    assert lead.caption == f"Lead 0, cluster {cluster}: ECS 1.00 (0.19 to 1.00), SBS 0.79, q = 0.1."
    assert ["perhaps by chance" in interp.plots.bias_gallery(audit, row).get_title() for row in (0, 1)] == [True, False]


@pytest.mark.parametrize(
    ("first", "second", "finding"),
    [
        ({"a": 12, "b": 6}, {"a": 6, "b": 12}, "Harmed by a significant bias in every model: a, b."),
        ({"a": 12, "b": 6}, {"a": 1, "b": 12}, "Harmed by a significant bias in every model: b."),
        ({"a": 12}, {"b": 12}, "No class has a significant bias in every model."),
        ({"a": 12}, {"c": 5}, "No class has a significant bias in every model."),
        ({"c": 5}, {"c": 6}, "No class has a significant bias in every model."),
    ],
)
def test_a_comparison_names_the_classes_with_a_significant_bias_in_every_model(tmp_path, first, second, finding):
    audits = []
    for name, marked in (("x", first), ("y", second)):
        np.savez(tmp_path / f"{name}.npz", **planted(**marked))
        audits.append(audited(tmp_path / f"{name}.npz"))
    (section,) = report.audit_sections(_comparison(audits, ["model-1", "model-2"]))
    assert section.finding == finding
    errors = [marked.get("a", 0) + marked.get("b", 0) for marked in (first, second)]
    assert section.tables["Models"].accuracy.tolist() == pytest.approx([1 - count / 120 for count in errors])
    assert section.caveats[0].endswith("so it is no ranking of the models.")


def test_the_conclusion_is_the_clearest_bias_and_calls_a_lead_a_lead():
    bias, lead, nothing = (section_of(audited(planted(a=marked))).conclusion for marked in (12, 1, 40))
    effect = "it is right on 0% of “a” clips that show one kind of frame, which it takes for “c”, and on 100% of the"
    assert f"go with a static feature: {effect}" in bias
    assert f"found no significant bias. Its clearest lead, which may be chance, is that {effect}" in lead
    assert nothing.endswith("found no static feature that goes with its errors.")
