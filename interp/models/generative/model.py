"""A language or video-language model that records and responds. torch and the weights load on first use."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Float, UInt8

from interp.core.classes import Classes
from interp.core.costs import Costs
from interp.core.edits import Edit, Intervention, Read
from interp.core.errors import InterpError
from interp.core.frames import MID_GREY, Frames
from interp.core.identity import ModelIdentity
from interp.core.model import (
    Completion,
    Decoding,
    Generates,
    Model,
    ModelInput,
    Prompt,
)
from interp.core.reasoning import (
    MARKING_TOKENS,
)
from interp.core.sites import ADDED_TO_THE_STREAM, LANGUAGE_POOLINGS, HookPoint, Site, Stack
from interp.core.token_activations import TokenPieces
from interp.models.generative import layout
from interp.models.generative.adapter import GenerativeAdapter
from interp.models.generative.replies import as_completion
from interp.models.generative.runtime import Runtime
from interp.models.local_model import LocalModel
from interp.models.previews import as_pictures
from interp.models.sources.checkpoints import Checkpoint
from interp.models.sources.peft_folders import find_adapter
from interp.models.sources.source import LoadOptions, Source

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from interp.models.generative.passes import Pass
    from interp.models.generative.rows import MarkedRow
    from interp.models.hooks.hooked import Hooked

_NOTHING = Read()


class GenerativeModel(LocalModel, Generates):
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
        self._runtime = Runtime(source, family, identity, options)

    @property
    def caches_frames(self) -> bool:  # type: ignore[override]
        return self._runtime.family.caches_frames and not any(edit.point.vision for edit in self.edits)

    @property
    def photo_frames(self) -> int:  # type: ignore[override]
        return self._runtime.family.fewest_frames

    @property
    def is_vouched_for(self) -> bool:
        return self._runtime.family.vouches_for(self._source.config)

    def untrained(self, seed: int) -> "GenerativeModel":
        options = replace(self._options, untrained_seed=seed, adapter=None)
        twin = GenerativeModel(self._source, self._runtime.family, self._identity, options, self._load)
        return twin.with_(self.edits, None)

    def with_adapter(self, folder: Path | None) -> "GenerativeModel":
        """The same checkpoint and settings with this PEFT adapter or none, and weights of its own."""
        options = replace(self._options, adapter=find_adapter(folder) if folder else None)
        return GenerativeModel(self._source, self._runtime.family, self._identity, options, self._load)

    def _drop_stale_state(self) -> None:
        self._runtime.drop_stale_state()

    @property
    def _adapter(self) -> GenerativeAdapter:
        return self._runtime.adapter

    @property
    def _hooked(self) -> "Hooked":
        return self._runtime.hooked

    @property
    def _module(self) -> "PreTrainedModel":
        return self._hooked.module

    def reasoning_marks(self) -> frozenset[str]:
        if isinstance(self._source, Checkpoint) and (stated := self._source.reasoning_marks()) is not None:
            return stated
        try:
            return MARKING_TOKENS.intersection(self._runtime.control_tokens)
        except InterpError:  # The tokenizer cannot be had, and what the cache holds needs none.
            return frozenset()

    def render(self, prompt: Prompt) -> str:
        for token in self._runtime.control_tokens:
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

    def token_table(
        self, model_input: ModelInput, vision: bool = False, row: "MarkedRow | None" = None
    ) -> pd.DataFrame:
        """With the `row` that a pass made of it, the input may hold encoded frames."""
        adapter = self._adapter
        frames = len(model_input.prompt.times)
        if vision:
            if not frames:
                raise InterpError("a prompt with no video has no tokens in the vision tower; use the language tower")
            return layout.tower_table(
                adapter.tower_layout(self._runtime.skeleton, adapter.process(model_input), frames)
            )
        ids = adapter.process(model_input)["input_ids"][0] if row is None else row.ids
        texts = self.token_texts(ids)
        is_question = adapter.question_mask(model_input.prompt, len(ids))
        is_system = adapter.system_mask(model_input.prompt, ids)
        return layout.prompt_table(texts, is_question, is_system, adapter.visual_mask(ids), self._layout(model_input))

    def token_texts(self, ids: Any) -> list[str]:
        """Decode each token alone. Some tokenizers then drop the space that starts a word, so it is put back."""
        tokenizer = self._adapter.tokenizer
        pairs = zip(tokenizer.convert_ids_to_tokens(ids.tolist()), tokenizer.batch_decode(ids[:, None]), strict=True)
        return [f" {text}" if str(token).startswith("▁") and text[:1] != " " else text for token, text in pairs]

    def greyed(self, model_input: ModelInput) -> ModelInput:
        """Give the same prompt with frames of plain grey."""
        frames = model_input.frames
        assert frames is not None
        if frames.dtype == np.uint8:
            return ModelInput(model_input.prompt, np.full_like(frames, MID_GREY), static=True)
        if self._runtime.grey_features is None:  # Encoded frames have one shape, whatever their pixels had.
            self._runtime.grey_features = self.encode(np.full((1, 64, 64, 3), MID_GREY, np.uint8))
        return ModelInput(model_input.prompt, self._runtime.grey_features.repeat(len(frames), axis=0), static=True)

    def _layout(self, model_input: ModelInput) -> pd.DataFrame:
        """Lay out a prompt's visual tokens. That follows from the frames' shape, and needs the slow processor."""
        frames = model_input.frames
        if frames is None:
            return layout.others("", 0)
        if frames.shape not in self._runtime.layouts:
            pixels = frames if frames.dtype == np.uint8 else np.zeros((len(frames), 64, 64, 3), np.uint8)
            processed = self._adapter.process(replace(model_input, frames=pixels))
            laid_out = self._adapter.prompt_layout(self._runtime.skeleton, processed, len(frames))
            self._runtime.layouts[frames.shape] = laid_out
        return self._runtime.layouts[frames.shape]

    def stack(self, vision: bool = False) -> Stack:
        from interp.models.hooks.components import find_tower

        family = self._runtime.family
        module = self._runtime.skeleton
        paths = family.find_blocks(module, self._identity.layers - 1, self._options.blocks)
        return find_tower(module, paths, vision)[1]

    def costs(self) -> Costs:
        from interp.models.generative.costs import generative_costs

        return generative_costs(self._runtime)

    def forward(
        self,
        inputs: Sequence[ModelInput],
        own: Sequence[Intervention] = (),
        read: Read = _NOTHING,
        new_tokens: int = 0,
        whole: bool = False,
        cut: bool = True,
    ) -> "Pass":
        """Run several inputs, or one input once for each of the `own` interventions. `Forward` explains the rest."""
        from interp.models.generative.forward import Forward
        from interp.models.generative.reading import parts_were_checked

        edited = (point for edits in (self.edits, *own) for edit in edits for point in edit.points)
        points = {*read.points, *edited}
        kept = self._runtime.prefixes if cut and self._is_named else None
        forward = partial(Forward, self._adapter, self._hooked, kept)
        whole = whole or any(point.vision for point in points)
        towers = {point.vision for point in points if point.component in ADDED_TO_THE_STREAM}
        for vision in towers - self._runtime.towers_checked if self._runtime.family.sums_parts else ():
            if parts_were_checked(
                partial(forward, whole=whole), self._hooked.stack(vision), inputs[0], vision, self._identity.name
            ):
                self._runtime.towers_checked.add(vision)
        return forward(read, new_tokens, whole)(inputs, self.edits, own)

    def encode(self, pixels: UInt8[np.ndarray, "frame height width 3"]) -> Float[np.ndarray, "frame token d_model"]:
        parts = [pixels] if self._module.dtype.itemsize == 4 else pixels[:, None]  # In half precision, each alone.
        return np.concatenate([self._adapter.encode(self._module, part).float().cpu().numpy() for part in parts])

    def read(
        self, inputs: Sequence[ModelInput], classes: Classes | None = None, edit: Edit | None = None
    ) -> dict[str, Float[np.ndarray, "input ..."]]:
        """Record every site. `class_scores` says what a class's logit is. The grey frames there get no `edit`."""
        from interp.models.generative.class_scores import ClassScorer

        model = self.with_((*self.edits, edit), None) if edit else self
        read = Read(pooled=tuple(range(self._identity.layers)))
        outputs: dict[str, np.ndarray] = {}
        if classes is None:
            pooled = model.forward(inputs, read=read).pooled.numpy()
        else:
            scorer = ClassScorer(self._adapter, self.forward, self.greyed, classes)
            runs = ((each, model.forward([each], read=read, new_tokens=scorer.longest)) for each in inputs)
            rows, logits = zip(*((run.pooled[0].numpy(), scorer.logits(each, run)) for each, run in runs), strict=True)
            outputs["logits"], pooled = np.array(logits, np.float32), np.stack(rows)
        outputs |= {str(site): pooled[:, :, pooling] for pooling, site in enumerate(self.sites)}
        return outputs | {"embedding": outputs[str(Site())][:, -1]}

    def read_site(self, inputs: Sequence[ModelInput], site: Site) -> Float[np.ndarray, "input layer d"]:
        from interp.models.generative.reading import site_means

        return site_means(self.forward, self.token_table, self._hooked.stack(site.tower == "vision"), inputs, site)

    def read_tokens(self, inputs: Sequence[ModelInput], points: Sequence[HookPoint], tokens: str) -> list[TokenPieces]:
        from interp.models.generative.reading import token_pieces

        return token_pieces(self.forward, self.token_table, inputs, points, tokens)

    def respond(
        self, model_input: ModelInput, own: Sequence[Intervention], max_new_tokens: int, openings: Sequence[str]
    ) -> list[Completion]:
        """Give one greedy response for each intervention."""
        if not max_new_tokens and not model_input.prompt.raw:
            self._adapter.require_answer_first("a margin")
        opening_tokens = self._adapter.tokenise_openings(openings, model_input.prompt)
        run = self.forward([model_input], own, new_tokens=max([1, max_new_tokens, *map(len, opening_tokens)]))
        log_probs = run.log_probs(opening_tokens).tolist()
        given = (
            self.responses(run, Decoding(max_new_tokens, 0.0))
            if max_new_tokens
            else [Completion("", "stop")] * len(own)
        )
        return [replace(each, opening_log_probs=tuple(its)) for each, its in zip(given, log_probs, strict=True)]

    def trains_weights(self) -> bool:
        """Whether gradients are to reach weights, so that nothing which was computed from them earlier may be used."""
        import torch

        if isinstance(self._source, Checkpoint) or not torch.is_grad_enabled():
            return False
        return any(each.requires_grad for each in self._source.module.parameters())

    def log_probs(self, inputs: Sequence[ModelInput], texts: Sequence[str], whole: bool) -> Any:
        """Give `[input, text]` log-probabilities, with gradients unless the caller has turned them off."""
        import torch

        gradients = torch.is_grad_enabled()
        rows = []
        with self.turn(), torch.set_grad_enabled(gradients):
            # Only a raw prompt changes how the texts are split.
            for _, alike in groupby(inputs, lambda each: each.prompt.raw and each.prompt.text):
                first, *others = alike
                if not first.prompt.raw:
                    self._adapter.require_answer_first("log_probs")
                openings = self._adapter.tokenise_openings(texts, first.prompt)
                run = self.forward([first, *others], new_tokens=max(map(len, openings)), whole=whole)
                rows.append(run.log_probs(openings))
            return torch.cat(rows)

    def complete(
        self,
        inputs: Sequence[ModelInput],
        decoding: Decoding,
        seeds: Sequence[int],
        deliver: Callable[[int, Completion], None],
    ) -> None:
        run = self.forward(inputs, new_tokens=decoding.max_new_tokens)
        for row, completion in enumerate(self.responses(run, decoding, seeds)):
            deliver(row, completion)

    def responses(
        self, run: "Pass", decoding: Decoding, seeds: Sequence[int] = (), only: Sequence[int] | None = None
    ) -> list[Completion]:
        """Continue every row of a pass, or `only` some, into a response."""
        from interp.models.generative.grammar import Grammar

        grammar = None
        if decoding.json_keys:
            self.require_schema_decoding()
            grammar = Grammar(self._runtime.grammar_vocabulary, decoding.json_schema, len(run.rows))
        stop_tokens = [grammar.stop_token] if grammar else self._stop_tokens
        generated = run.generate(decoding, stop_tokens, seeds, only, grammar)
        return [
            as_completion(self._runtime, generated[row], run.rows[row].source.prompt, stop_tokens)
            for row in (range(len(generated)) if only is None else only)
        ]

    @property
    def has_patch_places(self) -> bool:
        """Whether it is known which patch of which frame each visual token stands for."""
        return self._runtime.family.sees_video and self._runtime.family.tested

    @property
    def crops_centre(self) -> bool:
        return self._runtime.family.crops_centre

    def require_schema_decoding(self) -> None:
        if self._adapter.reasons:
            raise InterpError(
                f"{self._identity.name} reasons before it answers, and a schema would hold from its first token; set "
                "reasoning to off, or leave strict_json out"
            )
        _ = self._runtime.grammar_vocabulary

    @property
    def shared_blocks(self) -> range:
        """The blocks that make no keys and values, and attend with those of blocks below."""
        return self._runtime.family.shared_blocks(self._source.config, self._identity.layers - 1)

    @property
    def starting_blocks(self) -> range:
        return self._runtime.family.starting_blocks(self._runtime.skeleton, self._identity.layers - 1)

    @property
    def _stop_tokens(self) -> list[int]:
        stated = self._hooked.module.generation_config.eos_token_id
        return np.ravel(self._adapter.tokenizer.eos_token_id if stated is None else stated).tolist()
