import cProfile
import os
import pstats
import tracemalloc
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

from interp import InterpWarning
from interp.cache import gathering, stores, upkeep
from interp.cache.shards import DamagedShardError, Shard, write_shard
from interp.cache.stores import ArrayStore, RecordStore
from interp.media.embedded import stored


def store_at(root):
    return ArrayStore(root, "test", {"scope": 1}, {"model": "m"})


def fill(root, numbers, width=4):
    store = store_at(root)
    with store:
        for number in numbers:
            store.add(str(number), {"x": np.full(width, float(number)), "y": np.arange(6.0).reshape(2, 3).T})
    return store


def test_values_come_back_in_any_order_from_many_shards_that_safetensors_can_read(cache):
    for start in (0, 3, 6):
        fill(cache, range(start, start + 4))
    assert store_at(cache).read(["7", "0", "7", "3"], "x")[:, 0].tolist() == [7, 0, 7, 3]
    paths = upkeep.shard_paths(cache)
    assert len(paths) == 3
    assert load_file(paths[0])["y"][0].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert "0" not in ArrayStore(cache, "test", {"scope": 2}, {})


@pytest.mark.parametrize("damaged", range(4))
def test_a_read_on_two_threads_places_every_row_and_mends_a_shard_on_either(cache, monkeypatch, damaged):
    monkeypatch.setattr(gathering, "_TWO_THREADS_BYTES", 0)
    for start in range(4):
        fill(cache, range(start, 20, 4))
    numbers = np.random.default_rng(damaged).permutation([*range(18), 3, 3]).tolist()
    keys, expected = tuple(map(str, numbers)), np.repeat(numbers, 4).reshape(-1, 4)
    store = store_at(cache)
    np.testing.assert_array_equal(store.read(keys, "x"), expected)
    path = upkeep.shard_paths(cache)[damaged]
    stored = load_file(path)["x"]
    path.write_bytes(path.read_bytes().replace(stored.tobytes(), (stored + 1).tobytes()))
    with pytest.warns(InterpWarning, match=path.name):
        mended = store.read(keys, "x", lambda: (fill(cache, range(18)), store.refresh()))
    np.testing.assert_array_equal(mended, expected)


def test_records_keep_any_text(cache):
    store = RecordStore(cache, "test", {}, {})
    with store:
        store.add("k", ["é\n\0=1", 0.1])
    assert RecordStore(cache, "test", {}, {}).read(["k"]) == [["é\n\0=1", 0.1]]


def test_no_flipped_bit_or_truncation_goes_unnoticed(cache):
    fill(cache, [1, 2])
    (path,) = upkeep.shard_paths(cache)
    whole = path.read_bytes()
    flips = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in flips + [whole[:length] for length in range(0, len(whole), 7)]:
        path.write_bytes(damaged)
        with pytest.raises(DamagedShardError, match=path.name):
            Shard(path).verify()


def test_writing_holds_no_more_than_a_shard(cache, monkeypatch):
    monkeypatch.setattr(stores, "SHARD_BYTES", 2**20)
    peaks = []
    # Now and then a new path makes Python rebuild its table of interned strings, which is 15 MB once torch is
    # imported. That cannot happen twice running, so the smaller of two peaks is the writer's own.
    for root in (cache / "a", cache / "b"):
        tracemalloc.start()
        fill(root, range(400), width=10_000)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert min(peaks) < 400 * 10_000 * 8 / 5


def test_cache_commands(cache, cli):
    fill(cache, [1, 2])
    fill(cache, [3])
    assert cli("cache", "ls")[1].split()[-5:-1] == ["test", "m", "3", "2"]
    assert cli("cache", "verify")[0] == 0
    bad, good = upkeep.shard_paths(cache)
    bad.write_bytes(bad.read_bytes()[:-1] + b"\1")
    young, old = (bad.with_name(f".{letter * 32}.partial") for letter in "ab")
    young.touch(), old.touch(), os.utime(old, (0, 0))
    code, out, _ = cli("cache", "verify")
    assert code == 2 and bad.name in out
    assert cli("cache", "prune", "--dry-run")[0] == 0 and bad.exists()
    cli("cache", "prune")
    assert set(bad.parent.iterdir()) == {good, young}
    assert cli("cache", "prune", "--model", "other")[0] == 2 and good.exists()
    assert cli("cache", "prune", "--model", "m")[0] == 0 and not good.exists()


