import json

import pandas as pd
import pytest
from samples import write_study
from sentences import assert_says

import interp


def test_check_says_which_input_gives_each_datasets_conditions_away(cli, tmp_path):
    manifest = write_study(tmp_path, scenes=4)
    wall = pd.read_csv(manifest).query("dataset == 'wall'").assign(scene=lambda table: table.pair)
    swapped = wall.assign(pair=wall.pair + 100, question="Why?", answer="x")
    swapped["condition"] = swapped.condition.map({"control": "void", "void": "control"})
    crossed = pd.concat([wall, swapped]).assign(dataset="crossed")
    # Without one scene's second question, its two videos give their conditions away: 8 of 14 clips can be right.
    partly = crossed.iloc[:-2].assign(dataset="partly")
    pd.concat([pd.read_csv(manifest), crossed, partly]).to_csv(manifest, index=False)

    table = interp.check(manifest).crossing.set_index("dataset")
    assert table.from_videos.to_dict() == pytest.approx({"wall": 1, "premise": 0.5, "crossed": 0.5, "partly": 8 / 14})
    assert table.from_questions.to_dict() == {"wall": 0.5, "premise": 1, "crossed": 0.5, "partly": 0.5}
    _, out, _ = cli("check", manifest)
    assert_says(out, "crossed is crossed")
    assert_says(out, "premise is not crossed", "its questions alone", "100.0%")
    found = json.loads(cli("check", manifest, "--json")[1])["crossing"]
    assert [row["dataset"] for row in found if row["crossed"]] == ["crossed"]
