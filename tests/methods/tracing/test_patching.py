"""The tables of patching, and what they say of twins that cannot be compared."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from plain import Plain

import interp
from interp.core.model import Completion
from interp.core.tracing import PrefixLogProb
from interp.methods.tracing.measures import written_answer
from interp.methods.tracing.recovery import gradient_agreement
from interp.methods.tracing.report import _knockout_section
from interp.methods.tracing.twins import match_twins

pytestmark = [
    pytest.mark.filterwarnings("ignore::interp.methods.tracing.recovery.TooAlikeWarning"),
    pytest.mark.usefixtures("says_red"),
]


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
    gaps = []
    for control, void in (wall[:2], wall[2:]):
        of_control, of_void = (
            plain.log_prob(plain.inputs(each, f"{each.question} Answer in a few words."), " red")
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
    with pytest.warns(interp.InterpWarning, match="too alike"):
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
    ("question", "answer", "reply", "expected"),
    [
        (
            "What colour is the ball?",
            "red",
            "The ball is red.",
            PrefixLogProb(("The ball is red",), given="The ball is"),
        ),
        ("What colour is the ball?", "red", "Red.", PrefixLogProb(("Red",))),
        ("What colour is the ball?", "red", "It is covered.", None),
        ("What colour is the ball?", "red", "blue, not red", None),
        (
            "What colour is the ball?",
            "red",
            "Not blue, but red.",
            PrefixLogProb(("Not blue, but red",), "Not blue, but"),
        ),
        ("What is it?", '["ball", "sphere"]', "A sphere", PrefixLogProb(("A sphere",), given="A")),
        ("Which is a metal?\nA. Gold\nB. Wood", "A", "Gold is a metal", PrefixLogProb(("Gold",))),
        ("How many balls?", "3", "There are three balls.", PrefixLogProb(("There are three",), given="There are")),
    ],
)
def test_an_answer_is_scored_where_the_judge_finds_it(question, answer, reply, expected):
    assert written_answer(question, answer, reply) == expected


@pytest.fixture
def mixed(clips, monkeypatch):
    """Twins whose controls get the answer first, later, first again, and wrong."""
    replies = dict(zip("0123", ["Red", "The ball is red", "Red", "blue, not red"], strict=True))
    monkeypatch.setattr(
        "interp.methods.tracing.measures.completions",
        lambda _, asked, *__: [Completion(replies[clip.pair], "stop") for clip in asked],
    )
    return clips.where(dataset="wall")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "options", "column", "plot"),
    [
        (interp.patch, {"tokens": "last"}, "effect", interp.plots.patching),
        (interp.knockout, {"paths": "visual>last"}, "effect", interp.plots.knockout),
        (interp.logit_lens, {}, "value", interp.plots.logit_lens),
    ],
)
def test_answers_at_different_places_are_not_averaged_and_wrong_controls_are_left_out(
    model, mixed, method, options, column, plot
):
    with pytest.warns(interp.InterpWarning, match="gets 1 of 4 controls wrong"):
        table = method(model, mixed, layers=[2], **options)
    for place, pairs in (("start", [0, 2]), ("later", [1])):
        rows, alone = table[table["answer_at"] == place], method(model, mixed.where(pair=pairs), layers=[2], **options)
        assert set(rows["n"]) == {len(pairs)} and rows[column].tolist() == alone[column].tolist()
    ax = plot(table)
    lines = [text.get_text() for text in ax.get_yticklabels()] + ax.get_legend_handles_labels()[1]
    assert sum("said first" in line for line in lines) == sum("after other words" in line for line in lines) > 0
    with pytest.raises(interp.InterpError, match="no right answer to trace"):
        method(model, mixed.where(pair=3), layers=[2], **options)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::interp.InterpWarning")
def test_the_study_says_which_controls_were_wrong_and_goes_on_with_the_margin(model, mixed, tmp_path, undrawn):
    options = {"layers": [2], "tokens": ["last"], "into": ["void"], "paths": ["visual>last"]}
    tables = interp.run_study("trace", model, mixed, out=tmp_path / "out", **options)
    assert tables["control_replies"]["answer_at"].tolist() == ["start", "later", "start", ""]
    assert tables["patching"].groupby("measure")["n"].sum().to_dict() == {"answer": 3, "margin": 4}
    page = (tmp_path / "out" / "report.html").read_text()
    assert "gets 1 of 4 controls wrong" in page and "answer (said after other words)" in page
    assert set(interp.run_study("trace", model, mixed.where(pair=3), **options)["patching"]["measure"]) == {"margin"}
    with pytest.raises(interp.InterpError, match="no right answer to trace"):
        interp.run_study("trace", model, mixed.where(pair=3), measures=["answer"], **options)


def test_of_many_cuts_one_that_only_passes_alone_is_no_finding():
    def finding(smallest):
        cuts = pd.DataFrame(
            {"layer": range(20), "p_value": [smallest, *[0.5] * 19], "effect": 1.0, "low": 0.1, "high": 2.0}
        )
        about = {"dataset": "d", "measure": "answer", "condition": "void", "path": "a>b", "last_layer": 20}
        return _knockout_section(cuts.assign(**about)).finding

    assert "no cut was found" in finding(0.02) and "1 of 20 cuts change the answer" in finding(0.001)


def test_agreement_is_the_correlation_and_the_relative_error_of_effects():
    cell = {"dataset": "d", "measure": "answer", "answer_at": "start", "into": "void", "tokens": "all", "layer": 0}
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
