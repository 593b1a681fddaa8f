"""Recording components, token groups, vision towers and single tokens, held to torch's own hooks."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from plain import Plain, components
from samples import noise_video
from tiny_families import BUILDERS, TEXT_ONLY
from transformers import AutoModel

import interp
from interp.compute.inputs import uncached_input
from interp.core.edits import add
from interp.core.sites import HookPoint, Site
from interp.media.array_video import ArrayVideo

pytestmark = pytest.mark.filterwarnings("ignore:this model sees only", "ignore:interp has not been tested")
FRAMES = 3
VIDEOS = [ArrayVideo(noise_video(0, 7)), ArrayVideo(noise_video(1, 10, 32, 16))]
SEEING = [name for name in ("smolvlm", *BUILDERS) if name not in (*TEXT_ONLY, "qwen2_vl")]


def two_clips(videos=VIDEOS):
    questions = ["Why?", "Which ball lands first?"]
    return interp.ClipSet(interp.Clip(q, video, question=q) for q, video in zip(questions, videos, strict=True))


def expected_tokens(parts, component, heads):
    """Give [layer, token, d]. Gemma 4's heads have two widths, of which the narrower ends in zeros."""
    layers = [layer.flatten(0, -2).numpy() for layer in parts[component.replace("head:1", "heads")]]
    if component == "head:1":
        layers = [np.split(layer, heads, axis=1)[1] for layer in layers]
    widest = max(layer.shape[1] for layer in layers)
    return np.stack([np.pad(layer, [(0, 0), (0, widest - layer.shape[1])]) for layer in layers])


def assert_sites_equal(model, clips, parts, heads, cases, **options):
    """Each case is a component, how it is pooled, and the query that finds those tokens in the table."""
    for component, pooled, query in cases:
        every = interp.record_tokens(model, clips, component=component, **options)
        acts = interp.record(model, clips, component=component, **pooled, **options)
        assert acts.shape == np.asarray(acts).shape
        for row, clip in enumerate(clips):
            expected = expected_tokens(parts[row], component, heads)
            own = (every.table["id"] == clip.id).to_numpy()
            real = (every.table["kind"][own] != "padding").to_numpy()
            np.testing.assert_allclose(np.asarray(every)[:, own][:, real], expected[:, real], atol=2e-3)
            chosen = every.table[own].query(query, engine="python")["position"]
            np.testing.assert_allclose(np.asarray(acts)[:, row], expected[:, chosen].mean(1), atol=2e-3)


@pytest.mark.parametrize("family", ["smolvlm", *BUILDERS])
def test_language_sites_equal_plain_hooks(family_folder, family):
    model = interp.load(family_folder(family), frames=FRAMES)
    plain = Plain(family_folder(family), FRAMES)
    clips = two_clips([None, None] if family in TEXT_ONLY else VIDEOS)
    parts = [plain.components(plain.inputs(clip, clip.question)) for clip in clips]
    cases = [
        ("attention", {}, "position == position.max()"),
        ("mlp", {"tokens": "all"}, "position >= 0"),
    ]
    if family != "qwen3_5":  # Only some of its blocks have heads.
        cases.append(("head:1", {"tokens": "question+last"}, "kind == 'question' or position == position.max()"))
    if family in SEEING:
        cases.append(("residual", {"tokens": "frame:1"}, "frame <= 1 <= last_frame"))
    assert_sites_equal(model, clips, parts, 4, cases, regime="{question}")


@pytest.mark.parametrize("family", SEEING)
def test_vision_sites_equal_plain_hooks(family_folder, family):
    model = interp.load(family_folder(family), frames=FRAMES)
    plain = Plain(family_folder(family), FRAMES)
    clips = two_clips()[1:]
    parts = [plain.components(plain.inputs(clip, clip.question), vision=True) for clip in clips]
    cases = [
        ("residual", {}, "kind != 'padding'"),
        ("attention", {"tokens": "frame:1"}, "frame <= 1 <= last_frame and kind != 'padding'"),
        ("mlp", {"tokens": "frame:2"}, "frame == 2 and kind != 'padding'"),
        ("head:1", {}, "kind != 'padding'"),
    ]
    if family == "llava_next_video":
        cases.append(("mlp", {"pooling": "class_token"}, "kind == 'class'"))
    if family == "internvl":  # Its tower scales what the attention and the MLP give.
        cases = [("residual", {"pooling": "class_token"}, "kind == 'class'"), cases[0], cases[3]]
        with pytest.raises(interp.InterpError, match="neither is what joins the stream"):
            interp.record(model, clips, tower="vision", component="mlp")
    assert_sites_equal(model, clips, parts, 2 if "qwen" in family else 4, cases, tower="vision")


