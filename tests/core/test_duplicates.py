import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import noise_video

import interp
from interp.core.duplicates import identical_rows


def copied_noise(datasets, jitter=0.0):
    """30 pairs of noise, each of which stands twice, under two scene names."""
    rng = np.random.default_rng(0)
    values = np.tile(rng.standard_normal((3, 60, 200)) + 20, (1, 2, 1))
    values[0] = values[0, 0]
    return {
        "activations": (values * (1 + jitter * rng.standard_normal(values.shape))).astype(np.float32),
        "condition": np.tile(["control", "void"], 60),
        "dataset": np.repeat(datasets, 60),
        "scene": np.arange(120) // 2,
    }


@pytest.mark.parametrize("jitter", [0, 2e-6], ids=["exact", "from another batch"])
@pytest.mark.parametrize("datasets", [["a", "a"], ["a", "b"]], ids=["one dataset", "two"])
def test_identical_rows_in_different_scenes_stay_on_one_side(datasets, jitter):
    with pytest.warns(interp.InterpWarning, match="60 scenes hold copies of the same clips.*count as 30"):
        acts = interp.read_activations(copied_noise(datasets, jitter))
    table = interp.probe(acts, draws=100)
    assert table.auroc.max() < 0.7 and table.p_value.min() > 0.05 and set(table.scenes) == {30}
    first, second = ({int(clip.id) % 60 for clip in half.clips} for half in acts.split())
    assert not first & second


@pytest.mark.slow
def test_the_command_and_its_report_say_so(cli, tmp_path):
    np.savez(tmp_path / "a.npz", **copied_noise(["a", "a"]))
    code, _, err = cli("probe", tmp_path / "a.npz", "--out", tmp_path)
    assert code == 0 and "copies of the same clips" in err
    assert "Warning: 60 scenes hold copies of the same clips" in (tmp_path / "report.html").read_text()


@given(st.integers(0, 999), st.sampled_from([8, 40]), st.sampled_from(["f2", "f4", "f8", "i2"]))
def test_rows_are_grouped_as_a_comparison_of_every_pair_groups_them(seed, d, dtype):
    rng = np.random.default_rng(seed)
    distinct = rng.standard_normal((3, 20, d)) * 10.0 ** rng.integers(0, 4, d)
    distinct[0], distinct[1, :10] = distinct[0, 0], distinct[1, 0]  # Alike at some layers is not identical.
    values = distinct[:, rng.integers(0, 20, 30)].astype(dtype)
    groups = identical_rows(values)
    np.testing.assert_array_equal(groups[:, None] == groups, (values[:, :, None] == values[:, None]).all(axis=(0, 3)))


def test_recorded_clips_with_the_same_frames_and_question_share_a_scene(model):
    clips = interp.ClipSet(
        interp.Clip(
            f"{pair}{side}", interp.ArrayVideo(noise_video(2 * (pair % 6) + at)), scene=str(pair), condition=side
        )
        for pair in range(12)
        for at, side in enumerate(["control", "void"])
    )
    acts = interp.record(model, interp.ClipSet(replace(clip, question="Red?") for clip in clips))
    with pytest.warns(interp.InterpWarning, match="12 scenes .* count as 6"):
        assert set(interp.probe(acts, draws=0).scenes) == {6}
    with pytest.warns(interp.InterpWarning, match="count as 6"):
        assert interp.fit_gate(acts, false_abstention=0.4, layer=2).calibration_scenes == 3


def test_clips_that_are_all_alike_are_left_in_their_scenes():
    with warnings.catch_warnings(action="error"):
        acts = interp.read_activations(copied_noise(["a", "a"]) | {"activations": np.ones((1, 120, 5))})
    assert interp.probe(acts, draws=20).auroc.item() == 0.5


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::interp.InterpWarning")
def test_copies_do_not_make_noise_significant():
    arrays = {"condition": np.tile(["control", "void"], 80), "dataset": ["a"] * 160, "scene": np.arange(160) // 2}
    p_values = []
    for seed in range(20):
        values = np.tile(np.random.default_rng(seed).standard_normal((2, 40, 16)), (1, 4, 1))
        acts = interp.read_activations(arrays | {"activations": values})
        p_values.append(interp.probe(acts, classifier="centroid", folds=2, draws=99).p_value[0])
    assert np.mean(np.array(p_values) < 0.05) <= 0.15


@pytest.mark.parametrize(
    "change",
    [
        lambda x: (x[:1, :, :1] + 10).astype(np.float16),
        lambda x: x[:1, :, :2].round().astype(int),
        lambda x: x * np.where(np.arange(400) == 0, 1e5, 1)[:, None],
        lambda x: x + 1e5,
        lambda x: x * np.where(np.arange(32) == 0, 1e7, 1),
    ],
    ids=["one coarse feature", "two whole numbers", "one huge clip", "a huge mean", "one huge feature"],
)
def test_distinct_clips_are_not_taken_for_copies(change):
    assert len(set(identical_rows(change(np.random.default_rng(0).standard_normal((2, 400, 32)))))) == 400