def test_cache_commands_cover_taught_adapters(cache, cli):
    fill(cache, [1])
    (weights := cache / "adapters/run/calibrated/adapter_model.safetensors").parent.mkdir(parents=True)
    weights.write_bytes(bytes(300_000))
    assert upkeep.contents(cache).query("kind == 'adapters'").megabytes.tolist() == [0.3]
    assert cli("cache", "prune")[0] == 0 and weights.exists()
    assert cli("cache", "prune", "--kind", "adapters")[0] == 0 and not weights.exists() and upkeep.shard_paths(cache)


def test_cache_commands_cover_pictures_from_inside_tables(cache, cli):
    fill(cache, [1])
    good, bad = (stored(bytes([number]) * 100_000, cache) for number in (1, 2))
    users_own, abandoned = good.with_name("notes.txt"), good.with_name(f".{'a' * 32}.partial")
    users_own.touch(), abandoned.touch(), os.utime(abandoned, (0, 0))
    assert upkeep.contents(cache).query("kind == 'embedded'")[["entries", "megabytes"]].values.tolist() == [[2, 0.2]]
    assert cli("cache", "verify")[1] == "all 1 shards and 2 embedded files are whole\n"
    bad.write_bytes(bytes(100_000))
    code, out, _ = cli("cache", "verify")
    assert code == 2 and bad.name in out
    assert "2 files, 0.1 MB" in cli("cache", "prune")[1] and set(good.parent.iterdir()) == {good, users_own}
    assert "embedded" in cli("cache", "prune", "--kind", "embedded", "--model", "m")[2] and good.exists()
    assert cli("cache", "prune", "--kind", "embedded")[0] == 0 and list(good.parent.iterdir()) == [users_own]
    assert len(upkeep.shard_paths(cache)) == 1


@pytest.mark.filterwarnings("ignore:.*set aside")
@pytest.mark.parametrize("damage", [lambda whole: whole[:-1], lambda whole: whole[:-1] + b"\1"], ids=["cut", "changed"])
def test_passing_over_damaged_shards_takes_steps_in_proportion_to_their_number(tmp_path, monkeypatch, damage):
    monkeypatch.setattr(os, "fsync", lambda _: None)

    def calls(count):
        root = tmp_path / str(count)
        with (store := store_at(root)):
            for number in range(2 * count):
                store.add(str(number), {"x": np.zeros(4)})
                store._publish()
        for path in upkeep.shard_paths(root)[::2]:
            path.write_bytes(damage(path.read_bytes()))
        store = store_at(root)
        with cProfile.Profile() as profile:
            store.verify()
        assert sum(str(number) in store for number in range(2 * count)) == count
        return pstats.Stats(profile).total_calls

    calls(1)  # Whatever is done only once.
    assert calls(100) < 10.5 * calls(10)


@given(st.lists(st.tuples(st.frozensets(st.integers(0, 5), min_size=1), st.booleans()), min_size=1, max_size=6))
def test_a_key_is_served_as_long_as_one_of_its_shards_is_whole(tmp_path_factory, shards):
    root, whole = tmp_path_factory.mktemp("cache"), set()
    for number, (keys, is_whole) in enumerate(shards):
        arrays = {"x": np.array([[key, number] for key in keys], np.float32)}
        path = write_shard(root, store_at(root)._folder, {}, [str(key) for key in keys], arrays)
        if is_whole:
            whole |= keys
        else:
            path.write_bytes(path.read_bytes()[:-1] + b"\1")
    with warnings.catch_warnings(action="ignore"):
        (store := store_at(root)).verify()
    assert {key for key in range(6) if str(key) in store} == whole
    for key in whole:
        found, source = store.read([str(key)], "x")[0]
        assert found == key and shards[int(source)][1]
