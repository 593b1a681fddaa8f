"""What a generative model loads on first use, and shares with its edited and gated copies."""

import gc
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from interp.core.identity import ModelIdentity
from interp.models.generative.adapter import GenerativeAdapter
from interp.models.hooks.blocks import BlockPaths
from interp.models.sources.in_memory import InMemory
from interp.models.sources.source import LoadOptions, Source

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from interp.models.generative.prefixes import KeptPrefixes
    from interp.models.hooks.hooked import Hooked


class Runtime:
    """Loads the processor when `adapter` is first read, and the weights when `hooked` is."""

    def __init__(
        self, source: Source, family: type[GenerativeAdapter], identity: ModelIdentity, options: LoadOptions
    ) -> None:
        self.source = source
        self.family = family
        self.identity = identity
        self.options = options
        self.layouts: dict[tuple[int, ...], pd.DataFrame] = {}
        self.towers_checked: set[bool] = set()
        self.grey_features: Any = None

    @cached_property
    def adapter(self) -> GenerativeAdapter:
        from interp.models.sources.weights import load_processor

        processor = load_processor(self.source, self.family.auto_processor_class)
        adapter_class = self.family.for_processor(processor)
        adapter = adapter_class(processor, self.source.config, self.identity.resolution)
        adapter.reasoning = self.identity.reasoning
        return adapter

    @cached_property
    def prefixes(self) -> "KeptPrefixes":
        from interp.models.generative.prefixes import KeptPrefixes

        return KeptPrefixes()

    @cached_property
    def control_tokens(self) -> list[str]:
        return self.adapter.control_tokens()

    @cached_property
    def grammar_vocabulary(self) -> Any:
        from interp.models.generative.grammar import grammar_vocabulary

        return grammar_vocabulary(self.adapter.tokenizer)

    @cached_property
    def skeleton(self) -> "PreTrainedModel":
        """The model's structure and configuration, for which no weights are loaded."""
        from interp.models.costs import module_for_sizes

        return module_for_sizes(self.source, self.family.auto_class)

    def drop_stale_state(self) -> None:
        """Have all that came from a model in memory, or from its processor, made anew."""
        for name in ("adapter", "control_tokens", "grammar_vocabulary", "prefixes"):
            vars(self).pop(name, None)
        if isinstance(self.source, InMemory):
            vars(self).pop("hooked", None)
        self.layouts.clear()
        self.towers_checked.clear()
        self.grey_features = None

    def release(self) -> None:
        """Free the weights, and what was kept beside them. They are loaded again when they are next needed."""
        for name in ("hooked", "prefixes"):
            vars(self).pop(name, None)
        gc.collect()

    def load_module(self) -> "tuple[PreTrainedModel, BlockPaths]":
        """Load the weights, and find their blocks."""
        from interp.models.sources.weights import load_weights

        module = load_weights(self.source, self.family.auto_class, self.options)
        return module, self.family.find_blocks(module, self.identity.layers - 1, self.options.blocks)

    @cached_property
    def hooked(self) -> "Hooked":
        from interp.models.hooks.hooked import Traced

        module, paths = self.load_module()
        if self.options.untrained_seed is None and isinstance(self.source, InMemory) and self.source.bridge is not None:
            from interp.models.hooks.transformer_lens import Bridged

            return Bridged(self.source.bridge, paths)
        return Traced(module, paths)
