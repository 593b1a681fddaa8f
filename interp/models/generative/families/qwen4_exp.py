"""Qwen4-Exp."""

from typing import TYPE_CHECKING

from interp.models.generative.families.qwen3_5 import Qwen35
from interp.models.transformers_types import Config

if TYPE_CHECKING:
    from transformers import PreTrainedModel


class Qwen4Exp(Qwen35):
    """It is Qwen3.5 with several residual streams, and with attention to only the keys that an indexer picks."""

    model_types = ("qwen4_exp",)
    input_version = 3
    sums_parts = False

    @classmethod
    def count_streams(cls, config: Config) -> int:
        return int(config["text_config"].get("hc_count", 4))

    @classmethod
    def count_unbranched_blocks(cls, module: "PreTrainedModel") -> int:
        """The indexers look up each row's own mask and positions, which are made from the input."""
        return int(module.config.text_config.num_hidden_layers)
