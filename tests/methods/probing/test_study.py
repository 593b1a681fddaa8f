from dataclasses import replace

import pandas as pd
import pytest
from samples import as_activations, planted_arrays

import interp
from interp.methods.probing import study as probing
from interp.methods.probing.study import ProbeOptions, probe_findings, probe_study

CHANGES = [{"seed": 1}, {"classifier": "centroid"}, {"regime": "guided"}, {"pooling": "all_mean"}]


@pytest.mark.slow
def test_tables_are_kept_until_a_label_or_a_setting_changes(model, clips, monkeypatch):
    first = probe_study(model, clips, ProbeOptions(), None).tables
    monkeypatch.setattr(probing, "probe_and_baselines", lambda *_, **__: 1 / 0)
    again = probe_study(model, clips, ProbeOptions(), None).tables
    assert list(again) == list(first)
    for name, table in again.items():
        pd.testing.assert_frame_equal(table, first[name], check_exact=True)
    swapped = interp.ClipSet(replace(c, condition={"void": "control", "control": "void"}[c.condition]) for c in clips)
    for other, plan in [(swapped, ProbeOptions()), *((clips, ProbeOptions(**each)) for each in CHANGES)]:
        with pytest.raises(ZeroDivisionError):
            probe_study(model, other, plan, None)


@pytest.mark.slow
def test_a_model_that_always_abstains_costs_only_the_confabulated_matrix(model, clips, monkeypatch):
    plan = ProbeOptions(c=0.01, draws=7, confabulated=True, max_new_tokens=1, tokens=True)
    monkeypatch.setattr("interp.models.generative.replies._text", lambda *_: "red")
    tables = probe_study(model, clips, plan, None).tables
    pd.testing.assert_frame_equal(tables["confabulated_transfer"], tables["transfer"])
    monkeypatch.setattr("interp.models.generative.replies._text", lambda *_: "I don't know")
    with pytest.warns(interp.InterpWarning, match="no confabulated-only matrix"):
        tables = probe_study(model, clips, replace(plan, max_new_tokens=2), None).tables
    assert "confabulated_transfer" not in tables and len(tables["tokens"]) == 40


@pytest.mark.parametrize("change", [{"c": 0.001}, {"folds": 2}, {"draws": 9}], ids=str)
def test_an_option_reaches_the_probes_and_the_key_of_the_cached_tables(change, tmp_path):
    arrays = planted_arrays(scenes=16, d=6, strength=1.0)
    acts = as_activations(tmp_path, arrays | {"activations": arrays["activations"][2:]}).where(dataset="a")
    lengths = acts[0][:, 0].argsort().argsort().tolist()  # So that the question words are a baseline with a signal.
    worded = (replace(c, question=f"w{n % 5} w{n % 7} {'?' * n}") for c, n in zip(acts.clips, lengths, strict=True))
    acts = replace(acts, clips=interp.ClipSet(worded))
    keywords = {"draws": 20} | change
    before = probe_findings(acts, ProbeOptions(draws=20), None).tables
    after = probe_findings(acts, ProbeOptions(**keywords), None).tables
    for name, function in (("transfer", interp.probe), ("baseline_transfer", interp.probe_baselines)):
        pd.testing.assert_frame_equal(after[name], function(acts, **keywords))
        assert not after[name].equals(before[name])
