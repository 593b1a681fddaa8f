"""Running the vision and text towers of a contrastive Hugging Face model."""

from collections.abc import Sequence

import numpy as np
import torch
from einops import einsum, rearrange
from jaxtyping import Bool, Float, UInt8
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import BatchEncoding, PreTrainedModel
from transformers.utils import ModelOutput

from interp.core.classes import Classes
from interp.core.edits import Edit
from interp.core.errors import InterpError
from interp.core.model import ModelInput
from interp.core.sites import HookPoint
from interp.models.classifiers.adapter import ContrastiveAdapter
from interp.models.classifiers.tuning import PromptLearner
from interp.models.hooks.edits import BatchEdits
from interp.models.hooks.hooked import Keep, Traced
from interp.models.sources.hardware import first_device, weight_of

_INITIAL_CONTEXT = "a short video of"
_TEXTS_IN_A_PASS = 256
_POOLS = {"class_token": lambda tokens: tokens[:, :, 0], "all_mean": lambda tokens: tokens.mean(2)}


class Towers:
    """A loaded contrastive model. A clip's `features` are all that its logits depend on, with its embedding first."""

    def __init__(self, module: PreTrainedModel, adapter: ContrastiveAdapter) -> None:
        self.module = module
        self._adapter = adapter
        self._vision = Traced(*adapter.find_blocks(module))
        self.stack = self._vision.stack()
        self._class_embeddings: dict[Classes, Tensor] = {}

    def encode_clips(
        self, inputs: Sequence[ModelInput], edits: tuple[Edit, ...]
    ) -> tuple[Float[Tensor, "pooling input layer d_model"], Float[Tensor, "input token d"]]:
        """Give the pooled residuals, averaged over frames, and the features. A static clip is run as a single frame."""
        edits_frames_alike = all(edit.tokenwise and edit.tokens == "all" for edit in edits)
        videos = [
            item.frames[:1] if item.static and edits_frames_alike else item.frames
            for item in inputs
            if item.frames is not None
        ]
        videos = [self._adapter.fit_frames(video) for video in videos]
        pooled: dict[int, Tensor] = {}
        features: dict[int, Tensor] = {}
        for length in {len(video) for video in videos}:
            rows = [row for row, video in enumerate(videos) if len(video) == length]
            their_pooled, their_features = self._encode_equally_long([videos[row] for row in rows], edits)
            pooled.update(zip(rows, their_pooled, strict=True))
            features.update(zip(rows, their_features, strict=True))
        in_order = range(len(inputs))
        return torch.stack([pooled[row] for row in in_order], dim=1), torch.stack([features[row] for row in in_order])

    def _encode_equally_long(
        self, videos: list[UInt8[np.ndarray, "frame _ _ 3"]], edits: tuple[Edit, ...]
    ) -> tuple[Float[Tensor, "input pooling layer d_model"], Float[Tensor, "input token d"]]:
        frames = len(videos[0])
        layers = []

        def keep(point: HookPoint, values: Float[Tensor, "clip token d"]) -> None:
            by_frame = values.float().unflatten(1, (frames, -1))
            layers.append(torch.stack([_POOLS[name](by_frame).mean(1) for name in self._adapter.poolings], 1).cpu())

        output = self._run(videos, edits, self._vision.residuals, keep, finish=True)
        return torch.stack(layers, dim=2), self._adapter.clip_features(self.module, output, frames)

    def _run(
        self,
        videos: list[UInt8[np.ndarray, "frame _ _ 3"]],
        edits: tuple[Edit, ...],
        read: Sequence[HookPoint],
        keep: Keep,
        finish: bool,
    ) -> ModelOutput:
        frames = len(videos[0])
        masks = {f"frame:{frame}": torch.arange(frames)[None] == frame for frame in range(frames)}
        # Some processors put an axis of videos before that of frames.
        pixels = self._adapter.process_frames([frame for video in videos for frame in video])["pixel_values"]
        arguments = {"pixel_values": pixels.flatten(0, -4).to(first_device(self._vision.module), self.module.dtype)}
        with self._adapter.expecting_frames(self.module, frames):
            return self._vision.run(
                arguments, BatchEdits(edits), masks, read=read, keep=keep, finish=finish, rows=len(videos)
            )

    def read_tokens(
        self,
        model_input: ModelInput,
        points: Sequence[HookPoint],
        edits: tuple[Edit, ...],
        chosen: Bool[np.ndarray, " token"],
    ) -> list[Float[np.ndarray, "_ _"]]:
        """Read the `chosen` of one clip's tokens, with all its frames' in one list."""
        assert model_input.frames is not None
        frames = self._adapter.fit_frames(model_input.frames)
        layers = []

        def keep(point: HookPoint, values: Float[Tensor, "1 token d"]) -> None:
            # X-CLIP's attention also gets a message from the other frames, whose own output is thrown away.
            own = values[0].unflatten(0, (len(frames), -1))[:, : len(chosen) // len(frames)]
            layers.append(own.flatten(0, 1).float().cpu().numpy()[chosen])

        self._run([frames], edits, points, keep, finish=False)
        return layers

    def embed_classes(self, classes: Classes) -> Float[Tensor, "label d"]:
        """Give each class's text embedding: the mean direction over the templates, at their mean length."""
        if classes not in self._class_embeddings:
            texts = classes.texts
            parts = [texts[start : start + _TEXTS_IN_A_PASS] for start in range(0, len(texts), _TEXTS_IN_A_PASS)]
            embedded = torch.cat([self._embed_tokens(self._tokenise(part)) for part in parts])
            by_class = rearrange(embedded, "(label template) d -> label template d", label=len(classes.names))
            directions = normalize(normalize(by_class, dim=-1).mean(1))
            self._class_embeddings[classes] = directions * by_class.norm(dim=-1).mean(1)[:, None]
        return self._class_embeddings[classes]

    def embed_text(self, text: str) -> Float[Tensor, " d"]:
        """Embed one text alone, so that it may have the same tokens as another."""
        return self._embed_tokens(self._tokenise([text]))[0]

    def logits(
        self, features: Float[Tensor, "input token d"], texts: Float[Tensor, "label d"]
    ) -> Float[Tensor, "input label"]:
        """Compute scale · cos(clip, text) + bias."""
        clip_directions = normalize(features[:, 0])
        texts = self._adapter.texts_for_clips(self.module, texts.to(features.device), features)
        text_directions = normalize(texts.to(features.device), dim=-1)
        cosines = einsum(clip_directions, text_directions, "clip d, clip label d -> clip label")
        bias = weight_of(self.module, "logit_bias", cosines) if hasattr(self.module, "logit_bias") else 0
        return weight_of(self.module, "logit_scale", cosines).exp() * cosines + bias

    def prompt_learner(self, classes: Classes) -> PromptLearner:
        """Give each class the context "a short video of", as token embeddings that can be tuned."""
        tokens = self._tokenise([f"{_INITIAL_CONTEXT} {phrase}." for phrase in classes.phrases])
        context_ids = self._adapter.processor.tokenizer.encode(_INITIAL_CONTEXT, add_special_tokens=False)
        start = tokens["input_ids"][0].tolist().index(context_ids[0])
        end = start + len(context_ids)
        token_embedding = self.module.text_model.embeddings.token_embedding

        def logits(context: Tensor, features: Tensor) -> Tensor:
            # The text model takes no embeddings, so the context overwrites the output of its token embedding.
            def overwrite(_: nn.Module, args: tuple, output: Tensor) -> Tensor:
                return torch.cat([output[:, :start], context.to(output), output[:, end:]], dim=1)

            with token_embedding.register_forward_hook(overwrite):
                texts = self._embed_tokens(tokens)
            return self.logits(features.to(texts), texts).float().cpu()

        return token_embedding(tokens["input_ids"][:, start:end]).detach().float().cpu(), logits

    def _embed_tokens(self, tokens: BatchEncoding) -> Float[Tensor, "text d"]:
        return self.module.get_text_features(**tokens).pooler_output

    def _tokenise(self, texts: list[str]) -> BatchEncoding:
        """Tokenise texts, and refuse any that are too long or that the model could not tell apart."""
        tokenizer = self._adapter.processor.tokenizer
        limit = self.module.config.text_config.max_position_embeddings
        text_of_ids: dict[tuple[int, ...], str] = {}
        for text, ids in zip(texts, tokenizer(texts)["input_ids"], strict=True):
            other = text_of_ids.setdefault(tuple(ids), text)
            if other != text:
                raise InterpError(f"the model reads {text!r} and {other!r} as the same tokens; reword one")
            if len(ids) > limit:
                raise InterpError(f"{text!r} has {len(ids)} tokens and the model takes {limit}; shorten it")
        return tokenizer(texts, **self._adapter.text_padding(limit), return_tensors="pt").to(
            first_device(self.module.text_model)
        )
