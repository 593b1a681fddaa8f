"""Real worker processes on loopback, job arrays, and running out of memory."""

import dataclasses
import os
import shutil
import signal
import threading
import time

import numpy as np
import pandas as pd
import psutil
import pytest
from samples import write_study

import interp
from interp.compute.workers import worker_environments
from interp.core.sharing import CLIENT, Share
from interp.media.scenes import share_of
from interp.models.sources import checkpoints
from validation.testbed.grid import run_step
from validation.testbed.videos import Configuration

STEER = "steer --max-new-tokens 1 --target wall --alphas 0.3 --random-directions 1"

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture(scope="module")
def client():
    with interp.workers(2) as started:
        outside = CLIENT.set(None)  # Each test enters a block of its own.
        yield started
        CLIENT.reset(outside)


@pytest.mark.slow
def test_two_workers_give_what_one_process_does(client, model, tiny_folder, clips, tmp_path, loading_forbidden):
    def study(model, cache):
        acts, fresh = interp.record(model, clips, cache=cache), clips.where(pair=[2, 3])
        direction = interp.mean_differences(acts.where(pair=[0, 1]), 2)["wall"]
        gate = interp.fit_gate(acts, false_abstention=0.4)
        # Far from every score, so that no last digit decides which clips are stopped.
        scores = np.sort(gate.scores(acts[gate.layer]))
        widest = int(np.diff(scores).argmax())
        gate = dataclasses.replace(gate, threshold=float(scores[widest : widest + 2].mean()))
        with pytest.warns(interp.InterpWarning, match="fitted on|taken from"):
            answers = interp.ask(interp.gated(model, gate), clips, max_new_tokens=3, cache=cache)
            steering = interp.gated(model, gate, steer=interp.leace(acts, 2)["wall"], alpha=2, tokens="last+reply")
            steered = interp.ask(steering, clips, max_new_tokens=3, cache=cache)
        dose = interp.dose_response(model, fresh, direction, max_new_tokens=2, cache=cache)
        return np.asarray(acts), answers, dose, steered

    remote = interp.load(tiny_folder, frames=3)
    with interp.workers(client.scheduler.address), loading_forbidden():
        shared = study(remote, tmp_path / "shared")
    alone = study(model, tmp_path / "alone")
    np.testing.assert_allclose(shared[0], alone[0], atol=1e-4)
    assert set(alone[1].finish == "gated") == {True, False}
    assert shared[1].response.tolist() == alone[1].response.tolist()
    np.testing.assert_allclose(shared[1].gate_score, alone[1].gate_score, atol=1e-2)
    np.testing.assert_allclose(shared[2].margin, alone[2].margin, atol=1e-3)
    assert shared[3].response.tolist() == alone[3].response.tolist() != alone[1].response.tolist()
    loads = client.run(lambda: __import__("interp.compute.cached").compute.cached._loaded.cache_info().misses)
    assert max(loads.values()) == 1
    processes = [psutil.Process(), *psutil.Process().children()]
    assert {c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}


@pytest.mark.slow
def test_workers_record_other_sites(client, model, tiny_folder, clips, tmp_path):
    remote = interp.load(tiny_folder, frames=3)
    for site in (
        {"component": "head:1", "tokens": "frame:1", "regime": "raw"},
        {"component": "mlp", "tower": "vision"},
    ):
        with interp.workers(client.scheduler.address):
            shared = np.asarray(interp.record(remote, clips, **site, cache=tmp_path / "shared"))
        np.testing.assert_allclose(shared, interp.record(model, clips, **site, cache=tmp_path / "alone"), atol=1e-4)
    assert not {"hooked", "adapter"} & set(vars(remote._runtime))


@pytest.mark.slow
def test_workers_draw_the_same_untrained_weights(client, tiny_folder, clips, tmp_path, loading_forbidden):
    untrained = interp.load(tiny_folder, frames=3).untrained(4)
    with interp.workers(client.scheduler.address), loading_forbidden():
        shared = np.asarray(interp.record(untrained, clips, cache=tmp_path / "shared"))
    np.testing.assert_allclose(shared, interp.record(untrained, clips, cache=tmp_path / "alone"), atol=1e-4)


@pytest.mark.slow
def test_workers_simulate_the_same_pairs_and_run_the_testbed(client, tmp_path):
    options = {"size": 48, "renderer": "raycast"}
    with interp.workers(client):
        shared = interp.generate_pairs(2, out=tmp_path / "a", **options)
        results = run_step(tmp_path, dataclasses.asdict, [Configuration("object", 0.9, 2, 1)], "Trying")
    alone = interp.generate_pairs(2, out=tmp_path / "b", **options)
    assert [clip.video.content() for clip in shared] == [clip.video.content() for clip in alone]
    assert results[0]["feature"] == "object"


@pytest.mark.slow
def test_a_killed_worker_loses_nothing(client, model, tmp_path, cache, loading_forbidden):
    clips, killed = interp.read_manifest(write_study(tmp_path / "many", scenes=40)), []
    pids = client.run(os.getpid)

    def kill_one_at_work():
        while not killed and client.scheduler:
            busy = [worker for worker, tasks in client.processing().items() if tasks]
            if busy and any(cache.glob("v1/activations/*/*.safetensors")):
                os.kill(pids[busy[0]], signal.SIGKILL)
                killed.append(busy[0])
            time.sleep(0.01)

    threading.Thread(target=kill_one_at_work, daemon=True).start()
    with interp.workers(client), loading_forbidden():
        shared = np.asarray(interp.record(model, clips))
    assert killed
    np.testing.assert_allclose(shared, np.asarray(interp.record(model, clips, cache=tmp_path / "alone")), atol=1e-4)


