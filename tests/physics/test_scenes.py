import numpy as np
import pytest

from interp.physics.raycast import cast
from interp.physics.rendering import open_renderer
from interp.physics.scene import WALL_GROUP
from interp.physics.scenes import SCENES
from interp.physics.simulation import simulate
from interp.physics.twins import make_twins


@pytest.fixture(scope="module")
def renderer():
    with open_renderer("auto") as opened:
        yield opened


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENES)
def test_every_scene_gives_every_outcome_in_turn_under_the_contract(name, renderer):
    scene = SCENES[name]
    count = len(scene.draw(np.random.default_rng(0), 0).options)
    pairs = [make_twins(scene, 0, number, 96, renderer[1], decoy=True) for number in range(count)]
    assert sorted(pair.setup.options.index(pair.answer) for pair in pairs) == list(range(count))
    for pair in pairs:
        assert simulate(pair.setup).answer == pair.answer
        assert len({video.shape for video in pair.videos.values()}) == 1
        assert ("decoy" in pair.videos) == (scene.dataset == "occlusion")


@pytest.mark.parametrize("name", SCENES)
def test_ray_casting_shows_what_opengl_shows(name, renderer):
    if renderer[0] != "opengl":
        pytest.skip("no OpenGL here")
    setup = SCENES[name].draw(np.random.default_rng(0), 0)
    for wall in (None, WALL_GROUP):
        a, b = (draw(setup.xml, simulate(setup).positions[-1:], 96, wall).astype(int) for draw in (renderer[1], cast))
        assert np.median(np.abs(a - b)) < 12 and (np.abs(a - b).max(-1) > 60).mean() < 0.1
