import re
from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import interp
from interp.physics.crossed_scenes import CROSSED_SCENES
from interp.physics.crossing import make_crossing
from interp.physics.raycast import cast
from interp.physics.rendering import open_renderer
from interp.physics.simulation import simulate

MANUAL = (Path(__file__).parents[2] / "docs/extend.md").read_text()
(OWN_SCENE,) = (code for code in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL) if "CrossedScene" in code)


def own_scene(old="", new=""):
    assert old in OWN_SCENE
    names = {}
    exec(OWN_SCENE.replace(old, new), names)
    return names["SCENE"]


@pytest.mark.slow
@pytest.mark.parametrize("name", CROSSED_SCENES)
def test_every_scene_type_passes_the_contract_with_its_answers_in_turn(name, monkeypatch):
    monkeypatch.setattr("interp.physics.contract._ATTEMPTS", 5)
    with open_renderer("auto") as (_, render):
        crossings = [make_crossing(CROSSED_SCENES[name], 0, number, 64, render) for number in range(2)]
    for crossing in crossings:
        assert crossing.videos["a"].shape == crossing.videos["b"].shape == (24, 64, 64, 3)
        assert len(set(crossing.questions.values())) == 2


@pytest.mark.parametrize("name", ["chutes", "drawers", "lifts"])
def test_no_one_frame_says_which_object_pushed_the_card_out(name):
    """A frame shows a thing if giving that thing another colour changes the frame."""
    setup = CROSSED_SCENES[name].draw(np.random.default_rng(0), (0, 1), 0)
    other_colour = CROSSED_SCENES[name].draw(np.random.default_rng(0), (2, 1), 0)
    positions = simulate(setup).positions
    marked_objects = setup.xml.replace('rgba="0.98 0.98 0.98 1"', 'rgba="1 0 1 1"')
    video, recoloured, marked = (cast(xml, positions, 64, 3) for xml in (setup.xml, other_colour.xml, marked_objects))
    shows_card, shows_object = ((video != other).any(axis=(1, 2, 3)) for other in (recoloured, marked))
    assert shows_card[-1] and shows_object[0] and not (shows_card & shows_object).any()


@pytest.mark.slow
def test_the_preset_gives_each_video_and_each_question_once_as_a_control_and_once_as_a_void(tmp_path):
    clips = interp.generate_pairs(2, preset="crossed", out=tmp_path, size=48, renderer="raycast")
    assert clips.datasets == ["hidden_object", "hidden_outcome", "unfinished_event", "absent_object"]
    table = clips.table.assign(video=[clip.video.path for clip in clips])
    assert len(table) == 4 * 2 * 4 and (table.groupby("pair").question.nunique() == 1).all()
    for column in ("video", "question"):
        assert (table.groupby(["scene", column]).condition.agg(lambda c: sorted(c) == ["control", "void"])).all()
    assert ((table.answer != "") == (table.condition == "control")).all()
    assert interp.check(tmp_path / "manifest.csv").crossing.crossed.tolist() == [True] * 4


def test_a_users_scene_is_crossed_and_its_answers_are_independent(tmp_path):
    (tmp_path / "scene.py").write_text(OWN_SCENE)
    clips = interp.generate_pairs(4, scene_types=[tmp_path / "scene.py"], size=48, renderer="raycast")
    answers = clips.where(condition="control").table.groupby("scene").answer.agg(tuple)
    assert sorted(answers) == [("blue", "blue"), ("blue", "red"), ("red", "blue"), ("red", "red")]


@pytest.mark.parametrize(
    ("old", "new", "clause"),
    [
        ('size="0.45 0.01 1.2"', 'size="0.45 0.01 0.3"', "the void gives the answer away"),
        ("SIDES[1 - shown]", "SIDES[shown]", "the answer is out of view"),
        ('<camera pos="0 -3 1"', '<camera pos="{0.1 * shown} -3 1"', "differ in their camera or scenery"),
        ("<worldbody>", '<visual><headlight ambient="{shown} 0 0"/></visual><worldbody>', "camera or scenery"),
        ("{['left', 'right'][shown]}", "left", "its two questions are the same"),
        ("ball?", "ball{'?' * (1 + answers[shown])}", "the question gives away its answer"),
        ('gravity="0 0 -2"', 'gravity="0 0 0"', "nothing moves"),
    ],
)
def test_a_scene_that_breaks_a_clause_is_refused_by_that_clause(old, new, clause, monkeypatch):
    monkeypatch.setattr("interp.physics.contract._ATTEMPTS", 2)
    with pytest.raises(interp.InterpError, match=f"2 because .*{clause}"):
        make_crossing(own_scene(old, new), 0, 0, 48, cast)


