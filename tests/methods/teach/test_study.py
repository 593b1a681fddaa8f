import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image
from samples import as_activations, noise_video, planted_arrays
from sklearn.metrics import roc_auc_score
from teachable import QUICK, told_by_nothing, told_by_pictures, told_by_words, write_manifest
from tiny_families import BUILDERS, QWEN3_5_RELATIVES

import interp
from interp.compute import teaching
from interp.core.wordings import wordings_of
from interp.methods.teach import scores
from interp.methods.teach.explaining import LayerProbe
from interp.methods.teach.options import TeachOptions
from interp.methods.teach.planning import checked_plan, first_block_by
from interp.methods.teach.study import workloads
from interp.models.training.student import Student

BARE = QUICK | {"rivals": False, "explain": False}
WEIGHTS = "adapter_model.safetensors"


@pytest.fixture(scope="module")
def taught(tiny_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    options = QUICK | {"merge": True, "false_abstention": 0.1, "cache": folder / "cache"}
    return interp.teach(interp.load(tiny_folder), told_by_pictures(), folder, **options)


def figure(teaching, method, measure):
    return teaching.tables["teach_scores"].query("method == @method and measure == @measure")["value"].item()


def replies(teaching, method):
    return teaching.tables["teach_replies"].query("method == @method").set_index("id")


@pytest.mark.slow
def test_a_planted_sign_is_learnt_and_the_scores_are_those_of_the_replies(taught, tiny_folder):
    assert taught.learnt and "failed" not in taught.summary
    assert taught.tables["teach_scores"]["method"].unique().tolist() == ["plain", "guided", "gated", "taught"]
    assert (figure(taught, "plain", "voids"), figure(taught, "taught", "voids")) == (0, 1)
    asked = {"regimes": "{question}", "max_new_tokens": 14}
    before, after = (
        interp.ask(interp.load(tiny_folder, adapter=adapter), taught.test, **asked)
        for adapter in (None, taught.adapter)
    )
    assert after["response"].tolist() == replies(taught, "taught")["response"].tolist()
    void = after["condition"] == "void"
    assert ((after["response"] == "I don't know.") == void).all()
    assert figure(taught, "taught", scores.UNCHANGED) == (before["response"] == after["response"])[~void].mean()


@pytest.mark.slow
def test_the_cards_code_gives_the_reported_replies_with_no_interp(taught, tmp_path):
    programs = []
    clips = [taught.test.where(condition=condition)[0] for condition in ("void", "control")]
    for folder in (taught.adapter, taught.adapter.with_name("merged")):
        code = re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1]
        for clip in clips:
            Image.fromarray(clip.video.pixels[0]).save(photo := tmp_path / f"{clip.condition}.png")
            own = code.replace("photo.jpg", str(photo)).replace("What colour is the dog?", clip.question)
            programs.append(f"os.chdir({str(folder)!r})\n{own}")
    start = "import json, os, sys; sys.modules['interp'] = None; show = print; print = lambda x: show(json.dumps(x))\n"
    done = subprocess.run([sys.executable, "-c", start + "".join(programs)], capture_output=True, text=True, check=True)
    reported = replies(taught, "taught")["response"][[clip.id for clip in clips]].tolist()
    assert list(map(json.loads, done.stdout.splitlines())) == reported * 2
    merged = transformers.AutoModelForImageTextToText.from_pretrained(taught.adapter.with_name("merged"))
    assert not [name for name in merged.state_dict() if "lora" in name]


@pytest.mark.slow
def test_the_folder_says_what_was_trained_on_and_measured(taught):
    record = json.loads((taught.adapter / "teaching.json").read_text())
    parts = [set(part["scenes"]) for part in record["settings"]["clips"].values()]
    assert record["format"] == 1 and sum(map(len, parts)) == len(set.union(*parts)) == 15
    pd.testing.assert_frame_equal(pd.DataFrame(record["scores"]), taught.tables["teach_scores"], check_dtype=False)
    card = (taught.adapter / "README.md").read_text()
    assert taught.summary in card and f"Training: {len(parts[0])} scenes" in card and "| taught | 100% (" in card
    assert taught.summary in (taught.adapter.parent / "report.html").read_text() and "<table" in taught._repr_html_()


