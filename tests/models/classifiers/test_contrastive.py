from dataclasses import replace

import numpy as np
import pytest
import torch
from plain import Plain
from samples import count_calls
from transformers import AutoModel, AutoProcessor

import interp
from interp.compute.record import Recording
from interp.core.classes import Classes
from interp.core.edits import project
from interp.core.sites import HookPoint

CLASSES, TEXTS = ["high_jump", "run"], ["see high jump", "see run"]
FAMILIES = pytest.mark.parametrize("family", ["XCLIP", "CLIP", "Siglip"])


def plain_outputs(name, clips, frames, texts=TEXTS):
    """For each clip, with static repeats really repeated: logits, and [layer, d] means over all tokens."""
    model, processor = AutoModel.from_pretrained(name).requires_grad_(False), AutoProcessor.from_pretrained(name)
    kind = model.config.model_type
    padding = {"padding": "max_length", "max_length": 64} if kind == "siglip" else {"padding": True}
    text = processor.tokenizer(texts, **padding, return_tensors="pt")
    for clip in clips:
        pixels = clip.video.sample(frames).pixels
        pixels = pixels if clip.static_frame is None else pixels[[clip.static_frame] * frames]
        output = model(
            **text, **processor.image_processor(list(pixels), return_tensors="pt"), output_hidden_states=True
        )
        if kind == "xclip":
            logits = output.logits_per_video[0]
        else:
            cosines = torch.cosine_similarity(output.image_embeds.mean(0), output.text_embeds)
            logits = model.logit_scale.exp() * cosines + getattr(model, "logit_bias", 0)
        yield logits.numpy(), torch.stack(output.vision_model_output.hidden_states).mean((1, 2)).numpy()


def assert_equals_plain(name, clips, frames, tolerance):
    acts = interp.record(
        interp.load(name, frames=frames), clips, pooling="all_mean", classes=CLASSES, templates=["see {}"]
    )
    for row, (logits, layers) in enumerate(plain_outputs(name, clips, frames)):
        np.testing.assert_allclose(acts.logits[row], logits, atol=tolerance)
        np.testing.assert_allclose(np.asarray(acts)[:, row], layers, atol=tolerance)


@FAMILIES
def test_clips_and_static_repeats_equal_the_plain_model(contrastive_folders, clips, family):
    mixed = interp.ClipSet([clips[0], *clips[:1].static_repeats(3), clips[5]])
    assert_equals_plain(contrastive_folders[family], mixed, 3, 1e-4)


@FAMILIES
def test_the_doctor_passes_it_and_notices_a_fault(contrastive_folders, family, monkeypatch):
    model = interp.load(contrastive_folders[family], frames=3)
    assert interp.doctor(model).passed.tolist() == [True] * 5
    monkeypatch.setattr(
        "interp.models.classifiers.adapter.within_proportions", lambda pixels, _: pixels[..., ::-1].copy()
    )
    assert interp.doctor(model).passed.tolist() == [True, False, False, True, False]


@pytest.mark.downloads
def test_real_xclip_equals_the_plain_model(clips):
    mixed = interp.ClipSet([clips[0], clips[:1].static_repeats(8)[3]])
    assert_equals_plain("microsoft/xclip-base-patch32", mixed, 8, 2e-3)


@pytest.mark.downloads
def test_classes_that_a_tokenizer_cannot_tell_apart_are_refused(clips):
    with pytest.raises(interp.InterpError, match="as the same tokens"):
        interp.record(interp.load("microsoft/xclip-base-patch32"), clips[:1], classes=["café", "cafe\u0301"])


def test_a_static_repeat_costs_xclip_one_frame_and_one_pass(contrastive_folders, clips):
    model, seen = interp.load(contrastive_folders["XCLIP"]), []
    model._towers.module.vision_model.embeddings.register_forward_hook(lambda _, args, out: seen.append(len(out)))
    acts = interp.record(model, clips[:1].static_repeats(3), classes=CLASSES)
    assert (acts.embedding.shape, acts.logits.shape, acts[2].shape, seen) == ((3, 24), (3, 2), (3, 32), [3])
    with pytest.raises(interp.InterpError, match="takes exactly 3"):
        interp.load(contrastive_folders["XCLIP"], frames=4)


