import json
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open
from scipy.stats import binomtest
from sentences import assert_says

import interp
from interp.methods.trove import STUDY
from interp.methods.trove.mitigation_study import classifying_study, confirmed_rows
from interp.methods.trove.options import AuditOptions

RED, BLUE = 0, 2


class Mirror(torch.nn.Module):
    """Tells rising from falling by the green channel. Red makes it say up, and blue down.

    Blue also mirrors the trend in its embedding, so no one linear prompt is right on both red and blue clips.
    """

    version, d_model, logit_scale, templates = "1", 4, 5.0, ("{}",)

    def __init__(self, lean=3.0):
        super().__init__()
        self.lean = torch.nn.Parameter(torch.tensor(lean))

    def embed_videos(self, videos):
        red, green, blue = torch.tensor(videos).float().mean((2, 3)).unbind(-1)
        redness, blueness = (red.mean(1) > 99).float(), (blue.mean(1) > 99).float()
        trend = (green[:, -1] - green[:, 0]).sign() * (1 - 2 * blueness)
        return torch.stack([trend, redness, blueness, 1 + green.mean(1) / 2550], dim=1)

    def embed_texts(self, texts):
        return self.embed_prompts(texts, self.initial_context(texts))

    def initial_context(self, names):
        return (torch.eye(4)[0] + self.lean * torch.tensor([0.0, 1, -1, 0])).repeat(len(names), 1, 1)

    def embed_prompts(self, names, context):
        return context[:, 0] * torch.tensor([[{"up": 1.0, "down": -1.0}.get(name, 0.0)] for name in names])


def ramp(name, label, colours, rng, **columns):
    """A clip whose frames each have the colour given, or none."""
    pixels = rng.integers(0, 3, (len(colours), 4, 4, 3), np.uint8)
    greens = 8 * np.sort(rng.choice(31, len(pixels), replace=False))[:: 1 if label == "up" else -1]
    pixels[..., 1] = greens[:, None, None]
    for frame, colour in zip(pixels, colours, strict=True):
        if colour is not None:
            frame[..., colour] = 200
    return interp.Clip(name, interp.ArrayVideo(pixels), label=label, **columns)


