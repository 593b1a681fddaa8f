import re
from pathlib import Path

import pandas as pd
import pytest
from mock_endpoint import says, serving

import interp
from interp.core.model import Completion
from interp.models.generative.model import GenerativeModel
from interp.physics.scene import FPS, SECONDS
from interp.runner.study_file import read_study
from interp.runner.sweep import plan_jobs, planned_clips

STUDY = """
input = "study/manifest.csv"
regimes = ["standard", "guided"]
seeds = [0, 1]

[[models]]
name = "{model}"
frames = 3

[evaluate]
max_new_tokens = 2
seed = 0
"""


@pytest.fixture
def study(tmp_path, manifest, tiny_folder):
    def write(text):
        (tmp_path / "s.toml").write_text(text.replace("{model}", str(tiny_folder)))
        return tmp_path / "s.toml", "--out", tmp_path / "out"

    return write


def counts(printed):
    """Each job's finished, prompts cached, prompts to run and frames to encode."""
    return [line.split()[1:5] for line in printed.splitlines() if re.match(r"\s*\w+/", line)]


def test_a_model_with_scenes_gets_the_first_so_many_of_each_dataset(cli, study):
    model = "[[models]]\nname = '{model}'\nframes = 3\n"
    text = f"[simulate]\npreset = 'crossed'\npairs = 5\n{model}{model}scenes = 2\n[probe]"
    file = read_study(study(text)[0])
    whole, part = (job.clips for job in plan_jobs(file, planned_clips(file, None), None))
    assert (len(whole), len(part)) == (4 * 5 * 4, 4 * 2 * 4)
    assert part.where(dataset="absent_object").column("id").tolist() == whole.column("id")[-20:-12].tolist()
    code, _, err = cli("run", *study(text.replace("scenes = 2", "scenes = 0")), "--dry-run")
    assert code == 2 and "scenes of" in err


@pytest.mark.slow
def test_a_sweep_says_what_it_needs_runs_and_resumes(cli, study, cache, tmp_path):
    arguments = study(STUDY + '[probe]\nregime = "guided"\nrivals = false\n')
    printed = cli("run", *arguments, "--dry-run")[1]
    assert counts(printed) == [["False", "0", "24", "24"], ["False", "0", "12", "0"], ["False", "0", "0", "0"]]
    assert not cache.exists() and not (tmp_path / "out").exists()
    code, _, err = cli("run", *arguments)
    assert code == 0 and err.count("Job ") == 3
    transfer = pd.read_csv(tmp_path / "out" / "transfer.csv")
    assert transfer.seed.value_counts().to_dict() == {0: 20, 1: 20}
    assert set(pd.read_csv(tmp_path / "out" / "scores.csv").regime) == {"standard", "guided"}
    links = re.findall(r'href="([^"]+)"', (tmp_path / "out" / "report.html").read_text())
    assert len(links) == 3 and all((tmp_path / "out" / link).is_file() for link in links)
    assert "Job " not in cli("run", *arguments)[2]
    arguments = study(STUDY + '[probe]\nseed = 0\nclassifier = "centroid"\nrivals = false\n')
    expected = [["True", "0", "0", "0"], ["False", "0", "12", "0"], ["False", "12", "0", "0"]]
    assert counts(cli("run", *arguments, "--dry-run")[1]) == expected


