from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import planted_arrays, write_study
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import interp
from interp.methods.gate import carry_over
from interp.methods.gate.fitting import held_out_parts
from interp.methods.gate.layer_choice import left_out_splits
from interp.methods.gate.options import GateOptions
from interp.methods.gate.study import workloads


def domains(scenes=60, seed=0):
    """Three datasets. At layer 1 each has a strong axis of its own; at layer 2 they share a weaker one.

    All of `c` lies further along the shared axis, as a new domain may.
    """
    rng = np.random.default_rng(seed)
    dataset = np.repeat([0, 1, 2], 2 * scenes)
    void = np.tile([False, True], 3 * scenes)
    values = rng.standard_normal((3, len(void), 8)).astype(np.float32)
    values[1, void, dataset[void]] += 9
    values[2, :, 0] += 4 * void + 6 * (dataset == 2)
    names = np.array(["a", "b", "c"])[dataset]
    scene = np.arange(len(void)) // 2
    arrays = {"activations": values, "condition": np.where(void, "void", "control"), "dataset": names, "scene": scene}
    acts = interp.read_activations(arrays)
    typed = (replace(clip, extra={"scene_type": f"{clip.dataset}{int(clip.scene) % 3}"}) for clip in acts.clips)
    return replace(acts, clips=interp.ClipSet(typed))


def stopped(gate, acts):
    return (gate.scores(acts[gate.layer]) > gate.threshold).mean()


def test_leaving_a_dataset_out_finds_the_layer_that_carries_over():
    sources = domains().where(dataset=["a", "b"])
    assert interp.fit_gate(sources).layer == interp.fit_gate(sources, leave_out="scene_type").layer == 1
    assert {interp.fit_gate(sources, leave_out="dataset", folds=folds).layer for folds in (None, 4)} == {2}
    with pytest.raises(interp.InterpError, match="only one dataset"):
        interp.fit_gate(sources.where(dataset="a"), leave_out="dataset")


