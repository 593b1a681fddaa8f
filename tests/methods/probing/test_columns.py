"""Probes on any column, their held-out scores and their directions."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import planted_arrays
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import interp
from interp.methods.probing.nulls import ColumnNulls
from interp.methods.probing.predicted import probed
from validation.column_nulls import related_clips

pytestmark = pytest.mark.filterwarnings("ignore::interp.InterpWarning")
COLOURS = np.array(["blue", "green", "red"])


def arrays(scenes=24, d=8, strength=3.0):
    """Two datasets with no condition. Layer 0 is constant, and layer 1 holds each column on axes of its own."""
    rng = np.random.default_rng(0)
    scene = np.arange(4 * scenes) // 2
    colour, side, speed = scene % 3, np.arange(len(scene)) % 2, rng.standard_normal(len(scene))
    x = rng.standard_normal((len(scene), d))
    x[:, :5] += strength * np.column_stack([np.eye(3)[colour], side, speed])
    x = x * rng.uniform(0.1, 10, d) + 5
    columns = {"label": COLOURS[colour], "side": np.array(["left", "right"])[side], "speed": 100 + 20 * speed}
    dataset = np.repeat(["a", "b"], 2 * scenes)
    return {"activations": np.array([np.ones_like(x), x]), "dataset": dataset, "scene": scene, **columns}


def read(**changes):
    return interp.read_activations(arrays() | changes)


def reference(x, y, c=1.0):
    fit = LogisticRegression(C=c, tol=1e-10, max_iter=5000) if y.dtype == bool else Ridge(0.05 * x.shape[1] / c)
    return make_pipeline(StandardScaler(), fit).fit(x, y)


def outputs(fitted, x):
    return getattr(fitted, "decision_function", fitted.predict)(x)


@pytest.mark.parametrize(("column", "d"), [("side", 8), ("label", 8), ("speed", 8), ("speed", 70), (None, 8)])
def test_scores_figures_and_directions_equal_scikit_learns(column, d):
    given = arrays(d=d, strength=1.0)
    given["condition"] = np.where(given["side"] == "left", "void", "control")
    acts, x, truth = interp.read_activations(given), given["activations"][1], given[column or "condition"]
    scores = interp.probe_scores(acts, 1, predict=column, c=0.5).astype({"id": int})
    directions = interp.probe_directions(acts, 1, predict=column, c=0.5)
    assert (scores.value == truth[scores.id]).all() and len(scores) == 2 * 96 * (3 if column == "label" else 1)
    for (target, name, _), rows in scores.query("source == 'a'").groupby(["target", "score_of", "fold"]):
        y = truth if column == "speed" else truth == name
        training = (given["dataset"] == "a") & ~np.isin(given["scene"], rows.scene.astype(int))
        expected = outputs(reference(x[training], y[training], 0.5), x[rows.id])
        np.testing.assert_allclose(rows.score, expected, atol=2e-3)
        if target == "b":
            direction = directions[f"a/{name}" if column == "label" else "a"]
            assert np.ptp(x[rows.id] @ direction.vector * direction.norm - expected) < 4e-3

    row = interp.probe(acts, predict=column, c=0.5, draws=0).query("source == 'a' and target == 'b'").iloc[1]
    across = scores.query("source == 'a' and target == 'b'")
    if column == "speed":
        expected = np.corrcoef(across.value, across.score)[0, 1], r2_score(across.value, across.score)
        assert (row.r, row.r2) == pytest.approx(expected) and "auroc" not in row
    else:
        aurocs = [roc_auc_score(own.value == name, own.score) for name, own in across.groupby("score_of")]
        assert row.auroc == pytest.approx(np.mean(aurocs))


@pytest.mark.parametrize(
    ("column", "name", "chance"), [("side", "auroc", 0.5), ("label", "auroc", 0.5), ("speed", "r", 0)]
)
def test_a_planted_column_is_found_past_a_constant_layer(column, name, chance):
    table = interp.probe(read(), predict=column, draws=99)
    constant = table.query("layer == 0")
    assert (constant[name] == chance).all() and constant.tied.all() and (constant.layer_p_value == 1).all()
    best = interp.best_layers(table, selections=["held_out", "oracle", "source"])
    assert (best.layer == 1).all() and (best[name] > 0.85).all() and (best.p_value < 0.05).all()
    assert ((best.low <= best[name]) & (best[name] <= best.high) & (best.low < best.high)).all()
    assert (interp.transfer_means(table)[name] > 0.85).all()
    within = table.query("source == target and layer == 1")
    assert ((within.null_low < chance) & (chance < within.null_high) & (within.null_high < 0.75)).all()


@pytest.mark.slow
@pytest.mark.parametrize("design", ["classes by scene", "number by scene", "number drifts in a scene"])
def test_related_clips_that_know_nothing_are_not_significant(design):
    studies = (related_clips(design, scenes=16, layers=1, d=8, seed=seed) for seed in range(12))
    p_values = [interp.probe(acts, predict="y", folds=2, draws=99).p_value[0] for acts in studies]
    assert sum(p < 0.05 for p in p_values) <= 2 and 0.3 < np.mean(p_values) < 0.75


@pytest.mark.parametrize("column", ["label", "speed"])
def test_the_null_band_equals_scikit_learn_refits(column):
    acts, predicted = probed(read(), column, None)
    nulls, x, figures = ColumnNulls(acts.clips, predicted, 10, 0), acts[1], []
    for probe, labels in enumerate(predicted.labels[:, 48:]):
        scores = reference(x[:48], nulls.shuffled(probe, np.arange(48), 200)[1:].T).predict(x[48:]).T
        couples = scores[:, labels, None] > scores[:, None, ~labels] if column == "label" else None
        figures.append(np.corrcoef(labels, scores)[0, 1:] if couples is None else couples.mean(axis=(1, 2)))
    row = interp.probe(acts, predict=column, draws=10).query("source == 'a' and target == 'b'").iloc[1]
    assert (row.null_low, row.null_high) == pytest.approx(np.percentile(np.mean(figures, 0), [2.5, 97.5]), abs=0.003)


def test_a_column_that_repeats_the_condition_gets_its_figures_and_intervals():
    given = planted_arrays(scenes=12, d=6, strength=1.0)
    acts = interp.read_activations(given | {"copy": given["condition"]}).where(dataset="a")
    default, copy = (interp.probe(acts, predict=column, draws=2000) for column in (None, "copy"))
    pd.testing.assert_frame_equal(interp.probe(acts, predict="condition", draws=2000), default)
    same = default.columns.drop(default.filter(regex="p_value|null").columns)
    pd.testing.assert_frame_equal(copy[same], default[same])
    np.testing.assert_allclose(copy.layer_p_value, default.layer_p_value, atol=0.04)


@pytest.mark.slow
def test_blank_and_untidy_cells_give_the_clean_columns_result():
    given, blank = arrays(), np.arange(96) % 5 == 0
    clean = interp.read_activations({k: v[:, ~blank] if v.ndim > 1 else v[~blank] for k, v in given.items()})
    untidy = {
        "label": np.where(
            blank, "NA", [f" {name.title()}" if i % 2 else name for i, name in enumerate(given["label"])]
        ),
        "speed": np.where(blank, "", np.char.replace(given["speed"].astype(str), ".", ",")),
    }
    for column, cells in [*untidy.items(), ("speed", np.where(blank, np.nan, given["speed"]))]:
        with pytest.warns(interp.InterpWarning, match="20 of 96 clips have no value"):
            table = interp.probe(read(**{column: cells}), predict=column, draws=0)
        pd.testing.assert_frame_equal(table, interp.probe(clean, predict=column, draws=0))


def test_a_number_may_have_any_unit_and_any_regressor():
    speed = arrays()["speed"]
    plain, tiny = (interp.probe(read(speed=each), predict="speed", draws=20) for each in (speed, speed * 1e-14 + 1e-9))
    pd.testing.assert_frame_equal(plain, tiny, atol=1e-4)
    x = arrays()["activations"][1]
    scores = interp.probe_scores(read(), 1, predict="speed", classifier="SVR").query("source == 'a' and target == 'b'")
    np.testing.assert_allclose(
        scores.score, make_pipeline(StandardScaler(), SVR()).fit(x[:48], speed[:48]).predict(x[48:])
    )


@pytest.mark.slow
def test_classes_that_a_fold_or_a_dataset_lacks_are_not_scored():
    label = arrays()["label"].astype("U9")
    label[:2] = "lone"
    label[48:][label[48:] == "red"] = "pink"
    with pytest.warns(interp.InterpWarning, match="'lone' are in only one scene"):
        table = interp.probe(read(label=label), predict="label", draws=20).query("layer == 1")
    assert table.classes.tolist() == [3, 2, 2, 3] and (table.auroc > 0.9).all()
    scores = interp.probe_scores(read(label=label), 1, predict="label").query("source == 'a' and id == '0'")
    assert set(scores.score_of) == {"blue", "green", "red"}

    label[48:] = np.char.add(label[48:], "ish")
    table = interp.probe(read(label=label), predict="label", draws=20)
    across = interp.best_layers(table).query("source != target")
    assert across[["auroc", "low", "p_value"]].isna().all(axis=None)


def test_whole_numbers_are_read_as_the_user_says():
    ids = np.searchsorted(COLOURS, arrays()["label"])
    acts = read(kind=np.array([2, 10, 3.0])[ids], label=ids)
    with pytest.raises(interp.InterpError, match="class ids or amounts"):
        interp.probe(acts, predict="kind")
    assert list(interp.probe_directions(acts, 1, predict="kind", predict_as="classes"))[:3] == ["a/2", "a/3", "a/10"]
    assert list(interp.probe_directions(acts, 1, predict="kind", predict_as="number")) == ["a", "b"]
    assert "a/0" in interp.probe_directions(acts, 1, predict="label")


def test_a_dataset_with_one_value_is_left_out():
    side = np.where(np.arange(96) < 48, arrays()["side"], "left")
    with pytest.warns(interp.InterpWarning, match="too few scenes of 'b'"):
        assert set(interp.probe(read(side=side), predict="side", draws=0).target) == {"a"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no condition.*--predict"),
        ({"predict": "colour"}, "unknown column 'colour'"),
        ({"predict": "answer"}, "blank in every clip"),
        ({"predict": "same"}, "only the value 'x'"),
        ({"predict": "dataset"}, "fitted within a dataset"),
        ({"predict": "scene", "predict_as": "classes"}, "each in two scenes"),
        ({"predict": "typo"}, "holds '1.5 m' where numbers"),
        ({"predict": "side", "predict_as": "number"}, "holds 'left', 'right' where numbers"),
        ({"predict": "side", "predict_as": "text"}, "unknown predict_as"),
        ({"predict_as": "number"}, "no column is named"),
        ({"predict": "speed", "classifier": "centroid"}, "cannot predict a number"),
        ({"predict": "label", "leave_out": "label"}, "each label has only one value"),
    ],
)
def test_what_cannot_be_probed_is_named(options, message):
    acts = read(same=["x"] * 96, typo=["1.5 m", *arrays()["speed"][1:].astype(str)])
    with pytest.raises(interp.InterpError, match=message):
        interp.probe(acts, **options)


@pytest.mark.slow
@pytest.mark.parametrize(("column", "metric"), [("label", "macro AUROC"), ("speed", "Pearson's r")])
def test_the_command_reports_an_npz_column_by_its_metric(column, metric, cli, tmp_path, undrawn):
    np.savez(tmp_path / "acts.npz", **arrays(), notes=np.array([{}] * 96), other=np.zeros(3))
    out = tmp_path / "out"
    assert cli("probe", tmp_path / "acts.npz", "--predict", column, "--layer", 1, "--draws", 99, "--out", out)[0] == 0
    page = (out / "report.html").read_text().replace("&#39;", "'")
    assert f"activations predict {column}: on held-out scenes, a probe's {metric} is" in page
    assert "void" not in page and ("AUROC" in page) == (column == "label")
    assert json.loads((out / "run.json").read_text())["studies"]["probe"]["settings"]["predict"] == column
    saved = interp.Direction.load(sorted(out.glob("probe_directions/*"))[0])
    np.testing.assert_array_equal(
        saved.vector, next(iter(interp.probe_directions(read(), 1, predict=column).values())).vector
    )
    transfer, baselines = (pd.read_csv(out / f"{name}.csv") for name in ("transfer", "baseline_transfer"))
    assert interp.plots.layer_sweep(transfer, baselines=baselines).get_ylabel() == f"{metric}, {column}"
    assert interp.plots.transfer_matrix(transfer).figure.axes[-1].get_ylabel().startswith(f"{metric}, {column}")
    with pytest.raises(interp.InterpError, match="same predict"):
        interp.plots.layer_sweep(transfer, baselines=baselines.assign(predict="other"))


def test_the_words_baseline_finds_a_column_that_the_question_gives_away():
    acts = read(answer=np.where(np.arange(96) % 7, arrays()["label"], "")).where(dataset="a")
    acts = replace(acts, clips=interp.ClipSet(replace(clip, question=f"Is it {clip.label}?") for clip in acts.clips))
    table = interp.probe_baselines(acts, untrained=acts, predict="answer", draws=0).groupby("baseline").last()
    assert table.auroc["question words"] == 1 and abs(table.auroc["shuffled labels"] - 0.5) < 0.05
    assert table.auroc["untrained model"] == interp.probe(acts, predict="answer", draws=0).auroc[1]


@pytest.mark.slow
def test_a_probes_direction_steers_but_not_the_scenes_that_it_was_fitted_on(model, clips, tmp_path):
    lengths = {clip.scene: len(clip.question) / 7 for clip in clips.where(condition="control")}
    unlabelled = clips[-1].scene
    cells = {scene: "" if scene == unlabelled else str(length) for scene, length in lengths.items()}
    clips = interp.ClipSet(replace(clip, extra={"length": cells[clip.scene]}) for clip in clips.where(dataset="wall"))
    interp.probe_directions(interp.record(model, clips), 2, predict="length")["wall"].save(tmp_path / "d.safetensors")
    direction = interp.Direction.load(tmp_path / "d.safetensors")
    options = {"alphas": [0.5], "random_directions": 0, "guided": False, "max_new_tokens": 1}
    table = interp.dose_response(model, clips.where(scene=unlabelled), direction, **options)
    assert "wall: length" in set(table.source)
    with pytest.raises(interp.InterpError, match="taken from the scenes"):
        interp.dose_response(model, clips, direction, **options)


def test_pixels_and_words_are_a_baseline_for_many_classes(model, clips):
    clips = interp.ClipSet(
        replace(clip, label="abc"[place % 3]) for place, clip in enumerate(clips.where(dataset="wall"))
    )
    table = interp.probe_baselines(interp.record(model, clips), predict="label", draws=0)
    assert table.query("baseline == 'pixels and words'").auroc.between(0, 1).tolist() == [True]


@pytest.mark.slow
def test_a_study_file_probes_clips_with_no_condition(cli, manifest, tiny_folder, tmp_path, undrawn):
    table = pd.read_csv(manifest).query("dataset == 'wall'")
    table = table.assign(speed=table.pair * 1.5)
    table.drop(columns="condition").to_csv(manifest, index=False)
    model = f"[[models]]\nname = '{tiny_folder}'\nframes = 2"
    (tmp_path / "s.toml").write_text(f"input = '{manifest}'\n{model}\n[probe]\npredict = 'speed'\ndraws = 0")
    assert cli("run", tmp_path / "s.toml", "--out", tmp_path / "out")[0] == 0
    assert interp.best_layers(pd.read_csv(tmp_path / "out/transfer.csv")).r.notna().any()
    names = set(pd.read_csv(tmp_path / "out/baselines.csv").baseline)
    assert names == {"pixels", "clip metadata", "question words", "shuffled labels"}
