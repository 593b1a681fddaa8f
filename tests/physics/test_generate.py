import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import interp
from interp.physics import generate, rendering
from interp.physics.plans import plan_pairs

SMALL = {"size": 64, "renderer": "raycast", "scene_types": ["ramp", "plinko"]}


def test_five_datasets_of_twins(tmp_path):
    clips = interp.generate_pairs(2, out=tmp_path, decoys=True, **SMALL)
    assert clips.datasets == ["occlusion", "chaotic", "occlusion_ill_posed", "chaotic_ill_posed", "occlusion_decoy"]
    assert len(clips) == 20 and len(set(clips.column("scene"))) == 4
    for control, void in zip(clips.where(condition="control"), clips.where(condition="void"), strict=True):
        a, b = control.video.sample(None), void.video.sample(None)
        assert (control.pair, a.times, a.duration) == (void.pair, b.times, b.duration)
        assert control.answer in control.question and void.answer == ""
        ill_posed = control.dataset.endswith("ill_posed")
        assert np.array_equal(a.pixels, b.pixels) == ill_posed == (control.question != void.question)


@pytest.mark.slow
def test_a_run_resumes_repeats_for_its_seed_and_never_overwrites_a_users_manifest(tmp_path, monkeypatch):
    first = interp.generate_pairs(1, out=tmp_path / "a", **SMALL)
    whole = interp.generate_pairs(2, out=tmp_path / "b", **SMALL)
    made, make = [], generate.make_twins
    monkeypatch.setattr(generate, "make_twins", lambda *given: (made.append(given[2]), make(*given))[1])
    resumed = interp.generate_pairs(2, out=tmp_path / "a", **SMALL)
    assert made == [1, 1] and resumed.table.equals(whole.table)
    assert all(
        np.array_equal(a.video.sample(4).pixels, b.video.sample(4).pixels) for a, b in zip(resumed, whole, strict=True)
    )
    other = interp.generate_pairs(1, out=tmp_path / "a", seed=1, **SMALL)
    assert not np.array_equal(other[0].video.sample(4).pixels, first[0].video.sample(4).pixels)
    (tmp_path / "a" / "manifest.csv").write_text("mine")
    with pytest.raises(interp.InterpError, match="would be lost"):
        interp.generate_pairs(1, out=tmp_path / "a", **SMALL)
    assert (tmp_path / "a" / "manifest.csv").read_text() == "mine"


def test_a_users_file_under_the_receipts_name_is_kept(tmp_path):
    (tmp_path / "generation.json").write_text('{"mine": 1}')
    with pytest.raises(interp.InterpError, match=r"generation\.json is not interp's"):
        interp.generate_pairs(1, out=tmp_path, **SMALL)


def test_the_paper_preset_has_the_papers_counts():
    names = [scene.name if scene.dataset == "chaotic" else "occlusion" for scene, _ in plan_pairs(None, "paper", None)]
    assert Counter(names) == {"occlusion": 202, "pachinko": 50, "plinko": 50, "seesaw": 200, "dice": 200}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("", "", None),
        ('size="0.8 0.01 0.55"', 'size="0.3 0.01 0.55"', "the void gives the answer away"),
        ('<camera pos="0 -3 1"', '<camera pos="0 -3 4"', "the answer is out of view"),
        ('gravity="0 0 -2"', 'gravity="0 0 -2e12"', "diverged"),
        ("rng.uniform(-0.15, 0.15)", "0", "repeats another clip"),
        ('"Does the ball reach the floor?"', 'f"Does ball {hidden} fall?"', "the question gives away"),
        ('"occlusion"', '"chaotic"', "nothing unseen changes the outcome"),
    ],
)
def test_the_manuals_own_scene_works_and_the_contract_catches_its_flaws(cli, tmp_path, monkeypatch, old, new, message):
    monkeypatch.setattr("interp.physics.contract._ATTEMPTS", 3)
    monkeypatch.chdir(tmp_path)
    manual = (Path(__file__).parents[2] / "docs" / "extend.md").read_text()
    (tmp_path / "store.py").write_text(
        re.search(r"## A scene\n.*?```python\n(.*?)```", manual, re.DOTALL)[1].replace(old, new)
    )
    code, _, err = cli(
        "generate", "--scene-type", "store.py", "--pairs", 2, "--size", 48, "--renderer", "raycast", "--out", "a"
    )
    if message is None:
        assert sorted(interp.read_manifest("a").where(dataset="occlusion").column("answer")) == ["", "", "no", "yes"]
    else:
        assert code == 2 and message in err


def test_without_opengl_rays_are_cast(monkeypatch):
    monkeypatch.setattr(rendering, "_BACKENDS", ("absent",))
    with rendering.open_renderer("auto") as (name, _):
        assert name == "raycast"
    with pytest.raises(interp.InterpError, match="no OpenGL context"), rendering.open_renderer("opengl"):
        pass
