import numpy as np
import pytest
import torch
from samples import planted_arrays
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import interp
from interp.methods.steering.steer import random_like
from interp.models.hooks.leace import LeaceEraser


def correlated(seed, scenes):
    """Dataset `a`, in features that are correlated, of unequal scales and far from zero."""
    arrays = planted_arrays(seed, scenes)
    mixing = np.random.default_rng(0).standard_normal((24, 24)) * np.geomspace(0.1, 10, 24)
    arrays["activations"] = (arrays["activations"] @ mixing + 30).astype(np.float32)
    acts = interp.read_activations(arrays).where(dataset="a")
    return acts, acts.clips.column("condition") == "void"


@pytest.mark.slow
def test_a_linear_probe_finds_nothing_after_erasure():
    (known, void), (fresh, fresh_void), (test, test_void) = (correlated(seed, 1000) for seed in (1, 2, 3))
    eraser = interp.leace(known, 2)["a"]

    def auroc(change):
        probe = LogisticRegression(solver="newton-cholesky").fit(change(fresh[2]).astype(float), fresh_void)
        return roc_auc_score(test_void, probe.decision_function(change(test[2])))

    assert auroc(lambda features: features) > 0.95
    assert auroc(random_like(eraser, 1, 0)[0].erase) > 0.95
    assert auroc(eraser.erase) == pytest.approx(0.5, abs=0.05)
    erased = eraser.erase(known[2]).astype(float)
    np.testing.assert_allclose(erased[void].mean(0), erased[~void].mean(0), atol=1e-3)


@pytest.mark.parametrize("scenes", [4, 200])
def test_an_eraser_is_the_packages_with_fewer_clips_than_dimensions_or_more(scenes):
    (acts, void), (fresh, _) = correlated(1, scenes), correlated(2, 5)
    package = LeaceEraser.fit(torch.tensor(acts[2]).double(), torch.tensor(void), constrain_cov_trace=False)
    eraser = interp.leace(acts, 2)["a"]
    np.testing.assert_allclose(eraser.erase(fresh[2]), package(torch.tensor(fresh[2])), atol=1e-3)
    assert np.linalg.norm(eraser.reader - eraser.vector) > 0.1, "it must differ from a projection to test much"


def test_misuse_of_an_eraser_is_refused(model, clips, tmp_path):
    acts = interp.record(model, clips)
    eraser = interp.leace(acts, 2)["wall"]
    with pytest.raises(interp.InterpError, match="do not differ at layer 0"):
        interp.leace(acts, 0)
    with pytest.raises(interp.InterpError, match="give one layer"):
        eraser.erase(np.asarray(acts))
    with pytest.raises(interp.InterpError, match="cannot be saved"):
        eraser.save(tmp_path / "eraser")
    with pytest.raises(interp.InterpError, match="taken from the scenes"):
        interp.dose_response(model, clips, eraser, project=True)
    with pytest.raises(interp.InterpError, match="some of the directions are erasers"):
        interp.dose_response(model, clips, [eraser, interp.mean_differences(acts, 3)["wall"]], project=True)