def test_what_cannot_be_crossed_is_refused():
    with pytest.raises(interp.InterpError, match="'ramp' cannot be crossed"):
        interp.generate_pairs(1, preset="crossed", scene_types=["ramp"])
    with pytest.raises(interp.InterpError, match="no decoys"):
        interp.generate_pairs(1, preset="crossed", decoys=True)
    with pytest.raises(interp.InterpError, match="occlusion"):
        replace(own_scene(), dataset="occlusion")


@pytest.mark.parametrize("name", ["conveyors", "elevators", "escalators"])
def test_the_middle_and_last_frames_show_the_moving_train_where_a_stopped_one_would_be(name):
    stopped, moving = simulate(CROSSED_SCENES[name].draw(np.random.default_rng(0), (0, 1), 0)).positions[[11, 23]].T
    assert stopped[0] == pytest.approx(stopped[1]) and (moving - stopped) / 1.1 == pytest.approx([1, 3], abs=0.015)


def shown_things(name, seed, answers, shown):
    """The question's subject, and for each of four frames the shapes and colours that are above the floor."""
    setup = CROSSED_SCENES[name].draw(np.random.default_rng(seed), answers, shown)
    motion = simulate(setup)
    things = [motion.model.geom(motion.model.body_geomadr[body]) for body in motion.model.jnt_bodyid]
    return [
        [(thing.type[0] == 2, tuple(thing.rgba)) for thing, height in zip(things, heights, strict=True) if height == 0]
        for heights in motion.positions[[0, 8, 15, 23]]
    ], "ball" in setup.question


@pytest.mark.slow
def test_no_one_frame_says_which_shape_changes_and_only_an_end_frame_ever_says_which_came_first():
    """Counts each frame's content by whether the ball's question is the one that the video settles."""
    gaps = {}
    for name in ("sequence", "recolouring"):
        counts = [Counter() for _ in range(4)]
        for seed, shown in product(range(900), range(2)):
            frames, is_ball = shown_things(name, seed, (seed % 3, seed // 3 % 3), shown)
            for count, things in zip(counts, frames, strict=True):
                count[tuple(sorted(things))] += 1 if is_ball else -1
        gaps[name] = [sum(map(abs, count.values())) / 1800 for count in counts]
    assert gaps["sequence"] == pytest.approx([1 / 3, 0, 0, 1 / 3], abs=0.12)
    assert max(gaps["recolouring"]) < 0.12


@pytest.mark.parametrize("name", ["walled_cups", "late_ball"])
def test_the_named_ball_lands_by_gravity_and_another_fills_the_cup_beside_it(name):
    for seed, answers, shown in product(range(3), [(0, 1), (1, 1)], range(2)):
        setup = CROSSED_SCENES[name].draw(np.random.default_rng(seed), answers, shown)
        motion = simulate(setup)
        assert motion.answer == setup.options[answers[shown]]
        across, down = motion.positions[-1].reshape(3, 2).T + motion.model.body_pos[1:, [0, 2]].T
        assert (down < 0.5).sum() == (3 if name == "walled_cups" else 2) and abs(across[shown] - across[2]) > 0.4
    assert simulate(replace(setup, xml=setup.xml.replace("0 0 -9.8", "0 0 0"))).answer is None


def test_the_time_preset_is_crossed_and_a_script_of_the_wrong_shape_is_refused(tmp_path):
    clips = interp.generate_pairs(1, preset="time", out=tmp_path, size=48, renderer="raycast")
    assert clips.datasets == ["order", "state_change", "hidden_landing", "unfinished_landing"]
    assert interp.check(tmp_path / "manifest.csv").crossing.crossed.all()
    setup = CROSSED_SCENES["sequence"].draw(np.random.default_rng(0), (0, 0), 0)
    with pytest.raises(interp.InterpError, match=r"need \(24, 2\)"):
        simulate(replace(setup, script=setup.script[:5]))
