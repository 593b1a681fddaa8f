"""A video-language model that records and replies. torch and the weights load on first use."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from interp.core.classes import Classes
from interp.core.costs import Costs
from interp.core.directions import Direction
from interp.core.errors import InterpError
from interp.core.gate import ABSTENTION, Gate
from interp.core.identity import ModelIdentity
from interp.core.model import Completion, Decoding, ModelInput, Prompt, Reply
from interp.core.sites import LANGUAGE_POOLINGS, Site
from interp.core.steering import Projection, Steer
from interp.models.checkpoints import Checkpoint
from interp.models.families import GenerativeFamily
from interp.models.inputs import InputBuilder

_NAMES_IN_A_PASS = 64


class _Runner:
    """What is loaded on first use, and shared by a model and its altered copies."""

    def __init__(
        self, checkpoint: Checkpoint, family: GenerativeFamily, identity: ModelIdentity, device: str | None
    ) -> None:
        self._checkpoint, self._family, self._identity, self._device = checkpoint, family, identity, device

    @cached_property
    def builder(self) -> InputBuilder:
        from transformers import AutoProcessor

        processor = self._checkpoint.open(AutoProcessor)
        return self._family.inputs(processor, self._checkpoint.config, self._identity.resolution or 0)

    @cached_property
    def hooked(self) -> Any:
        from interp.models.hooks import Hooked
        from interp.models.weights import load_weights

        module = load_weights(self._checkpoint, "AutoModelForImageTextToText", self._identity.dtype, self._device)
        return Hooked(module, self._family.blocks, self._family.final_norm)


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
        self.alteration: Gate | Steer | None = None
        self._runner = _Runner(checkpoint, family, identity, device)

    def __repr__(self) -> str:
        return f"GenerativeModel({self.identity})"

    def altered(self, alteration: Gate | Steer) -> "GenerativeModel":
        twin = copy(self)
        twin.alteration = alteration
        return twin

    @property
    def _builder(self) -> InputBuilder:
        return self._runner.builder

    @property
    def _hooked(self) -> Any:
        return self._runner.hooked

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

    def costs(self) -> Costs:
        from interp.models.costs import estimate_costs

        runner, frames = self._runner, self.identity.frames or 0
        text = self.render(Prompt("a word " * 15, (0, 0), tuple(map(float, range(frames))), float(frames)))
        ids = self._builder.tokenizer.encode(text)
        stored = 4 * self.identity.d_model * ids.count(self._builder.visual_token_id) // max(frames, 1)
        sizes = "AutoModelForImageTextToText", runner._family.blocks, len(ids), stored
        return estimate_costs(runner._checkpoint, self.identity, runner._device, *sizes)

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
        continuation = self._continue([model_input], steers)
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
        stop, alteration = self._stop_tokens, self.alteration
        gate = alteration if isinstance(alteration, Gate) else None
        continuation = self._continue(inputs, [alteration] if isinstance(alteration, Steer) else [], gate)
        scores, passed = [None] * len(inputs), list(range(len(inputs)))
        if gate is not None:
            scores = gate.scores(continuation.pooled[0][self.sites.index(gate.site)].numpy()).tolist()
            passed = [row for row, score in enumerate(scores) if score <= gate.threshold]
        generated = continuation.generate(decoding.max_new_tokens, stop, decoding.temperature, seeds, passed)
        for row, (tokens, score) in enumerate(zip(generated, scores, strict=True)):
            finish = "gated" if row not in passed else "stop" if tokens[-1] in stop else "length"
            deliver(row, Completion(self._text(tokens) if row in passed else ABSTENTION, finish, gate_score=score))

    def promoted(self, direction: Direction, count: int) -> list[tuple[str, float]]:
        logits = self._hooked.unembed(direction.vector)[: len(self._builder.tokenizer)]
        order = (logits - logits.mean()).sort(descending=True)
        ranked = list(zip(order.indices.tolist(), order.values.tolist(), strict=True))
        return [(self._builder.tokenizer.decode([at]), logit) for at, logit in ranked[:count] + ranked[::-1][:count]]

    def _continue(self, inputs: Sequence[ModelInput], steers: Sequence[Steer | None], gate: Gate | None = None) -> Any:
        from interp.models.batches import assemble
        from interp.models.decoding import Continuation
        from interp.models.edits import pushing

        edits = pushing(steers, self.identity.layers, self.identity.d_model) if steers else {}
        arguments, pool, lengths = assemble(self._builder, inputs, self._hooked.module)
        return Continuation(self._hooked, arguments, lengths, edits, pool, [gate.layer] if gate else [])

    @property
    def _stop_tokens(self) -> list[int]:
        return np.ravel(self._hooked.module.generation_config.eos_token_id).tolist()

    def _text(self, tokens: list[int]) -> str:
        return self._builder.tokenizer.decode(tokens, skip_special_tokens=True).strip()
