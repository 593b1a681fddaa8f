from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import interp
from interp.media.array_video import ArrayVideo
from interp.models.hooks.leace import LeaceEraser


class Brightness(torch.nn.Module):
    """Tells brightening from dimming by the green channel, but takes any red for brightening."""

    version, d_model, logit_scale, templates = "1", 4, 5.0, ("{}",)

    def __init__(self):
        super().__init__()
        self.lean = torch.nn.Parameter(torch.tensor(3.0))

    def embed_videos(self, videos):
        red, green, blue = torch.tensor(videos).float().mean((2, 3)).unbind(-1)
        trend, redness = (green[:, -1] - green[:, 0]).sign(), (red.mean(1) > 0).float()
        return torch.stack([trend, redness, blue.mean(1) / 255, torch.ones_like(trend)], dim=1)

    def embed_texts(self, texts):
        return self.embed_prompts(texts, self.initial_context(texts))

    def initial_context(self, names):
        return torch.stack([torch.tensor([1.0, 0, 0, 0]) + self.lean * torch.eye(4)[1]] * 2)[:, None]

    def embed_prompts(self, names, context):
        return context[:, 0] * torch.tensor([[1.0 if name == "up" else -1.0] for name in names])


def ramps(prefix, count, seed):
    """Clips of 2 to 4 frames, a third of them red."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        pixels = np.zeros((2 + number % 5 % 3, 4, 4, 3), np.uint8)
        greens = np.sort(rng.choice(255, len(pixels), replace=False))[:: 1 if number % 2 else -1]
        pixels[..., 1], pixels[..., 0] = greens[:, None, None], 200 * (number % 3 == 0)
        pixels[..., 2] = rng.integers(0, 30)
        yield interp.Clip(f"{prefix}{number}", ArrayVideo(pixels), label=("down", "up")[number % 2])


@pytest.fixture
def study():
    model = interp.load(Brightness())
    audit = interp.find_static_biases(model, interp.ClipSet(ramps("a", 60, 0)), clusters=[2], temperature=1.0)
    return model, audit, interp.ClipSet(ramps("b", 60, 1))


def test_a_users_encoder_is_audited_on_clips_of_different_lengths(study):
    _, audit, _ = study
    (bias,) = audit.biases.itertuples()
    assert (bias.label, bias.mistaken_for, bias.ecs, bias.n_with, bias.n_without) == ("down", "up", 1, 10, 20)
    assert set(audit.clusters.groupby("sequence").size()) == {2, 3, 4}
    assert [frame[0, 0, 0] for frame in audit.typical_frames(bias.cluster, mispredicted_label="down")] == [200] * 6
    assert audit.typical_frames(bias.cluster, mispredicted_label="up") == []
    assert (
        "accuracy 0% with this feature (n = 10), 100% without (n = 20)" in interp.plots.bias_gallery(audit).get_title()
    )


@pytest.mark.slow
def test_routed_prompts_mend_the_harmed_class(study):
    accuracy = interp.mitigate(*study).set_index(["method", "group"]).accuracy
    assert (accuracy["none", "harmed"], accuracy["none", "overall"]) == (0, pytest.approx(5 / 6))
    assert accuracy["routed", "harmed"] == accuracy["routed", "overall"] == 1


@pytest.mark.slow
def test_projecting_out_the_cause_fixes_the_errors_and_random_directions_do_less(study):
    table = interp.project_out(*study, random_directions=10).query("group == 'harmed'")
    assert table.query("direction == 'cluster'")[["errors", "fixed", "broken"]].values.tolist() == [[10, 10, 0]]
    assert table.query("direction == 'random'").share_fixed.mean() < 0.5


def test_leace_of_the_cause_is_the_packages_eraser(study, monkeypatch):
    model, audit, _ = study
    edits, read = [], model.read
    monkeypatch.setattr(model, "read", lambda *arguments: (edits.append(arguments[2]), read(*arguments))[1])
    table = interp.project_out(*study, leace=True, random_directions=1).query("group == 'harmed'")
    real, random = dict.fromkeys(filter(None, edits))
    frames = [clip.video.sample(None).pixels for clip in audit._inputs.clips]
    repeats = [np.repeat(frame[None], len(video), 0) for video in frames for frame in video]
    features = torch.cat([model._encoder.embed_videos(each[None]) for each in repeats]).double()
    package = LeaceEraser.fit(features, features[:, 1], constrain_cov_trace=False)
    x = torch.randn(20, features.shape[1], generator=torch.Generator().manual_seed(0))
    offsets = x.double() - features[features[:, 1] == 0].mean(0)
    removed = offsets @ (package.proj_left @ package.proj_right).T
    np.testing.assert_allclose(x - real.function(x), removed, atol=1e-3)
    assert random.key["reader"] == real.key["reader"] and random.key["erase"] != real.key["erase"]
    assert table.query("direction == 'cluster'")[["errors", "fixed"]].values.tolist() == [[10, 10]]


def test_mitigation_refuses_audited_clips_other_models_and_absent_biases(study):
    model, audit, held_out = study
    with pytest.raises(interp.InterpError, match=r"the audit .* the scenes"):
        interp.mitigate(model, audit, interp.ClipSet(ramps("renamed", 6, 0)))
    with pytest.raises(interp.InterpError, match="has 1 rows"):
        interp.project_out(model, audit, held_out, biases=[1])
    model._encoder.lean.data.zero_()
    with pytest.raises(interp.InterpError, match="pass the model that was audited"):
        interp.mitigate(model, audit, held_out)
    assert "makes no errors" in interp.find_static_biases(model, audit._inputs.clips).summary


def forbid_running(model, monkeypatch):
    monkeypatch.setattr(model, "read", lambda *_: pytest.fail("the model was run"))
    monkeypatch.setattr("interp.models.sources.weights.load_weights", lambda *_: pytest.fail("weights were loaded"))


def test_bad_labels_are_named_before_the_model_runs(contrastive_folders, class_folders, monkeypatch):
    model = interp.load(contrastive_folders["XCLIP"])
    clips = interp.read_manifest(class_folders)
    forbid_running(model, monkeypatch)
    for subset, options, message in (
        (clips, {"classes": ["run", "walk"]}, "'high_jump', which is outside the class list"),
        (clips.where(label="run"), {}, "only one class"),
        (clips[:1], {"classes": ["run", "high_jump"]}, "3 frames, too few for 4 clusters"),
        (interp.ClipSet([replace(clips[0], label="")]), {}, "has no label"),
        (clips, {"templates": ["no slot"]}, "needs one {}"),
        (clips, {"layer": 9}, "layers 0 to 2"),
    ):
        with pytest.raises(interp.InterpError, match=message):
            interp.find_static_biases(model, subset, **options)
    with pytest.raises(pytest.fail.Exception, match="weights were loaded"):
        interp.find_static_biases(model, clips)


def test_a_cached_layer_can_be_clustered_without_running_the_model_again(
    contrastive_folders, class_folders, monkeypatch
):
    clips = interp.read_manifest(class_folders)
    interp.find_static_biases(interp.load(contrastive_folders["XCLIP"]), clips)
    again = interp.load(contrastive_folders["XCLIP"])
    forbid_running(again, monkeypatch)
    audit = interp.find_static_biases(again, clips, layer=1, pooling="all_mean")
    layer = interp.record(again, clips.static_repeats(3), pooling="all_mean")[1]
    cosines = layer @ audit._clustering.centroids.T
    assert audit.clusters.cluster.tolist() == cosines.argmax(axis=1).tolist()


@pytest.mark.slow
def test_the_command_compares_models_on_class_folders(cli, contrastive_folders, tiny_folder, class_folders, tmp_path):
    (class_folders / "run" / "notes.txt").write_text("not a clip")
    (class_folders / "run" / "frames").mkdir()
    Image.new("RGB", (32, 24), "red").save(class_folders / "run" / "frames" / "1.png")
    models = ["--model", contrastive_folders["XCLIP"], "--model", tiny_folder]
    assert cli("trove", class_folders, *models, "--frames", 3, "--out", tmp_path / "out")[0] == 0
    assert pd.read_csv(tmp_path / "out" / "models.csv").folder.tolist() == ["model-1", "model-2"]
    assert len(pd.read_csv(tmp_path / "out" / "model-2" / "clusters.csv")) == 12 * 3 + 1, "a photo is one frame"


@pytest.mark.slow
def test_other_stretches_of_audited_videos_are_not_held_out(contrastive_folders, class_folders):
    model, clips = interp.load(contrastive_folders["XCLIP"]), interp.read_manifest(class_folders)
    audit = interp.find_static_biases(model, clips, classes=np.array(["run", "high_jump"]), clusters=4)
    audit.candidates["reason"] = ""
    later = interp.ClipSet(replace(clip, scene="new", video=replace(clip.video, start=0.5)) for clip in clips)
    with pytest.raises(interp.InterpError, match=r"the audit .* the scenes"):
        interp.project_out(model, audit, later, biases=[0])
