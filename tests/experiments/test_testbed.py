import hashlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats.contingency import association, crosstab

import interp
from validation.testbed import grid as testbed
from validation.testbed import steps
from validation.testbed.arrays import audited_arrays
from validation.testbed.bystander import (
    _TRIANGLE,
    share_changed_by_paint,
    share_clustered,
    triangle_frames,
    with_bystander,
)
from validation.testbed.network import MotionNetwork, train_network
from validation.testbed.pretrained_encoder import PretrainedEncoder
from validation.testbed.summary import summarise
from validation.testbed.videos import DIRECTIONS, FEATURES, Configuration, draw_videos


@pytest.fixture
def small_pretrained(monkeypatch):
    """In place of DINOv2: where the blue is, how much there is, and whether there is red."""

    def embed(images):
        blue, places = images[:, 2], torch.arange(60.0)
        area = blue.sum((1, 2)).clamp(min=1)
        rows, columns = blue.sum(2) @ places / area, blue.sum(1) @ places / area
        return torch.stack([rows, columns, area + rows, 100 * images[:, 0].amax((1, 2)) + columns], dim=1)

    encoder = PretrainedEncoder(embed)
    monkeypatch.setattr("validation.testbed.network.pretrained_frame_encoder", lambda: encoder)


@given(st.sampled_from(testbed.grid(0)), st.sampled_from(["taught", "pretrained"]))
def test_videos_are_what_their_configuration_says(config, encoder):
    drawn = draw_videos(replace(config, encoder=encoder), 32, np.random.default_rng(0))
    red, blue = (drawn.pixels[..., channel] == 255 for channel in (0, 2))
    np.testing.assert_array_equal(red.any(axis=(2, 3)), drawn.shows_feature)
    assert set(red.sum(axis=(2, 3)).ravel()) == {
        0,
        {"background": 3520, "object": 225, "attribute": 80}[config.feature],
    }
    for shows, disc, label in zip(
        drawn.shows_feature, blue | red * (config.feature == "attribute"), drawn.labels, strict=True
    ):
        run = np.flatnonzero(shows)
        assert not len(run) or len(run) == config.shown == run[-1] - run[0] + 1
        travel = np.argwhere(disc[-1]).mean(axis=0) - np.argwhere(disc[0]).mean(axis=0)
        assert tuple(np.sign(travel)) == list(DIRECTIONS.values())[label] and 4 <= np.abs(travel).sum() <= 12


@pytest.mark.parametrize("strength", [0.0, *testbed.STRENGTHS])
def test_the_feature_has_the_cramers_v_asked_for(strength):
    drawn = draw_videos(Configuration("attribute", strength, 2, 1), 1600, np.random.default_rng(0))
    carriers = drawn.shows_feature.any(axis=1)
    assert association(crosstab(drawn.labels, carriers).count) == pytest.approx(strength, abs=0.01)
    chosen = triangle_frames(drawn, np.random.default_rng(0))
    assert not chosen[:, 0].any() and not chosen[~carriers].any() and chosen.sum() == round(0.75 * carriers.sum())


def test_the_pretrained_encoder_sees_each_distinct_frame_once():
    seen = []

    def embed(images):
        seen.extend({image.numpy().tobytes() for image in images})
        return images.sum(3).flatten(1) @ torch.linspace(0, 1, 360).reshape(180, 2) ** 2

    encoder = PretrainedEncoder(embed)
    drawn = draw_videos(Configuration("object", 0.7, 3, 2, encoder="pretrained"), 200, np.random.default_rng(0))
    frames = drawn.pixels.reshape(-1, 60, 60, 3)
    encoded = encoder(frames)
    assert torch.equal(encoder(frames[::-1]), encoded.flip(0))
    with_square = {frame.tobytes() for frame in drawn.pixels[drawn.shows_feature]}
    assert len(seen) == len(set(seen)) == 26 * 26 + len(with_square)
    direct = embed(torch.tensor(frames).permute(0, 3, 1, 2) / 255)
    assert np.corrcoef(encoded[:, 0], direct[:, 0])[0, 1] == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.usefixtures("small_pretrained")