@pytest.mark.slow
def test_a_dry_run_simulates_nothing(cli, study, cache):
    text = STUDY.replace('input = "study/manifest.csv"', "") + "[simulate]\npairs = 30\ndecoys = true\n[steer]\n[gate]"
    code, printed, _ = cli("run", *study(text), "--dry-run")
    assert code == 0 and len(counts(printed)) == 9 and "150 videos are yet" in printed and not cache.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STUDY.replace("seeds", "seed_s"), "unknown key 'seed_s'; did you mean 'seeds'?"),
        (STUDY.replace("frames = 3", "frame = 3"), "model 1: unknown key 'frame'; did you mean 'frames'?"),
        (STUDY.replace("frames = 3", "frames = true"), "frames is True"),
        (STUDY.replace("[0, 1]", "[]"), "seeds is an empty list"),
        (STUDY + "[prob]", "did you mean 'probe'?"),
        (STUDY + "[steer]\nlayers = [9]", "layers 0 to 4"),
        (STUDY + "[steer]\nsources = 'wall'", "sources is 'wall'"),
        (STUDY + "[probe]\npooling = 'first'", "unknown pooling"),
        (STUDY + "[gate]", "needs 27 scenes with controls in all"),
        (STUDY + "[trove]", "has no label"),
        (STUDY.replace("frames = 3", "[models.probe]\nc = 2.0"), "has options for probe, which the file does not run"),
        (STUDY.replace("frames = 3", "[models.evaluate]\ntopp = 1"), "model 1, [evaluate]: unknown key 'topp'"),
        (STUDY.replace("frames = 3", "reasoning = 'on'"), "no switch for it"),
        (STUDY + "top_p = 0.9", "greedy decoding ignores"),
        (STUDY + "=", "not valid TOML"),
        ("version = 2\n" + STUDY, "study format 2"),
        (STUDY.split("[evaluate]")[0], "asks for nothing"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(cli, study, cache, text, message):
    code, _, err = cli("run", *study(text))
    assert code == 2 and message in err and not cache.exists()


LATE_MISTAKES = {
    "[evaluate]\nrepeats = 0": "repeats is 0",
    "[evaluate]\nrepeats = 2": "greedy decoding",
    "[evaluate]\nseed = -1": "seed is -1",
    "[evaluate]\ntemperature = nan": "temperature is nan",
    "[evaluate]\nregimes = []": "regimes is an empty list",
    "[evaluate]\njudges = ['{clip}']": "cannot judge",
    "[evaluate]\nsort_with = '{clip}'": "cannot judge",
    "[evaluate]\njudges = ['m@http://127.0.0.1:port/v1']": "must look like",
    "[probe]\nseed = -1": "seed is -1",
    "[probe]\nseed = 4294967296\nclassifier = 'LinearSVC'": "seed is 4294967296",
    "[steer]\nalphas = [nan]": "give finite sizes",
    "[probe]\nconfabulated = true\nmax_new_tokens = 0": "max_new_tokens is 0",
    "[probe]\ntokens = true\n[[models]]\nname = '{clip}'": "cannot be steered",
    "[steer]\nlayers = [0]": "gives no direction",
    "[gate]\nfalse_abstention = 0.4\nalpha = inf": "alpha is inf",
    "[gate]\nfalse_abstention = 0.4\nlayer = 0": "gives no direction",
    "[gate]\nseed = -1": "seed is -1",
    "[trove]\ntop_k = 99": "top_k is 99",
    "[trove]\ntemperature = 0": "temperature is 0",
    "[trove]\nclusters = [1]": "clusters is 1",
    "[trove]\nclusters = [999]": "too few for 999",
    "[trove]\nclasses = ['a', 'c']": "'b', which is outside the class list",
    "[trove]\npooling = 'last'": "name a layer too",
    "poolings = ['first']\n[evaluate]": "unknown pooling",
    "seeds = [0, -1]\n[evaluate]": "seeds is -1",
    "[evaluate]\n[[models]]\nname = '{model}'\nlayers = [9]": "layers 0 to 4",
    "[evaluate]\n[[models]]\nname = '{model}'\ndevice = 'gpu'": "'gpu' is not available",
    "[evaluate]\n[[models]]\nname = '{model}'\nblocks = 'nowhere'": "'nowhere' is not a list",
    "[evaluate]\n[[models]]\nname = 'm@http://127.0.0.1/v1'\nresolution = -1": "resolution is -1",
}


@pytest.mark.slow
def test_no_bad_value_waits_for_its_job(cli, study, manifest, contrastive_folders, monkeypatch):
    monkeypatch.setattr("interp.runner.jobs.run_unfinished", lambda *_: pytest.fail("the jobs were started"))
    table = pd.read_csv(manifest)
    table = pd.concat([table.assign(pair=table.pair + 4 * copy) for copy in range(3)])
    table.assign(label=table.pair.mod(2).map({0: "a", 1: "b"})).to_csv(manifest, index=False)
    for number, (mistake, message) in enumerate(LATE_MISTAKES.items()):
        text = f"input = 'study/manifest.csv'\n{mistake}\n[[models]]\nname = '{{model}}'\nframes = 3"
        arguments = study(text.replace("{clip}", str(contrastive_folders["CLIP"])))
        code, _, err = cli("run", *arguments, *(["--dry-run"] if number % 2 else []))
        assert code == 2 and message in err, mistake
    table.assign(question="").to_csv(manifest, index=False)
    assert "has no question" in cli("run", *study(STUDY))[2]


def test_asking_under_no_regime_is_an_error(model, clips):
    with pytest.raises(interp.InterpError, match="no regime"):
        interp.ask(model, clips, regimes=[])


def test_sampling_more_frames_than_simulated_clips_have_is_said(cli, study, manifest):
    text = "[simulate]\npairs = 2\n[evaluate]\n[[models]]\nname = 'm@http://127.0.0.1/v1'\nframes = "
    assert "25 frames are sampled from clips that have 24" in cli("run", *study(text + "25"), "--dry-run")[2]
    assert cli("run", *study(text + "24"), "--dry-run")[2] == ""
    pd.read_csv(manifest).assign(scene_type="dice").to_csv(manifest, index=False)
    with serving(lambda _: says("red")) as (url, _), pytest.warns(interp.InterpWarning, match="clips that have 6"):
        interp.ask(interp.load(f"m@{url}"), interp.read_manifest(manifest)[:1])


def test_every_model_has_jobs_of_its_own(cli, study):
    names = ("a/m", "b/m", "m-1")
    models = "".join(f"[[models]]\nname = '{name}@http://127.0.0.1/v1'\n" for name in names)
    assert len(counts(cli("run", *study(f"input = 'study/manifest.csv'\n[evaluate]\n{models}"), "--dry-run")[1])) == 3


def test_gathered_tables_guard_a_formula_once(cli, study, manifest, tmp_path, undrawn):
    pd.read_csv(manifest).replace({"wall": "=1+1"}).to_csv(manifest, index=False)
    with serving(lambda _: says("red")) as (url, _):
        text = f"input = 'study/manifest.csv'\nregimes = ['guided']\n[evaluate]\n[[models]]\nname = 'm@{url}'"
        assert cli("run", *study(text))[0] == 0
    assert "'=1+1" in set(pd.read_csv(tmp_path / "out" / "scores.csv").dataset)


def test_the_shipped_study_files_are_valid():
    studies = [read_study(path) for path in sorted(Path(__file__).parents[2].glob("experiments/studies/*.toml"))]
    assert [len(study.models) for study in studies] == [2, 3, 1]
    assert max(model.frames for study in studies for model in study.models if not model.fps) <= SECONDS * FPS


@pytest.mark.slow
def test_a_job_with_a_failed_answer_is_not_taken_for_finished(cli, study, monkeypatch, undrawn):
    def complete(self, inputs, decoding, seeds, deliver):
        asked.append(len(inputs))
        for row in range(len(inputs)):
            deliver(
                row,
                Completion("", "failed", problem="busy") if (len(asked), row) == (1, 0) else Completion("red", "stop"),
            )

    asked, arguments = [], study(STUDY.replace(', "guided"', ""))
    monkeypatch.setattr(GenerativeModel, "complete", complete)
    assert ["Job " in cli("run", *arguments)[2] for _ in range(3)] == [True, True, False] and asked == [8, 4, 1]