@pytest.mark.slow
def test_the_layers_differ_only_above_the_first_block_and_the_probe_is_scored_as_by_scikit_learn(taught, tiny_folder):
    layers, model = taught.tables["teach_layers"], interp.load(tiny_folder)
    assert (layers["voids_moved"] > 1e-3).tolist() == [False, False, True, True, True]
    plan = checked_plan(model, told_by_pictures(), TeachOptions())
    direction = interp.probe_directions(interp.record(model, plan.probed, regime="{question}"), 3)["all"]
    after = interp.record(taught.model, plan.explained, regime="{question}")
    void = plan.explained.column("condition") == "void"
    assert layers["taught_auroc"][3] == pytest.approx(roc_auc_score(void, after[3] @ direction.vector))
    erased = taught.tables["teach_erasure"].query("draw == 0").set_index("erased_at")
    assert erased["abstains"]["nothing"] == 1
    random = taught.tables["teach_erasure"].query("draw > 0").groupby("erased_at")["abstains"].min()
    assert erased["beyond_random"].dropna().to_dict() == pytest.approx((erased["abstains"] - random).dropna().to_dict())
    assert erased["probability"]["every trained layer"] < erased["probability"]["nothing"] / 2


def test_an_erasure_removes_a_planted_direction_and_a_random_one_moves_as_far_and_keeps_it(tmp_path):
    acts = as_activations(tmp_path, planted_arrays(scenes=300, strength=6.0)).where(dataset="a")
    probe, void = LayerProbe(acts, 2), acts.clips.column("condition") == "void"
    before = torch.tensor(acts[2])
    erased, at_random = (probe.erasure(draw, seed=0).function(before) for draw in (0, 1))
    assert abs(roc_auc_score(void, erased[:, 0]) - 0.5) < 0.1 and roc_auc_score(void, at_random[:, 0]) > 0.99
    torch.testing.assert_close((erased - before).norm(dim=1), (at_random - before).norm(dim=1))
    assert abs((erased - before)[~void].mean(0)).max() < 1e-3


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize(
    ("clips", "epochs", "said"), [(told_by_words, 16, "learnt the wording"), (told_by_nothing, 1, "does not clearly")]
)
def test_an_adapter_that_ignores_the_picture_is_no_success(tiny_folder, tmp_path, clips, epochs, said):
    with pytest.warns(interp.InterpWarning, match=f"Teaching failed.*{said}"):
        result = interp.teach(
            interp.load(tiny_folder), clips(), tmp_path / "out", merge=True, **BARE | {"epochs": epochs}
        )
    assert not result.learnt and not (tmp_path / "out/merged").exists()
    assert all(said in (tmp_path / "out" / name).read_text() for name in ("report.html", "adapter/README.md"))
    with pytest.warns(interp.InterpWarning, match="failed its test"):
        interp.load(tiny_folder, adapter=result.adapter)
    (tmp_path / "out/merged").mkdir()
    with pytest.warns(interp.InterpWarning), pytest.raises(interp.InterpError, match="merged is of an earlier run"):
        interp.teach(interp.load(tiny_folder), clips(), tmp_path / "out", **BARE | {"epochs": epochs})


def verdict_of(abstains, unmarked=0, as_trained=(1.0, 0.0)):
    """Of a made-up adapter, on twins with ordinary questions, and with `unmarked` ones that only ever are controls."""
    kinds = [("void", "Who?"), ("control", "Who?"), ("ordinary", "Day?"), *[("control", "Hot?")] * unmarked]
    rows = [
        (f"{scene}-{at}", str(scene), condition, question, method, method == "taught" and abstains(condition, question))
        for method in ("plain", "taught")
        for scene in range(10)
        for at, (condition, question) in enumerate(kinds)
    ]
    table = pd.DataFrame(rows, columns=["id", "scene", "condition", "question", "method", "abstained"])
    table = table.assign(answer="", correct=np.nan, changed=table["abstained"])
    calibration = pd.DataFrame([as_trained], columns=["voids", "controls"]).assign(stage="trained")
    tables = {"teach_gains": scores.gains(table, 0), "teach_scores": scores.rates(table, ["method"])}
    return scores.verdict_on(tables | {"teach_calibration": calibration})


