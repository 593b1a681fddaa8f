"""The adapters of models that no file in `families` states."""

from interp.models.adapter import adapters_in
from interp.models.generative import families
from interp.models.generative.adapter import GenerativeAdapter
from interp.models.generative.video_adapter import VideoAdapter
from interp.models.transformers_types import Config, Processor

# A test holds each of these equal to its plain pass. Another architecture might ignore a stored prefix in silence.
TEXT_TYPES_THAT_SHARE_PREFIXES = (
    "gemma2",
    "gemma3_text",
    "gpt2",
    "gpt_neox",
    "llama",
    "mistral",
    "olmo2",
    "phi3",
    "qwen2",
    "qwen3",
)


class TextOnly(GenerativeAdapter):
    """Any decoder-only language model."""

    input_version = 1

    @classmethod
    def vouches_for(cls, config: Config) -> bool:
        return config.get("model_type") in TEXT_TYPES_THAT_SHARE_PREFIXES


class Untested(VideoAdapter):
    """Any other video-language model, which is taken on trust."""

    input_version = 2  # It also stands for the inputs of every adapter that states `processor_classes`.
    tested = False

    @classmethod
    def for_processor(cls, processor: Processor) -> type[GenerativeAdapter]:
        """Give a known family's relatives that family's inputs. They are recognised by their processor."""
        class_names = {each.__name__ for each in type(processor).__mro__}
        for adapter in adapters_in(families, VideoAdapter):
            if class_names.intersection(adapter.processor_classes):
                return adapter
        return cls
