"""A language or video-language model that records and responds. torch and the weights load on first use."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Float, UInt8

from interp.core.classes import Classes
from interp.core.costs import Costs
from interp.core.edits import Edit, Intervention
from interp.core.errors import InterpError
from interp.core.frames import Frames
from interp.core.identity import ModelIdentity
from interp.core.model import (
    GATED_RESPONSE,
    Completion,
    Decoding,
    Model,
    ModelInput,
    Prompt,
    PromptGate,
    Response,
    SteeringGate,
)
from interp.core.reasoning import (
    END_THINK,
    MARKING_TOKENS,
    NO_REASONING_SEEN,
    OFF,
    THINK,
    shows_reasoning,
    with_think_tags,
)
from interp.core.sites import LANGUAGE_POOLINGS, HookPoint, Site, Stack
from interp.core.tracing import Change, Measure, Tracer
from interp.models.generative import layout
from interp.models.generative.adapter import GenerativeAdapter
from interp.models.generative.runtime import Runtime
from interp.models.generative.undertrained import undertrained_tokens
from interp.models.local_model import LoadOptions, LocalModel
from interp.models.previews import as_pictures
from interp.models.sources.checkpoints import Checkpoint
from interp.models.sources.source import Source

if TYPE_CHECKING:
    from interp.models.generative.batches import Batch
    from interp.models.hooks.hooked import Hooked


class GenerativeModel(LocalModel):
    """A model that is prompted. `interp.core.model` says what each public method does."""

    templates = ("{}.",)
    sites = tuple(Site("language", pooling) for pooling in LANGUAGE_POOLINGS)

    def __init__(
        self,
        source: Source,
        family: type[GenerativeAdapter],
        identity: ModelIdentity,
        options: LoadOptions,
        load: Callable[..., Model],
    ) -> None:
        super().__init__(source, identity, options, load)
        self.gate: PromptGate | None = None
        self._runtime = Runtime(source, family, identity, options)

    def with_gate(self, gate: PromptGate) -> "GenerativeModel":
        gated = copy(self)
        gated.gate = gate
        return gated

    def untrained(self, seed: int) -> "GenerativeModel":
        options = replace(self._options, untrained_seed=seed)
        return type(self)(self._source, self._runtime.family, self._identity, options, self._load)

    def _drop_stale_state(self) -> None:
        self._runtime.drop_stale_state()

    @property
    def _adapter(self) -> GenerativeAdapter:
        return self._runtime.adapter

    @property
    def _hooked(self) -> "Hooked":
        return self._runtime.hooked

    @cached_property
    def _control_tokens(self) -> list[str]:
        return self._adapter.control_tokens()

    def reasoning_marks(self) -> frozenset[str]:
        if isinstance(self._source, Checkpoint) and (stated := self._source.reasoning_marks()) is not None:
            return stated
        try:
            return MARKING_TOKENS.intersection(self._control_tokens)
        except InterpError:  # The tokenizer cannot be had, and what the cache holds needs none.
            return frozenset()

    def render(self, prompt: Prompt) -> str:
        for token in self._control_tokens:
            for text in (prompt.system, prompt.text):
                if token in text:
                    raise InterpError(f"the prompt {text!r} holds the model's control token {token}; remove it")
        return self._adapter.render(prompt)[0]

    def preview(self, frames: Frames) -> UInt8[np.ndarray, "frame height width 3"]:
        prompt = Prompt("?", (0, 1), frames.times, frames.duration)
        return as_pictures(self._adapter.process(ModelInput(prompt, frames.pixels)), self._adapter.processor)

    def plain_arguments(self, model_input: ModelInput) -> Mapping[str, Any]:
        from transformers import BatchFeature

        arguments = self._adapter.plain_arguments(self._runtime.skeleton, model_input)
        ids = arguments["input_ids"]
        return BatchFeature(arguments | {"attention_mask": ids.new_ones(ids.shape)})

    def token_table(self, model_input: ModelInput, vision: bool = False) -> pd.DataFrame:
        adapter = self._adapter
        processed = adapter.process(model_input)
        frames = len(model_input.prompt.times)
        if vision:
            if not frames:
                raise InterpError("a prompt with no video has no tokens in the vision tower; use the language tower")
            return layout.tower_table(adapter.tower_layout(self._runtime.skeleton, processed, frames))
        ids = processed["input_ids"][0]
        visual = adapter.prompt_layout(self._runtime.skeleton, processed, frames) if frames else layout.others("", 0)
        texts = adapter.tokenizer.batch_decode(ids[:, None])
        is_question = adapter.question_mask(model_input.prompt, len(ids))
        is_system = adapter.system_mask(model_input.prompt, ids)
        return layout.prompt_table(texts, is_question, is_system, adapter.visual_mask(ids), visual)

    def stack(self, vision: bool = False) -> Stack:
        from interp.models.hooks.components import find_tower

        family = self._runtime.family
        module = self._runtime.skeleton
        paths = family.find_blocks(module, self._identity.layers - 1, self._options.blocks)
        return find_tower(module, paths, vision)[1]

    def costs(self) -> Costs:
        from interp.models.generative.costs import generative_costs

        return generative_costs(self._runtime)

    def read(
        self, inputs: Sequence[ModelInput], classes: Classes | None = None, edit: Edit | None = None
    ) -> dict[str, Float[np.ndarray, "input ..."]]:
        """Record every site. `class_scores` says what a class's logit is."""
        from interp.models.generative.reading import read_residuals, read_residuals_and_logits

        shared = self._runtime.shared_prefixes
        outputs = {}
        if classes is None:
            pooled = read_residuals(shared, inputs, edit)
        else:
            pooled, logits = read_residuals_and_logits(shared, inputs, edit, classes)
            outputs["logits"] = logits.numpy()
        outputs |= {str(site): pooled[:, :, pooling].numpy() for pooling, site in enumerate(self.sites)}
        outputs["embedding"] = outputs[str(Site())][:, -1]
        return outputs

    def read_site(self, inputs: Sequence[ModelInput], site: Site) -> Float[np.ndarray, "input layer d"]:
        from interp.models.generative.reading import read_language_site, read_vision_site

        if site.tower == "language":
            return read_language_site(self._runtime.shared_prefixes, inputs, site).numpy()
        tables = (self.token_table(each, vision=True) for each in inputs)
        pairs = zip(inputs, tables, strict=True)
        return np.stack([read_vision_site(self._adapter, self._hooked, each, table, site) for each, table in pairs])

    def read_tokens(self, model_input: ModelInput, points: Sequence[HookPoint]) -> Float[np.ndarray, "point token d"]:
        from interp.models.generative.reading import read_tokens

        return read_tokens(self._adapter, self._hooked, model_input, points).numpy()

    def respond(
        self, model_input: ModelInput, edits: Sequence[Intervention], max_new_tokens: int, openings: Sequence[str]
    ) -> list[Response]:
        from interp.models.generative.batches import single_prompt_batch
        from interp.models.generative.decoding import Continuation
        from interp.models.hooks.edits import BatchEdits

        if not max_new_tokens and not model_input.prompt.raw:
            self._adapter.require_answer_first("a margin")
        hooked = self._hooked
        batch_edits = BatchEdits(edits, branch_at=hooked.residuals[-1])
        branches_early = batch_edits.rows_in_block(self._adapter.count_unbranched_blocks(hooked.module) - 1) > 1
        batch = single_prompt_batch(self._adapter, hooked.module, model_input, len(edits) if branches_early else 1)
        opening_tokens = self._adapter.tokenise_openings(openings, model_input.prompt)
        new_tokens = max([max_new_tokens, *map(len, opening_tokens)])
        batch = self._runtime.shared_prefixes.resumed(batch, batch_edits.token_groups, new_tokens)
        continuation = Continuation(hooked, batch, batch_edits)
        rounding_errors = batch_edits.rounding_errors
        log_probs = continuation.log_probs(opening_tokens).tolist()
        generated = continuation.generate(max_new_tokens, self._stop_tokens)
        texts = [self._text(tokens, model_input.prompt) for tokens in generated]
        cut_off = [bool(tokens) and tokens[-1] not in self._stop_tokens for tokens in generated]
        return [Response(*row) for row in zip(texts, map(tuple, log_probs), rounding_errors, cut_off, strict=True)]

    def tracer(
        self, model_input: ModelInput, donor: ModelInput | None, changes: Sequence[Change], measures: Sequence[Measure]
    ) -> Tracer:
        from interp.models.generative.tracer import PromptTracer

        return PromptTracer(self._adapter, self._hooked, self.shared_blocks, (model_input, donor), changes, measures)

    @property
    def has_patch_places(self) -> bool:
        return self._runtime.family.sees_video and self._runtime.family.tested

    def lens_map(self, model_input: ModelInput, words: Sequence[str]) -> pd.DataFrame:
        from interp.models.generative.patch_lens import lens_at_patches

        return lens_at_patches(self._adapter, self._hooked, model_input, self.token_table(model_input), words)

    def complete(
        self,
        inputs: Sequence[ModelInput],
        decoding: Decoding,
        seeds: Sequence[int],
        deliver: Callable[[int, Completion], None],
    ) -> None:
        steering = self.gate if isinstance(self.gate, SteeringGate) else None
        scores_to_steer = {}
        for row, completion in self._completions(dict(enumerate(inputs)), decoding, seeds, None):
            if steering and completion.finish == "gated":
                scores_to_steer[row] = completion.gate_score
            else:
                deliver(row, completion)
        for row, completion in self._completions(
            {row: inputs[row] for row in scores_to_steer}, decoding, seeds, steering
        ):
            deliver(row, replace(completion, gate_score=scores_to_steer[row]))

    def _completions(
        self, inputs: dict[int, ModelInput], decoding: Decoding, seeds: Sequence[int], steering: SteeringGate | None
    ) -> Iterator[tuple[int, Completion]]:
        """Complete some rows under the gate, or, once a `steering` gate has picked them out, under its edits."""
        from interp.models.generative.batches import batches

        every_row = list(inputs)
        for indices, batch in batches(self._adapter, self._hooked.module, [*inputs.values()], decoding.max_new_tokens):
            rows = [every_row[index] for index in indices]
            prompts = [inputs[row].prompt for row in rows]
            completions = self._complete_batch(batch, prompts, decoding, [seeds[row] for row in rows], steering)
            yield from zip(rows, completions, strict=True)

    def _complete_batch(
        self,
        batch: "Batch",
        prompts: Sequence[Prompt],
        decoding: Decoding,
        seeds: Sequence[int],
        steering: SteeringGate | None,
    ) -> Iterator[Completion]:
        from interp.models.generative.decoding import Continuation
        from interp.models.generative.grammar import Grammar
        from interp.models.hooks.edits import BatchEdits

        gate = None if steering else self.gate
        edits = BatchEdits([steering.edits] if steering else [])
        grammar = None
        if decoding.json_keys:
            self.require_schema_decoding()
            grammar = Grammar(self._runtime.grammar_vocabulary, decoding.json_schema, len(seeds))
        stop_tokens = [grammar.stop_token] if grammar else self._stop_tokens
        batch = self._runtime.shared_prefixes.resumed(batch, edits.token_groups, decoding.max_new_tokens)
        continuation = Continuation(self._hooked, batch, edits, read=[HookPoint(gate.layer)] if gate else [])
        problem = steering.rounding_problem(edits.rounding_errors[0], self._identity.dtype) if steering else ""
        scores = [None] * len(seeds)
        let_through = list(range(len(seeds)))
        if gate is not None:
            pooled = batch.means(continuation.read_in_prompt, [gate.layer])
            scores = gate.scores(pooled[:, 0, self.sites.index(gate.site)].numpy()).tolist()
            let_through = [row for row, score in enumerate(scores) if score <= gate.threshold]
        generated = continuation.generate(
            decoding.max_new_tokens, stop_tokens, decoding.temperature, seeds, let_through, decoding.top_p, grammar
        )
        for row, (tokens, score) in enumerate(zip(generated, scores, strict=True)):
            if row in let_through:
                finish = "stop" if tokens[-1] in stop_tokens else "length"
                text = self._text(tokens, prompts[row])
                problems = filter(None, [problem, self._reasoning_problem(text)])
                yield Completion(text, finish, problem="; ".join(problems), gate_score=score)
            else:
                yield Completion(GATED_RESPONSE, "gated", gate_score=score)

    def require_schema_decoding(self) -> None:
        if self._adapter.reasons:
            raise InterpError(
                f"{self._identity.name} reasons before it answers, and a schema would hold from its first token; set "
                "reasoning to off, or leave strict_json out"
            )
        _ = self._runtime.grammar_vocabulary

    def _reasoning_problem(self, text: str) -> str:
        """Say so if a response is at odds with the reasoning that was asked for."""
        reasoning = self._identity.reasoning
        if reasoning == OFF:
            return "some responses hold reasoning, although it is off" if shows_reasoning(text) else ""
        return NO_REASONING_SEEN if reasoning and not shows_reasoning(text) else ""

    def promoted(self, vector: Float[np.ndarray, " d_model"], count: int) -> list[tuple[str, float]]:
        tokenizer = self._adapter.tokenizer
        logits = self._hooked.unembed(vector)[: len(tokenizer)]  # The model's vocabulary may be padded.
        order = (logits - logits.mean()).sort(descending=True)
        left_out = undertrained_tokens(self._hooked.unembedding()[: len(tokenizer)])
        every = zip(order.indices.tolist(), order.values.tolist(), strict=True)
        ranked = [(token, logit) for token, logit in every if not left_out[token]]
        extremes = ranked[:count] + ranked[::-1][:count]
        return [(tokenizer.decode([token]), logit) for token, logit in extremes]

    @property
    def shared_blocks(self) -> range:
        return self._runtime.family.shared_blocks(self._source.config, self._identity.layers - 1)

    @property
    def _stop_tokens(self) -> list[int]:
        stated = self._hooked.module.generation_config.eos_token_id
        return np.ravel(self._adapter.tokenizer.eos_token_id if stated is None else stated).tolist()

    def _text(self, tokens: list[int], prompt: Prompt) -> str:
        """Decode a response. Where the template opened its reasoning, that tag is put back in front."""
        keeps_marks = self._identity.reasoning is not None or not MARKING_TOKENS.isdisjoint(self._control_tokens)
        text = self._adapter.tokenizer.decode(tokens, skip_special_tokens=not keeps_marks)
        if keeps_marks:
            text = with_think_tags(text)
            for token in self._control_tokens:
                text = text if token in (THINK, END_THINK) else text.replace(token, "")
        text = text.strip()
        return self._adapter.reasoning_tag + text if text and not prompt.raw else text


class FrameCachingModel(GenerativeModel):
    """A model whose frames are encoded one by one, into features that the cache keeps."""

    def encode(self, pixels: UInt8[np.ndarray, "frame height width 3"]) -> Float[np.ndarray, "frame token d_model"]:
        return self._adapter.encode(self._hooked.module, pixels).float().cpu().numpy()