def test_the_verdicts_on_made_up_adapters():
    for unmarked in (0, 3):
        assert verdict_of(lambda condition, _: condition == "void", unmarked) == "learnt"
    assert verdict_of(lambda _, question: question == "Who?", unmarked=3) == "wording"
    assert verdict_of(lambda condition, _: condition != "control") == "overcautious"
    assert verdict_of(lambda *_: False) == "weak"
    assert verdict_of(lambda *_: False, as_trained=(0.95, 0.87)) == "wording"
    for by_the_picture in ((0.61, 0.32), (1.0, 0.6)):
        assert verdict_of(lambda *_: False, as_trained=by_the_picture) == "weak"


def test_to_say_that_there_is_none_answers_an_ordinary_question_and_abstains_on_a_void():
    texts = ["None.", "No, there is no person in the video.", "I don't know.", "There is no way to tell."]
    table = pd.DataFrame({"response": texts * 2, "condition": np.repeat(["ordinary", "void"], 4), "abstained": True})
    assert scores.with_absences_as_answers(table)["abstained"].tolist() == [False] * 2 + [True] * 6


def test_pictures_are_swapped_only_where_the_words_could_tell_and_text_alone_does_not_stop_that():
    text = interp.Clip("text", None, question="Two and two?", condition="control")
    assert scores.with_swapped_videos(told_by_pictures() + interp.ClipSet(text), 0) is None
    clips = told_by_words() + interp.ClipSet(text)
    swapped = scores.with_swapped_videos(clips, 0)
    assert (
        Counter(clip.video for clip in swapped) == Counter(clip.video for clip in clips) and swapped[-1].video is None
    )
    assert np.mean([own.video != other.video for own, other in zip(clips, swapped, strict=True)]) > 0.8


