"""`--shard`: after a job array, the plain command has no model work left, and gives the tables of a lone run."""

import shutil
from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from counting import Counting, values
from mock_endpoint import says, serving
from samples import write_study
from tiny_models import save_talker
from typer.main import get_command

import interp
from interp.cli.main import app
from interp.compute.workload import RECORD, Workload
from interp.core.sharing import Share
from interp.media.scenes import share_of
from interp.methods.abstention import panel
from interp.models.classifiers.contrastive import ContrastiveModel
from interp.models.sources.checkpoints import Checkpoint
from interp.physics import generate
from interp.physics.plans import plan_pairs
from interp.runner.shares import fill_share

GATE = "gate --false-abstention 0.4 --layer 2 --max-new-tokens 2 --scenes 2 --where dataset=wall"
STEER = "steer --path wall:wall --alphas 0.3 --random-directions 0 --max-new-tokens 2 --scenes 2"
PROBE = "probe --draws 0 --confabulated --max-new-tokens 2 --where dataset=wall"

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture(scope="module")
def talker(tmp_path_factory):
    return save_talker(tmp_path_factory.mktemp("talker"))


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    return save_talker(tmp_path_factory.mktemp("judge"), "NO")


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"), scenes=6)


@pytest.fixture
def array(cli, tmp_path):
    def run(*command, count=2):
        for index in range(count):
            code, _, error = cli(*command, "--shard", f"{index}/{count}", "--out", tmp_path / "shared")
            assert code == 0, error
        assert not list((tmp_path / "shared").glob("**/*.csv"))

    return run


@pytest.fixture
def finish(cli, tmp_path, loading_forbidden):
    """Run the plain command with no model, and hold its tables equal to those of a run with an empty cache."""

    def run(*command, forbidden=loading_forbidden):
        with forbidden():
            assert cli(*command, "--out", tmp_path / "shared")[0] == 0
        assert cli(*command, "--out", tmp_path / "alone", "--cache", tmp_path / "empty")[0] == 0
        shared, alone = (sorted((tmp_path / folder).glob("**/*.csv")) for folder in ("shared", "alone"))
        assert alone
        for ours, expected in zip(shared, alone, strict=True):
            pd.testing.assert_frame_equal(pd.read_csv(ours), pd.read_csv(expected), atol=1e-3, obj=ours.name)

    return run


@contextmanager
def not_loaded(*folders):
    """The contrastive rival is left to the last run, and may load."""
    with mock.patch.object(Checkpoint, "open", autospec=True, side_effect=Checkpoint.open) as opened:
        yield
    assert not {call.args[0].folder for call in opened.call_args_list} & set(folders)


def test_every_command_that_runs_a_model_takes_a_shard_and_workers():
    flags = {name: {each.name for each in command.params} for name, command in get_command(app).commands.items()}
    without = {name for name, own in flags.items() if not {"shard", "workers", "scheduler"} <= own}
    assert without == {"ask", "cache", "check", "cross", "demo", "doctor"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        f"{GATE} --splits 1 --conditional-alpha 0.5",
        f"{STEER} --layer 2 --layer 3 --leace",
        f"{PROBE} --untrained",
        "evaluate --max-new-tokens 2 --regime standard --where dataset=wall --sort-with {judge} --kind-flags",
        "twins --cut 0.3 --where dataset=wall --where condition=control --where pair=0 --where pair=1",
    ],
    ids=lambda command: command.split()[0],
)
def test_an_array_leaves_nothing_to_the_model_or_a_local_judge(array, finish, command, scenes, talker, judge):
    name, *options = command.format(judge=judge).split()
    arguments = name, scenes, "--model", talker, "--frames", 2, "--judge", judge, *options
    array(*arguments)
    finish(*arguments, forbidden=partial(not_loaded, talker, judge))


@pytest.mark.slow
def test_score_shares_out_a_local_judge_and_leaves_an_endpoint(array, finish, judge, tmp_path):
    rows = [f"c{n},d,{n},control,Is it {n}?,red,Blue.\nv{n},d,{n},void,Is it {n}?,,Blue.\n" for n in range(3)]
    (tmp_path / "a.csv").write_text("id,dataset,pair,condition,question,answer,response\n" + "".join(rows))
    with serving(lambda _: says("no")) as (url, asked):
        arguments = "score", tmp_path / "a.csv", "--judge", judge, "--judge", f"j@{url}"
        array(*arguments, count=4)
        assert not asked
        finish(*arguments)
    assert asked