@pytest.mark.slow
@pytest.mark.parametrize("family", ["XCLIP", "CLIP", "Siglip"])
def test_contrastive_sites_and_edits_equal_plain_hooks(contrastive_folders, family):
    model = interp.load(contrastive_folders[family], frames=FRAMES)
    tower = AutoModel.from_pretrained(contrastive_folders[family]).vision_model.requires_grad_(False)
    clips = interp.ClipSet([interp.Clip("a", VIDEOS[0]), interp.Clip("b", VIDEOS[1], static_frame=1)])

    def plain_parts():
        pixels = [interp.inputs(model, clip)["pixel_values"].flatten(0, -4) for clip in clips]
        return [components(tower.encoder.layers, lambda each=each: tower(each)) for each in pixels]

    cases = [
        ("residual", {"tokens": "frame:2+frame:0"}, "frame != 1"),
        ("attention", {"tokens": "all"}, "position >= 0"),
        ("mlp", {}, "kind == 'patch'" if family == "Siglip" else "kind == 'class'"),
        ("head:1", {"tokens": "frame:1"}, "frame == 1"),
    ]
    assert_sites_equal(model, clips, plain_parts(), 4, cases)

    inputs = [replace(uncached_input(model, clip, "standard"), static=clip.id == "b") for clip in clips]
    block = tower.encoder.layers[0]
    for component, width in (("mlp", 32), ("head:1", 8)):
        offset = np.random.default_rng(0).standard_normal(width).astype(np.float32)
        change = torch.zeros(FRAMES, 1, 32)
        change[1, 0, slice(None) if component == "mlp" else slice(8, 16)] = torch.from_numpy(offset)
        if component == "mlp":
            hook = block.mlp.register_forward_hook(lambda _, args, output, change=change: output + change)
        else:
            hook = block.self_attn.out_proj.register_forward_pre_hook(lambda _, args, change=change: args[0] + change)
        with hook:
            expected = [expected_tokens(parts, "residual", 4).mean(1) for parts in plain_parts()]
        edited = model.read(inputs, edit=add(HookPoint(0, component), offset, "frame:1"))["vision.all_mean"]
        np.testing.assert_allclose(edited, expected, atol=1e-4)


def test_other_heads_and_a_second_run_come_from_the_cache(model, clips, tiny_folder, loading_forbidden):
    heads = np.asarray(interp.record(model, clips, component="heads", tokens="last+frame:0"))
    with loading_forbidden():
        again = interp.load(tiny_folder, frames=3, device="cpu")
        acts = interp.record(again, clips, component="head:2", tokens="frame:0+last")
        with pytest.raises(interp.InterpError, match="has heads 0 to 3"):
            interp.record(again, clips, component="head:4", tokens="frame:0+last")
    assert acts.shape == (4, len(clips), 8) and np.array_equal(acts[-1], heads[3, :, 16:24])
    assert np.array_equal(acts.where(condition="void")[-4], heads[0, 1::2, 16:24])
    np.testing.assert_array_equal(acts.embedding, interp.record(model, clips)[-1])
    assert interp.record(model, clips, tokens="visual").site == Site("language", "visual_mean")


def test_a_lost_shard_is_computed_again(model, clips, cache):
    acts = interp.record(model, clips[:2], component="mlp", tower="vision")
    before = acts[0]
    for shard in cache.glob("v1/activations/*/*"):
        shard.unlink()
    np.testing.assert_array_equal(acts[0], before)