def test_templates_are_averaged_and_are_part_of_the_key(contrastive_folders, clips):
    model = interp.load(contrastive_folders["CLIP"], frames=3)
    a, b, both, twice = (
        interp.record(model, clips[:1], classes=CLASSES, templates=t).logits[0]
        for t in (["{}"], ["see {}"], ["{}", "see {}"], ["{}", "{}"])
    )
    texts = model._towers.module.get_text_features(**model._towers._tokenise(["run", "see run"])).pooler_output
    assert both[1] == pytest.approx((a[1] + b[1]) / float(torch.nn.functional.normalize(texts).sum(0).norm()), abs=1e-4)
    np.testing.assert_allclose(a, twice, atol=1e-5)


def test_a_generative_model_scores_static_repeats_and_encodes_none(model, tiny_folder, clips, monkeypatch, tmp_path):
    encoded, plain = count_calls(monkeypatch, model, "encode"), Plain(tiny_folder, 3)
    mixed = interp.ClipSet([clips[0], *clips[:1].static_repeats(3)])
    acts = interp.record(model, mixed, classes=CLASSES)
    for row, clip in enumerate(mixed):
        inputs = plain.inputs(clip, clip.question)
        if clip.static_frame is not None:
            inputs["pixel_values"] = inputs["pixel_values"][:, [clip.static_frame] * 3]
        np.testing.assert_allclose(acts.embedding[row], plain.residuals(inputs)[-1, -1], atol=2e-4)
    assert encoded == [3, 1], "the clip's frames, and a grey one"
    pixels = clips[0].video.sample(3).pixels
    whole, still = (
        interp.ClipSet([replace(clips[0], video=interp.ArrayVideo(frames), static_frame=at)])
        for frames, at in ((pixels, 1), (pixels[[1, 1, 1]], None))
    )
    repeated, shown = (
        interp.record(model, each, classes=CLASSES, cache=tmp_path / name).logits
        for name, each in (("a", whole), ("b", still))
    )
    np.testing.assert_allclose(repeated, shown, atol=1e-4)


@pytest.mark.parametrize("layer", [1, 2])
def test_a_projection_equals_a_plain_hook(contrastive_folders, clips, layer):
    name, vector = contrastive_folders["XCLIP"], np.eye(32, dtype=np.float32)[3]
    options = {"classes": Classes(tuple(CLASSES), ("see {}",))}
    edited, whole = (
        Recording(interp.load(name), clips[:1], None, edit=p, **options).output("logits")[0]
        for p in (project(HookPoint(layer), vector, level=5.0), None)
    )
    model, processor = AutoModel.from_pretrained(name).requires_grad_(False), AutoProcessor.from_pretrained(name)
    block = model.vision_model.encoder.layers[layer - 1]
    block.register_forward_hook(lambda _, args, out: out.index_fill(2, torch.tensor([3]), 5.0))
    inputs = processor(text=TEXTS, images=list(clips[0].video.sample(3).pixels), padding=True, return_tensors="pt")
    np.testing.assert_allclose(edited, model(**inputs).logits_per_video[0], atol=1e-4)
    assert np.abs(edited - whole).max() > 0.01


@FAMILIES
def test_prompt_tuning_starts_from_real_words_and_fits_its_clips(contrastive_folders, class_folders, family):
    from interp.models.classifiers.tuning import context_logits, tune_context

    model, clips = interp.load(contrastive_folders[family], frames=3), interp.read_manifest(class_folders)
    classes = Classes(tuple(CLASSES), ("a short video of {}.",))
    recording, (context, logits) = Recording(model, clips, None, classes=classes), model.prompt_learner(classes)
    features, before = recording.output("features"), recording.output("logits")
    np.testing.assert_allclose(logits(context, torch.from_numpy(features)), before, atol=1e-4)
    unlikely = int(before.mean(0).argmin())
    tuned = tune_context((context, logits), features, np.full(12, unlikely), 40, 0, 0.5)
    assert (context_logits((context, logits), tuned, features).argmax(1) == unlikely).all()
    np.testing.assert_allclose(logits(context, torch.from_numpy(features)), before, atol=1e-4)


def test_the_sizes_that_siglips_configuration_leaves_out_are_those_of_transformers():
    from transformers import SiglipVisionConfig

    from interp.models.classifiers.families.siglip import SigLIP

    assert SigLIP.vision_defaults.items() <= SiglipVisionConfig().to_dict().items()