@pytest.mark.slow
def test_a_study_file_with_simulated_clips(array, finish, cli, talker, judge, tmp_path):
    (tmp_path / "s.toml").write_text(
        f"[simulate]\npairs = 2\nsize = 48\nrenderer = 'raycast'\n[[models]]\nname = '{talker}'\nframes = 2\n"
        f"[evaluate]\nmax_new_tokens = 2\nregimes = ['guided']\njudges = ['{judge}']\n"
        "[steer]\npaths = ['chaotic:chaotic']\nalphas = [0.3]\nrandom_directions = 0\nmax_new_tokens = 0"
    )
    array("run", tmp_path / "s.toml")
    finish("run", tmp_path / "s.toml")
    assert "Job " not in cli("run", tmp_path / "s.toml", "--out", tmp_path / "shared", "--shard", "0/2")[2]
    assert "leave out --shard" in cli("run", tmp_path / "s.toml", "--dry-run", "--shard", "0/2")[2]


def test_a_job_may_start_between_any_two_files_that_another_simulates(tmp_path, monkeypatch):
    plan, settings = plan_pairs(1, None, None), generate.PairSettings(0, 32, "raycast", False)
    expected = generate.write_pairs(tmp_path / "alone", plan, settings).read_text()
    publish, written = generate.publish, []

    def interrupted(path, content):
        publish(path, content)
        written.append(path.name)
        copy = shutil.copytree(tmp_path / "shared", tmp_path / str(len(written)))
        with monkeypatch.context() as patch:
            patch.setattr(generate, "publish", publish)
            assert generate.write_pairs(copy, plan, settings, Share(0, 2)).read_text() == expected

    monkeypatch.setattr(generate, "publish", interrupted)
    monkeypatch.setattr(generate, "_MOST_THREADS", 1)
    assert generate.write_pairs(tmp_path / "shared", plan, settings, Share(1, 2)).read_text() == expected
    assert len(written) == 4 and written[0].startswith(plan[1][0].name)


def test_a_job_records_its_own_part_first_and_then_only_what_the_others_have_not_finished():
    clips = interp.ClipSet(interp.Clip(str(number), question=str(number)) for number in range(6))

    def other_job_finishes(computed):
        interp.record(Counting(), share_of(clips, Share(2, 3)), regime="{question}")

    model = Counting(other_job_finishes)

    def work(model, part, cache, share):
        interp.record(model, part, regime="{question}")

    fill_share(model, [Workload(RECORD, clips, "{question}", needed_by_all=True, work=work)], Share(1, 3), None)
    acts = interp.record(model, clips, regime="{question}")
    assert model.computed == [1, 4, 0, 3]
    np.testing.assert_array_equal(np.asarray(acts), np.stack([values(number) for number in range(6)], axis=1))


@pytest.mark.slow
def test_a_second_array_does_the_splices_and_classify_is_shared_too(
    array, finish, cli, biased_folders, tinted_folders, tmp_path, monkeypatch
):
    seen, read = [], ContrastiveModel.read
    monkeypatch.setattr(ContrastiveModel, "read", lambda *given: (seen.extend(given[1]), read(*given))[1])

    @contextmanager
    def no_clip_is_seen():
        seen.clear()
        yield
        assert not seen

    common = "--model", biased_folders["CLIP"], "--frames", 2
    trove = "trove", tinted_folders, *common, "--clusters", 3, "--trials", 3, "--namer", "none"
    array(*trove)
    first = len(seen)
    array(*trove)
    assert first == 32 * 3 < len(seen)
    finish(*trove, forbidden=no_clip_is_seen)

    assert cli(*trove, "--no-explain", "--mitigate", "--steps", 1, "--out", tmp_path / "tuned")[0] == 0
    for folder in ("cache", "empty", "shared", "alone"):
        shutil.rmtree(tmp_path / folder)
    classify = "classify", tinted_folders, *common, "--prompts", tmp_path / "tuned/prompts.safetensors"
    array(*classify)
    finish(*classify, forbidden=no_clip_is_seen)


@pytest.mark.parametrize("command", [GATE, STEER, PROBE], ids=lambda command: command.split()[0])
def test_a_local_judge_is_loaded_on_the_commands_device(cli, command, scenes, tiny_folder, tmp_path, monkeypatch):
    def load(name, device, cache):
        raise interp.InterpError(f"{name} on {device}")

    monkeypatch.setattr(panel, "load", load)
    name, *options = command.split()
    arguments = name, scenes, "--model", tiny_folder, "--frames", 2, "--judge", "j", "--out", tmp_path, *options
    assert "error: j on cpu:0" in cli(*arguments, "--device", "cpu:0")[2]
