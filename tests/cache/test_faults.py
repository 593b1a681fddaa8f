"""The cache when things go wrong."""

import errno
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import counting
import numpy as np
import pytest
from counting import Counting, record
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import interp
from interp.cache import shards, upkeep
from interp.cache.shards import DamagedShardError, Shard
from interp.cache.stores import ArrayStore


def start(cache, first, last, *point):
    return subprocess.Popen([sys.executable, counting.__file__, cache, str(first), str(last), *point])


def flip_last_byte(path):
    path.write_bytes((whole := path.read_bytes())[:-1] + bytes([whole[-1] ^ 1]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "point", ["before writing", "half written", "before flushing", "before renaming", "after renaming"]
)
def test_after_kill_9_only_the_unfinished_work_is_redone(cache, point):
    assert start(cache, 0, 10, point).wait() == -signal.SIGKILL
    assert upkeep.damaged(cache) == {}
    assert record(range(10), cache) == list(range(6 if point == "after renaming" else 4, 10))


@pytest.mark.slow
def test_four_writers_on_overlapping_clips(cache):
    writers = [start(cache, first, first + 120) for first in (0, 0, 40, 80)]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert record(range(200), cache) == [] and upkeep.damaged(cache) == {}


@pytest.mark.parametrize("damage", [flip_last_byte, lambda path: os.truncate(path, path.stat().st_size - 9)])
def test_a_damaged_shard_is_set_aside_and_only_its_clips_are_recomputed(cache, damage):
    record([0, 1], cache)
    (path,) = cache.glob("v1/activations/*/*")
    record([2, 3], cache)
    damage(path)
    with pytest.warns(interp.InterpWarning, match="set aside"):
        assert record(range(4), cache) == [0, 1]
    assert upkeep.damaged(cache) == {} and upkeep.prunable(cache) == [path.with_suffix(".damaged")]


@pytest.mark.slow
def test_every_kind_of_shard_recovers_from_a_flipped_byte(cli, model, clips, manifest, tiny_folder, cache):
    def study(regime):
        acts = interp.record(model, clips, regime=regime)
        dose = interp.dose_response(
            model, clips[:1], interp.mean_differences(acts.where(pair=3), 2)["wall"], max_new_tokens=0
        )
        answers = interp.ask(model, clips[:2], max_new_tokens=2).response.tolist()
        return np.asarray(acts), dose.margin, acts._named("pixels"), answers

    whole = study("standard")
    for path in upkeep.shard_paths(cache):
        flip_last_byte(path)
    with pytest.warns(interp.InterpWarning, match="set aside"):
        again = study("standard")
    for before, after in zip(whole[:3], again, strict=False):
        np.testing.assert_allclose(after, before, atol=1e-3)
    assert again[3] == whole[3] and cli("cache", "verify")[0] == 2, "poolings that were not read are still damaged"
    assert cli("record", manifest, "--model", tiny_folder, "--frames", 3)[0] == cli("cache", "verify")[0] == 0


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS, errno.EACCES])
def test_a_full_or_read_only_cache_serves_what_it_has_and_names_the_cause(cache, monkeypatch, code):
    def refuse(path, content):
        path.write_text("a part")
        raise OSError(code, os.strerror(code))

    record([0, 1], cache)
    before = sorted(cache.rglob("*"))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", refuse)
        assert record([0, 1], cache) == []
        with pytest.raises(interp.InterpError, match=f"cannot write to the cache.*{os.strerror(code)}"):
            record(range(4), cache)
    assert sorted(cache.rglob("*")) == before and record(range(4), cache) == [2, 3]


@pytest.mark.slow
def test_what_needs_no_model_is_not_stopped_by_a_full_disk(cli, model, clips, cache, monkeypatch):
    def refuse(path, content):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    expected = interp.probe_baselines(interp.record(model, clips))
    actions = interp.generate_actions(2)
    for kind in ("samples", "surfaces", "prompts"):
        shutil.rmtree(cache / "v1" / kind)
    monkeypatch.setattr(Path, "write_bytes", refuse)
    assert interp.probe_baselines(interp.record(model, clips)).equals(expected)
    assert interp.generate_actions(2).table.equals(actions.table)
    assert cli("check", clips[0].video.path.parent / "manifest.csv")[0] == 0


