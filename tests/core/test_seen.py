"""Copies of a clip are one scene under any name, for every split and for everything that is fitted."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import noise_video

import interp
from interp.core.linking import linked_rows


def twins(seeds, prefix, column="pair", question="Red?"):
    return [
        interp.Clip(
            f"{prefix}{seed}{side}",
            interp.ArrayVideo(noise_video(2 * seed + at)),
            condition=side,
            question=question,
            answer="red" * (side == "control"),
            **{column: f"{prefix}{seed}"},
        )
        for seed in seeds
        for at, side in enumerate(["control", "void"])
    ]


def pixels(clips):
    return {clip.video.pixels.tobytes() for clip in clips}


@given(st.integers(0, 99), st.sampled_from([("pair", "Red?"), ("pair", "Blue?"), ("scene", "Red?")]))
def test_copies_under_other_names_stay_on_one_side(seed, copied):
    column, question = copied
    first, second = interp.ClipSet(twins(range(10), "a", column) + twins(range(10), "b", column, question)).split(
        seed=seed
    )
    assert len(first) == len(second) == 20 and not pixels(first) & pixels(second)


@given(st.integers(0, 99))
def test_a_question_with_no_video_stays_with_its_copy(seed):
    first, second = interp.ClipSet(interp.Clip(str(row), question=f"{row % 6}?") for row in range(12)).split(seed=seed)
    assert len(first) == 6 and not set(first.column("question")) & set(second.column("question"))


def test_footage_joins_only_the_scenes_that_were_not_stated():
    def asked(**named):
        return [
            interp.Clip(
                f"{row}", interp.ArrayVideo(noise_video(0)), question=f"{row}?", **dict.fromkeys(named, str(row))
            )
            for row in range(4)
        ]

    assert set(interp.ClipSet(asked(pair=True)).column("scene")) == {"clips/0"}
    assert [len(half) for half in interp.ClipSet(asked(scene=True)).split()] == [2, 2]


def test_videos_that_differ_in_one_pixel_are_not_copies():
    other = noise_video(0)
    other[0, 1, 1, 0] ^= 1
    clips = interp.ClipSet(
        interp.Clip(name, interp.ArrayVideo(each)) for name, each in [("a", noise_video(0)), ("b", other)]
    )
    assert clips.column("scene").tolist() == ["a", "b"]


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1, max_size=12))
def test_rows_are_linked_as_a_closure_of_every_pair_links_them(rows):
    values = np.array(rows)
    linked = ((values[:, None] == values) & (values > 0)).any(axis=2) | np.eye(len(rows), dtype=bool)
    groups = linked_rows(*values.T.tolist())
    np.testing.assert_array_equal(groups[:, None] == groups, np.linalg.matrix_power(linked, len(rows)))


@pytest.mark.slow
@pytest.mark.parametrize(("column", "question"), [("scene", "Red?"), ("pair", "Blue?")])
def test_nothing_that_was_fitted_is_measured_on_renamed_copies(model, tmp_path, column, question):
    acts = interp.record(model, interp.ClipSet(twins(range(6), "a", column)))
    direction = interp.mean_differences(acts, 2)["clips"]
    gate = interp.fit_gate(acts, false_abstention=0.4, layer=2)
    mixed = interp.ClipSet(twins([0, 7, 8], "b", column, question))
    for use in (
        lambda: interp.dose_response(model, mixed, direction, max_new_tokens=0),
        lambda: interp.knockout(model, mixed, measure=direction),
        lambda: interp.recalibrate_gate(gate, interp.record(model, mixed)),
    ):
        with pytest.raises(interp.InterpError, match="'b0control', 'b0void', or from copies"):
            use()
    elsewhere = replace(gate, _scene_digests=frozenset())
    for careful in (interp.gated(model, gate), interp.gated(model, elsewhere, steer=direction, alpha=0.1)):
        with pytest.warns(interp.InterpWarning, match="fitted on the scenes of 'b0control', 'b0void', so"):
            responses = interp.ask(careful, mixed, max_new_tokens=1)
        assert responses["fitted_on"].tolist() == [True] * 2 + [False] * 4
        verdicts = interp.judge(pd.concat([interp.ask(model, mixed, max_new_tokens=1), responses]))
        verdicts.to_csv(tmp_path / "verdicts.csv", index=False)
        for table in (verdicts, pd.read_csv(tmp_path / "verdicts.csv", dtype=str, keep_default_na=False)):
            assert interp.pecs(table)["controls"].tolist() == [2] * 4
        with pytest.raises(interp.InterpError, match="scenes of all these clips"):
            interp.pecs(verdicts[verdicts["pair"].eq("b0") | verdicts["scene"].eq("b0")])
    assert len(interp.dose_response(model, mixed[2:], direction, max_new_tokens=0, random_directions=0, guided=False))


def test_another_window_of_a_file_is_seen_unless_scenes_say_otherwise(model, manifest):
    def window(start, **columns):
        rows = [
            {"video": str(manifest.parent / f"0-{side}.mp4"), "start": start, "end": start + 1, "condition": side}
            | {"question": "Red?", "pair": start, **columns}
            for side in ("control", "void")
        ]
        return interp.read_manifest(pd.DataFrame(rows))

    options = {"alphas": [1], "max_new_tokens": 0, "random_directions": 0, "guided": False}
    direction = interp.mean_differences(interp.record(model, window(2)), 2)["clips"]
    with pytest.raises(interp.InterpError, match="would flatter it"):
        interp.dose_response(model, window(0), direction, **options)
    direction = interp.mean_differences(interp.record(model, window(2, scene="late")), 2)["clips"]
    assert len(interp.dose_response(model, window(0, scene="early"), direction, **options)) == 4
