import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

import interp
from interp.core.datasets import transfer_type
from interp.methods.steering.options import SteeringOptions
from interp.methods.steering.paths import chosen_paths


def named(*datasets):
    return interp.ClipSet(interp.Clip(name, dataset=name) for name in datasets)


def test_the_study_files_eight_paths_are_the_papers():
    study = tomllib.loads((Path(interp.__file__).parents[1] / "experiments/studies/paper.toml").read_text())
    options = SteeringOptions(paths=study["steer"]["paths"])
    oc, ch, oc_ip, ch_ip = datasets = ("occlusion", "chaotic", "occlusion_ill_posed", "chaotic_ill_posed")
    paths = chosen_paths(options, named(*datasets))
    assert paths == [(oc, ch), (ch, oc), (oc, ch_ip), (oc_ip, ch), (ch, oc_ip), (ch_ip, oc), (oc_ip, oc), (ch_ip, ch)]
    assert [transfer_type(*path) for path in paths] == ["domain"] * 2 + ["both"] * 4 + ["modality"] * 2


def test_a_dataset_may_have_a_colon_and_a_mistake_is_named():
    assert chosen_paths(SteeringOptions(paths=["a:1:b"]), named("a:1", "b")) == [("a:1", "b")]
    for options, message in [
        ({"paths": ["a"]}, "is not SOURCE:TARGET"),
        ({"paths": ["a:z"]}, "each is one of"),
        ({"paths": ["a:b:c"]}, "can be read in 2 ways"),
        ({"paths": ["a:c"], "targets": ["a"]}, "leave out sources"),
    ]:
        with pytest.raises(interp.InterpError, match=message):
            chosen_paths(SteeringOptions(**options), named("a", "a:b", "b:c", "c"))


@pytest.mark.slow
def test_just_the_listed_paths_run_and_each_as_it_does_alone(model, clips):
    clips = interp.ClipSet(replace(clip, video=None, question=f"{clip.id}?") for clip in clips)
    options = {"alphas": [0.3], "random_directions": 0, "max_new_tokens": 0}
    listed = interp.run_study("steer", model, clips, paths=["wall:premise", "premise:wall"], **options)["dose_response"]
    assert set(zip(listed.source, listed.target, strict=True)) == {("wall", "premise"), ("premise", "wall")}
    alone = interp.run_study("steer", model, clips, sources="wall", targets="premise", **options)["dose_response"]
    assert listed.query("source == 'wall'").margin.tolist() == alone.margin.tolist()
