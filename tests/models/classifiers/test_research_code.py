"""The stand-ins have the names and call signatures of the makers' objects, and a linear map for a network."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import zoom
from torch import nn
from torch.nn.functional import normalize
from torchvision.transforms import Compose, Resize, ToTensor

import interp
from interp.compute.record import Recording
from interp.core.classes import Classes
from interp.core.errors import InterpError

NAMES = ("worse.", "much better", "same")


def letters(texts):
    return torch.tensor([[float(text.count(letter)) for letter in "ersm."] for text in texts])


class Tower(nn.Module):
    video_input_num_frames, inputs_image_res = 3, 4
    embed_dim = 768  # As in the makers' base model, this is not its width.

    def __init__(self):
        super().__init__()
        self.vision_encoder = nn.ParameterDict({"proj": torch.randn(3 * 3 * 4 * 4, 6)})

    def get_vid_features(self, pixels):
        assert not self.training and pixels.shape[1:] == (3, 3, 4, 4)
        return pixels.flatten(1) @ self.vision_encoder.proj


class ViCLIP(Tower):
    def __init__(self):
        super().__init__()
        self.words = nn.Linear(5, 6)
        self.calls = 0

    def encode_text(self, texts):
        self.calls += 1
        return self.words(letters(texts))


class Words(nn.Linear):
    __module__ = "their_package.network"
    config = SimpleNamespace(projection_size=6)

    def encode_text(self, tokens):
        return self(tokens)

    def get_projected_text_embeddings(self, input_ids, attention_mask):
        return self(input_ids * attention_mask)


class VideoCLIP_XL(nn.Module):
    def __init__(self):
        super().__init__()
        self.vision_model, self.text_model = Tower(), Words(5, 6)


class PairEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.vit_pooler = nn.Linear(2 * 16, 6)

    def forward(self, current_image, previous_image, return_patch_embeddings):
        return self.vit_pooler(torch.cat([previous_image.flatten(1), current_image.flatten(1)], dim=1)), None


class ImageInferenceEngine:
    def __init__(self):
        self.model = nn.ModuleDict({"encoder": PairEncoder()})
        self.model.forward_post_encoder = lambda patches, _: SimpleNamespace(projected_global_embedding=patches)
        self.transform = Compose([Resize((4, 4)), ToTensor()])


class Tokenizer:
    def __call__(self, texts, padding, return_tensors):
        return {"input_ids": letters(texts), "attention_mask": torch.ones(len(texts), 5)}

    def get_vocab(self):
        return {"e": 0}


class TextInferenceEngine:
    def __init__(self):
        self.model, self.tokenizer = Words(5, 6), Tokenizer()


class ImageTextInferenceEngine(SimpleNamespace):
    pass


XL_TOKENIZER = SimpleNamespace(tokenize=lambda texts, truncate: letters(texts))


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setitem(sys.modules, "their_package.text_encoder", XL_TOKENIZER)


def videos(frames, count=3):
    return np.random.default_rng(0).integers(40, 200, (count, frames, 9, 14, 3), dtype=np.uint8)


def logits(model, pixels, cache, names=NAMES):
    clips = interp.ClipSet(interp.Clip(str(number), interp.ArrayVideo(video)) for number, video in enumerate(pixels))
    return Recording(model, clips, cache, classes=Classes(names, ("{}",))).output("logits")


@pytest.mark.parametrize("kind", ["ViCLIP", "its dict", "VideoCLIP-XL"])
@torch.no_grad()
def test_a_video_model_gets_squeezed_normalised_frames_and_scales_by_100(kind, cache):
    network = VideoCLIP_XL() if kind == "VideoCLIP-XL" else ViCLIP()
    tower, words = (network.vision_model, network.text_model) if kind == "VideoCLIP-XL" else (network, network.words)
    model = interp.load({"viclip": network, "tokenizer": None} if kind == "its dict" else network)
    assert (model.identity.frames, model.identity.d_model) == (3, 6)
    names = (*NAMES, *("e" * count + "r" for count in range(70)))  # More than one batch of texts.
    found = logits(model, videos(3), cache, names)

    squares = zoom(videos(3).astype(float), (1, 1, 4 / 9, 4 / 14, 1), order=1, grid_mode=True, mode="nearest")
    pixels = (squares.round(6).round() / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    embedded = tower.eval().get_vid_features(torch.tensor(np.moveaxis(pixels, -1, 2), dtype=torch.float32))
    np.testing.assert_allclose(found, 100 * normalize(embedded) @ normalize(words(letters(names))).T, atol=1e-3)


@pytest.mark.parametrize("joined", [False, True])
@torch.no_grad()
def test_biovil_t_gets_two_stretched_grey_images_in_order_and_gives_cosines(joined, cache):
    image, text = ImageInferenceEngine(), TextInferenceEngine()
    both = ImageTextInferenceEngine(image_inference_engine=image, text_inference_engine=text)
    model = interp.load(both if joined else (text, image))
    pixels = videos(2)
    pixels[0, 1] = 90
    stretched = [np.interp(frame, (frame.min(), frame.max() + 1e-9), (0, 255 + 1e-6)) for frame in np.vstack(pixels)]
    greys = torch.stack([image.transform(Image.fromarray(frame.astype(np.uint8)).convert("L")) for frame in stretched])
    embedded = image.model.encoder.vit_pooler(greys.reshape(3, -1))
    expected = normalize(embedded) @ normalize(text.model(letters(["worse", "much better", "same"]))).T
    np.testing.assert_allclose(logits(model, pixels, cache), expected, atol=1e-5)
    assert model.templates == ("{}",)


@torch.no_grad()
def test_the_key_follows_every_tower_and_the_transform():
    xl, image, text = VideoCLIP_XL(), ImageInferenceEngine(), TextInferenceEngine()
    models = [interp.load(xl), interp.load((image, text))]
    for model, towers in zip(models, [(xl.vision_model, xl.text_model), (image.model, text.model)], strict=True):
        for tower in towers:
            before = model.identity
            assert model.identity == before
            next(tower.parameters()).add_(1)
            assert model.identity != before
    before = models[1].identity
    image.transform.transforms[0] = Resize((2, 8))
    assert models[1].identity != before


@torch.no_grad()
def test_class_texts_are_embedded_once_and_again_when_the_weights_change(cache):
    network = ViCLIP()
    model = interp.load(network, batch_size=2)
    before = np.array(logits(model, videos(3, count=6), cache))
    assert network.calls == 1
    for weight in network.words.parameters():
        weight.neg_()
    np.testing.assert_allclose(logits(model, videos(3, count=6), cache), -before, atol=1e-4)


def test_what_cannot_be_run_as_its_makers_do_is_refused(monkeypatch):
    single = ImageInferenceEngine()
    single.model.encoder = nn.Identity()
    monkeypatch.delitem(sys.modules, "their_package.text_encoder")
    for model, options, message in [
        (ViCLIP(), {"frames": 8}, "ViCLIP takes exactly 3"),
        (ViCLIP(), {"untrained_seed": 0}, "no untrained form"),
        ({"viclip": nn.Identity()}, {}, "has no video_input_num_frames"),
        (VideoCLIP_XL(), {}, "as processor="),
        (ImageInferenceEngine(), {}, "one image engine and one text engine"),
        ((single, TextInferenceEngine()), {}, "takes one image"),
    ]:
        with pytest.raises(InterpError, match=message):
            interp.load(model, **options)
    assert interp.load(VideoCLIP_XL(), processor=XL_TOKENIZER).identity.frames == 3
