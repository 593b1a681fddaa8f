from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact
from sentences import assert_says, figures

import interp
from interp.media.array_video import ArrayVideo
from interp.methods.trove import report
from interp.methods.trove.evidence import accuracy_table
from interp.methods.trove.study import _comparison, audit_findings

NOT_CAUSAL, MAYBE_CHANCE = "does not prove", "could well be chance"
OWN_SCENES, NEEDS_BOTH = "a scene of its own", "both with and without"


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


def assert_caveats(section, *topics):
    for caveat, topic in zip(section.caveats, topics, strict=True):
        assert_says(caveat, topic)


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
            ["1 static bias", "90.0%", "120"],
            {"Biases": ["a"]},
            [OWN_SCENES, NOT_CAUSAL],
        ),
        (
            {"a": 12, "b": 6},
            ["2 static biases", "85.0%"],
            {"Biases": ["a", "b"]},
            [OWN_SCENES, NOT_CAUSAL],
        ),
        (
            {"a": 1, "b": 11},
            ["1 static bias", "1 lead", "90.0%"],
            {"Biases": ["b"], "Leads": ["a"]},
            [MAYBE_CHANCE, OWN_SCENES, NOT_CAUSAL],
        ),
        (
            {"a": 1, "b": 1},
            ["No bias", "2 leads", "98.3%"],
            {"Leads": ["a", "b"]},
            [MAYBE_CHANCE, OWN_SCENES, NOT_CAUSAL],
        ),
        (
            {"a": 40},
            ["No bias", "no cluster", "66.7%"],
            {},
            [NEEDS_BOTH],
        ),
        (
            {"c": 5},
            ["No bias", "no errors"],
            {},
            [NEEDS_BOTH],
        ),
    ],
)
def test_the_finding_tables_and_caveats_follow_what_was_planted(marked, finding, tables, caveats):
    audit = audited(planted(**marked))
    section = section_of(audit)
    assert section.finding == audit.summary
    assert_says(section.finding, *finding)
    assert {title: sorted(table.label) for title, table in section.tables.items() if "label" in table} == tables
    assert_caveats(section, *caveats)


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
    assert figures(spread.finding) == "1 0.05 90.0% 120 60"
    assert_caveats(spread, NOT_CAUSAL)
    gathered = section_of(audited(planted(a=12) | {"scene": np.maximum(np.arange(120), 11)}))
    assert_says(gathered.finding, "No bias", "1 lead")
    assert_caveats(gathered, MAYBE_CHANCE, NOT_CAUSAL)


def test_the_summary_names_the_filter_that_dropped_a_bias():
    assert_says(audited(planted(a=3), prevalence_filter=True).summary, "No bias", "prevalence filter", "97.5%")


def test_the_summary_and_the_scores_count_errors_by_top_k():
    arrays = planted(a=12)
    audit = audited(arrays, top_k=2)
    assert_says(audit.summary, "No bias", "no top-2 errors", "120")
    assert audit.biases.empty
    arrays["sequence_logits"][:6, 1] = 2  # The true class falls to third place.
    audit = audited(arrays, top_k=2)
    assert_says(audit.summary, "1 static bias", "Top-2", "95.0%")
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
    assert_says(scatter.caption, "k = 3", "0.75", "temperature is 2.5")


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
    assert figures(bias.caption) == f"1 {cluster} 1.00 0.47 1.00 0.79 0.79 0.79 {q:.2g}" and "Bias" in bias.caption
    assert figures(lead.caption) == f"0 {cluster} 1.00 0.19 1.00 0.79 0.1" and "Lead" in lead.caption
    assert ["perhaps by chance" in interp.plots.bias_gallery(audit, row).get_title() for row in (0, 1)] == [True, False]


@pytest.mark.parametrize(
    ("first", "second", "finding"),
    [
        ({"a": 12, "b": 6}, {"a": 6, "b": 12}, "every model: a, b."),
        ({"a": 12, "b": 6}, {"a": 1, "b": 12}, "every model: b."),
        ({"a": 12}, {"b": 12}, "No class"),
        ({"a": 12}, {"c": 5}, "No class"),
        ({"c": 5}, {"c": 6}, "No class"),
    ],
)
def test_a_comparison_names_the_classes_with_a_significant_bias_in_every_model(tmp_path, first, second, finding):
    audits = []
    for name, marked in (("x", first), ("y", second)):
        np.savez(tmp_path / f"{name}.npz", **planted(**marked))
        audits.append(audited(tmp_path / f"{name}.npz"))
    (section,) = report.audit_sections(_comparison(audits, ["model-1", "model-2"]))
    assert_says(section.finding, finding)
    errors = [marked.get("a", 0) + marked.get("b", 0) for marked in (first, second)]
    assert section.tables["Models"].accuracy.tolist() == pytest.approx([1 - count / 120 for count in errors])
    assert "no ranking" in section.caveats[0]


def test_the_conclusion_is_the_clearest_bias_and_calls_a_lead_a_lead():
    bias, lead, nothing = (section_of(audited(planted(a=marked))).conclusion for marked in (12, 1, 40))
    effect = "right on 0%", "“a”", "“c”", "100%"
    assert_says(bias, "static feature", *effect)
    assert_says(lead, "no significant bias", "lead", *effect)
    assert_says(nothing, "no static feature")