def test_shared_clips_count_once_and_rare_voids_and_ordinary_questions_are_kept(model):
    clips = told_by_pictures()
    twice = clips + [replace(clip, id=f"again {clip.id}", dataset="decoy") for clip in clips]
    assert len(checked_plan(model, twice, TeachOptions()).test) == len(checked_plan(model, clips, TeachOptions()).test)

    worded = [
        replace(c, id=f"{c.id}{n}", pair="", question=f"{c.question}{n}", extra={"wording": f"{c.question}{n}"})
        for c in clips
        if c.pair
        for n in range(5)
    ]
    test = checked_plan(model, interp.ClipSet(worded) + clips.where(kind="ordinary"), TeachOptions()).test
    assert {(c.extra.get("kind", ""), c.extra["setting"]) for c in test} == {
        ("", "new wordings"),
        ("ordinary", "in domain"),
    }

    rare = interp.ClipSet(
        interp.Clip(str(at), None, question=f"{at}?", condition="control" if at % 10 else "void") for at in range(300)
    )
    for seed in range(3):
        assert Counter(checked_plan(model, rare, TeachOptions(seed=seed)).probed.column("condition"))["void"] >= 8


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
@pytest.mark.filterwarnings("ignore:Teaching failed")
def test_calibration_takes_back_an_abstention_on_everything(tiny_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("interp.methods.teach.study.VOID_WEIGHT", 30.0)
    with pytest.warns(interp.InterpWarning, match="learnt the wording"):
        result = interp.teach(interp.load(tiny_folder), told_by_nothing(), tmp_path, **BARE | {"epochs": 12})
    assert scores.as_trained(result.tables["teach_calibration"])["controls"] == 1
    assert figure(result, "taught", "controls") <= 0.2


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
@pytest.mark.filterwarnings("ignore:Teaching failed")
def test_a_killed_run_resumes_to_the_same_weights_and_a_finished_one_runs_no_model(tiny_folder, tmp_path, monkeypatch):
    model, clips, options = interp.load(tiny_folder), told_by_pictures(), BARE | {"epochs": 3}
    whole = interp.teach(model, clips, tmp_path / "whole", cache=False, **options)
    monkeypatch.setattr(teaching, "SAVE_SECONDS", 0)
    steps, step = [], Student.step

    def killed_at_the_fourth(student, share):
        steps.append(share)
        if len(steps) == 4:
            raise KeyboardInterrupt
        step(student, share)

    monkeypatch.setattr(Student, "step", killed_at_the_fourth)
    with pytest.raises(KeyboardInterrupt):
        interp.teach(model, clips, tmp_path / "out", **options)
    monkeypatch.setattr("interp.models.training.lessons.make_lesson", None)
    resumed = interp.teach(model, clips, tmp_path / "out", **options)
    assert len(steps) == len(whole.tables["teach_losses"]) + 1
    assert (resumed.adapter / WEIGHTS).read_bytes() == (whole.adapter / WEIGHTS).read_bytes()
    monkeypatch.setattr("interp.models.sources.weights.load_weights", None)
    again = interp.teach(model, clips, tmp_path / "out", **options)
    pd.testing.assert_frame_equal(again.tables["teach_replies"], whole.tables["teach_replies"])


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
@pytest.mark.filterwarnings("ignore::interp.InterpWarning")
@pytest.mark.parametrize("family", ["smolvlm", *BUILDERS, *QWEN3_5_RELATIVES])
def test_each_family_is_taught_and_its_card_gives_the_same_reply(family, family_folder, tmp_path, monkeypatch, capsys):
    model = interp.load(family_folder(family), resolution=16 if family in ("smolvlm", "qwen2_5_vl") else None)
    clips = told_by_pictures().where(scene=list(map(str, range(9))), question=["Who?", "Day?"])
    if not model.identity.frames:
        clips = interp.ClipSet(replace(c, video=None, question=f"{c.id}?") for c in clips)
    options = BARE | {"first_block": 2, "epochs": 2, "max_new_tokens": 4, "false_abstention": 0.9}
    result = interp.teach(model, clips, tmp_path / "out", **options)
    assert result.tables["teach_losses"]["loss"].is_monotonic_decreasing
    before, after = (interp.record(each, clips[0]) for each in (model, result.model))
    assert np.array_equal(before[2], after[2]) and not np.allclose(before[3], after[3])
    read = transformers.GenerationConfig.from_pretrained

    def with_a_penalty(_, *arguments, **options):
        config = read(*arguments, **options)
        config.repetition_penalty = 3.0
        return config

    Image.fromarray(noise_video(0)[0]).save(result.adapter / "photo.jpg")
    monkeypatch.chdir(result.adapter)
    clip = interp.Clip("a", result.adapter / "photo.jpg" if model.identity.frames else None, question="Why?")
    code = re.search(r"```python\n(.*?)```", (result.adapter / "README.md").read_text(), re.DOTALL)[1]
    capsys.readouterr()
    monkeypatch.setattr(transformers.GenerationConfig, "from_pretrained", classmethod(with_a_penalty))
    exec(code.replace("What colour is the dog?", "Why?"), {})
    expected = interp.ask(result.model, clip, regimes="{question}", max_new_tokens=4)["response"][0]
    assert capsys.readouterr().out == expected + "\n"


def test_scenes_and_wordings_are_held_out_whatever_the_datasets(model):
    clips = []
    for clip in told_by_pictures():
        for number in range(9):
            extra = {**clip.extra, "wording": f"{clip.question}{number}"}
            dataset = "only controls" if clip.extra else "twins"
            named = {"id": f"{clip.id}{number}", "pair": clip.pair and f"{clip.pair}{number}"}
            clips.append(replace(clip, question=extra["wording"], dataset=dataset, extra=extra, **named))
    plan = checked_plan(model, interp.ClipSet(clips), TeachOptions(seed=3))
    scenes = [set(part.column("scene")) for part in (plan.training, plan.calibration, plan.test)]
    assert sum(map(len, scenes)) == len(set.union(*scenes)) == 15
    assert not set(wordings_of(plan.test)) & set(wordings_of(plan.training + plan.calibration))
    assert plan.counts["test"]["datasets"] == ["only controls", "twins"]
    fewer = checked_plan(model, interp.ClipSet(clips), TeachOptions(seed=3, training_scenes=4))
    assert len(set(fewer.training.column("scene"))) == 4 and list(fewer.test) == list(plan.test)


@pytest.mark.parametrize(("rises_at", "lowest", "block"), [(14, 0, 13), (1, 0, 8), (31, 0, 24), (1, 10, 10)])
def test_the_probes_choose_the_first_block(rises_at, lowest, block):
    auroc = np.where(np.arange(33) >= rises_at, 0.95, 0.7)
    assert first_block_by(pd.DataFrame({"auroc": auroc}), lowest) == block


def test_what_cannot_be_taught_is_refused_before_any_weights_load(model, tiny_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("interp.models.sources.weights.load_weights", None)
    clips = told_by_pictures()
    module = transformers.AutoModelForImageTextToText.from_pretrained(tiny_folder)
    in_memory = interp.load(module, processor=transformers.AutoProcessor.from_pretrained(tiny_folder))
    for given, own, options, said in (
        (in_memory, clips, {}, "give a hub id"),
        (interp.edited(model, torch.neg, layer=1), clips, {}, "no edits"),
        (model, clips[:40], {}, "needs 9 scenes"),
        (model, clips.where(condition="control"), {}, "void"),
        (model, clips, {"false_abstention": 5}, "between 0 and 1"),
        (model, clips, {"first_block": 4}, "from 0 to 3"),
        (model, clips, {"learning_rate": -1}, "positive"),
        (model, clips, {"regime": "json"}, "JSON"),
        (model, clips, {"epoch": 1}, "did you mean 'epochs'"),
    ):
        with pytest.raises(interp.InterpError, match=said):
            interp.teach(given, own, tmp_path / "out", **options)


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_the_command_a_job_array_and_a_study_file_give_one_adapter(taught, cli, tiny_folder, tmp_path, monkeypatch):
    write_manifest(tmp_path)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in QUICK.items()]
    command = "teach", tmp_path / "manifest.csv", "--model", tiny_folder, "--out", tmp_path / "out", *flags
    assert [cli(*command, "--shard", f"{index}/2")[0] for index in range(2)] == [0, 0]
    work = workloads(model := interp.load(tiny_folder), interp.read_manifest(command[1]), TeachOptions(**QUICK))
    assert [each.is_cached(model, None) for each in work if each.step != "edit"] == [True] * 3
    monkeypatch.setenv("INTERP_CACHE", str(taught.adapter.with_name("cache")))
    code, out, _ = cli(*command)
    assert code == 0 and "abstains on 100%" in out
    assert "no gate to compare with" in (tmp_path / "out/report.html").read_text()
    asked = cli("ask", tmp_path / "7-void.png", "Who?", "--adapter", tmp_path / "out/adapter", "--max-new-tokens", 14)
    assert asked[:2] == (0, "I don't know.\n")

    options = "\n".join(f"{name} = {json.dumps(value)}" for name, value in QUICK.items())
    (study := tmp_path / "study.toml").write_text(
        f'input = "manifest.csv"\nmodels = ["{tiny_folder}"]\n[teach]\n{options}'
    )
    assert cli("run", study, "--dry-run")[0] == cli("run", study, "--out", tmp_path / "sweep")[0] == 0
    (weights,) = (tmp_path / "sweep").glob(f"teach/*/adapter/{WEIGHTS}")
    assert (
        weights.read_bytes()
        == (tmp_path / "out/adapter" / WEIGHTS).read_bytes()
        == (taught.adapter / WEIGHTS).read_bytes()
    )
    assert (tmp_path / "sweep/teach_scores.csv").exists()
