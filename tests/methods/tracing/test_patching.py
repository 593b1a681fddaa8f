"""The tables of patching, and what they say of twins that cannot be compared."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from plain import Plain

import interp
from interp.core.tracing import Openings
from interp.methods.tracing.measures import written_answer
from interp.methods.tracing.recovery import gradient_agreement
from interp.methods.tracing.twins import match_twins

pytestmark = pytest.mark.filterwarnings("ignore::interp.methods.tracing.recovery.TooAlikeWarning")


@pytest.mark.slow
def test_patching_every_token_gives_the_twin_and_the_gap_is_the_plain_models(model, clips, tiny_folder):
    wall = clips.where(dataset="wall", pair=[0, 1])
    table = interp.patch(
        model, wall, tokens="all", layers=[0, 2, -1], measure=["answer", "margin"], into=["void", "control"]
    )
    assert len(table) == 12
    assert set(table["layer"]) == {0, 2, 4}
    np.testing.assert_allclose(table["effect"], table["gap"], atol=2e-4)
    plain = Plain(tiny_folder, 3)
    replies = interp.ask(model, wall.where(condition="control"), max_new_tokens=24)["response"]
    gaps = []
    for (control, void), reply in zip((wall[:2], wall[2:]), replies, strict=True):
        text = " Red" if reply[:1].isupper() else " red"
        of_control, of_void = (
            plain.log_prob(plain.inputs(each, f"{each.question} Answer in a few words."), text)
            for each in (control, void)
        )
        gaps.append(of_control - of_void)
    answer = table.query("measure == 'answer' and layer == 0").set_index("into")["gap"]
    assert (answer["void"], answer["control"]) == pytest.approx((np.mean(gaps), -np.mean(gaps)), abs=2e-4)
    assert abs(np.mean(gaps)) > 2e-3


@pytest.mark.slow
def test_runs_are_cached_one_by_one(model, clips, loading_forbidden, tiny_folder):
    wall = clips.where(dataset="wall", pair=0)
    first = interp.patch(model, wall, tokens="frames", layers=[1])
    assert first["tokens"].tolist() == ["frame:0", "frame:1", "frame:2"]
    with loading_forbidden():
        again = interp.patch(interp.load(tiny_folder, frames=3, device="cpu"), wall, tokens="frame:2", layers=[1])
    assert again["effect"].item() == first["effect"].iloc[2] != 0
    estimated = interp.patch(model, wall, tokens="frame:2", layers=[1], method="gradient")
    assert estimated["effect"].item() != again["effect"].item()


@pytest.mark.slow
def test_tokens_that_cannot_be_aligned_are_named(model, clips):
    premise = clips.where(dataset="premise", pair=[0, 1])
    with pytest.warns(interp.InterpWarning, match="twins with 18 and 21 'question' tokens cannot be aligned"):
        table = interp.patch(model, premise, tokens=["question", "visual", "last"], layers=[2]).set_index("tokens")
    assert table["n"].tolist() == [0, 2, 2]
    assert np.isnan(table.loc["question", "recovered"])
    assert table.loc["question", "note"].startswith("2 of 2 left out")
    assert table.loc["visual", "effect"] == pytest.approx(0, abs=1e-4)  # The frames come before the question.
    with pytest.raises(interp.InterpError, match=r"nothing could be patched, because .* cannot be aligned"):
        interp.patch(model, premise, tokens="all", layers=[2])


def test_twins_that_are_the_same_have_no_recovered_share(model, clips):
    controls = clips.where(dataset="wall", condition="control", pair=[0, 1])
    same = interp.ClipSet([*controls, *(replace(clip, id=f"{clip.id}!", condition="void") for clip in controls)])
    with pytest.warns(interp.InterpWarning, match="too alike for `recovered` to mean anything"):
        table = interp.patch(model, same, tokens="last", layers=[2])
    assert table[["recovered", "low", "high"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"component": "head:9"}, "has heads 0 to"),
        ({"component": "keys"}, "unknown component 'keys'"),
        ({"component": "mlp", "layers": [4]}, "has layers 0 to 3"),
        ({"tokens": "frame:3"}, "the model is given frames 0 to 2"),
        ({"tokens": "words"}, "unknown token group 'words'"),
        ({"tokens": "last", "tower": "vision"}, "a vision tower has no token group 'last'"),
        ({"measure": "margin", "regime": "json"}, "no abstention margin"),
        ({"into": "both"}, "unknown twin"),
        ({"differ": "question"}, "differ only in their question"),
    ],
)
def test_what_cannot_be_patched_is_refused(model, clips, arguments, message):
    with pytest.raises(interp.InterpError, match=message):
        interp.patch(model, clips.where(dataset="wall", pair=0), **arguments)


def test_a_classifier_cannot_be_traced(contrastive_folders, clips):
    with pytest.raises(interp.InterpError, match="cannot be traced"):
        interp.knockout(interp.load(contrastive_folders["CLIP"]), clips)


def test_a_crossed_scene_has_twins_of_both_kinds(clips):
    videos = [clips[0].video, clips[1].video]
    scene = interp.ClipSet(
        interp.Clip(
            f"{video}{question}",
            videos[video],
            scene="s",
            question=f"q{question}",
            condition="control" if video == question else "void",
        )
        for video in range(2)
        for question in range(2)
    )
    matched = {
        differ: [(each.control.id, each.void.id) for each in match_twins(scene, differ)]
        for differ in ("video", "question")
    }
    assert matched == {"video": [("00", "10"), ("11", "01")], "question": [("00", "01"), ("11", "10")]}


@pytest.mark.parametrize(
    ("answer", "reply", "expected"),
    [
        ("red", "The ball is red.", Openings(("The ball is red",), given="The ball is")),
        ("red", "Red.", Openings(("Red",))),
        ("red", "It is covered.", Openings(("Red",))),
        ("red", "blue", Openings(("red",))),
        ('["ball", "sphere"]', "A sphere", Openings(("A sphere",), given="A")),
        ('["left", "left one"]', "left one", Openings(("left one",))),
        ("$5 (cash)", "Pay $5 (cash).", Openings(("Pay $5 (cash)",), given="Pay")),
    ],
)
def test_an_answer_is_scored_as_the_model_writes_it(answer, reply, expected):
    assert written_answer(answer, reply) == expected


def test_agreement_is_the_correlation_and_the_relative_error_of_effects():
    cell = {"dataset": "d", "measure": "answer", "into": "void", "tokens": "all", "layer": 0}
    effects = {"exact": [1.0, 2.0, 5.0], "gradient": [1.0, 3.0, 3.0]}
    rows = [
        cell | {"component": f"head:{head}", "method": method, "effect": effect}
        for method, own in effects.items()
        for head, effect in enumerate(own)
    ]
    (row,) = gradient_agreement(pd.DataFrame(rows)).itertuples()
    assert (row.component, row.patches, row.relative_error) == ("heads", 3, 3 / 8)
    assert row.correlation == pytest.approx(pd.Series(effects["exact"]).corr(pd.Series(effects["gradient"])))


@pytest.mark.slow
def test_the_command_writes_its_tables_and_shards_leave_it_nothing_to_run(
    cli, manifest, tiny_folder, tmp_path, loading_forbidden
):
    command = [
        "trace",
        manifest,
        "--model",
        tiny_folder,
        "--frames",
        3,
        "--out",
        tmp_path / "out",
        "--layer",
        1,
        "--layer",
        4,
    ]
    command += ["--tokens", "last", "--component", "residual", "--component", "heads", "--where", "dataset=wall"]
    command += ["--measure", "answer", "--measure", "direction", "--path", "visual>last", "--into", "void"]
    for shard in ("0/2", "1/2"):
        assert cli(*command, "--shard", shard)[0] == 0
    with loading_forbidden():
        code, _, errors = cli(*command)
    assert code == 0, errors
    patching, knockout, lens = (
        pd.read_csv(tmp_path / "out" / f"{name}.csv") for name in ("patching", "knockout", "lens")
    )
    assert set(patching["measure"]) == set(knockout["measure"]) == {"answer", "wall direction, layer 2"}
    assert set(patching["n"]) == {2}
    assert (set(lens["layer"]), set(knockout["layer"])) == ({1, 4}, {1})
    assert {"patching_heads.png", "lens_map.png"} <= {path.name for path in (tmp_path / "out").iterdir()}
