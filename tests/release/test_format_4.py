from pathlib import Path

import pytest
from plain import offset_of

import interp
from interp.core.identity import ModelIdentity
from interp.methods.steering.steer import Steer


def test_a_direction_of_format_4_opens_whole_and_steers_but_has_no_mean_to_project_to():
    """The file was written once, by interp 0.2.0, and must never be written again."""
    direction = interp.Direction.load(Path(__file__).with_name("format_4") / "direction.safetensors")
    assert direction.model == ModelIdentity("tiny", "w", 5, 2, "float32", 3, 32, 2, 2.0, True, "off")
    assert (direction.norm, direction.layer, direction.source) == (1.5, 2, "wall")
    assert direction._scene_digests == {"0123456789ab"}
    assert offset_of(Steer(direction, 1.0).edits, 2) == pytest.approx([5.4, 7.2])
    with pytest.raises(interp.InterpError, match="has no mean"):
        _ = Steer(direction, 1.0, project=True).edits
