"""What a gate covers, and its rate on ordinary questions and new wordings, on planted activations."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis
from sklearn.decomposition import PCA

import interp
from interp.core.wordings import is_ordinary
from interp.methods.gate import domain
from interp.methods.gate.options import GateOptions
from interp.methods.gate.splitting import training_and_test

D = 48


def asked(seed, wordings, scenes=60, spread=1.0, ordinary=True):
    """Voids lie along the first axis. Each wording moves its clips, and ordinary questions lie halfway to the voids."""
    rng = np.random.default_rng(seed)
    rows, values = [], []
    for scene in range(scenes):
        for wording in rng.choice(wordings, 2, replace=False):
            shift = spread * np.random.default_rng(wording).standard_normal(D)
            for condition, kind, place in (("control", "", 0), ("void", "", 6), ("control", "ordinary", 3))[
                : 2 + ordinary
            ]:
                extra = {"wording": f"{kind} {wording}", "kind": kind}
                rows.append(
                    interp.Clip(f"{seed}_{len(rows)}", scene=f"{seed}_{scene}", condition=condition, extra=extra)
                )
                values.append(rng.standard_normal(D) + shift + place * np.eye(D)[0])
    clips = interp.ClipSet(rows)
    columns = {name: clips.column(name) for name in ("condition", "dataset", "scene")}
    acts = interp.read_activations({"activations": np.array([values], np.float32), **columns})
    return replace(acts, clips=clips, model=replace(acts.model, weights="planted"))


def test_the_distance_is_mahalanobis_under_scikit_learns_probabilistic_pca():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((400, 6)) @ rng.standard_normal((6, 80)) + rng.standard_normal((400, 80))
    standard = (x - x.mean(0)) / x.std(0)
    precision = PCA(32, svd_solver="full").fit(standard).get_precision()
    expected = [mahalanobis(row, np.zeros(80), precision) / np.sqrt(80) for row in standard[:20]]
    np.testing.assert_allclose(domain._fitted(x).distances(x[:20]), expected, rtol=0.01)


def test_a_narrow_gate_covers_new_scenes_and_lets_other_questions_through(tmp_path):
    narrow = {"spread": 3.0, "ordinary": False}
    interp.fit_gate(asked(0, range(5), **narrow), layer=0).save(tmp_path / "gate")
    gate = interp.Gate.load(tmp_path / "gate")
    same, other = (gate.decisions(asked(1, wordings, **narrow)) for wordings in (range(5), range(5, 25)))
    assert same.covered.mean() > 0.98 and same.stopped[same.condition == "void"].mean() > 0.95
    assert (other.score[other.condition == "control"] > gate.threshold).mean() > 1.5 * gate.false_abstention
    assert not other.covered.any() and not other.stopped.any()


@pytest.mark.slow
def test_the_rate_holds_on_new_wordings_and_half_of_it_on_ordinary_questions():
    rates = []
    for seed in range(12):
        gate = interp.fit_gate(asked(seed, range(100 * seed, 100 * seed + 15)), layer=0, folds=3, false_abstention=0.2)
        new = asked(seed + 50, range(5000, 5200))
        table = gate.decisions(new)
        stopped = table.stopped.groupby(np.where(is_ordinary(new.clips), "ordinary", table.condition)).mean()
        rates.append([table.covered.mean(), *stopped[["void", "control", "ordinary"]]])
    covered, voids, controls, ordinary = np.mean(rates, axis=0)
    assert covered > 0.95 and voids > 0.4 and controls < 0.2 and 0.03 < ordinary < 0.11


def test_probes_and_directions_leave_ordinary_questions_out():
    acts = asked(0, range(3))
    twins = acts.where(kind="")
    assert interp.probe(acts, draws=0).equals(interp.probe(twins, draws=0))
    assert interp.cosines(acts, splits=4).equals(interp.cosines(twins, splits=4))
    assert interp.mean_differences(acts, 0)["clips"].norm == interp.mean_differences(twins, 0)["clips"].norm


def test_scenes_that_have_only_ordinary_questions_do_not_count_toward_the_rate():
    acts = asked(0, range(3))
    few = acts._subset(is_ordinary(acts.clips) | np.isin(acts.clips.column("scene"), [f"0_{at}" for at in range(6)]))
    with pytest.raises(interp.InterpError, match="these clips leave 6"):
        interp.fit_gate(few, folds=3)
    with pytest.raises(interp.InterpError, match="these clips have 6"):
        interp.recalibrate_gate(interp.fit_gate(asked(1, range(3))), few)


def test_a_recalibrated_gate_covers_the_new_domains_voids_too():
    acts = asked(0, range(3), ordinary=False)
    gate = interp.fit_gate(acts, layer=0)
    new = asked(1, range(3), ordinary=False)
    few, rest = replace(new, _read=lambda layer: new[layer] + 4).split()
    assert not gate.decisions(rest).covered.any()
    after = interp.recalibrate_gate(gate, few.where(condition="control")).decisions(rest)
    assert after.covered.mean() > 0.95 and after.stopped[after.condition == "void"].mean() > 0.9


def test_the_study_tests_on_scenes_and_wordings_that_it_did_not_fit_on():
    clips = asked(0, range(15)).clips
    training, test = training_and_test(interp.ClipSet(replace(c, question=c.id) for c in clips), GateOptions())
    new, seen = (set(test.where(setting=name).column("wording")) for name in ("new wordings", "in domain"))
    assert len(new) > 5 and not new & set(training.column("wording")) and seen <= set(training.column("wording"))
    assert not set(training.column("scene")) & set(test.column("scene"))


def test_clips_with_no_ordinary_questions_get_some_in_other_words_for_the_test(clips):
    training, test = (side[is_ordinary(side)] for side in training_and_test(clips, GateOptions()))
    assert set(training.column("scene")) | set(test.column("scene")) == set(clips.column("scene"))
    assert not set(training.column("question")) & set(test.column("question"))
