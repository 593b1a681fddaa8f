"""A user's own video and text encoder as a model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from threading import RLock
from typing import Protocol, runtime_checkable

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor
from torch.nn.functional import normalize

from interp.core.classes import Classes
from interp.core.digests import array_digest, digest
from interp.core.edits import Edit
from interp.core.errors import InterpError
from interp.core.identity import ModelIdentity
from interp.core.model import Classifier, Encoder, ModelInput
from interp.core.sites import HookPoint, Site
from interp.models.classifiers.contrastive import TEMPLATES
from interp.models.classifiers.tuning import PromptLearner
from interp.models.hooks.edits import BatchEdits, require_all_tokens
from interp.models.sources.inference import for_inference


@runtime_checkable
class _LearnsPrompts(Protocol):
    def initial_context(self, names: list[str]) -> Tensor: ...
    def embed_prompts(self, names: list[str], context: Tensor) -> Tensor: ...


class EncoderModel(Classifier):
    """Wraps an `Encoder`.

    Its layers are the encoder's `residual_hooks`, if it is a TransformerLens module, or else just its embedding.
    """

    sites = (Site("vision", "all_mean"),)

    def __init__(self, encoder: Encoder, frames: int | None, batch_size: int) -> None:
        self._encoder = encoder
        self.batch_size = batch_size
        self._frames = frames or getattr(encoder, "frames", None)
        self._hook_names: list[str] = list(getattr(encoder, "residual_hooks", ()))
        self._logit_scale = float(getattr(encoder, "logit_scale", 100.0))
        self.templates = tuple(getattr(encoder, "templates", TEMPLATES))
        self._class_embeddings: dict[Classes, Tensor] = {}
        self._lock = RLock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        module = self._encoder if isinstance(self._encoder, torch.nn.Module) else torch.nn.Module()
        with self._lock, for_inference(lambda: module):
            yield

    @property
    def identity(self) -> ModelIdentity:
        """Hashes the weights each time it is asked, because torch keeps no reliable sign that they have changed."""
        self._class_embeddings.clear()  # Every recording asks for this first, so none outlasts the weights behind it.
        encoder = self._encoder
        state = encoder.state_dict() if isinstance(encoder, torch.nn.Module) else {}
        tensors = {name: _tensor_digest(tensor) for name, tensor in state.items()}
        weights = digest([type(encoder).__name__, encoder.version, self._hook_names, self._logit_scale, tensors])
        return ModelIdentity(
            name=f"{type(encoder).__name__} {encoder.version}",
            weights=weights,
            layers=len(self._hook_names) or 1,
            d_model=encoder.d_model,
            frames=self._frames,
            edits=self._edits_name(),
        )

    def read(
        self, inputs: Sequence[ModelInput], classes: Classes | None = None, edit: Edit | None = None
    ) -> dict[str, Float[np.ndarray, "input ..."]]:
        edits = (*self.edits, edit) if edit else self.edits
        for each in edits:
            require_all_tokens(each, "an encoder")
        videos = [item.frames for item in inputs if item.frames is not None]
        equally_shaped = (np.stack(list(run)) for _, run in groupby(videos, np.shape))
        parts = [self._embed(stacked, BatchEdits(edits)) for stacked in equally_shaped]
        layers, embedding = (torch.cat(tensors) for tensors in zip(*parts, strict=True))
        outputs = {str(self.sites[0]): layers, "embedding": embedding, "features": embedding[:, None]}
        if classes is not None:
            outputs["logits"] = self._logits(outputs["features"], self._embed_classes(classes))
        return {name: values.numpy() for name, values in outputs.items()}

    def text_embeddings(self, texts: Sequence[str]) -> Float[np.ndarray, "text d"]:
        return _as_embeddings(self._encoder.embed_texts(list(texts)), "embed_texts", len(texts)).numpy()

    def _embed_classes(self, classes: Classes) -> Float[Tensor, "label e"]:
        """Embed the texts once for all batches: those of 400 classes cost far more than a batch of clips."""
        embedded = self._class_embeddings.get(classes)
        if embedded is None:
            texts = _as_embeddings(self._encoder.embed_texts(classes.texts), "embed_texts", len(classes.texts))
            embedded = self._class_embeddings[classes] = normalize(texts).unflatten(0, (len(classes.names), -1)).mean(1)
        return embedded

    def _embed(
        self, videos: UInt8[np.ndarray, "input frame height width 3"], edits: BatchEdits
    ) -> tuple[Float[Tensor, "input layer d_model"], Float[Tensor, "input d"]]:
        pooled: dict[int, Tensor] = {}

        def visit(layer: int, residual: Tensor, hook: object = None) -> Tensor:
            if (len(residual), residual.shape[-1]) != (len(videos), self._encoder.d_model):
                raise InterpError(
                    f"layer {layer} of the encoder has shape {tuple(residual.shape)}; it must be "
                    f"[{len(videos)} videos, ..., d_model = {self._encoder.d_model}]"
                )
            tokens = edits.apply(HookPoint(layer), residual.reshape(len(videos), -1, residual.shape[-1]))
            pooled[layer] = tokens.float().mean(1).cpu()
            return tokens.reshape(residual.shape)

        if self._hook_names:
            hooks = [(name, partial(visit, layer)) for layer, name in enumerate(self._hook_names)]
            with self._encoder.hooks(fwd_hooks=hooks):  # type: ignore[attr-defined]
                embedding = _as_embeddings(self._encoder.embed_videos(videos), "embed_videos", len(videos))
        else:
            embedding = visit(0, _as_embeddings(self._encoder.embed_videos(videos), "embed_videos", len(videos)))
        return torch.stack([pooled[layer] for layer in range(len(pooled))], dim=1), embedding

    def _logits(self, features: Float[Tensor, "input 1 d"], texts: Float[Tensor, "label e"]) -> Tensor:
        if features.shape[-1] != texts.shape[-1]:
            raise InterpError(
                f"embed_videos gives {features.shape[-1]} numbers and embed_texts {texts.shape[-1]}; they must agree"
            )
        return self._logit_scale * normalize(features[:, 0]) @ normalize(texts.float().cpu()).T

    def prompt_learner(self, classes: Classes) -> PromptLearner:
        encoder = self._encoder
        names = classes.phrases
        if not isinstance(encoder, _LearnsPrompts):
            raise InterpError(f"{self.identity.name} cannot learn prompts; give it initial_context and embed_prompts")
        context = encoder.initial_context(names).detach()
        return context, lambda tuned, features: self._logits(features, encoder.embed_prompts(names, tuned))


def _tensor_digest(tensor: Tensor) -> str:
    return array_digest(tensor.cpu().reshape(-1).view(torch.uint8).numpy())


def _as_embeddings(values: object, method: str, rows: int) -> Float[Tensor, "row d"]:
    """Check that what the user's `method` returned has one vector for each row."""
    tensor = torch.as_tensor(values).float().cpu()
    if tensor.ndim != 2 or len(tensor) != rows:
        raise InterpError(f"{method} returned shape {tuple(tensor.shape)}; it must be [{rows}, d]")
    return tensor
