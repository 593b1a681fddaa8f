"""What a generative model loads on first use, and shares with its gated copies."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from interp.core.identity import ModelIdentity
from interp.models.generative.adapter import GenerativeAdapter
from interp.models.local_model import LoadOptions
from interp.models.sources.in_memory import InMemory
from interp.models.sources.source import Source

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from interp.models.generative.shared_prefixes import SharedPrefixes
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

    @cached_property
    def adapter(self) -> GenerativeAdapter:
        from interp.models.sources.weights import load_processor

        processor = load_processor(self.source, self.family.auto_processor_class)
        adapter_class = self.family.for_processor(processor)
        adapter = adapter_class(processor, self.source.config, self.identity.resolution)
        adapter.reasoning = self.identity.reasoning
        return adapter

    @cached_property
    def shared_prefixes(self) -> "SharedPrefixes":
        from interp.models.generative.shared_prefixes import SharedPrefixes

        return SharedPrefixes(self.adapter, self.hooked)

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
        """Have the adapter made anew, without what it kept of the processor and of the last videos.

        Untrained weights are too, since they follow the configuration and the dtype of the model in memory.
        """
        vars(self).pop("adapter", None)
        vars(self).pop("grammar_vocabulary", None)
        vars(self).pop("shared_prefixes", None)
        if self.options.untrained_seed is not None:
            vars(self).pop("hooked", None)

    @cached_property
    def hooked(self) -> "Hooked":
        from interp.models.hooks.hooked import Traced
        from interp.models.sources.weights import load_weights

        seed = self.options.untrained_seed
        module = load_weights(self.source, self.family.auto_class, self.options.dtype, self.options.device, seed)
        paths = self.family.find_blocks(module, self.identity.layers - 1, self.options.blocks)
        if seed is None and isinstance(self.source, InMemory) and self.source.bridge is not None:
            from interp.models.hooks.transformer_lens import Bridged

            return Bridged(self.source.bridge, paths)
        return Traced(module, paths)
