import numpy as np
import pytest
import torch
from plain import offset_of
from samples import planted_arrays

import interp
from interp.methods.steering.steer import Steer, random_like


@pytest.fixture
def real():
    return interp.mean_differences(interp.read_activations(planted_arrays()), 2)["a"]


def test_random_directions_push_equally_hard(real):
    directions = [real, *random_like(real, 3, 0)]
    assert len({direction.vector.tobytes() for direction in directions}) == 4
    for direction in directions:
        assert np.linalg.norm(offset_of(Steer(direction, 0.5).edits, len(real.vector))) == pytest.approx(
            0.5 * real.residual_norm
        )
        assert np.linalg.norm(offset_of(Steer(direction, -2, "absolute").edits, len(real.vector))) == pytest.approx(2)


def test_projection_keeps_the_mean_and_leaves_the_conditions_alike_along_the_direction(tmp_path):
    arrays = planted_arrays()
    acts = interp.read_activations(arrays | {"activations": arrays["activations"] + 20}).where(dataset="a")
    interp.mean_differences(acts, 2)["a"].save(tmp_path / "v")
    saved = interp.Direction.load(tmp_path / "v")
    for direction in (saved, interp.probe_directions(acts, 2)["a"], *random_like(saved, 2, 0)):
        (edit,) = Steer(direction, 1.0, project=True).edits
        removed = edit.function(torch.tensor(acts[2])).numpy()
        np.testing.assert_allclose(removed.mean(axis=0), acts[2].mean(axis=0), atol=1e-3)
        assert np.ptp(removed @ direction.vector) < 1e-3