def test_each_local_worker_gets_one_gpu_and_a_share_of_the_cores():
    with pytest.warns(interp.InterpWarning, match="2 GPUs"):
        environments = worker_environments(3, ["4", "7"], 16)
    assert [(each["CUDA_VISIBLE_DEVICES"], each["OMP_NUM_THREADS"]) for each in environments] == [
        ("4", "8"),
        ("7", "8"),
    ]
    assert ["CUDA_VISIBLE_DEVICES" in each for each in worker_environments(3, [], 2)] == [False] * 3


def test_shards_cover_every_clip_once_and_keep_shared_frames_together(clips):
    apart = interp.ClipSet(dataclasses.replace(clip, scene=clip.id) for clip in clips)
    shares = [share_of(apart, Share(index, 3)) for index in range(3)]
    assert sorted(clip.id for share in shares for clip in share) == sorted(clips.column("id"))
    assert sum(len({clip.video for clip in share}) for share in shares) == 8 and share_of(apart, Share(9, 10)) is None


@pytest.mark.slow
@pytest.mark.parametrize("command", ["evaluate --max-new-tokens 2", STEER, "trove"])
def test_after_a_job_array_the_last_run_needs_no_model(
    cli, command, manifest, class_folders, tiny_folder, tmp_path, monkeypatch
):
    name, *options = command.split()
    arguments = [name, class_folders if name == "trove" else manifest, "--model", tiny_folder, "--frames", 2, *options]
    assert [cli(*arguments, "--shard", f"{index}/2", "--out", tmp_path / "out")[0] for index in (0, 1)] == [0, 0]
    assert not (tmp_path / "out").exists()
    monkeypatch.setattr(checkpoints.Checkpoint, "open", lambda *_, **__: pytest.fail("the model was opened"))
    assert cli(*arguments, "--out", tmp_path / "out")[0] == 0


def test_a_job_array_simulates_every_pair(cli, tmp_path, monkeypatch):
    arguments = "generate", "--pairs", 2, "--size", 48, "--renderer", "raycast", "--out", tmp_path
    assert [cli(*arguments, "--shard", f"{index}/2")[0] for index in (0, 1)] == [0, 0]
    monkeypatch.setattr("interp.physics.generate.make_twins", lambda *_: pytest.fail("a pair was made again"))
    assert cli(*arguments)[0] == 0 and len(interp.read_manifest(tmp_path)) == 16


@pytest.mark.slow
def test_a_copied_cache_reproduces_the_analyses_with_no_weights_and_no_network(
    cli, manifest, tiny_folder, tmp_path, cache, monkeypatch
):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    commands = [["probe"], STEER.split()]
    common = [manifest, "--model", folder, "--frames", 2]
    assert [cli(*each, *common, "--dtype", "bfloat16", "--out", tmp_path / "a")[0] for each in commands] == [0, 0]
    shutil.rmtree(folder)
    monkeypatch.setattr(checkpoints, "hf_hub_download", lambda *_, **__: 1 / 0)
    common += ["--cache", shutil.move(cache, tmp_path / "copy")]
    assert [cli(*each, *common, "--out", tmp_path / "b")[0] for each in commands] == [0, 0]
    for name in ("transfer", "cosines", "baselines", "dose_response"):
        pd.testing.assert_frame_equal(*(pd.read_csv(tmp_path / run / f"{name}.csv") for run in "ab"))
    code, _, err = cli("probe", *common, "--regime", "json")
    assert code == 2 and "is not here to compute it" in err


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:out of memory")
@pytest.mark.parametrize("method", ["encode", "read", "complete", "respond"])
def test_running_out_of_memory_halves_the_batch(model, clips, tmp_path, monkeypatch, method):
    def study(cache):
        acts = interp.record(model, clips[[0, 1, 4, 5]], cache=cache)
        direction = interp.mean_differences(acts.where(pair=1), 2)["wall"]
        dose = interp.dose_response(model, clips[:1], direction, alphas=[1], max_new_tokens=0, cache=cache)
        return (
            np.asarray(acts),
            dose.margin,
            interp.ask(model, clips[:2], max_new_tokens=2, cache=cache).response.tolist(),
        )

    def short_of_memory(*arguments):
        if len(arguments[method == "respond"]) > room:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return original(*arguments)

    whole, original, room = study(tmp_path / "a"), getattr(model, method), 1
    monkeypatch.setattr(model, method, short_of_memory)
    with pytest.warns(interp.InterpWarning, match="batches of 1"):
        halved = study(tmp_path / "b")
    np.testing.assert_allclose(halved[0], whole[0], atol=1e-4)
    np.testing.assert_allclose(halved[1], whole[1], atol=1e-3)
    assert halved[2] == whole[2]
    room = 0
    with pytest.warns(interp.InterpWarning), pytest.raises(interp.InterpError, match="one input alone does not fit"):
        study(tmp_path / "c")
