from dataclasses import replace

import pandas as pd
import pytest
from samples import as_activations, planted_arrays, write_study

import interp
from interp.media.video import VideoFile
from interp.methods.probing.baselines import matching_baselines


@pytest.mark.slow
def test_each_surface_baseline_finds_its_own_cue_and_no_other(model, tmp_path, monkeypatch):
    acts = interp.record(model, interp.read_manifest(write_study(tmp_path, scenes=8)))
    monkeypatch.setattr(VideoFile, "sample", lambda *_: pytest.fail("the baselines decoded a video again"))
    table = interp.probe_baselines(acts, draws=50).query("source == target and baseline != 'shuffled labels'")
    assert table.set_index(["baseline", "source"]).auroc.to_dict() == {
        ("pixels", "wall"): 1,
        ("pixels", "premise"): 0.5,
        ("clip metadata", "wall"): 0.5,
        ("clip metadata", "premise"): 0.5,
        ("question words", "wall"): 0.5,
        ("question words", "premise"): 1,
        ("pixels and words", "wall"): 1,
        ("pixels and words", "premise"): 1,
    }


@pytest.mark.slow
def test_a_shortened_void_is_given_away_by_its_metadata(model, clips):
    cut = (replace(c, video=replace(c.video, end=1.5)) if c.condition == "void" else c for c in clips)
    table = interp.probe_baselines(interp.record(model, interp.ClipSet(cut)), draws=0)
    assert table.query("baseline == 'clip metadata'").auroc.tolist() == [1] * 4


@pytest.mark.slow
def test_a_baseline_matches_only_where_it_is_as_good_as_the_probe(tmp_path):
    acts = as_activations(tmp_path, planted_arrays(scenes=60))
    worded = (replace(c, question="why" if (c.dataset, c.condition) == ("c", "void") else "how") for c in acts.clips)
    acts = replace(acts, clips=interp.ClipSet(worded))
    baselines = interp.probe_baselines(acts)
    shuffled = baselines.query("baseline == 'shuffled labels' and source == target")
    assert len(shuffled) == 9 and shuffled.auroc.between(0.3, 0.7).all()
    matches = matching_baselines(interp.probe(acts), baselines).query("source == target and matches")
    assert matches[["baseline", "source"]].values.tolist() == [["question words", "c"]]


@pytest.mark.parametrize(
    ("auroc", "low", "matches"), [(0.9, 0.4, True), (0.75, 0.6, True), (0.75, 0.45, False), (0.65, 0.6, False)]
)
def test_a_baseline_matches_if_it_is_as_high_or_is_in_the_probes_interval_and_clear_of_chance(auroc, low, matches):
    def sweep(auroc, low):
        row = {"source": "a", "target": "a", "layer": 0, "selection_auroc": 1.0, "p_value": 0.01}
        figures = {"auroc": auroc, "low": low, "high": 1.0}
        return pd.DataFrame([row | figures | {f"held_out_{name}": value for name, value in figures.items()}])

    table = matching_baselines(sweep(0.8, 0.7), sweep(auroc, low).assign(baseline="pixels"))
    assert table.matches.tolist() == [matches]
