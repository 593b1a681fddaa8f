"""A video-language model that records and replies. torch and the weights load on first use."""

from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from interp.core.errors import InterpError
from interp.core.model import ModelIdentity, ModelInput, Prompt, Reply
from interp.core.sites import POOLINGS, Site
from interp.core.steering import Steer
from interp.models.checkpoints import Checkpoint
from interp.models.families import Family
from interp.models.inputs import InputBuilder


class GenerativeModel:
    sites = tuple(Site("language", pooling) for pooling in POOLINGS)

    def __init__(
        self, checkpoint: Checkpoint, family: Family, identity: ModelIdentity, device: str | None, batch_size: int
    ) -> None:
        self.identity, self.batch_size = identity, batch_size
        self._checkpoint, self._family, self._device = checkpoint, family, device

    def __repr__(self) -> str:
        return f"GenerativeModel({self.identity})"

    @cached_property
    def _builder(self) -> InputBuilder:
        from transformers import AutoProcessor

        processor = self._checkpoint.open(AutoProcessor)
        return self._family.inputs(processor, self._checkpoint.config, self.identity.resolution or 0)

    @cached_property
    def _hooked(self) -> Any:
        from interp.models.hooks import Hooked
        from interp.models.weights import load_weights

        module = load_weights(self._checkpoint, self._family.auto_class, self.identity.dtype, self._device)
        return Hooked(module, self._family.blocks, self._family.final_norm)

    @cached_property
    def _control_tokens(self) -> list[str]:
        added = self._builder.tokenizer.added_tokens_decoder.values()
        return ["<video>", *(token.content for token in added if token.special)]

    @cached_property
    def template_version(self) -> str:
        return f"interp {version('interp')}, transformers {version('transformers')}"

    def render(self, prompt: Prompt) -> str:
        for token in self._control_tokens:
            if token in prompt.text:
                raise InterpError(f"the prompt {prompt.text!r} holds the model's control token {token}; remove it")
        return self._builder.render(prompt)[0]

    def encode(self, pixels: UInt8[np.ndarray, "frame height width 3"]) -> Float[np.ndarray, "frame token d_model"]:
        return self._builder.encode(self._hooked.module, pixels).float().cpu().numpy()

    def read(self, inputs: Sequence[ModelInput]) -> dict[Site, Float[np.ndarray, "input layer d_model"]]:
        from interp.models.batches import assemble

        pooled = self._hooked.pool(*assemble(self._builder, inputs, self._hooked.module))
        return dict(zip(self.sites, pooled.numpy(), strict=True))

    def reply(
        self, model_input: ModelInput, steers: Sequence[Steer | None], max_new_tokens: int, openings: Sequence[str]
    ) -> list[Reply]:
        import torch

        from interp.models.batches import assemble
        from interp.models.decoding import Continuation

        # With no edit at all, zeros at the last layer still give the right number of rows.
        layers = {steer.direction.layer for steer in steers if steer} or {self.identity.layers - 1}
        offsets = {layer: torch.zeros(len(steers), self.identity.d_model) for layer in layers}
        for row, steer in enumerate(steers):
            if steer:
                offsets[steer.direction.layer][row] = torch.from_numpy(steer.offset)
        module, tokenizer = self._hooked.module, self._builder.tokenizer
        continuation = Continuation(self._hooked, assemble(self._builder, [model_input], module)[0], offsets)
        texts = [tokenizer.encode(self._builder.reply_prefix + text, add_special_tokens=False) for text in openings]
        log_probs = continuation.log_probs(texts).tolist()
        stop_tokens = np.ravel(module.generation_config.eos_token_id).tolist()
        return [
            Reply(tokenizer.decode(tokens, skip_special_tokens=True).strip(), tuple(row))
            for tokens, row in zip(continuation.greedy(max_new_tokens, stop_tokens), log_probs, strict=True)
        ]
