"""What interp 0.2.0 stored opens whole, and gives the same tables with no model to run.

`stored_0.2.0` was written once, by that release on tiny random models, and must never be written again. Its `tables`
are what the functions of `TABLES` gave then.
"""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import interp
from interp.cache.shards import Shard, write_shard
from interp.compute import keys
from interp.compute.inputs import Inputs
from interp.core.sites import HookPoint
from interp.core.tracing import Patch, Readout

pytestmark = pytest.mark.filterwarnings("ignore::interp.InterpWarning")


def vlm():
    return interp.load("tiny-vlm", frames=2)


def traced():
    return interp.read_manifest("manifest.csv").where(dataset="wall", pair=[4, 5])


def measures():
    return ["margin", interp.Direction.load("direction.safetensors")]


def gated(name="gate", **steer):
    return interp.gated(vlm(), interp.Gate.load(f"{name}.safetensors"), **steer)


TABLES = {
    "exact": lambda: interp.patch(vlm(), traced(), component=["residual", "mlp", "head:1"], measure=measures()),
    "gradient": lambda: interp.patch(vlm(), traced(), measure=measures(), method="gradient"),
    "vision": lambda: interp.patch(vlm(), traced(), tower="vision", measure="margin"),
    "knockout": lambda: interp.knockout(vlm(), traced(), measure=measures()),
    "lens": lambda: interp.logit_lens(vlm(), traced(), measure="margin"),
    "lens_map": lambda: interp.lens_map(vlm(), traced()[:1], words=["red"]),
    "doses": lambda: interp.dose_response(
        vlm(), traced(), measures()[1], alphas=[0.5], random_directions=1, tokens="question", max_new_tokens=2
    ),
    "gated": lambda: interp.ask(gated(), traced(), max_new_tokens=2),
    "steered": lambda: interp.ask(gated(steer=measures()[1], alpha=2.0), traced(), max_new_tokens=2),
    "gated_photos": lambda: interp.ask(gated("photo_gate"), interp.read_manifest("photos.csv")[-4:], max_new_tokens=2),
}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("stored_0.2.0"), tmp_path / "stored"))
    monkeypatch.setenv("INTERP_CACHE", "store")
    monkeypatch.setattr("interp.models.sources.checkpoints.hf_hub_download", lambda *_, **__: 1 / 0)


def assert_as_stored(name, table):
    table.to_csv("now.csv", index=False)
    then, now = pd.read_csv(f"tables/{name}.csv"), pd.read_csv("now.csv")
    pd.testing.assert_frame_equal(now[then.columns], then, check_dtype=False, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", TABLES)
def test_the_stored_cache_gives_the_stored_table(stored, name):
    assert_as_stored(name, TABLES[name]())


def test_a_direction_and_a_gate_are_those_that_the_stored_activations_give(stored):
    acts = interp.record(vlm(), interp.read_manifest("manifest.csv").where(dataset="wall", pair=range(4)))
    direction, fresh = interp.Direction.load("direction.safetensors"), interp.mean_differences(acts, 2)["wall"]
    assert direction.vector == pytest.approx(fresh.vector, abs=1e-6) and direction.layer == 2
    assert direction.residual_norm == pytest.approx(fresh.residual_norm)
    gate = interp.Gate.load("gate.safetensors")
    np.testing.assert_allclose(gate.scores(acts[gate.layer]), pd.read_csv("tables/scores.csv")["score"], rtol=1e-5)


def test_tuned_prompts_classify_as_they_did(stored):
    clips = interp.read_manifest("manifest.csv")
    model = interp.load("tiny-clip", frames=2)
    assert_as_stored("prompts", interp.apply_prompts(model, interp.TunedPrompts.load("prompts.safetensors"), clips))


@pytest.mark.slow
def test_a_folder_of_twins_opens_and_is_known_as_ours(stored):
    before = interp.read_manifest("twins").table
    interp.make_twins(interp.read_manifest("manifest.csv")[:1], "twins", cut=0.5)
    pd.testing.assert_frame_equal(interp.read_manifest("twins").table, before)


def test_estimates_that_were_stored_with_gradients_off_are_not_served(stored):
    """Under `torch.no_grad`, that release stored the plain run's value as every estimate."""
    (folder,) = Path("store/v1/traces").iterdir()
    shards = [(shard, json.loads(shard.read("records").tobytes())) for shard in map(Shard, folder.iterdir())]
    plain = {key: record for shard, records in shards for key, record in zip(shard.keys, records, strict=True)}
    control, void = Inputs(vlm(), None).requests(traced()[:2], "standard")
    measure = [Readout(2, measures()[1].vector)]
    patch = Patch(HookPoint(1), "visual")
    (unchanged,), (key,) = (
        keys.outcome_keys(void.key, control.key, each, measure, {"by_gradient": True}) for each in (None, patch)
    )
    ((shard, records),) = [(shard, records) for shard, records in shards if key in shard.keys]
    estimate = partial(
        interp.patch, vlm(), traced()[:2], tokens="visual", layers=[1], measure=measures()[1], method="gradient"
    )
    assert estimate().effect[0] != 0
    records[shard.keys.index(key)][0] = plain[unchanged][0]
    shard.path.unlink()
    arrays = {"records": np.frombuffer(json.dumps(records).encode(), np.uint8)}
    write_shard(Path("store").absolute(), folder.absolute(), shard.about, shard.keys, arrays)
    with pytest.raises(interp.InterpError, match="the cache lacks a result"):
        estimate()