def ramps(prefix, count, seed):
    """Half are plain, a quarter red and a quarter blue."""
    rng = np.random.default_rng(seed)
    colours = (None, RED, None, BLUE)
    return interp.ClipSet(
        ramp(f"{prefix}{n}", ("down", "up")[n % 2], [colours[n // 2 % 4]] * 2, rng, scene=f"{prefix}-{n // 2}")
        for n in range(count)
    )


def in_all(scores):
    return scores.query("cluster == 'all'").set_index(["method", "group"])


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    model = interp.load(Mirror())
    audit = interp.find_static_biases(model, ramps("a", 48, 0), clusters=[3], temperature=1.0, cache=cache)
    return model, audit, interp.tune_prompts(model, audit, audit.biases.index, steps=50, cache=cache)


@pytest.mark.slow
def test_each_cluster_gets_its_own_prompts_where_one_set_cannot_serve_both(tuned):
    model, audit, prompts = tuned
    held_out = ramps("b", 32, 1)
    assert sorted(prompts.table.harmed) == ["down", "up"] and prompts.table.clips.tolist() == [12, 12]
    scores = interp.score_prompts(model, prompts, held_out)
    joined = in_all(scores)
    assert joined.loc["none"].accuracy.tolist() == [0, 0.5, 0.75] and (joined.loc["routed"].accuracy == 1).all()
    assert joined.loc["routed", ["n", "scenes", "fixed", "broken"]].values.tolist() == [
        [8, 8, 8, 0],
        [16, 8, 8, 0],
        [32, 16, 8, 0],
    ]
    assert scores.query("cluster != 'all' and method == 'routed'").n.tolist() == [4, 8, 4, 8]
    as_one = interp.mitigate(model, audit, held_out, biases=[0, 1], steps=50, balance=1).set_index(["method", "group"])
    assert as_one.accuracy["routed", "in_cluster"] <= 0.75


def test_one_bias_is_scored_as_mitigate_scores_it_and_leaves_other_clips_alone(tuned):
    model, audit, _ = tuned
    held_out = ramps("b", 32, 1)
    prompts = interp.tune_prompts(model, audit, 1, steps=50)
    released = interp.mitigate(model, audit, held_out, biases=1, steps=50).set_index(["method", "group"])
    ours = in_all(interp.score_prompts(model, prompts, held_out))[["accuracy", "low", "high", "n"]]
    pd.testing.assert_frame_equal(ours, released.loc[ours.index, ours.columns])
    assert ours.accuracy["routed", "overall"] == 28 / 32


@pytest.mark.parametrize(
    ("count", "scenes", "fixed", "effect"),
    [(8, 8, 2, "have no clear effect"), (32, 32, 8, "help"), (32, 3, 8, "have no clear effect")],
)
def test_prompts_are_said_to_help_only_where_enough_scenes_gain(tuned, count, scenes, fixed, effect):
    model, _, prompts = tuned
    clips = interp.ClipSet(replace(clip, scene=f"new-{n % scenes}") for n, clip in enumerate(ramps("b", count, 1)))
    findings = classifying_study(model, prompts, clips, None)
    overall = in_all(findings.tables["mitigation"]).loc["routed", "overall"]
    assert (overall.fixed, overall.broken) == (fixed, 0)
    assert overall.p_value == pytest.approx(binomtest(0, min(fixed, scenes)).pvalue)
    assert_says(findings.summary, f"They {effect}", "all scored clips", "75.0% without", "100.0%")


def test_prompts_that_break_right_answers_are_said_to_do_harm(tuned):
    model, _, prompts = tuned
    flipped = interp.ClipSet(
        replace(clip, label={"up": "down", "down": "up"}[clip.label]) for clip in ramps("b", 32, 1)
    )
    assert "harm on all" in classifying_study(model, prompts, flipped, None).summary


@pytest.mark.parametrize("act", [partial(interp.mitigate, steps=1, balance=0), partial(interp.project_out, layer=0)])
def test_by_default_only_a_significant_row_is_acted_on(act):
    model, rng = interp.load(Mirror()), np.random.default_rng(0)

    def audit_of(**counts):
        kinds = {"red": ("down", RED), "blue": ("up", BLUE), "down": ("down", None), "up": ("up", None)}
        clips = [
            ramp(f"{kind}{n}", label, [colour] * 2, rng)
            for kind, (label, colour) in kinds.items()
            for n in range(counts.get(kind, 8))
        ]
        return interp.find_static_biases(model, interp.ClipSet(clips), clusters=[3], temperature=10.0)

    held_out = interp.ClipSet(ramp(f"h{n}", "down", [RED if n else BLUE] * 2, rng) for n in range(4))
    mixed = audit_of(red=8, blue=1)
    # The lead is put first, as one wrong clip often is.
    mixed = replace(mixed, candidates=mixed.candidates.sort_values("significant", ignore_index=True))
    assert mixed.biases[["label", "significant"]].values.tolist() == [["up", False], ["down", True]]
    assert set(act(model, mixed, held_out).query("group == 'in_cluster'").n) == {3}
    assert set(act(model, mixed, held_out, biases=[0]).query("group == 'in_cluster'").n) == {1}
    with pytest.raises(interp.InterpError, match=r"no significant bias to act on.* 2 leads .*biases=\[0\]"):
        act(model, audit_of(red=1, blue=1), held_out)


def test_a_clip_in_several_clusters_follows_most_of_its_frames_and_then_the_higher_bias(tuned):
    model, audit, _ = tuned
    prompts = interp.tune_prompts(model, audit, [1, 0, 1], steps=1, balance=0)
    red, blue = audit.biases.set_index("label").cluster[["down", "up"]]
    mixes = ([RED, RED, BLUE], [RED, BLUE, BLUE], [RED, BLUE], [BLUE, RED], [None, None, BLUE], [None, None])
    rng = np.random.default_rng(2)
    clips = interp.ClipSet(ramp(f"c{n}", "up", mix, rng) for n, mix in enumerate(mixes))
    first = audit.biases.cluster[0]
    assert interp.apply_prompts(model, prompts, clips).cluster.fillna(-1).tolist() == [
        red,
        blue,
        first,
        first,
        blue,
        -1,
    ]
    # Red harms only "down", so an "up" clip is harmed only where it touches blue.
    only_red = interp.ClipSet([ramp("r", "up", [RED, RED], rng), *clips])
    assert in_all(interp.score_prompts(model, prompts, only_red)).n["none"].tolist() == [5, 6, 7]


def test_saved_prompts_classify_unlabelled_clips_and_refuse_another_model(tuned, tmp_path):
    model, _, prompts = tuned
    prompts.save(path := tmp_path / "prompts.safetensors")
    with safe_open(path, "numpy") as file:
        stored = json.loads(file.metadata()["interp.tuned prompts"])
        assert (stored["format"], stored["classes"], stored["templates"]) == (1, ["down", "up"], ["{}"])
        assert file.get_tensor("contexts").shape == (2, 2, 1, 4) and file.get_tensor("centroids").shape == (3, 4)
    loaded, clips = interp.TunedPrompts.load(path), ramps("b", 16, 1)
    pd.testing.assert_frame_equal(loaded.table, prompts.table)
    unlabelled = interp.ClipSet([clips[0], *(replace(clip, label="") for clip in clips[1:])])
    table = interp.apply_prompts(interp.load(Mirror()), loaded, unlabelled)
    assert table.prediction.tolist() == clips.column("label").tolist()
    assert (table.prediction != table.default_prediction).sum() == 4 and table.correct.count() == 1
    for other, message in (
        (interp.load(Mirror(2.0)), "with weights"),
        (interp.load(Mirror(), frames=2), "with frames"),
    ):
        with pytest.raises(interp.InterpError, match=message):
            interp.apply_prompts(other, loaded, clips)
    with pytest.raises(interp.InterpError, match="has no label"):
        interp.score_prompts(model, loaded, unlabelled)
    with pytest.raises(interp.InterpError, match="outside the class list"):
        interp.apply_prompts(model, loaded, interp.ClipSet([replace(clips[0], label="left")]))
    path.write_bytes(path.read_bytes()[:-1] + b"\1")
    with pytest.raises(interp.InterpError, match="damaged"):
        interp.TunedPrompts.load(path)


def test_clips_that_were_tuned_on_are_flagged_and_never_scored(tuned, tmp_path):
    model, audit, prompts = tuned
    prompts.save(tmp_path / "prompts.safetensors")
    prompts = interp.TunedPrompts.load(tmp_path / "prompts.safetensors")
    old, new = audit._inputs.clips, ramps("b", 3, 1)
    renamed, same_scene = replace(old[0], id="x", scene="y"), replace(new[0], scene=old[0].scene)
    clips = interp.ClipSet([renamed, same_scene, replace(new[1], id=old[1].id), new[2]])
    assert interp.apply_prompts(model, prompts, clips).seen.tolist() == [True, True, False, False]
    with pytest.raises(interp.InterpError, match="scenes of 'x', 'b0', or from copies"):
        interp.score_prompts(model, prompts, clips)


@pytest.mark.slow
def test_the_study_holds_out_scenes_and_mends_every_confirmed_bias():
    clips = ramps("a", 80, 0)
    clips = interp.ClipSet([*clips, replace(clips[0], id="copy", scene="another")])
    options = AuditOptions(mitigate=True, held_out=0.4, steps=50, balance=1, clusters=[3], seed=4)
    findings = STUDY.run(interp.load(Mirror()), clips, options, None)
    tables = findings.tables
    assert set(tables["sequences"].scene).isdisjoint(tables["predictions"].scene)
    assert len(tables["sequences"]) + len(tables["predictions"]) == 81 and len(tables["prompts"]) == 2
    assert sum({"a0", "copy"} <= set(tables[name]["id"]) for name in ("sequences", "predictions")) == 1
    overall = in_all(tables["mitigation"]).xs("overall", level="group")
    assert (overall.n == len(tables["predictions"])).all() and overall.accuracy["routed"] == 1 > overall.accuracy[
        "everything"
    ]
    section = STUDY.report(findings)[-1]
    assert_says(section.conclusion, "They help", "harmed classes", "0.0% without")
    assert list(findings.files) == ["prompts.safetensors"]


def test_with_no_confirmed_bias_the_study_says_so_and_keeps_a_class_that_is_only_held_out():
    clips = ramps("a", 16, 0)
    rare = [ramp(name, name, [None] * 2, np.random.default_rng(len(name))) for name in ("left", "right")]
    options = AuditOptions(mitigate=True, clusters=[3], temperature=1.0)
    findings = STUDY.run(interp.load(Mirror()), interp.ClipSet([*clips, *rare]), options, None)
    assert findings.tables["sequences"].label.nunique() == 3 and len(findings.settings["names"]) == 4
    assert findings.tables["mitigation"].empty and not findings.files
    assert "No bias was confirmed" in findings.summary and "No bias was confirmed" in STUDY.report(findings)[-1].finding


def test_verdicts_decide_which_biases_are_confirmed_where_there_are_any():
    biases = pd.DataFrame({"significant": [True, True, False]})
    assert confirmed_rows(biases) == [0, 1] and confirmed_rows(biases[:0]) == []
    assert confirmed_rows(biases.assign(verdict=["hard slice", "shortcut", "lead"])) == [1]


def test_bad_settings_are_refused_before_the_model_runs(model):
    encoder, clips = interp.load(Mirror(), frames=2), ramps("a", 8, 0)
    for own, settings, message in (
        (model, {"mitigate": True}, "no class prompts"),
        (encoder, {"mitigate": True, "held_out": 20}, "share of the scenes"),
        (encoder, {"mitigate": True, "balance": 2}, "from 0 to 1"),
        (encoder, {"mitigate": True, "clusters": [9]}, "8 frames, too few"),
        (encoder, {"steps": 5}, "ask to mitigate too"),
    ):
        with pytest.raises(interp.InterpError, match=message):
            STUDY.workloads(own, clips, AuditOptions(**settings))


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_the_commands_shard_compare_save_and_apply(cli, biased_folders, tinted_folders, tmp_path, monkeypatch):
    clip, siglip = biased_folders["CLIP"], biased_folders["Siglip"]
    trove = ["trove", tinted_folders, "--model", clip, "--model", siglip, "--frames", 2, "--layer", 1, "--clusters", 3]
    trove += ["--mitigate", "--steps", 2, "--balance", 1, "--no-explain", "--out", tmp_path / "audit"]
    assert cli(*trove, "--shard", "0/2")[0] == cli(*trove, "--shard", "1/2")[0] == 0
    with monkeypatch.context() as patch:
        patch.setattr("interp.models.classifiers.contrastive.ContrastiveModel.read", lambda *_: pytest.fail("it ran"))
        assert cli(*trove)[0] == 0
    assert set(pd.read_csv(tmp_path / "audit/mitigation.csv").folder) == {"model-1", "model-2"}
    held_out, other = (pd.read_csv(tmp_path / f"audit/model-{n}/predictions.csv") for n in (1, 2))
    assert held_out.id.tolist() == other.id.tolist()

    classify = ["--prompts", tmp_path / "audit/model-1/prompts.safetensors", "--out", tmp_path / "new", "--model"]
    code, out, _ = cli("classify", tinted_folders, *classify, clip)
    again = pd.read_csv(tmp_path / "new/predictions.csv").query("not seen").reset_index(drop=True)
    assert code == 0 and "tuned on: 16." in out
    pd.testing.assert_frame_equal(again, held_out, check_dtype=False)
    assert pd.read_csv(tmp_path / "new/mitigation.csv").n.max() == 16

    audited = pd.read_csv(tmp_path / "audit/model-1/sequences.csv").id[0]
    (tinted_folders / "new.csv").write_text(f"video,start\n{audited},0.5\n{held_out.id[0]},0.5\n")
    assert cli("classify", tinted_folders / "new.csv", *classify, clip)[0] == 0
    assert pd.read_csv(tmp_path / "new/predictions.csv").seen.tolist() == [True, False]
    assert pd.read_csv(tmp_path / "new/mitigation.csv").empty
    code, _, error = cli("classify", tinted_folders, *classify, siglip)
    assert code == 2 and "prompts was fitted on" in error


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_a_study_file_counts_both_halves_and_gathers_no_stale_scores(cli, biased_folders, tinted_folders, tmp_path):
    plain = f"version = 1\ninput = '{tinted_folders}'\n[[models]]\nname = '{biased_folders['CLIP']}'\nframes = 2\n"
    plain += "[trove]\nclusters = [3]\nexplain = false\n"
    run = ["run", tmp_path / "study.toml", "--out", tmp_path / "out"]
    run[1].write_text(plain + "mitigate = true\nheld_out = 0.25\nsteps = 2\nbalance = 0\n")
    _, finished, cached, to_run, *_ = cli(*run, "--dry-run")[1].splitlines()[1].split()
    assert (finished, cached, int(to_run)) == ("False", "0", 32 * (1 + 2))
    assert cli(*run)[0] == 0
    assert pd.read_csv(tmp_path / "out/mitigation.csv").query("group == 'overall'").n.tolist() == [8] * 3
    run[1].write_text(plain)
    assert cli(*run)[0] == 0
    assert "mitigation.csv" not in json.loads((tmp_path / "out/run.json").read_text())["files"]
