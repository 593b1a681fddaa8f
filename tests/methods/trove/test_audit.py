import numpy as np
import pandas as pd
import pytest
from samples import biased_arrays
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.metrics import log_loss

import interp


def test_a_planted_bias_comes_first():
    arrays = biased_arrays()
    audit = interp.audit_arrays(arrays)
    top = audit.biases.iloc[0]
    assert (top.label, top.mistaken_for) == ("b", "d") and top.q_value < 1e-3
    assert top.ecs_low < top.ecs < top.ecs_high and top.sbs_low < top.sbs < top.sbs_high
    assert set(arrays["frame_embeddings"][audit.clusters.cluster == top.cluster].argmax(axis=1)) == {7}


def test_without_a_bias_little_is_significant():
    audits = [interp.audit_arrays(biased_arrays(seed, harm=0), clusters=[8]) for seed in range(20)]
    assert sum((audit.candidates.q_value < 0.05).any() for audit in audits) <= 2


def test_the_prevalence_filter_is_optional_and_gives_its_reason():
    plain, filtered = (interp.audit_arrays(biased_arrays(), clusters=[40], prevalence_filter=f) for f in (False, True))
    assert (
        len(filtered.biases)
        < len(plain.biases)
        == len(filtered.biases) + filtered.candidates.reason.str.count("15%").sum()
    )


def test_models_are_compared_by_the_classes_harmed_in_all():
    audits = {name: interp.audit_arrays(biased_arrays(seed)) for seed, name in enumerate("xy")}
    counts, harmed = interp.compare_audits(audits)
    assert counts.biases.tolist() == [len(audit.biases) for audit in audits.values()]
    assert (
        set(harmed.query("harmed_in_all").label)
        == set(audits["x"].biases.label) & set(audits["y"].biases.label)
        >= {"b"}
    )
    with pytest.raises(interp.InterpError, match="different clips"):
        interp.compare_audits(audits | {"z": interp.audit_arrays(biased_arrays(sequences=40))})


def test_the_command_writes_the_contracts_tables(cli, tmp_path):
    np.savez(tmp_path / "a.npz", **biased_arrays())
    assert cli("trove", tmp_path / "a.npz", "--temperature", 2, "--out", tmp_path)[0] == 0
    biases, clusters = pd.read_csv(tmp_path / "biases.csv"), pd.read_csv(tmp_path / "clusters.csv")
    assert list(biases)[:8] == ["label", "cluster", "ecs", "sbs", "score", "n_with", "n_without", "q_value"]
    assert list(clusters)[:3] == ["frame", "sequence", "cluster"]
    np.testing.assert_allclose(biases.sbs, interp.audit_arrays(biased_arrays(), temperature=2.0).biases.sbs)


@pytest.mark.slow
def test_a_model_with_no_errors_is_an_ordinary_result(cli, tmp_path):
    arrays = biased_arrays(sequences=40)
    np.savez(tmp_path / "a.npz", **arrays | {"sequence_logits": np.eye(4)[arrays["labels"]]})
    code, out, _ = cli("trove", tmp_path / "a.npz", "--out", tmp_path)
    assert code == 0 and "No bias" in out and "no errors" in out
    assert pd.read_csv(tmp_path / "biases.csv").empty and "No bias found" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda a: {"class_names": a["class_names"][:1]}, [], "only one class"),
        (lambda a: biased_arrays(sequences=2), [], "too few for 8 clusters"),
        (lambda a: {"labels": a["labels"] + 1}, [], "outside the class list"),
        (lambda a: {"frame_logits": a["frame_logits"] * np.inf}, [], "'frame_logits' holds NaN or infinity"),
        (lambda a: {"frame_logits": a["frame_logits"].T}, [], "'frame_logits' is float64"),
        (lambda a: {"frame_sequence": a["frame_sequence"] // 2}, [], "clip 20 has no frame"),
        (lambda a: {"frame_embeddings": a["frame_embeddings"] * 0}, [], "all zeros"),
        (lambda a: {"frame_embeddings": a["frame_embeddings"] * 0 + 1}, [], "same embedding"),
        (lambda a: {}, ["--top-k", 4], "top_k is 4"),
        (lambda a: {}, ["--temperature", 0], "temperature is 0"),
    ],
)
def test_unusable_arrays_get_one_line(cli, tmp_path, change, options, message):
    arrays = biased_arrays(sequences=40)
    np.savez(tmp_path / "a.npz", **arrays | change(arrays))
    code, _, err = cli("trove", tmp_path / "a.npz", *options, "--out", tmp_path / "out")
    assert (code, len(err.splitlines())) == (2, 1) and message in err


def test_the_temperature_is_fitted_on_the_clips_and_not_on_their_frames():
    arrays = biased_arrays()

    def loss(temperature):
        return log_loss(arrays["labels"], softmax(arrays["sequence_logits"] / temperature, axis=1))

    best = minimize_scalar(loss, bounds=(0.1, 10), method="bounded").x
    assert interp.audit_arrays(arrays, clusters=[8]).temperature == pytest.approx(best, rel=1e-4)
