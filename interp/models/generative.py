"""A video-language model that records and replies. torch and the weights load on first use."""

from collections.abc import Callable, Sequence
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from interp.core.classes import Classes
from interp.core.errors import InterpError
from interp.core.model import Completion, Decoding, ModelIdentity, ModelInput, Prompt, Reply
from interp.core.sites import LANGUAGE_POOLINGS, Site
from interp.core.steering import Projection, Steer
from interp.models.checkpoints import Checkpoint
from interp.models.families import GenerativeFamily
from interp.models.inputs import InputBuilder

_NAMES_IN_A_PASS = 64


class GenerativeModel:
    templates = ("{}.",)  # The full stop keeps a name from also counting the longer names that start with it.
    sites = tuple(Site("language", pooling) for pooling in LANGUAGE_POOLINGS)

    def __init__(
        self,
        checkpoint: Checkpoint,
        family: GenerativeFamily,
        identity: ModelIdentity,
        device: str | None,
        batch_size: int,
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

        module = load_weights(self._checkpoint, "AutoModelForImageTextToText", self.identity.dtype, self._device)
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

    def read(
        self, inputs: Sequence[ModelInput], classes: Classes | None = None, projection: Projection | None = None
    ) -> dict[str, Float[np.ndarray, "input ..."]]:
        """A class's logit is the log-probability of its name as the reply, averaged over the templates."""
        import torch

        from interp.models.batches import assemble
        from interp.models.decoding import Continuation
        from interp.models.edits import projecting

        hooked, edits, outputs = self._hooked, projecting(projection), {}
        if classes is None:
            arguments, pool, _ = assemble(self._builder, inputs, hooked.module)
            pooled = torch.stack(hooked.run(arguments | {"use_cache": False}, edits, pool, finish=False)[0], dim=2)
        else:
            names, layers, logits = self._reply_tokens(classes.texts), [], []
            parts = [names[start : start + _NAMES_IN_A_PASS] for start in range(0, len(names), _NAMES_IN_A_PASS)]
            for model_input in inputs:
                arguments, pool, lengths = assemble(self._builder, [model_input], hooked.module)
                continuation = Continuation(hooked, arguments, lengths, edits, pool)
                layers.append(torch.stack(continuation.pooled, dim=2))
                logits.append(torch.cat([continuation.log_probs(part) for part in parts], dim=1))
            pooled = torch.cat(layers, dim=1)
            outputs["logits"] = torch.cat(logits).unflatten(1, (len(classes.names), -1)).mean(2).numpy()
        outputs |= {str(site): values for site, values in zip(self.sites, pooled.numpy(), strict=True)}
        return outputs | {"embedding": outputs[str(Site())][:, -1]}

    def _reply_tokens(self, texts: Sequence[str]) -> list[list[int]]:
        builder = self._builder
        return [builder.tokenizer.encode(builder.reply_prefix + text, add_special_tokens=False) for text in texts]

    def reply(
        self, model_input: ModelInput, steers: Sequence[Steer | None], max_new_tokens: int, openings: Sequence[str]
    ) -> list[Reply]:
        from interp.models.edits import adding

        continuation = self._continue([model_input], adding(steers, self.identity.layers, self.identity.d_model))
        log_probs = continuation.log_probs(self._reply_tokens(openings)).tolist()
        generated = continuation.generate(max_new_tokens, self._stop_tokens)
        return [Reply(self._text(tokens), tuple(row)) for tokens, row in zip(generated, log_probs, strict=True)]

    def complete(
        self,
        inputs: Sequence[ModelInput],
        decoding: Decoding,
        seeds: Sequence[int],
        deliver: Callable[[int, Completion], None],
    ) -> None:
        stop = self._stop_tokens
        generated = self._continue(inputs, {}).generate(decoding.max_new_tokens, stop, decoding.temperature, seeds)
        for row, tokens in enumerate(generated):
            deliver(row, Completion(self._text(tokens), "stop" if tokens[-1] in stop else "length"))

    def _continue(self, inputs: Sequence[ModelInput], edits: Any) -> Any:
        from interp.models.batches import assemble
        from interp.models.decoding import Continuation

        arguments, _, lengths = assemble(self._builder, inputs, self._hooked.module)
        return Continuation(self._hooked, arguments, lengths, edits)

    @property
    def _stop_tokens(self) -> list[int]:
        return np.ravel(self._hooked.module.generation_config.eos_token_id).tolist()

    def _text(self, tokens: list[int]) -> str:
        return self._builder.tokenizer.decode(tokens, skip_special_tokens=True).strip()