@pytest.mark.slow
def test_what_is_fitted_elsewhere_never_reaches_the_residual_stream(model, clips, tmp_path):
    for options in ({"component": "mlp"}, {"component": "head:0"}, {"tower": "vision"}):
        acts = interp.record(model, clips, **options)
        assert set(interp.probe(acts, draws=0)["layer"]) == set(range(len(acts)))
        interp.mean_differences(acts, -1)["wall"].save(tmp_path / "direction")
        direction = interp.Direction.load(tmp_path / "direction")
        assert (direction.site, direction.layer, len(direction.vector)) == (acts.site, len(acts) - 1, acts.shape[2])
        with pytest.raises(interp.InterpError, match="where it means something else"):
            interp.dose_response(model, clips, direction)
        with pytest.raises(interp.InterpError, match="where it means something else"):
            interp.promoted_tokens(model, direction)
        with pytest.raises(interp.InterpError, match="where it means something else"):
            interp.steering_hooks(direction, None, 1.0)
        with pytest.raises(interp.InterpError, match="gate reads"):
            interp.gated(model, interp.fit_gate(acts, false_abstention=0.4, layer=-1))
    heads = interp.record(model, clips, component="head:0")
    assert interp.layer_cosines(heads).query("layer_a != layer_b")["cosine"].isna().all()
    with pytest.raises(interp.InterpError, match="record the residual stream"):
        interp.activation_cache(heads)
    assert interp.fit_gate(interp.record(model, clips), false_abstention=0.4, layer=-1).layer == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"component": "head:K"}, "unknown component"),
        ({"component": "attention mask"}, "unknown component"),
        ({"component": "head:4"}, "has heads 0 to 3"),
        ({"tokens": "frame:3"}, "frames 0 to 2"),
        ({"tokens": "reply"}, "runs the prompt alone"),
        ({"tokens": "suffix", "regime": "raw"}, "has no token in 'suffix'"),
        ({"tokens": "last", "pooling": "last"}, "give one"),
        ({"tokens": "question", "tower": "vision"}, "a vision tower has no token group"),
        ({"pooling": "class_token", "tower": "vision"}, "has no class token"),
        ({"pooling": "class_token", "component": "mlp"}, "has no class token"),
        ({"tower": "audio"}, "unknown tower"),
    ],
)
def test_a_site_that_is_not_there_is_refused(model, clips, options, message):
    with pytest.raises(interp.InterpError, match=message):
        interp.record(model, clips[:1], **options)


def test_a_model_says_what_it_lacks(family_folder, contrastive_folders, clips, monkeypatch):
    text = two_clips([None, None])
    with pytest.raises(interp.InterpError, match="has no vision tower"):
        interp.record(interp.load(family_folder("llama")), text, tower="vision")
    with pytest.raises(interp.InterpError, match="only the vision tower"):
        interp.record_tokens(interp.load(contrastive_folders["CLIP"]), clips, tower="language")
    with pytest.raises(interp.InterpError, match="is not known for a qwen2_vl"):
        interp.record(interp.load(family_folder("qwen2_vl")), clips[:1], tower="vision")
    monkeypatch.setattr("interp.models.hooks.components._MLPS", ())
    with pytest.raises(interp.InterpError, match="finds no 'mlp'"):
        interp.record(interp.load(family_folder("llama")), text, component="mlp")


def test_tokens_keep_their_layers_numbers(model, clips):
    every = interp.record_tokens(model, clips[:2])
    some = interp.record_tokens(model, clips[:2], layers=[-1, 1])
    assert some.layers == (1, 4) and np.array_equal(some[-1], every[4]) and np.array_equal(some[1], every[1])
    with pytest.raises(interp.InterpError, match="layer 0 was not recorded"):
        some[0]
    with pytest.raises(interp.InterpError, match="layers 0 to 3"):
        interp.record_tokens(model, clips[:1], component="mlp", layers=4)


@pytest.mark.slow
def test_the_size_is_stated_before_the_weights_load(model, clips, monkeypatch):
    monkeypatch.setattr("interp.compute.site_choice._LARGE_BYTES", 4 * 4 * 32 * 12)  # The 12 distinct clips' MLPs.
    with warnings.catch_warnings(action="error", category=interp.InterpWarning):
        for call, options in ((interp.record, {}), (interp.record, {"component": "mlp"}), (interp.record_tokens, {})):
            with pytest.raises(interp.InterpWarning, match="will take about"):
                call(model, clips, **options)
        assert "hooked" not in vars(model._runtime)
        interp.record(model, clips[:8], component="mlp")
        interp.record(model, clips, component="mlp")  # What is missing is small.


@pytest.mark.slow
def test_the_command_line_records_and_probes_a_head(cli, manifest, tiny_folder, tmp_path, loading_forbidden):
    options = [manifest, "--model", tiny_folder, "--frames", 2, "--component", "head:1"]
    assert "language.frame:1_mean.head:1" in cli("record", *options, "--tokens", "frame:1")[1]
    with loading_forbidden():
        assert (
            cli(
                "probe", *options, "--pooling", "frame:1_mean", "--draws", 10, "--no-rivals", "--out", tmp_path / "out"
            )[0]
            == 0
        )
    assert set(pd.read_csv(tmp_path / "out/transfer.csv")["layer"]) == {0, 1, 2, 3}
    direction = interp.Direction.load(tmp_path / "out/directions/wall.safetensors")
    assert direction.site == Site("language", "frame:1_mean", "head:1")