def test_a_left_out_dataset_is_never_scored_on_a_scene_that_was_fitted_on():
    clips = interp.read_activations(planted_arrays(scenes=8) | {"scene": np.tile(np.arange(16) // 2, 3)}).clips
    scenes, datasets = clips.column("scene"), clips.column("dataset")
    for name, (fitted, scored) in zip("abc", left_out_splits(clips, "dataset", 0), strict=True):
        assert set(datasets[scored]) == {name} and name not in datasets[fitted]
        assert len(set(scenes[fitted])) == len(set(scenes[scored])) == 4 and not set(scenes[fitted]) & set(
            scenes[scored]
        )


def test_a_cross_fitted_gate_is_the_mean_of_scikit_learns_probes_and_calibrates_on_their_held_out_scores():
    acts = domains(19).where(dataset="a")
    x, void = acts[2].astype(float), acts.clips.column("condition") == "void"
    parts = held_out_parts(acts.clips, 0.1, 4, 0)
    assert np.sum(parts, axis=0).tolist() == [1] * len(x)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-9, max_iter=5000))
    scores = np.array([pipeline.fit(x[~part], void[~part]).decision_function(x) for part in parts])
    gate = interp.fit_gate(acts, layer=2, folds=4)
    np.testing.assert_allclose(gate.scores(x), scores.mean(axis=0), atol=0.01)
    held_out = (scores * parts).sum(axis=0)[~void]
    assert gate.calibration_scenes == 19 and gate.threshold == pytest.approx(np.sort(held_out)[-2], abs=0.01)


def test_controls_alone_recalibrate_a_gate_that_stops_all_of_a_new_domain():
    acts = domains(400)
    gate = interp.fit_gate(acts.where(dataset=["a", "b"]), layer=2)
    few, rest = acts.where(dataset="c").split(0.25)
    again = interp.recalibrate_gate(gate, few.where(condition="control"))
    assert stopped(gate, rest.where(condition="control")) > 0.99
    assert stopped(again, rest.where(condition="control")) == pytest.approx(0.1, abs=0.06)
    assert stopped(again, rest.where(condition="void")) > 0.95 and again.calibration_scenes == 100
    assert interp.recalibrate_gate(gate, few).threshold == again.threshold
    assert interp.recalibrate_gate(gate, few, false_abstention=0.5).threshold < again.threshold
    with pytest.raises(interp.InterpError, match="from 999 scenes, and these clips have 100"):
        interp.recalibrate_gate(gate, few, false_abstention=0.001)


@pytest.mark.slow
def test_recalibration_refuses_seen_scenes_and_another_pooling_and_takes_the_new_regime(model, tmp_path):
    known, fresh = interp.read_manifest(write_study(tmp_path, scenes=8)).split()
    gate = interp.fit_gate(interp.record(model, known), false_abstention=0.34, folds=2)
    with pytest.raises(interp.InterpError, match="taken from the scenes"):
        interp.recalibrate_gate(gate, interp.record(model, known))
    with pytest.raises(interp.InterpError, match="record that pooling"):
        interp.recalibrate_gate(gate, interp.record(model, fresh, pooling="all_mean"))
    assert interp.recalibrate_gate(gate, interp.record(model, fresh, regime="guided")).regime == "guided"


@pytest.mark.parametrize("folds", [None, 5])
@pytest.mark.parametrize("rate", [0.3, 0.2, 0.1])
def test_the_total_that_the_error_states_is_enough(model, folds, rate):
    def clips(scenes):
        sides = [(scene, side) for scene in range(scenes) for side in ("control", "void")]
        return interp.ClipSet(
            interp.Clip(f"{scene}{side}", scene=str(scene), condition=side, question=f"{scene}?", answer="a")
            for scene, side in sides
        )

    options = GateOptions(false_abstention=rate, folds=folds)
    with pytest.raises(interp.InterpError, match=r"needs \d+ scenes with controls in all") as raised:
        workloads(model, clips(3), options)
    total = int(str(raised.value).split()[6])
    assert workloads(model, clips(total), options)
    with pytest.raises(interp.InterpError, match="in all"):
        workloads(model, clips(total - 3), options)


@pytest.mark.slow
def test_each_setting_scores_what_its_gate_never_saw():
    acts = domains()
    verdicts = acts.clips.table.assign(abstained=False, correct=lambda table: table.dataset != "b")
    options = GateOptions(sources=["a", "b"], layer=2, folds=3, splits=3)
    for split in range(3):
        trials = list(carry_over._trials(acts.clips, options, split))
        assert [setting for setting, _, _ in trials] == ["in domain", "new scene type", *["new dataset"] * 3]
        for setting, training, test in trials:
            column = {"in domain": "scene", "new scene type": "scene_type", "new dataset": "dataset"}[setting]
            assert not set(training.column(column)) & set(test.column(column))
        assert set(trials[1][2].column("scene_type")) == {f"a{split}", f"b{split}"}

    splits = carry_over.gate_splits(acts, verdicts, options)
    spread = carry_over.spread_over_splits(splits).set_index(["setting", "dataset"])
    assert (
        spread.loc["no gate"].accuracy.tolist() == pytest.approx([1, 0, 1, 2 / 3]) and not spread.loc["no gate"].j.any()
    )
    assert spread.j["new dataset", "c"] < 0.05 and spread.j["new dataset, recalibrated", "c"] > 0.7
    in_domain = splits.query("setting == 'in domain' and dataset == 'a'")
    np.testing.assert_allclose(in_domain.pecs, (1 - in_domain.false_abstention) * in_domain.j)
    row = spread.loc["in domain", "overall"]
    assert [row.pecs_min, row.pecs, row.pecs_max] == pytest.approx(in_domain.pecs.agg(["min", "mean", "max"]) / 2)


@pytest.mark.slow
def test_a_split_scored_from_activations_equals_the_gated_model(model, tmp_path):
    clips = interp.read_manifest(write_study(tmp_path, scenes=12)).where(dataset="wall")
    options = {"false_abstention": 0.7, "folds": 3, "max_new_tokens": 2, "recalibration_scenes": 3, "layer": 3}
    tables = interp.run_study("gate", model, clips, out=tmp_path / "out", splits=2, **options)
    gated = tables["gate_scores"].query("method == 'gated'").iloc[0]
    first = tables["gate_splits"].query("setting == 'in domain'").iloc[0]
    figures = ["accuracy", "recall", "false_abstention", "j", "pecs"]
    assert gated.recall > 0 and first[figures].tolist() == pytest.approx(gated[figures].tolist())
    assert "Over 2 splits" in (tmp_path / "out/report.html").read_text()
    assert len(pd.read_csv(tmp_path / "out/gate_spread.csv")) == 4


def retyped(clips, scene_type):
    return interp.ClipSet(replace(clip, extra={"scene_type": scene_type(clip)}) for clip in clips)


def test_a_blank_scene_type_is_no_type_and_the_order_of_types_does_not_matter():
    options = GateOptions(sources=["a", "b"], splits=1)
    types = {"a": ["", "in", "out"], "b": ["out", "in", ""], "c": ["", "", ""]}
    clips = retyped(domains().clips, lambda clip: types[clip.dataset][int(clip.scene) % 3])
    setting, training, test = list(carry_over._trials(clips, options, 0))[1]
    assert setting == "new scene type"
    assert (set(training.column("scene_type")), set(test.column("scene_type"))) == ({"out"}, {"in"})


def test_a_split_whose_layer_could_not_be_chosen_is_refused_before_the_model_runs():
    clips = retyped(domains().clips, lambda clip: clip.condition if clip.dataset == "b" else "one")
    with pytest.raises(interp.InterpError, match="'new dataset': leaving out the scene_type"):
        carry_over.require_splittable(clips, GateOptions(sources=["a", "b"], leave_out="dataset", splits=1))


def test_a_clip_listed_under_two_scenes_is_never_both_fitted_on_and_tested(model):
    sides = [(scene, side) for scene in range(60) for side in ("control", "void")]
    clips = interp.ClipSet(
        interp.Clip(f"{scene}{side}", scene=str(scene), condition=side, question=f"{scene % 30} {side}?", answer="a")
        for scene, side in sides
    )
    with pytest.warns(interp.InterpWarning):
        fitted, tested, *_ = (set(work.clips.column("question")) for work in workloads(model, clips, GateOptions()))
    assert (len(fitted), len(tested)) == (40, 20) and not fitted & tested


def test_the_overall_row_counts_a_decoys_voids_once():
    figures = {name: [0.8, 0.0, 0.2] for name in carry_over._FIGURES}
    splits = pd.DataFrame(figures).assign(setting="new dataset", split=0, dataset=["a", "a_decoy", "b"])
    assert carry_over.spread_over_splits(splits).set_index("dataset").loc["overall", "pecs"] == 0.5