@pytest.mark.parametrize("depth", range(4))
def test_a_folder_that_cannot_be_listed_fails_every_cache_command(cli, cache, monkeypatch, depth):
    def scandir(path="."):
        if Path(path) == closed:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
        return listed(path)

    record([0], cache)
    closed, listed = next(cache.glob("v1/activations/*/*")).parents[depth], os.scandir
    monkeypatch.setattr(os, "scandir", scandir)
    for command in (["verify"], ["ls"], ["prune"], ["prune", "--kind", "activations"]):
        code, out, err = cli("cache", *command)
        assert code == 2 and f"cannot list '{closed}' (Permission denied)" in err
        assert "whole" not in out and "empty" not in out


def test_nan_is_refused_and_what_came_before_is_kept(cache, monkeypatch):
    true = counting.values
    with monkeypatch.context() as patch, pytest.raises(interp.InterpError, match="clip '3' gives NaN"):
        patch.setattr(counting, "values", lambda number: true(number) * (np.nan if number == 3 else 1))
        record(range(4), cache)
    assert record(range(4), cache) == [3]


def test_ctrl_c_keeps_what_was_finished(cache):
    with pytest.raises(KeyboardInterrupt):
        record(range(6), cache, Counting(lambda computed: len(computed) == 4 and signal.raise_signal(signal.SIGINT)))
    assert record(range(6), cache) == [4, 5]


def test_the_group_gets_the_access_of_the_caches_folder_whatever_the_umask(cache):
    cache.mkdir()
    cache.chmod(0o770)
    previous = os.umask(0o077)
    try:
        record([0], cache)
    finally:
        os.umask(previous)
    assert {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in cache.rglob("*")} == {
        (True, 0o770),
        (False, 0o640),
    }


def test_a_newer_format_is_refused_by_name_and_never_pruned(cache, cli, monkeypatch):
    with monkeypatch.context() as patch:
        record([0], cache)
        patch.setattr(shards, "FORMAT_VERSION", 7)
        newer = shards.write_shard(cache, next(cache.glob("v1/activations/*")), {}, ["k"], {"x": np.ones((1, 2), "f4")})
    with pytest.raises(interp.InterpError, match="cache format 7"):
        record([0], cache)
    assert cli("cache", "prune")[0] == 2 and newer.exists()
    newer.unlink(), (cache / "v2").mkdir()
    assert "cache format 2" in cli("cache", "ls")[2]


def test_prune_removes_nothing_that_it_was_not_asked_to(cache, cli):
    record([0], cache)
    store = next(cache.glob("v1/activations/*"))
    own = [store / "mine.safetensors", store / "notes.damaged", store / ".mine.partial", cache / "clips" / "a.mp4"]
    for path in own:
        path.parent.mkdir(exist_ok=True), path.touch(), os.utime(path, (0, 0))
    before = set(cache.rglob("*"))
    assert cli("cache", "prune")[0] == 0 and set(cache.rglob("*")) == before
    assert cli("cache", "prune", "--kind", "activations")[0] == 0
    assert [path.parent for path in before - set(cache.rglob("*"))] == [store] and all(path.exists() for path in own)


@given(
    arrays("f4", (6, 2, 3), elements=st.floats(width=32, allow_nan=False)), st.permutations(range(6)), st.integers(0, 6)
)
def test_any_values_come_back_bit_for_bit_however_they_were_split(tmp_path_factory, values, order, cut):
    root = tmp_path_factory.mktemp("cache")
    for part in (order[:cut], order[max(cut - 1, 0) :]):
        store = ArrayStore(root, "test", {}, {})
        with store:
            for row in part:
                store.add(str(row), {"x": values[row].T})
    assert ArrayStore(root, "test", {}, {}).read(list("012345"), "x").tobytes() == values.swapaxes(1, 2).tobytes()


@pytest.mark.parametrize("checksum", ["crc32", "xxh3"])
def test_format_1_has_two_checksums_and_each_notices_damage(tmp_path, checksum):
    kept = upkeep.shard_paths(Path(__file__).parents[1] / "release/format_1" / "store")
    path = Path(shutil.copy(next(each for each in kept if checksum.encode() in each.read_bytes()), tmp_path))
    Shard(path).verify()
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(DamagedShardError, match="checksum"):
        Shard(path).verify()
