import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import interp
from interp.stats.folds import plan_paths


@pytest.mark.slow
@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 12), st.booleans()), min_size=25, max_size=60))
def test_no_scene_is_on_both_sides_of_any_fit(rows):
    clips = interp.ClipSet(
        interp.Clip(str(i), dataset=dataset, scene=f"s{scene}", condition="void" if void else "control")
        for i, (dataset, scene, void) in enumerate(rows)
    )
    try:
        paths = plan_paths(clips, 5, 0)
    except interp.InterpError:
        assume(False)
    scenes, conditions = clips.column("scene"), clips.column("condition")
    for path in paths:
        for split in (path.whole, path.selection, path.held_out, path.unseen):
            for part, training in split.training.items():
                assert not set(scenes[training]) & set(scenes[split.rows[split.parts == part]])
                assert set(conditions[training]) == {"control", "void"}
        choosing = np.concatenate([path.selection.rows, *path.selection.training.values()])
        assert not set(scenes[path.held_out.rows]) & set(scenes[choosing])
        assert len(path.whole.rows) == len(clips.where(dataset=path.target))
