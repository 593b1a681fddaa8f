import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import interp
from interp.core.frames import evenly_spaced
from interp.core.progress import tracked

CLIPS = interp.ClipSet(
    interp.Clip(str(i), dataset="ab"[i // 20], pair=str(i // 2), extra={"size": str(i % 3)}) for i in range(40)
)


def test_where_filters_and_names_what_exists():
    assert [clip.id for clip in CLIPS.where(dataset="b", size=[0], pair=["10", "12"])] == ["21", "24"]
    with pytest.raises(interp.InterpError, match="no clip has dataset 'c'; there are 'a', 'b'"):
        CLIPS.where(dataset="c")
    with pytest.raises(interp.InterpError, match="unknown column 'colour'"):
        CLIPS.where(colour="red")


@given(st.floats(0.1, 0.9), st.integers(0, 99))
def test_split_keeps_scenes_whole_and_datasets_even(fraction, seed):
    first, second = CLIPS.split(fraction, seed=seed)
    assert not set(first.column("scene")) & set(second.column("scene"))
    assert (len(first), len(second)) == (2 * round(20 * fraction), 40 - 2 * round(20 * fraction))
    assert abs((first.column("dataset") == "a").sum() - len(first) / 2) <= 1


@given(st.lists(st.floats(0.02, 3), min_size=1, max_size=30), st.integers(2, 40))
def test_the_frames_chosen_are_the_nearest_in_time(gaps, count):
    times = np.cumsum(gaps)
    chosen = evenly_spaced(times, count)
    distances = np.abs(times[:, None] - np.linspace(times[0], times[-1], count))
    np.testing.assert_allclose(distances[chosen, range(count)], distances.min(axis=0), atol=2.1e-3)
    assert (chosen[0], chosen[-1]) == (0, len(times) - 1)


def test_progress_in_a_log_gives_the_time_left(monkeypatch, capsys):
    clock = [0.0]
    monkeypatch.setattr("interp.core.progress.time.monotonic", lambda: clock[0])
    for _ in tracked(range(3), "Working"):
        clock[0] += 60
    out, err = capsys.readouterr()
    assert out == "" and err.splitlines()[::2] == ["Working: 1/3, 0:02:00 left", "Working: 3/3, took 0:03:00"]


@pytest.mark.parametrize("pixels", [np.zeros((2, 4, 4, 3)), np.zeros((2, 3, 4, 4), "u1"), np.zeros((4, 4, 3), "u1")])
def test_frames_in_memory_must_be_of_the_right_kind(pixels):
    with pytest.raises(interp.InterpError, match="give uint8"):
        interp.ArrayVideo(pixels)
