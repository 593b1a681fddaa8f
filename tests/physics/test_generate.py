import numpy as np
import pytest

import interp
from interp.physics import rendering
from interp.physics.generate import SCENES
from interp.physics.raycast import cast
from interp.physics.twins import settled_draw


def test_four_datasets_of_twins(tmp_path):
    clips = interp.generate_pairs(2, out=tmp_path, size=48, renderer="raycast")
    assert clips.datasets == ["occlusion", "chaotic", "occlusion_ill_posed", "chaotic_ill_posed"]
    assert len(clips) == 16 and len(set(clips.column("scene"))) == 4
    for control, void in zip(clips.where(condition="control"), clips.where(condition="void"), strict=True):
        a, b = control.source.sample(None), void.source.sample(None)
        assert (control.pair, a.times, a.duration) == (void.pair, b.times, b.duration)
        assert control.answer in control.question and void.answer == ""
        ill_posed = control.dataset.endswith("ill_posed")
        assert np.array_equal(a.pixels, b.pixels) == ill_posed == (control.question != void.question)


def test_a_seed_repeats_and_a_users_manifest_is_never_overwritten(tmp_path):
    options = {"size": 32, "renderer": "raycast"}
    one, two = (interp.generate_pairs(n, out=tmp_path / str(n), **options) for n in (1, 2))
    other = interp.generate_pairs(1, out=tmp_path / "1", seed=1, **options)
    a, b, c = (clips[0].source.sample(4).pixels for clips in (one, two, other))
    assert np.array_equal(a, b) and not np.array_equal(a, c)
    (tmp_path / "1" / "manifest.csv").write_text("mine")
    with pytest.raises(interp.InterpError, match="would be lost"):
        interp.generate_pairs(1, out=tmp_path / "1", **options)
    assert (tmp_path / "1" / "manifest.csv").read_text() == "mine"


def test_without_opengl_rays_are_cast(monkeypatch):
    monkeypatch.setattr(rendering, "_BACKENDS", ("absent",))
    with rendering.open_renderer("auto") as (name, _):
        assert name == "raycast"
    with pytest.raises(interp.InterpError, match="no OpenGL context"), rendering.open_renderer("opengl"):
        pass


@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene.name)
def test_ray_casting_shows_what_opengl_shows(scene):
    setup, trajectory = settled_draw(scene, 0, 0)
    with rendering.open_renderer("auto") as (name, draw):
        if name != "opengl":
            pytest.skip("no OpenGL here")
        for occluded in (False, True):
            a, b = (f(setup.xml, trajectory.positions[-1:], 96, occluded).astype(int) for f in (draw, cast))
            assert np.median(np.abs(a - b)) < 12 and (np.abs(a - b).max(-1) > 60).mean() < 0.12