def test_the_arrays_give_the_audit_that_clips_give(tmp_path):
    drawn = draw_videos(Configuration("object", 0.7, 3, 2, encoder="pretrained"), 120, np.random.default_rng(0))
    network = train_network(drawn.pixels, drawn.labels, 0, "pretrained")
    direct = interp.audit_arrays(audited_arrays(network, network.encode_frames(drawn.pixels), drawn.labels))
    cached = steps._audit(interp.load(network), drawn, str(tmp_path))
    assert direct.sequences["correct"].tolist() == cached.sequences["correct"].tolist()
    assert direct.clusters["cluster"].tolist() == cached.clusters["cluster"].tolist()
    np.testing.assert_allclose(direct.candidates[["ecs", "sbs"]], cached.candidates[["ecs", "sbs"]], atol=1e-3)


@pytest.mark.usefixtures("small_pretrained")
def test_the_bystander_has_its_own_cluster_and_changes_no_prediction():
    drawn = draw_videos(Configuration("object", 0.7, 2, 2, encoder="pretrained"), 400, np.random.default_rng(0))
    network = train_network(drawn.pixels, drawn.labels, 0, "pretrained")
    frames = network.encode_frames(drawn.pixels)
    arrays = audited_arrays(network, frames, drawn.labels)
    triangle = triangle_frames(drawn, np.random.default_rng(0))
    plain, with_it = interp.audit_arrays(arrays), interp.audit_arrays(with_bystander(arrays, triangle))
    assert with_it.sequences.equals(plain.sequences)
    assert share_clustered(with_it, triangle) > 0.9 > share_clustered(plain, triangle)
    painted = drawn.pixels[triangle[:, -1]][:50]
    painted[:, -1, _TRIANGLE] = (0, 0, 255)
    after = network.logits(network.encode_frames(painted)).argmax(1).numpy()
    changed = after != arrays["sequence_logits"][triangle[:, -1]][:50].argmax(1)
    assert share_changed_by_paint(network, drawn, frames, triangle) == pytest.approx(changed.mean()) != 0


def test_the_grid_is_whole():
    assert len(set(testbed.grid(0))) == len(FEATURES) * 4 * (2 + 3 + 5 + 10)


@pytest.mark.slow
def test_recorded_layers_are_transformer_lens_hooks():
    network, drawn = MotionNetwork(3), draw_videos(Configuration("object", 0.7, 3, 2), 4, np.random.default_rng(0))
    acts = interp.record(interp.load(network), drawn.clips("x"), classes=list(DIRECTIONS))
    with torch.no_grad():
        frames = network.encode_frames(drawn.pixels)
        _, hooks = network.run_with_cache(frames)
        np.testing.assert_allclose(acts.logits, network.logits(frames), atol=1e-5)
    np.testing.assert_allclose(acts[1], hooks["hook_positions"].mean(1), atol=1e-5)
    np.testing.assert_allclose(acts[3], acts.embedding, atol=1e-6)


@pytest.mark.slow
def test_a_short_run_finds_the_planted_feature_and_resumes(tmp_path, monkeypatch):
    # Whether one model passes the gates can turn on rounding, so there are others to fall back on.
    grid = [Configuration(feature, strength, 2, 2) for strength in (0.9, 0.95) for feature in FEATURES]
    monkeypatch.setattr(testbed, "grid", lambda seed: grid)
    monkeypatch.setattr(testbed, "LENGTHS", (2,))
    results = testbed.run_testbed(tmp_path, 1, 1, 1, 0)
    tables = summarise(results)
    discovery = tables["discovery"]
    assert discovery.loc["TRoVe", "P@25"] > 90
    assert discovery.loc["Random", "P@100"] < 50
    harmed_accuracy = tables["tuning"]["harmed"]
    assert harmed_accuracy["routed"] > harmed_accuracy["none"] + 20
    fixed = tables["projection"].loc["harmed", "fixed"]
    assert fixed["cluster"] > fixed["random"]
    (null,) = results["null"]
    assert null["accuracy_with"] > 0.6 and null["on_feature"] == 0
    monkeypatch.setattr("validation.testbed.steps.train_network", None)
    assert str(testbed.run_testbed(tmp_path, 1, 1, 1, 0)) == str(results)


def test_a_configurations_seed_and_file_name_are_pinned():
    config = Configuration("object", 0.9, 3, 2, 1)
    entropy = hashlib.sha256(b'[["object", 0.9, 3, 2, 1], "training"]').hexdigest()
    assert steps._rng(config, "training").random() == np.random.default_rng(int(entropy, 16)).random()
    assert testbed._file_name(config) == "object-0.9-3-2-1.json"
    assert testbed._file_name(replace(config, encoder="pretrained")) == "object-0.9-3-2-1-pretrained.json"
