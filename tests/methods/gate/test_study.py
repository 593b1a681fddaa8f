"""The gate and probe studies on clips that have ordinary questions, and no true answers."""

import numpy as np
import pandas as pd
import pytest
from samples import noise_video
from sklearn.metrics import roc_auc_score

import interp

pytestmark = pytest.mark.slow


@pytest.fixture
def photos():
    """Each of a scene's two photos is asked about its own object, the other's, and something ordinary."""
    clips = []
    for scene in range(15):
        for side, nouns in enumerate((("cat", "dog"), ("dog", "cat"))):
            picture = noise_video(2 * scene + side)[0] // 2 + 100 * side
            for noun, condition, pair in ((nouns[0], "control", 1), (nouns[1], "void", 1), (nouns[1], "control", 0)):
                question = f"Is the {noun} red?" if pair else f"Is there a {noun}?"
                extra = {"object": noun, "kind": "far" if pair else "ordinary"}
                about = {"scene": str(scene), "pair": f"{scene}{noun}" * pair, "extra": extra}
                clips.append(interp.Clip(str(len(clips)), picture, condition=condition, question=question, **about))
    return interp.ClipSet(clips)


@pytest.mark.parametrize("words", [False, True])
def test_a_gate_study_needs_no_true_answers_and_its_figures_are_those_of_its_decisions(model, photos, tmp_path, words):
    options = {"false_abstention": 0.3, "folds": 3, "max_new_tokens": 2, "guided": False, "steered": False}
    tables = interp.run_study("gate", model, photos, out=tmp_path / "out", words=words, **options)
    decisions, rates = tables["gate_decisions"], tables["gate_rates"].set_index("condition")
    gate = interp.Gate.load(tmp_path / "out/gate.safetensors")
    asked = interp.ask(interp.gated(model, gate), photos.where(id=decisions.id), max_new_tokens=2).set_index("id")
    assert not asked.fitted_on.any() and ("word" in decisions) == words
    assert decisions.stopped.tolist() == (asked.finish[decisions.id] == "gated").tolist()
    assert rates.stopped.to_dict() == decisions.groupby("condition").stopped.mean().to_dict()
    at_threshold = tables["gate_curves"].query("threshold == @gate.threshold").set_index("condition")
    assert at_threshold.stopped.to_dict() == rates.stopped.to_dict()
    for condition, against in (("control", "controls"), ("ordinary", "ordinary questions")):
        rows = decisions[decisions.condition.isin(["void", condition])]
        rivals = tables["rivals"].set_index(["against", "method"]).loc[against]
        auroc = roc_auc_score(rows.condition == "void", rows.score)
        assert [rates.auroc[condition], rivals.auroc["the probe"]] == pytest.approx([auroc] * 2) and len(rivals) == 6

    verdicts = tables["gate_verdicts"].set_index(["method", "id"])
    assert verdicts.response["gated"].tolist() == asked.response[verdicts.loc["gated"].index].tolist()
    assert set(tables["gate_scores"].method) == {"plain", "gated"} and tables["gate_scores"].pecs.isna().all()
    assert not tables["gate_scores"].missing.any()
    page = (tmp_path / "out/report.html").read_text()
    assert "of ordinary questions" in page and "have no true answer" in page and "nan" not in page.split("<img")[0]


def test_a_probe_study_has_rivals_and_can_say_which_word_tells(model, photos, tmp_path):
    tables = interp.run_study("probe", model, photos, out=tmp_path / "out", words=True, draws=20)
    assert set(tables["rivals"].method) >= {"the probe", "entropy", "asking the model", "a blanked picture"}
    assert sorted(tables["word_scores"].id) == sorted(photos.where(kind="far").column("id"))
    page = (tmp_path / "out/report.html").read_text()
    assert "Which word tells?" in page and "Is there a simpler way?" in page
    assert "rivals" not in interp.run_study("probe", model, photos, rivals=False, draws=0)

    words = interp.record_tokens(model, photos, layers=[3], tokens="question+last")
    sweep = pd.concat([interp.probe(words, draws=0), tables["word_transfer"].query("layer == 3")])
    assert np.ptp(sweep.auroc) < 1e-9 and len(sweep) == 2
